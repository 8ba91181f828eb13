"""Takes an agent apart for a file, builds it again, and copies one replica out of it."""

import collections
import copy
import dataclasses
import math
import os
import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import Tensor

from neucb_agents.core.configurable import Configurable
from neucb_agents.core.lock import locked
from neucb_agents.memory import reserve
from neucb_agents.parts.stack import find_device
from neucb_agents.parts.state import OWN, parts, prepare, require_nothing_lost, slots
from neucb_agents.saving import class_names, files, format_1
from neucb_agents.saving.class_names import is_built_in
from neucb_agents.saving.values import Contents, holds_learner, is_plain, like
from neucb_agents.settings.declaring import Spec, flatten, per_replica_keys, resolve
from neucb_agents.spaces.encoding import Batch, from_json, to_json


@locked
def encode(agent: Configurable) -> files.Encoded:
    """A whole snapshot, or ``ValueError`` if some state could not be loaded again."""
    header, code = _describe(agent)
    encoded = files.pack(header, state := agent.state())
    if not all(is_plain(slot.value) for slot in slots(agent)):
        try:  # objects are filled, not made, so only a trial shows that they will be there
            with torch.random.fork_rng(devices=[]):
                _construct(type(agent), header, agent.stack.device, code).restore(state)
        except (ValueError, TypeError) as error:
            raise ValueError(f"This {type(agent).__name__} cannot be saved: {error}") from error
    return encoded


def decode(
    encoded: files.Encoded,
    path: str | os.PathLike,
    base: type,
    owner: type | None,
    device: Any,
    code: dict[str, Any],
) -> tuple[Any, files.Header]:
    """Build what was read from ``path`` as ``owner``, or else as the ``base`` that it names."""
    find_device(device)
    code = {name: value for name, value in code.items() if value is not None}
    try:
        header, state = files.unpack(encoded)
        if header.format == 1:
            header = format_1.migrate_header(header)
        owner = owner or class_names.find(base, header.agent, header.modules.get(header.agent))
        for name in set(header.code) - code.keys():
            raise ValueError(
                f"it needs its {'factory' if name == 'network' else 'function'} as {name}="
            )
        for name in code.keys() - set(header.code):
            raise ValueError(f"it takes no {name}=")
        agent = _construct(owner, header, device, code)
        agent.restore(_migrated(agent, state, header.format, path))
    except (ValueError, MemoryError) as error:
        kind = MemoryError if isinstance(error, MemoryError) else ValueError
        raise kind(f"{path} cannot be loaded: {error}") from error
    return agent, header


@locked
def extract(agent: Configurable, index: int) -> Any:
    """One replica as a single agent."""
    count = agent.stack.replicas
    if not isinstance(index, int | np.integer) or not 0 <= index < count:
        raise IndexError(f"replica must be from 0 to {count - 1}, not {index!r}")
    header, code = _describe(agent)
    state, own = agent.state(), [slot for slot in slots(agent) if OWN in slot.key.split(".")]
    together = {}  # how the whole stack starts shows which of a user's lists have an item for each
    if any(isinstance(slot.value, list | np.ndarray) for slot in own):
        together = _construct(type(agent), header, agent.stack.device, code).state()
    header.vector, header.seeds = False, header.seeds[index : index + 1]
    for key in per_replica_keys(type(agent), agent.settings):
        if isinstance(header.settings.get(key), tuple):
            header.settings[key] = header.settings[key][index]
    single = _construct(type(agent), header, agent.stack.device, code)
    start = single.state()
    for key, value in state.items():
        lengths = [_length(version) for version in (start.get(key), together.get(key), value)]
        if lengths == [1, count, count]:
            state[key] = copy.deepcopy(value[index : index + 1])
        elif count == 1 or _length(start.get(key)) != count or not hasattr(value, "shape"):
            state[key] = _share(value, index, count, key)
    single.restore(state)
    return single


def blank(agent: Configurable, arms: int) -> Any:
    """An agent of the same kind and seeds that has learnt nothing, with this many arms."""
    header, code = _describe(agent)
    header.arms = arms
    if not agent.stack.shared:
        header.context_shape[0] = arms
        if header.space:
            space: Any = from_json(header.space)
            items = spaces.Box(-np.inf, np.inf, (arms, space["items"].shape[1]))
            header.space = to_json(spaces.Dict(context=space["context"], items=items))
    return _construct(type(agent), header, agent.stack.device, code)


def mixes_replicas(agent: Configurable) -> bool:
    """Whether a user's agent holds anything that one replica could pass on to another."""
    own = (slot.value for slot in slots(agent) if OWN in slot.key.split("."))
    return not all(
        value.shape[:1] == (agent.stack.replicas,)
        if isinstance(value, Tensor)
        else isinstance(value, int | float | str | None)
        for value in own
    )


