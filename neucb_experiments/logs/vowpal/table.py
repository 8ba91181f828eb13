"""Makes a table of a log of Vowpal Wabbit's, with a column for each of its features."""

from collections.abc import Collection
from itertools import chain
from typing import Any

import pandas as pd

from neucb_envs.data import records
from neucb_envs.data.dataset import check_size
from neucb_envs.data.gathering import collector_paused
from neucb_experiments.encoding.layout import AVAILABLE
from neucb_experiments.logs.vowpal import dsjson, events, text
from neucb_experiments.logs.vowpal.events import Event, Features, LineError
from neucb_experiments.logs.vowpal.fields import Fields

ROLES = {"action": "_label_Action", "reward": "_label_cost", "propensity": "_label_probability"}
CANDIDATES = "_multi"
MARK = "vowpal"
"""This key of a frame's ``attrs`` says that it was made here."""


def read(content: str) -> pd.DataFrame | None:
    """Give a row for each decision, or None if the text is in neither format."""
    is_json = dsjson.is_dsjson(content)
    if not (is_json or text.is_text_format(content)):
        return None
    content = content if "\n" in content else content.replace("\r", "\n")
    notes: list[str] = []
    with collector_paused():
        if not (found := (dsjson if is_json else text).parse(content, notes)):
            raise LineError(1, f"and the rest hold no decision with a cost. {'. '.join(notes)}")
        shared = [event.shared for event in found]
        fields = Fields.of(shared, "", notes)
        frame = records.to_frame(map(fields.row, shared))
        columns = {} if found[0].actions is None else _candidates(found, notes)
    for name in (name for name in events.EXTRAS if any(name in own.extras for own in found)):
        columns[name] = [event.extras.get(name) for event in found]
    labels = dict(zip(ROLES.values(), map(list, zip(*(event[:3] for event in found)))))
    columns = labels | columns | _availability(found)
    if taken := [name for name in columns if name in frame and name != events.TIME]:
        raise LineError(1, f"or a later one has a feature named {taken[0]!r}, which is reserved")
    frame = frame.assign(**{n: pd.Series(own) for n, own in columns.items() if n not in frame})
    extras = [name for name in events.EXTRAS if name in columns]
    frame.attrs = {"notes": tuple(notes), "categorical": list(fields.categorical), MARK: extras}
    return frame


def roles(given: dict[str, str]) -> dict[str, str]:
    """Name each role's column in what ``read`` gives."""
    if given.keys() & {"position", "page"}:
        raise ValueError("Vowpal Wabbit's logs are read as single choices, so name no positions")
    for role in ROLES.keys() & given.keys():
        raise ValueError(f"Vowpal Wabbit's logs have their own {role}, so name no column for it")
    return given | ROLES


def without_extras(frame: pd.DataFrame, named: Collection[str]) -> pd.DataFrame:
    """Drop the tags and the like, unless they are ``named``."""
    return frame.drop(columns=[name for name in frame.attrs[MARK] if name not in named])


def _candidates(found: list[Event], notes: list[str]) -> dict[str, list[Any]]:
    """Give each decision's actions as dicts. If an ``id`` tells them apart, that is their label."""
    offers = [event.actions or [] for event in found]
    fields = Fields.of(list(chain(*offers)), " of the actions", notes)
    items: dict[str, dict[str, Any]] = {}  # most actions come again

    def item_of(features: Features) -> dict[str, Any]:
        return items.get(key := repr(features)) or items.setdefault(key, fields.row(features))

    lists = [list(map(item_of, own)) for own in offers]
    ids = ([item.get("id") for item in own] for own in lists)
    if all(
        set(map(type, own)) == {str} and len(set(own)) == len(own) and "" not in own for own in ids
    ):
        chosen = [own[int(event.action)]["id"] for own, event in zip(lists, found)]
        return {CANDIDATES: lists, ROLES["action"]: pd.Categorical(chosen)}
    for item in (item for item in items.values() if "id" in item):
        item["_id"] = item.pop("id")
    return {CANDIDATES: lists}


def _availability(found: list[Event]) -> dict[str, list[int]]:
    """A line that lists no actions beside the one it played could have played any."""
    if not any(event.available for event in found):
        return {}
    arms = dict.fromkeys(arm for event in found for arm in (event.action, *event.available))
    check_size(len(found), len(arms))
    return {
        AVAILABLE + arm: [int(arm in (event.available or arms)) for event in found] for arm in arms
    }
