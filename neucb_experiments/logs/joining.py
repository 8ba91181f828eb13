"""Reads the lines of a TableAgent's own log as a table, with each outcome beside its decision."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from neucb_agents.ope.log import BUDGET, COST
from neucb_envs.data.gathering import release_memory
from neucb_envs.data.records import MOST_APART, OWN_LOG, to_frame
from neucb_experiments.encoding.layout import AVAILABLE
from neucb_experiments.encoding.stray_cells import usable_fields, usable_items

FORMAT = 2
ROLES = {"action": "neucb.action", "reward": "neucb.reward", "propensity": "neucb.propensity"}
TIME, PICK = "neucb.time", "neucb.pick"
"""``joined`` gives these columns, beside the fields of the requests. A pick is ``ID#2``, or ""."""

_LINE = ["time", "id", "action", "propensity", "pick", "place", "label", "reward", "length"]
_LINE += ["cost", "price", "budget"]
_OF_OUTCOMES = ("label", "reward", "cost", "length")


def is_journal(frame: pd.DataFrame) -> bool:
    return OWN_LOG in frame and "id" in frame


def roles(given: dict[str, str]) -> dict[str, str]:
    """Name each role's column in ``joined``. "time" is the log's, even if requests have one."""
    for role in ROLES.keys() & given.keys():
        if given[role] != role:
            raise ValueError(f"A TableAgent's log has its own {role}, so name no column for it")
    if given.get("spend", "cost") != "cost":
        raise ValueError("A TableAgent's log has its own costs, so name no column for them")
    if given.keys() & {"position", "page"}:
        raise ValueError("A TableAgent's log has its own pages, so name no column for them")
    given = given | ({"spend": COST} if "spend" in given else {})
    return given | ROLES | ({"time": TIME} if given.get("time") == "time" else {})


def joined(frame: pd.DataFrame, consume: bool = False) -> pd.DataFrame:
    """Give each decision and each slot of a page a row, with its reward, or NaN if that never came.

    The frame's ``attrs`` list the fields that are ``candidates`` and ``categorical``, and the kinds
    of ``feedback``. To ``consume`` the given frame leaves it empty, and saves its memory.
    """
    notes = list(frame.attrs.get("notes", ()))
    if "request" in frame and frame["request"].notna().any():  # as pandas.read_json leaves it
        frame = to_frame(frame.to_dict("records"))
    _check_formats(frame := frame if consume else frame.copy(deep=False))
    lines = _in_this_format(frame := _by_pick(frame))
    if not (is_decision := lines["action"].notna()).any():
        raise ValueError("The log has no decisions")
    owners = _owners(lines)
    release_memory()
    rewards = _outcomes("reward", lines, owners, notes)
    costs = _outcomes("cost", lines, owners, notes)
    del owners
    decisions = _taken(frame, is_decision, [name for name in frame if name not in _LINE])
    lines = _taken(lines, is_decision, [name for name in _LINE if name not in _OF_OUTCOMES])
    if "available" in decisions and decisions["available"].isna().any():
        raise ValueError("The log mixes an agent that has fixed arms with one that has candidates")
    attrs = {name: _listed(decisions, name) for name in ("candidates", "categorical", "feedback")}
    fields = _columns(decisions)
    rows = decisions[list(fields)].rename(columns=fields).infer_objects()
    rows = usable_fields(rows, [*attrs["candidates"], *attrs["categorical"]], notes)
    actions = lines["action"].astype(str)
    for field in attrs["candidates"][:1]:
        actions = actions.map(_visible)
        if field in rows and all(isinstance(items, list) for items in rows[field]):
            named = list(map(_named, rows[field], lines["place"].notna()))
            rows[field] = pd.Series(usable_items(named, notes), rows.index, object)
    columns = {TIME: lines["time"], ROLES["action"]: actions.astype("category")}
    columns[PICK] = lines["id"].astype(str).where(lines["pick"].notna(), "")
    columns[ROLES["propensity"]] = lines["propensity"]
    columns[ROLES["reward"]] = rewards
    money = {COST: costs.where(costs.notna(), lines["price"]), BUDGET: lines["budget"]}
    columns |= {name: values for name, values in money.items() if values.notna().any()}
    if "available" in decisions:
        columns |= _availability(decisions["available"])
    rows = pd.concat([rows, pd.DataFrame(columns, decisions.index, copy=False)], axis=1)
    rows.attrs["notes"] = tuple(notes)
    rows.attrs |= attrs
    return rows


