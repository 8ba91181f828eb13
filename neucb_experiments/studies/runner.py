"""Runs a study: tunes every grid, plays the winners on fresh seeds, and reports."""

import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from neucb_experiments.studies.cache_key import versions
from neucb_experiments.studies.config import Cell, Study, read_study
from neucb_experiments.studies.executors import Executor, Task, open_executor
from neucb_experiments.studies.jobs import pack
from neucb_experiments.studies.report import write_report
from neucb_experiments.studies.results import StudyResults
from neucb_experiments.studies.store import Runs, Store


def run_study(
    study: str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    show: bool = False,
) -> pd.DataFrame:
    """Run what ``out`` lacks of a study, write its report there, and return the summary.

    ``study`` is a TOML file, the same as a dict, or the name of a shipped study.
    Jobs go to ``workers`` local processes (one
    for each core or GPU) or to the Dask scheduler at ``cluster``. A run that fails is counted
    in the summary's ``failed`` or ``failed_tuning``. ``show`` prints progress and the tables.
    """
    checked, store = read_study(study), Store(out)
    manifest = _manifest(checked)
    timed = any(cell.env.recipe.time_limit for cell in checked.cells)
    earlier = _earlier_runs(store)
    with open_executor(workers, cluster, timed, checked.options["device"]) as executor:
        store.write_manifest(manifest)
        done, tuning = _done(store.runs()), []
        for cell in checked.cells:
            if len(cell.candidates) > 1:
                tuning += _tasks(cell, cell.candidates, cell.env.tuning_seeds, done)
        _execute("Tuning", tuning, executor, store.add, show)
        results, final = StudyResults(manifest, store.runs()), []
        for cell, listed in zip(checked.cells, manifest["cells"]):
            winner = cell.candidates[listed["candidates"].index(results.winner(listed))]
            final += _tasks(cell, [winner], listed["seeds"], done, checked.options["traces"])
        _execute("Running", final, executor, store.add, show)
        runs, uniform = store.runs(), []
        known = _done(runs) | _done(store.runs("uniform"))
        for cell in checked.baselines.values():
            uniform += _tasks(cell, cell.candidates, cell.env.seeds, known)
        _execute("Uniform player", uniform, executor, partial(store.add, place="uniform"), show)
    results = StudyResults(manifest, store.runs("uniform") | runs)
    if show and earlier:
        print(_rerun_note(results, earlier, done), file=sys.stderr)
    return write_report(results, store.folder, show)


def _done(runs: Runs) -> set[tuple[str, int]]:
    return {key for key, run in runs.items() if run.status != "error"}


def _tasks(cell: Cell, *arguments: Any) -> list[Task]:
    return [(job, cell.env.dataset) for job in pack(cell, *arguments)]


def _rerun_note(results: StudyResults, earlier: set[Any], done: set[tuple[str, int]]) -> str:
    kept = redone = new = 0
    for about, run in results.rows():
        if (run.config, run.seed) in done:
            kept += 1
        elif _place(about) in earlier:
            redone += 1
        else:
            new += 1
    why = " as their code, data or settings changed or they had failed," * bool(redone)
    return f"Runs: {kept:,} kept, {redone:,} redone{why or ','} and {new:,} new."


def _earlier_runs(store: Store) -> set[Any]:
    """The places in the report that the folder's last study had filled."""
    if not (store.folder / "study.json").exists():
        return set()
    rows = StudyResults.read(store.folder).rows()
    return {_place(about) for about, run in rows if run.status != "unfinished"}


def _place(about: dict[str, Any]) -> tuple[Any, ...]:
    point = about["point"] if about["phase"] == "tune" else None
    return about["env"], about["agent"], point, about["seed"]


def _execute(title: str, tasks: list[Task], executor: Executor, keep: Any, show: bool) -> None:
    if not tasks:
        return
    columns: Any = (
        *Progress.get_default_columns()[:2],
        MofNCompleteColumn(),
        "runs",
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), disable=not show) as progress:
        bar = progress.add_task(title, total=sum(len(job.runs) for job, _ in tasks))
        for runs in executor(tasks):
            keep(runs)
            progress.advance(bar, len(runs))


def _manifest(study: Study) -> dict[str, Any]:
    uniform = {label: cell.candidates[0].config for label, cell in study.baselines.items()}
    cells = [
        {
            "env": cell.env.label,
            "agent": cell.agent.label,
            "env_settings": cell.env.identity,
            "seeds": list(cell.agent.seeds_on(cell.env)),
            "sweep": {"env": cell.env.swept, "agent": cell.agent.swept},
            "measure": "regret" if cell.env.recipe.gives_regret else "reward",
            "uniform": uniform.get(cell.env.label),
            "tuning_seeds": list(cell.env.tuning_seeds) if len(cell.candidates) > 1 else [],
            "candidates": [
                {"config": c.config, "point": c.point, "settings": c.described}
                for c in cell.candidates
            ],
        }
        for cell in study.cells
    ]
    return study.options | {"versions": versions(), "cells": cells}