def _share(value: Any, index: int, count: int, key: str) -> Any:
    """One replica's part of a piece of state."""
    if isinstance(value, Tensor | np.ndarray):
        return value[index : index + 1] if _length(value) == count else value
    if isinstance(value, dict):
        return like(value, {name: _share(item, index, count, key) for name, item in value.items()})
    if type(value) in (list, tuple, collections.deque):
        return like(value, [_share(item, index, count, key) for item in value])
    is_learner = value.data is not None if isinstance(value, Contents) else holds_learner(value)
    if is_learner and count > 1:
        raise ValueError(
            f"The replicas share {key.rpartition('.')[2]!r}, so none can be taken out."
            " Hold a list with one for each replica"
        )
    return value if isinstance(value, Contents) else copy.deepcopy(value)


def _length(value: Any) -> int | None:
    if isinstance(value, Tensor | np.ndarray):
        return len(value) if value.ndim else None
    return len(value) if isinstance(value, list) else None


def _describe(agent: Configurable) -> tuple[files.Header, dict[str, Any]]:
    """Give the header, and the settings that it cannot hold. Refuse if anything would be lost."""
    require_nothing_lost(agent, agent._as_built)
    stack, settings = agent.stack, agent.settings
    code = {name: value for name, value in settings.items() if callable(value)}
    specs = {n: v for n, v in settings.items() if isinstance(v, Spec) and not is_built_in(type(v))}
    for name, spec in specs.items():
        if extra := vars(spec).keys() - {field.name for field in dataclasses.fields(spec)}:
            raise ValueError(
                f"{name} is a {type(spec).__name__} with the attribute {extra.pop()!r}, which"
                " cannot be saved. Make the class a frozen dataclass, with that as a field"
            )
    flat = flatten({name: value for name, value in settings.items() if name not in code})
    for key in flat:
        if callable(flat[key]):
            raise ValueError(f"{key} is a function, which cannot be saved. Put it in a method")
    classes = [type(value) for value in (agent, *specs.values()) if not is_built_in(type(value))]
    header = files.Header(
        agent=class_names.name_of(type(agent)),
        settings=flat,
        spec_classes={name: class_names.name_of(type(spec)) for name, spec in specs.items()},
        modules={class_names.name_of(owner): owner.__module__ for owner in classes},
        code=list(code),
        seeds=list(stack.seeds),
        vector=stack.vector,
        context_shape=[stack.dim] if stack.shared else [stack.arms, stack.dim],
        space=to_json(stack.form.space) if stack.form else None,
        arms=stack.arms,
        first_action=stack.first_action,
        dtype="float32" if stack.dtype == torch.float32 else "float64",
    )
    return header, code


def _construct(owner: Any, header: files.Header, device: Any, code: dict[str, Any]) -> Any:
    cells = (math.prod(header.context_shape) + header.arms) * len(header.seeds)
    reserve(64 * cells, torch.device("cpu"), "Its spaces", "The file may be damaged")
    pair: list[Any] = [
        spaces.Box(-np.inf, np.inf, tuple(header.context_shape)),
        spaces.Discrete(header.arms, start=header.first_action),
    ]
    if header.vector:
        pair = [batch_space(space, len(header.seeds)) for space in pair]
    if header.space:
        pair[0] = Batch(from_json(header.space)) if header.vector else from_json(header.space)
    settings = dict(header.settings)
    for name, class_name in header.spec_classes.items():
        keys = [key for key in settings if key.startswith(f"{name}.")]
        fields = {key.removeprefix(f"{name}."): settings.pop(key) for key in keys}
        fields.pop("kind", None)
        settings[name] = class_names.find(Spec, class_name, header.modules.get(class_name))(
            **fields
        )
    dtype = getattr(torch, header.dtype)
    return owner(*pair, seed=header.seeds, device=device, dtype=dtype, **settings | code)


def _migrated(
    agent: Configurable, state: dict[str, Any], version: int, path: Any
) -> dict[str, Any]:
    """Bring a state up to date. What an old format left out of a user's agent starts afresh."""
    agents = {p: part for p, part in parts(agent).items() if isinstance(part, Configurable)}
    built = {prefix: _built(part) for prefix, part in agents.items()}
    if version == 1:
        state = format_1.migrate_state(state, built)
    for prefix, part in agents.items():
        changes = format_1.settings_then(built[prefix], prefix, state)
        if version < 3 and getattr(part.stack.form, "has_cosine", False):
            changes["similarity"] = False
        if version < 3 and built[prefix].has_committee and "AutoBandit" in built[prefix].classes:
            changes["edition"] = 1
        if changes:
            part._configure(resolve(type(part), part._settings | changes))
    if version == files.FORMAT:
        return state
    prepare(agent, state)
    absent = [s for s in slots(agent) if s.key not in state and OWN in s.key.split(".")]
    if lost := [s.attribute for s in absent if version > 1 or holds_learner(s.value)]:
        warnings.warn(
            f"{path} was saved without {', '.join(lost)}, which starts afresh", stacklevel=5
        )
    start = agent.state()
    return state | {slot.key: start[slot.key] for slot in absent}


def _built(agent: Configurable) -> format_1.Built:
    classes = [class_names.name_of(base) for base in type(agent).__mro__]
    return format_1.Built(classes, flatten(agent.settings), "model.committee." in parts(agent))