def _taken(frame: pd.DataFrame, rows: pd.Series, names: list[str]) -> pd.DataFrame:
    """Empty a frame, and give these of its rows and columns. Only one column is ever held twice."""
    if frame.shape[1] > MOST_APART:
        return frame.loc[rows, names]
    columns, index = {}, frame.index[places := np.flatnonzero(rows)]
    for name in list(frame):
        if name in names:
            columns[name] = frame[name].take(places).set_axis(index)
        del frame[name]
        release_memory()
    return pd.DataFrame(columns, index, copy=False)


def _availability(lists: pd.Series) -> dict[str, np.ndarray]:
    """Give each arm's column of 0 and 1. Most rounds offer the same arms as some other."""
    offers: dict[tuple[str, ...], int] = {}
    codes = np.array([offers.setdefault(arms, len(offers)) for arms in map(tuple, lists.array)])
    return {
        AVAILABLE + arm: np.array([arm in arms for arms in offers], int)[codes]
        for arm in dict.fromkeys(chain(*offers))
    }


def _outcomes(name: str, lines: pd.DataFrame, owners: pd.Series, notes: list[str]) -> pd.Series:
    """Give each decision's latest "reward" or "cost", and note those that are not used."""
    values = lines[name][owners.index].dropna()
    latest = values.groupby(owners := owners[values.index]).last()
    counts = {
        "have no decision of their id and label, and were left out": owners.isna().sum(),
        "were replaced by a later one of the same id": owners.count() - len(latest),
    }
    notes += [f"{count:,} {name}(s) {what}" for what, count in counts.items() if count]
    decisions = lines.index[lines["action"].notna()]
    return latest.reindex(decisions.astype(float)).set_axis(decisions)


def _formats(frame: pd.DataFrame) -> pd.Series:
    """Give each line's format, or NaN if it has none."""
    column = frame[OWN_LOG]
    return column if column.dtype.kind == "i" else pd.to_numeric(column.astype(str), "coerce")


def _check_formats(frame: pd.DataFrame) -> None:
    versions = _formats(frame)
    if len(odd := frame[OWN_LOG][versions.isna()]):
        raise ValueError(
            f"Each line of a TableAgent's log needs its format's number in {OWN_LOG!r}, but data"
            f" row {odd.index[0] + 1} has {odd.tolist()[0]!r}"
        )
    if (version := versions.max()) > FORMAT:
        raise ValueError(f"The log has format {version}, from a newer neucb: upgrade to read it")


