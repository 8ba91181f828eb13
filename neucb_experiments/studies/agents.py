"""Reads the agents of a study: each one's class, its fixed settings and its grid."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from neucb_agents import Agent, make
from neucb_agents.algorithms.making import wrapper_settings
from neucb_agents.algorithms.registry import ALL_AGENTS, find, takes_seed
from neucb_agents.core.persistence import mixes_replicas
from neucb_agents.settings.declaring import (
    Spec,
    flatten,
    is_users_code,
    per_replica_keys,
    resolve,
    unknown,
    whole,
)
from neucb_agents.wrappers.base import unwrapped
from neucb_experiments.studies import sb3, sweeps
from neucb_experiments.studies.cache_key import describe, digest, versions
from neucb_experiments.studies.climbing import Climb
from neucb_experiments.studies.envs import StudyEnv
from neucb_experiments.studies.footprint import peak_bytes, state_bytes
from neucb_experiments.studies.sources import sources_of
from neucb_experiments.studies.sweeps import Settings

_RESERVED = {"seed", "device", "dtype", "on_divergence"}
_COUNTS = ("climb", "seeds", "tuning_seeds")
_KEYS = ("grid", "label", "on", "sweep", *_COUNTS)
MAX_GRID = 10_000


@dataclass(frozen=True)
class GridPoint:
    """An agent's settings at one point of its grid, on one env. ``config`` and a seed key a run."""

    config: str
    point: Settings
    settings: Settings
    described: Settings
    device: str
    varying: frozenset[str]
    """The settings that may differ between the replicas of one agent."""

    size: int
    """The bytes that each replica takes, or 0 if the runs cannot be replicas of one agent."""


@dataclass
class StudyAgent:
    label: str
    owner: type
    given: Settings
    grid: Settings
    """The list of values of each setting that is tuned."""

    swept: Settings
    counts: dict[str, int]
    """Those of ``climb``, ``seeds`` and ``tuning_seeds`` that were given."""

    exceptions: dict[str, "StudyAgent"] = field(default_factory=dict)
    """What takes this agent's place on some envs, by the env's label."""

    def on(self, env: StudyEnv) -> "StudyAgent":
        return replace(self.exceptions.get(env.label, self), label=self.label)

    def climb(self) -> Climb | None:
        return Climb(self.grid, self.counts["climb"]) if "climb" in self.counts else None

    def searches_as(self, other: "StudyAgent") -> bool:
        return self.grid == other.grid and self.counts.get("climb") == other.counts.get("climb")

    def first_points(self) -> list[Settings]:
        """List the points that are sure to be tried. Without a grid there is one, an empty one."""
        climb = self.climb()
        return [climb.start()] if climb else sweeps.points("grid", self.grid, {}, MAX_GRID)

    def grid_points(
        self, env: StudyEnv, device: str, points: list[Settings] | None = None
    ) -> list[GridPoint]:
        points = self.first_points() if points is None else points
        is_ours = self.owner in ALL_AGENTS.values() or sb3.is_algorithm(self.owner)
        name = self.owner.__name__ if is_ours else describe(self.owner)
        return [self._grid_point(env, device, name, point) for point in points]

    def seeds_on(self, env: StudyEnv) -> range:
        return env.seeds[: self.counts.get("seeds")]

    def tuning_seeds_on(self, env: StudyEnv) -> range:
        has_choice = any(len(values) > 1 for values in self.grid.values())
        return env.tuning_seeds[: self.counts.get("tuning_seeds") if has_choice else 0]

    def runs_on(self, env: StudyEnv) -> int:
        return len(self.seeds_on(env)) + len(self.first_points()) * len(self.tuning_seeds_on(env))

    def sources(self) -> dict[str, str]:
        """Return the hash of each of the user's modules that this agent relies on."""
        tried = {id(value): value for values in self.grid.values() for value in values}
        return sources_of([self.owner, *self.given.values(), *tried.values()])

    def _grid_point(self, env: StudyEnv, device: str, name: str, point: Settings) -> GridPoint:
        settings = self.given | point
        varying, size = frozenset[str](), 0
        packages = versions()
        if issubclass(self.owner, Agent):
            outer = {key: settings[key] for key in wrapper_settings(self.owner) if key in settings}
            for key in per_replica_keys(
                self.owner, resolve(self.owner, _inner(self.owner, settings))
            ):
                if isinstance(settings.get(key), list | tuple):
                    raise ValueError(f"{key} must be one number; to try several, put it in grid")
            [agent] = unwrapped(make(self.owner, env.instance, seed=0, **settings))
            own = {key: value for key, value in agent.settings.items() if is_users_code(value)}
            settings = flatten({k: v for k, v in agent.settings.items() if k not in own}) | own
            del settings["on_divergence"]
            settings |= outer
            if not mixes_replicas(agent):
                keys = per_replica_keys(self.owner, agent.settings)
                varying = frozenset(key for key in keys if settings.get(key) is not None)
                horizon = env.recipe.loop["horizon"]
                size = state_bytes(agent) if device == "cpu" else peak_bytes(agent, horizon)
        elif sb3.is_algorithm(self.owner):
            sb3.check(self.owner, env)
            settings = sb3.DEFAULTS[self.owner.__name__] | settings
            packages = versions("stable-baselines3")
        described = describe(settings)
        config = digest([env.identity, name, described, device, packages])
        return GridPoint(config, describe(point), settings, described, device, varying, size)


