"""Parses DSJSON, which Vowpal Wabbit's decision service writes: a JSON object for each decision."""

import math
import re
from collections import defaultdict
from typing import Any

import numpy as np

from neucb_envs.data.records import OWN_LOG, json_object
from neucb_experiments.logs.vowpal import events
from neucb_experiments.logs.vowpal.events import Event, Features, LineError

_SIGN = re.compile(r'(?m)^\{.*?"(?:_multi|_slots|_label_ca|_label_cost)"\s*:')
_HEAD = 1 << 20
_OTHER_KINDS = {"_slots": "ccb", "_outcomes": "ccb", "_label_ca": "ca"}


def is_dsjson(text: str) -> bool:
    return f'"{OWN_LOG}":' not in text[:_HEAD] and bool(_SIGN.search(text, 0, _HEAD))


def parse(text: str, notes: list[str]) -> list[Event]:
    """Leave out what Vowpal Wabbit does, but keep a decision that has no cost."""
    found, drops, skipped = [], [], defaultdict(list)
    for number, line in events.numbered_lines(text):
        if not line.strip():
            continue
        if (record := json_object(line)) is None:
            skipped["line(s) that are not a whole JSON object"].append(number)
        elif record.get("_skipLearn") is True:
            skipped["decision(s) marked _skipLearn"].append(number)
        elif (event := _event(number, record)) is None:
            skipped["line(s) with no decision, such as outcomes that came too late"].append(number)
        else:
            found.append(event)
            drops.append(_number(number, "pdrop", record.get("pdrop") or 0))
            if not 0 <= drops[-1] < 1:
                raise LineError(
                    number, f"has the pdrop {drops[-1]:g}, which must be from 0 to below 1"
                )
    notes += events.left_out(skipped.items())
    return _evenly_sampled(found, np.array(drops), notes)


def _evenly_sampled(found: list[Event], drops: np.ndarray, notes: list[str]) -> list[Event]:
    """A log's rounds all weigh the same, so drop more of those that had a lower ``pdrop``."""
    if not found or not np.ptp(drops):
        return found
    is_kept = np.random.default_rng(0).random(len(found)) < (1 - drops.max()) / (1 - drops)
    notes.append(
        f"pdrop runs from {drops.min():g} to {drops.max():g}. So that every decision had the same"
        f" chance to stay, {(~is_kept).sum():,} more were left out at random"
    )
    return [event for event, stays in zip(found, is_kept) if stays]


def _event(line: int, record: dict[str, Any]) -> Event | None:
    context = record.get("c", record if "_multi" in record else {})
    if not isinstance(context, dict):
        raise LineError(line, "has a 'c' that is no object")
    _refuse_other_kinds(line, record, context)
    if "_multi" not in context:
        if record.get("_label_cost") is not None:
            raise LineError(line, "has a cost, but no '_multi' that lists the actions")
        return None
    offered = context["_multi"]
    if not isinstance(offered, list) or not all(type(action) is dict for action in offered):
        raise LineError(line, "has a '_multi' that is no list of objects")
    label = _label(record, context)
    index = label.get("index", _number(line, "action", label.get("action", math.nan)) - 1)
    if not offered or math.isnan(index := _number(line, "_labelIndex", index)):
        return None
    if index not in range(len(offered)):
        raise LineError(line, f"chooses the index {index:g}, but has {len(offered)} action(s)")
    cost, chance = (_number(line, key, label.get(key, math.nan)) for key in ("cost", "probability"))
    events.check_label(line, cost, chance)
    extras = {events.TAG: context.get("_tag"), events.TIME: record.get("Timestamp")}
    shared, *actions = (_features(line, own, "", {}) for own in (context, *offered))
    known = {name: str(value) for name, value in extras.items() if value is not None}
    return Event(str(int(index)), cost, chance, shared, actions, known)


def _refuse_other_kinds(line: int, record: dict[str, Any], context: dict[str, Any]) -> None:
    for key, kind in _OTHER_KINDS.items():
        if key in record or key in context:
            is_slate = kind == "ccb" and "'_slot_id'" in str(context.get("_multi"))
            raise events.unsupported(line, "slates" if is_slate else kind)


def _label(record: dict[str, Any], context: dict[str, Any]) -> dict[str, Any]:
    """Gather the label's parts. Where it has none, the first of ``a`` was played, with ``p``."""
    label = {}
    for part, key in (("action", "a"), ("probability", "p")) if record is not context else ():
        if isinstance(ranked := record.get(key), list) and ranked:
            label[part] = ranked[0]
    for owner in (context, record):
        inner = owner["_label"] if isinstance(owner.get("_label"), dict) else {}
        own = {key[6:].lstrip("_"): v for key, v in owner.items() if key.startswith("_label")}
        label |= {key.lower(): v for key, v in (own | inner).items() if v is not None}
    return label


def _number(line: int, name: str, value: Any) -> float:
    if value == "NaN":
        return math.nan
    if type(value) not in (int, float) or abs(value) > 1e38:
        raise LineError(line, f"has {str(value)[:40]!r} for its {name}, which must be a number")
    return float(value)


def _features(line: int, owner: dict[str, Any], namespace: str, features: Features) -> Features:
    """Add an object's features. A key that begins with an underscore is none, but for ``_text``."""
    for key, value in owner.items():
        name = events.field(namespace, key)
        if key == "__aid":
            raise LineError(line, "refers to an action by '__aid', without its features")
        if key == "_text" and isinstance(value, str):
            features[name, None] = f"{features.get((name, None), '')} {value}".strip()
        elif not key.startswith("_"):
            _add(line, name, value, features)
    return features


def _add(line: int, name: str, value: Any, features: Features) -> None:
    if isinstance(value, dict):
        _features(line, value, name, features)
    elif isinstance(value, str):
        events.add(features, (name, value), 1.0, line)
    elif isinstance(value, list):  # its objects share one namespace, and its numbers are a vector
        if vector := [_number(line, name, own) for own in value if type(own) in (int, float)]:
            features[name, None] = vector
        for own in (own for own in value if type(own) not in (int, float)):
            _add(line, name, own, features)
    elif value is not None:
        events.add(features, (name, None), _number(line, name, value + 0), line)