def _by_pick(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn each page into a decision for each pick, among the arms that were left."""
    if "actions" not in frame:
        return frame
    is_page, field = frame["actions"].notna(), "".join(_listed(frame, "candidates")[:1])
    offered = f"request.{field}" if field else "available"
    pages = frame.reindex(columns=["id", "actions", "propensities", offered, "by_place"])[is_page]
    picks, counts = [], pd.Series(1, frame.index)
    for row, *page in pages.itertuples():
        try:
            picks.append(list(_picks(offered, *page)))
        except (TypeError, ValueError, KeyError) as error:
            raise ValueError(
                f"The page in data row {row + 1} needs a propensity for each action, and its"
                " actions must be different ones of those on offer"
            ) from error
    counts[is_page] = list(map(len, picks))
    rows = frame.loc[frame.index.repeat(counts)].reset_index(drop=True)
    found = pd.DataFrame(chain(*picks), rows.index[rows["actions"].notna()], dtype=object)
    for name, column in found.items():
        rows[name] = column.combine_first(rows[name].astype(object)) if name in rows else column
    return rows.infer_objects()


def _picks(
    column: str, id: Any, actions: list[str], propensities: list[float], arms: list, by_place: Any
) -> Iterator[dict[str, Any]]:
    """Yield a page's picks. One that goes by ``place`` has an action that counts those left."""
    if is_placed := pd.notna(by_place):
        labels = list(map(str, range(len(arms))))
    else:
        labels = [str(arm["id"] if isinstance(arm, dict) else arm) for arm in arms]
    for pick, (label, propensity) in enumerate(zip(actions, propensities, strict=True), 1):
        index = labels.index(label)
        own = {"id": f"{id}#{pick}", "action": label, "propensity": propensity, column: arms}
        own |= {"pick": pick, "length": len(actions)}
        yield own | ({"action": str(index), "place": int(label)} if is_placed else {})
        arms = arms[:index] + arms[index + 1 :]
        del labels[index]


def _in_this_format(frame: pd.DataFrame) -> pd.DataFrame:
    """Give the lines without their requests. Format 1 had a line for each pick, and no labels."""
    absent = pd.Series(np.broadcast_to(np.nan, len(frame)), frame.index, copy=False)
    lines = pd.DataFrame({name: frame.get(name, absent) for name in _LINE}, copy=False)
    if "by_place" in frame:
        is_placed = frame["by_place"].notna() & lines["place"].isna()
        lines["place"] = lines["place"].fillna(lines["action"][is_placed].astype(float))
    old = lines[(_formats(frame) == 1) & lines["action"].notna()]
    picks = old["id"].astype(str).str.extract(r"#(\d{1,5})$")[0].astype(float)
    if len(picks):
        lines["pick"] = lines["pick"].fillna(picks)
    for field in _listed(frame.loc[old.index], "candidates")[:1]:
        places = {}
        left: list[int] = []
        lists = frame.get(f"request.{field}", pd.Series()).reindex(old.index)
        for row, items, action, pick in zip(old.index, lists, old["action"], picks):
            if isinstance(items, list) and "id" not in items[0]:
                left = left if pick > 1 and len(left) == len(items) else list(range(len(items)))
                places[row] = left.pop(int(action))
        lines["place"] = lines["place"].fillna(pd.Series(places, dtype=float))
    return lines


def _owners(lines: pd.DataFrame) -> pd.Series:
    """Find each outcome's row: the latest decision before it with its id, and its label if any.

    A page's id will do for any of its picks with a label, and for its only one without.
    """
    is_decision = lines["action"].notna().to_numpy()
    decisions, outcomes = np.flatnonzero(is_decision), np.flatnonzero(~is_decision)
    picks = decisions[lines["pick"].to_numpy(float)[decisions] > 0]
    alone = lines["length"].to_numpy(float)[picks] == 1
    pages = lines["id"].iloc[picks].astype(str).str.replace(r"#[^#]*$|^[^#]*$", "", regex=True)
    ids, pages = _codes(lines["id"], pages)
    release_memory()
    labels, actions, places = _codes(
        lines["label"], lines["action"], lines["place"].dropna().astype(int)
    )
    labels[decisions] = actions[decisions]
    labels[lines["place"].notna()] = places
    step = np.int64(labels.max() + 1)
    keys = ids * step + labels
    owners = np.full(len(lines), -1)
    for rows, known in (
        (decisions, keys[decisions]),
        (decisions, ids[decisions] * step),
        (picks, pages * step + labels[picks]),
        (picks[alone], pages[alone] * step),
    ):
        owners[outcomes] = np.maximum(owners[outcomes], _latest(rows, known, outcomes, keys))
    found = owners[outcomes]
    return pd.Series(np.where(found < 0, np.nan, lines.index[found]), lines.index[outcomes])


def _codes(*columns: pd.Series) -> list[np.ndarray]:
    """Number the cells of these columns by their text, from 1. An empty one is 0."""
    codes = pd.factorize(pd.concat([own.astype("string") for own in columns], ignore_index=True))[0]
    return np.split(codes.astype(np.int32) + 1, np.cumsum(list(map(len, columns)))[:-1])


def _latest(
    rows: np.ndarray, known: np.ndarray, asking: np.ndarray, keys: np.ndarray
) -> np.ndarray:
    """For each row that is ``asking``, find the last of ``rows`` before it with its key, or -1."""
    if not len(rows):
        return np.array(-1)
    order = np.lexsort((rows, known))
    starts = np.searchsorted(known := known[order], asked := keys[asking])
    ranks = np.searchsorted(known, known) * len(keys) + rows[order]
    places = np.searchsorted(ranks, starts * len(keys) + asking) - 1
    return np.where((places >= 0) & (known[places] == asked), rows[order][places], -1)


def _columns(decisions: pd.DataFrame) -> dict[str, str]:
    """Name a column for each field of the requests. None can be taken for one of the log's own."""
    names = {}
    for name in decisions:
        field = name.removeprefix("request.")
        if field != name and field and not field.lower().startswith(AVAILABLE):
            is_taken = re.match(rf"(request\.)*{OWN_LOG}\.", field) or field != field.strip()
            names[name] = name if is_taken else field
    return names


def _named(items: list[dict[str, Any]], is_by_place: bool) -> list[dict[str, Any]]:
    """Give the candidates the ids that the agent knew them by, or none if it went by place."""
    if is_by_place:
        return [{key: value for key, value in item.items() if key != "id"} for item in items]
    return [item | {"id": _visible(item["id"])} if "id" in item else item for item in items]


def _visible(id: Any) -> Any:
    """Quote a blank id, which a table would take for a missing cell."""
    return repr(id) if isinstance(id, str) and not id.strip() else id


def _listed(decisions: pd.DataFrame, name: str) -> list[str]:
    return list(decisions[name].dropna().explode().dropna().unique()) if name in decisions else []