def read_agents(entry: Settings) -> list[StudyAgent]:
    """Read an ``[[agents]]`` entry into one agent, or one for each point of its ``sweep``."""
    if "name" not in entry:
        raise ValueError(f"an agent needs a name, but has only: {', '.join(entry) or 'nothing'}")
    name, grid = entry.pop("name"), entry.pop("grid", {})
    names = [*ALL_AGENTS, *sb3.DEFAULTS, "module:Class"]
    if not isinstance(name, type) and name not in names and ":" not in str(name):
        raise unknown("agent", name, names)
    owner = sb3.find(name) if name in sb3.DEFAULTS else find(name)
    if not isinstance(owner, type):
        raise ValueError(f"{name} is not a class")
    label = str(entry.pop("label", owner.__name__))
    own = inspect.signature(owner).parameters  # a user's class may have settings of these names
    sweep = {} if "sweep" in own else entry.pop("sweep", {})
    exceptions = [] if "on" in own else entry.pop("on", [])
    counts = _pop_counts(entry, [key for key in _COUNTS if key not in own])
    entry, agents = _dotted(entry) if issubclass(owner, Agent) else entry, []
    for swept in sweeps.points("sweep", sweep, entry, sweeps.MAX_SWEEP):
        lists = sweeps.lists("grid", grid, given := entry | swept)
        agents.append(
            agent := _checked(StudyAgent(label, owner, given, lists, describe(swept), counts))
        )
        agent.exceptions = _read_exceptions(agent, exceptions)
    return agents


def _pop_counts(entry: Settings, keys: Iterable[str]) -> dict[str, int]:
    given = {key: entry.pop(key, None) for key in keys}
    return {key: whole(key, value, 1) for key, value in given.items() if value is not None}


def _read_exceptions(agent: StudyAgent, tables: object) -> dict[str, StudyAgent]:
    """Read the ``[[agents.on]]`` tables. Each changes what those before it left, on its envs."""
    if not (isinstance(tables, list | tuple) and all(isinstance(t, Mapping) for t in tables)):
        raise ValueError("on must be a list of tables: write each as [[agents.on]]")
    found: dict[str, StudyAgent] = {}
    for table in map(dict, tables):
        labels, counts = table.pop("envs", None), _pop_counts(table, _COUNTS)
        lists = sweeps.lists("grid", table.pop("grid", {}), agent.given)
        for key in table:
            raise unknown("[[agents.on]] key", key, ["envs", "grid", *_COUNTS])
        if not (isinstance(labels, list | tuple) and all(isinstance(e, str) for e in labels)):
            raise ValueError('[[agents.on]] needs a list of labels, such as envs = ["Shuttle"]')
        for label in labels:
            old = found.get(label, agent)
            found[label] = _checked(replace(old, grid=old.grid | lists, counts=old.counts | counts))
    return found


def _checked(agent: StudyAgent) -> StudyAgent:
    """Check the names of the settings. A climb builds its points late, so check its values too."""
    points = agent.first_points()[:1]
    for key in _RESERVED & {*agent.given, *agent.grid}:
        raise ValueError(f"{key} is set by the study, not by an agent's entry")
    if agent.climb():
        points += [points[0] | {key: v} for key, values in agent.grid.items() for v in values]
    for point in points:
        _check_settings(agent.owner, _inner(agent.owner, agent.given | point))
    return agent


def _dotted(settings: Settings) -> Settings:
    flat = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping | Spec) and not is_users_code(value)
        flat.update(flatten({key: value}) if nested else {key: value})
    return flat


def _inner(owner: type, settings: Settings) -> Settings:
    """Leave out the settings of any wrapper that ``make`` will put around the agent."""
    outer = wrapper_settings(owner)
    return {key: value for key, value in settings.items() if key not in outer}


def _check_settings(owner: type, settings: Settings) -> None:
    if issubclass(owner, Agent):
        resolve(owner, settings, also=_KEYS)
        return
    if not sb3.is_algorithm(owner) and not (hasattr(owner, "act") and hasattr(owner, "update")):
        raise ValueError(f"{owner.__name__} needs the methods act and update")
    signature = inspect.signature(owner)
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        for key in settings.keys() - signature.parameters.keys():
            raise unknown(f"{owner.__name__} setting", key, [*signature.parameters, *_KEYS])
    try:
        signature.bind(None, None, **settings, **takes_seed(owner, 0))
    except TypeError as error:
        raise ValueError(
            f"{owner.__name__}(observation_space, action_space, …) cannot be called: {error}"
        ) from error
