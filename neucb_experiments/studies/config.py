"""Reads a study and checks all of it, by building each env and agent once."""

import os
import sys
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from neucb_agents.parts.stack import find_device
from neucb_agents.settings.declaring import resolve, setting, unknown
from neucb_envs.data.text import decode
from neucb_experiments.reports.charts import check_math
from neucb_experiments.reports.tables import labelled
from neucb_experiments.studies.agents import GridPoint, StudyAgent, read_agents
from neucb_experiments.studies.envs import Schedule, StudyEnv, read_envs
from neucb_experiments.studies.sweeps import Settings

MAX_RUNS, MAX_ROUNDS = 1_000_000, 10_000_000_000
Entry = TypeVar("Entry", bound=StudyAgent | StudyEnv)


class TopKeys(Schedule):
    title = setting("Cumulative regret", doc="The report's heading.")
    device = setting("cpu", doc="Where the agents run.")
    bands = setting("interval", choices=("interval", "std"), doc='Or "std": what the plot shades.')
    tuning = setting(
        "each", choices=("each", "shared"), doc='Or "shared": a grid has one winner for all envs.'
    )
    traces = setting(False, doc="Store and plot what each agent shows of its inside. It is slow.")
    math = setting(False, doc="In labels, text between dollar signs is a formula.")
    last_rounds = setting(
        None, kind=int, at_least=1, doc="The rounds that final regret covers. None is a tenth."
    )


@dataclass(frozen=True)
class Cell:
    """One agent on one env, with the points of its grid. A climb adds to them as it goes."""

    env: StudyEnv
    agent: StudyAgent
    points: list[GridPoint]


@dataclass(frozen=True)
class Study:
    options: Settings
    """The keys at the top of the file that are not an env's."""

    cells: list[Cell]
    baselines: dict[str, Cell]
    """A uniform player on each env that gives regret, by the env's label."""


def shipped() -> dict[str, Path]:
    """Return the study files that come with the package, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.toml"))}


def read_study(source: str | os.PathLike | Mapping[str, Any]) -> Study:
    """Read a study from a TOML file, whose folder its paths start from, or from a dict.

    A name such as ``paper1`` stands for a shipped file, unless a file has that path.
    """
    if isinstance(source, Mapping):
        return _check(dict(source), Path())
    path = Path(source)
    if not path.is_file() and (path := shipped().get(str(source), path)) == Path(source):
        raise ValueError(f"There is no study file at {path}. We ship: {', '.join(shipped())}")
    if (folder := str(path.parent.resolve())) not in sys.path:
        sys.path.append(folder)  # for agents named module:Class
    with errors_in(str(path)):
        return _check(tomllib.loads(decode(path.read_bytes()).text), path.parent)


def _check(data: Settings, folder: Path) -> Study:
    valid = [*resolve(TopKeys, {}), "envs", "agents"]
    for key in data.keys() - valid:
        raise unknown("key", key, valid)
    envs, agents = data.pop("envs", None), data.pop("agents", None)
    top = resolve(TopKeys, data)
    find_device(top["device"], here=False)
    schedule = {key: top[key] for key in resolve(Schedule, {})}
    study_agents = read_entries("agents", agents, read_agents)
    study_envs = read_entries("envs", envs, lambda entry: read_envs(entry, schedule, folder))
    for env in study_envs if top["traces"] else ():
        env.identity["traces"] = True  # traced runs take longer, so they are kept apart
    if top["math"]:
        for label in [env.label for env in study_envs] + [agent.label for agent in study_agents]:
            check_math(label)
    _check_exceptions(study_envs, study_agents, top["tuning"])
    _check_size(study_envs, study_agents)
    cells = []
    for env in study_envs:
        for agent in (agent.on(env) for agent in study_agents):
            with errors_in(f"{agent.label} on {env.label}"):
                cells.append(Cell(env, agent, agent.grid_points(env, top["device"])))
    (uniform,) = read_agents({"name": "RandomAgent"})
    baselines = {}
    for env in study_envs:
        with suppress(ValueError):  # its spaces may suit only a user's agent
            if env.recipe.gives_regret:
                baselines[env.label] = Cell(env, uniform, uniform.grid_points(env, "cpu"))
    return Study({key: top[key] for key in top if key not in schedule}, cells, baselines)


def _check_exceptions(envs: list[StudyEnv], agents: list[StudyAgent], tuning: str) -> None:
    labels = [env.label for env in envs]
    for agent in agents:
        with errors_in(agent.label):
            for label, other in agent.exceptions.items():
                if label not in labels:
                    raise unknown("env label", label, labels)
                if tuning == "shared" and not other.searches_as(agent):
                    raise ValueError('tuning = "shared" needs the same grid and climb on every env')


def _check_size(envs: list[StudyEnv], agents: list[StudyAgent]) -> None:
    runs = [sum(agent.on(env).runs_on(env) for agent in agents) for env in envs]
    rounds = sum(count * env.recipe.loop["horizon"] for count, env in zip(runs, envs))
    for count, what, limit in ((sum(runs), "runs", MAX_RUNS), (rounds, "rounds", MAX_ROUNDS)):
        if count > limit:
            raise ValueError(f"The study has {count:,} {what} in all, over the limit of {limit:,}")


def read_entries(name: str, entries: Any, read: Callable[[Settings], list[Entry]]) -> list[Entry]:
    if not (isinstance(entries, list) and entries and all(isinstance(e, Mapping) for e in entries)):
        raise ValueError(f"A study needs at least one [[{name}]] table")
    groups = []
    for number, entry in enumerate(entries, 1):
        with errors_in(f"{name}[{number}]"):
            groups.append(read(dict(entry)))
    # Entries of one kind are told apart by their settings, unless the user labelled them.
    counts = Counter((group[0].label, *group[0].swept) for group in groups)
    for group, entry in zip(groups, entries):
        is_vague = counts[group[0].label, *group[0].swept] > 1 and "label" not in entry
        for item in group:
            fixed = {key: value for key, value in item.given.items() if key not in item.swept}
            item.label = labelled(labelled(item.label, fixed if is_vague else {}), item.swept)
    made = [item for group in groups for item in group]
    for label, count in Counter(item.label for item in made).items():
        if count > 1:
            raise ValueError(f"Two {name} are both called {label!r}: remove one, or set its label")
    return made


@contextmanager
def errors_in(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}: {error}") from error
    except SystemExit as error:
        raise ValueError(f"{place}: it called sys.exit({error.code!r}) as it was made") from error
