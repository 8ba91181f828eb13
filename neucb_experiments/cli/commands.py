"""A function for each subcommand of ``neucb``, which returns the exit code."""

import inspect
import re
import time
import tomllib
import warnings
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from neucb_agents.algorithms.registry import ALL_AGENTS, DUELING_AGENTS
from neucb_agents.ope.estimators import NEEDS_FLOOR
from neucb_agents.settings.declaring import unknown
from neucb_envs.adversaries import ADVERSARIES
from neucb_envs.data.reading import READING_ARGUMENTS
from neucb_envs.registration import ENTRIES
from neucb_experiments.cli import watching
from neucb_experiments.cli.compiling import exercise
from neucb_experiments.studies import sb3
from neucb_experiments.studies.config import shipped
from neucb_experiments.studies.report import report
from neucb_experiments.studies.runner import run_study

_USUAL_AGENTS = ["AutoBandit", "NeuralUCB", "NeuFastCB", "NeuSquareCB", "LinUCB", "RandomAgent"]
_DUEL_AGENTS = [*DUELING_AGENTS, "AutoBandit", "RandomAgent"]


def do_list(options: Namespace) -> int:
    sections = {
        "Environments": {f"neucb/{name}-v0": entry.summary for name, entry in ENTRIES.items()},
        "Adversaries": {name: _first_line(owner) for name, owner in ADVERSARIES.items()},
        "Agents": {name: _first_line(owner) for name, owner in ALL_AGENTS.items()}
        | dict.fromkeys(sb3.DEFAULTS, "From Stable-Baselines3, with the sb3 extra."),
        "Studies": {
            name: tomllib.loads(p.read_text("utf-8"))["title"] for name, p in shipped().items()
        },
    }
    for title, entries in sections.items():
        print(title, *(f"  {name:<29}{text}" for name, text in entries.items()), "", sep="\n")
    return 0


def do_compare(options: Namespace) -> int:
    table = "RewardTable" if options.rewards else "Classification"
    default = table if options.data or options.rewards else "Digits"
    env = _with_settings("id", options.env or default)
    flags = ("data", "target", "rewards", "drop", "text", "embed")
    env |= {key: value for key in flags if (value := getattr(options, key))} | _reading(options)
    if options.adversary:
        env["adversary"] = _with_settings("name", options.adversary)
    study = {key: getattr(options, key) for key in ("seeds", "horizon", "device", "time_limit")}
    usual = _DUEL_AGENTS if env.get("feedback") == "duel" else _USUAL_AGENTS
    study |= {"envs": [env], "agents": _agents(options, usual)}
    return _run(study, options)


def do_run(options: Namespace) -> int:
    return _run(options.study, options)


def do_copy(options: Namespace) -> int:
    if (source := shipped().get(options.name)) is None:
        raise unknown("study", options.name, shipped())
    target = Path(options.to, source.name) if Path(options.to).is_dir() else Path(options.to)
    with target.open("xb") as file:  # never over a file that may have been edited
        file.write(source.read_bytes())
    print(target)
    return 0


def do_report(options: Namespace) -> int:
    return _exit_code(report(options.folder, show=True))


def do_compile(options: Namespace) -> int:
    for entry in _agents(options, ALL_AGENTS):
        started, name = time.perf_counter(), entry.pop("name")
        exercise(name, dtype=getattr(torch, options.dtype), **entry)
        print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)
    return 0


def do_watch(options: Namespace) -> int:
    return watching.run(options, _reading(options))


def do_ope(options: Namespace) -> int:
    from neucb_experiments.encoding.fields import Fields
    from neucb_experiments.judging.selection import Options, select
    from neucb_experiments.logs.rankings import PageOptions
    from neucb_experiments.logs.rewards import RewardOptions

    roles = ("action", "reward", "propensity", "spend", "time", "group", "position", "page")
    columns = {role: getattr(options, role) for role in roles}
    flags = {key: getattr(options, key) for key in ("drop", "floor", "passes", "seed", "device")}
    flags["rewards"] = RewardOptions(options.costs, options.missing_reward, options.missing_spend)
    flags |= {"budget": options.budget, "policies": options.policy}
    flags["pages"] = PageOptions(options.conditional, options.feedback)
    kinds = {pair.rpartition("=")[0]: pair.rpartition("=")[2] for pair in options.fields}
    flags["fields"] = Fields(dict.fromkeys(options.text or (), "text") | kinds, options.embed)
    log = options.log[0] if len(options.log) == 1 else options.log
    asked = Options(log, columns, _agents(options), reading=_reading(options), **flags)
    warnings.filterwarnings("ignore", NEEDS_FLOOR)  # the report says it, once
    return select(asked, options.out)


def _reading(options: Namespace) -> dict[str, Any]:
    given = {key: value for key in READING_ARGUMENTS if (value := getattr(options, key))}
    if len(given.get("header", ())) == 1:
        (word,) = given["header"]
        known = {"false": False, "none": False, "no": False}
        given["header"] = int(word) if word.isdecimal() else known.get(word.lower(), word)
    return given


def _run(study: str | dict[str, Any], options: Namespace) -> int:
    where = {"workers": options.workers, "cluster": options.cluster}
    return _exit_code(run_study(study, options.out, show=True, **where))


def _exit_code(summary: pd.DataFrame) -> int:
    return int(summary.failed.any() or summary.failed_tuning.any())


def _agents(options: Namespace, default: Iterable[str] = ()) -> list[dict[str, Any]]:
    return [_with_settings("name", text) for text in options.agents or default]


def _with_settings(role: str, text: str) -> dict[str, Any]:
    """Parse ``Name,key=value,…`` into a study's entry. A value is TOML, or else bare text."""
    name, *pairs = re.split(r",\s*(?=[\w.]+=)", text)
    entry: dict[str, Any] = {role: name}
    for key, _, value in (pair.partition("=") for pair in pairs):
        try:
            entry[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            entry[key] = {"True": True, "False": False}.get(value, value)
    return entry


def _first_line(owner: type) -> str:
    return (inspect.getdoc(owner) or "").partition("\n")[0].replace("``", "")
