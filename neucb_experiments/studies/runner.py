"""Runs a study: tunes every grid, plays the winners on fresh seeds, and reports."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from neucb_experiments.studies.cache_key import versions
from neucb_experiments.studies.config import Study, errors_in, read_study
from neucb_experiments.studies.executors import Executor, open_executor
from neucb_experiments.studies.jobs import Job, pack
from neucb_experiments.studies.report import write_report
from neucb_experiments.studies.results import StudyResults
from neucb_experiments.studies.store import Manifest, Run, RunKey, Runs, Store


def run_study(
    study: str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    show: bool = False,
) -> pd.DataFrame:
    """Run what ``out`` lacks of a study, write its report there, and return the summary.

    ``study`` is a TOML file, the same as a dict, or the name of a shipped study. Jobs go to
    ``workers`` local processes (one for each core or GPU) or to the Dask scheduler at ``cluster``.
    A run that fails is counted in the summary's ``failed`` or ``failed_tuning``. ``show`` prints
    progress and the tables.
    """
    checked, store = read_study(study), Store(out)
    timed = any(cell.env.recipe.time_limit for cell in checked.cells)
    earlier = _earlier_runs(store)
    with open_executor(workers, cluster, timed, checked.options["device"]) as executor:
        done, jobs = _done(store.runs()), list[Job]()
        results = _tune(checked, store, executor, done, show)
        manifest = results.manifest
        for cell, listed in zip(checked.cells, manifest["cells"]):
            winner = cell.points[listed["candidates"].index(results.winner(listed))]
            jobs += pack(cell, [winner], listed["seeds"], done, checked.options["traces"])
        _execute("Running", jobs, executor, store.add, show)
        runs, jobs = store.runs(), []
        known = _done(runs) | _done(store.runs("uniform"))
        for cell in checked.baselines.values():
            jobs += pack(cell, cell.points, cell.env.seeds, known, traces=False)
        _execute("Uniform player", jobs, executor, partial(store.add, subfolder="uniform"), show)
    results = StudyResults(manifest, store.runs("uniform") | runs)
    if show and earlier:
        print(_rerun_note(results, earlier, done), file=sys.stderr)
    return write_report(results, store.folder, show)


def _tune(
    study: Study, store: Store, executor: Executor, done: set[RunKey], show: bool
) -> StudyResults:
    """Play the points of every grid on the tuning seeds. All climbs take each step together."""
    climbs = [cell.agent.climb() for cell in study.cells]
    waiting = [list(cell.points) for cell in study.cells]
    while any(waiting):
        store.write_manifest(manifest := _manifest(study))
        jobs = list[Job]()
        for cell, points in zip(study.cells, waiting):
            if seeds := cell.agent.tuning_seeds_on(cell.env):
                jobs += pack(cell, points, seeds, done, traces=False)
        _execute("Tuning", jobs, executor, store.add, show)
        results = StudyResults(manifest, store.runs())
        waiting = []
        for cell, listed, climb in zip(study.cells, manifest["cells"], climbs):
            further = (
                climb.step(listed["candidates"].index(results.winner(listed))) if climb else []
            )
            with errors_in(f"{cell.agent.label} on {cell.env.label}"):
                waiting.append(cell.agent.grid_points(cell.env, study.options["device"], further))
            cell.points.extend(waiting[-1])
    return results


def _done(runs: Runs) -> set[RunKey]:
    return {key for key, run in runs.items() if run.status != "error"}


def _rerun_note(results: StudyResults, earlier: set[tuple], done: set[RunKey]) -> str:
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


def _earlier_runs(store: Store) -> set[tuple]:
    """Return the places in the report that the folder's last study had filled."""
    if not (store.folder / "study.json").exists():
        return set()
    rows = StudyResults.read(store.folder).rows()
    return {_place(about) for about, run in rows if run.status != "unfinished"}


def _place(about: Mapping[str, object]) -> tuple:
    point = about["point"] if about["phase"] == "tune" else None
    return about["env"], about["agent"], point, about["seed"]


def _execute(
    title: str, jobs: list[Job], executor: Executor, keep: Callable[[list[Run]], None], show: bool
) -> None:
    if not jobs:
        return
    name, bar = Progress.get_default_columns()[:2]
    columns = name, bar, MofNCompleteColumn(), "runs", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), disable=not show) as progress:
        task = progress.add_task(title, total=sum(len(job.runs) for job in jobs))
        for runs in executor(jobs):
            keep(runs)
            progress.advance(task, len(runs))


def _manifest(study: Study) -> Manifest:
    uniform = {label: cell.points[0].config for label, cell in study.baselines.items()}
    cells = [
        {
            "env": cell.env.label,
            "agent": cell.agent.label,
            "env_settings": cell.env.identity,
            **cell.env.spending,
            "seeds": list(cell.agent.seeds_on(cell.env)),
            "sweep": {"env": cell.env.swept, "agent": cell.agent.swept},
            "measure": "regret" if cell.env.recipe.gives_regret else "reward",
            "uniform": uniform.get(cell.env.label),
            "tuning_seeds": list(cell.agent.tuning_seeds_on(cell.env)),
            "candidates": [
                {"config": p.config, "point": p.point, "settings": p.described} for p in cell.points
            ],
        }
        for cell in study.cells
    ]
    return study.options | {"versions": versions(), "cells": cells}
