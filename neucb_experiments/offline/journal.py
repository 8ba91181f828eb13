"""The log that a TableAgent writes: JSON Lines of decisions and of rewards, joined by an id."""

import json
import os
import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neucb_agents.ope.log import NO_OVERLAP, SURE
from neucb_envs.data.records import OWN_LOG
from neucb_experiments.offline.layout import AVAILABLE

FORMAT = 1
ROLES = {"action": "neucb.action", "reward": "neucb.reward", "propensity": "neucb.propensity"}
"""The columns of ``joined``. So are ``neucb.time``, and the fields of the requests."""

_SURE_DECISIONS = 10
_START = f'{{"{OWN_LOG}":'.encode()


class Decision(NamedTuple):
    id: str
    action: Any
    propensity: float
    available: list[str] | None
    request: dict[Any, Any]


class Journal:
    """Each call's lines reach the system in one write, so they outlive the process."""

    def __init__(self, path: str | os.PathLike, sync: bool) -> None:
        self._path, self._sync, self._sure = Path(path).expanduser().resolve(), sync, 0
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b") as file:
            file.seek(0)
            if not _START.startswith(file.read(len(_START))):
                raise ValueError(f"{path} is not a TableAgent's log: choose another file")

    def add_decisions(self, decisions: list[Decision], has_floor: bool) -> None:
        time = datetime.now(UTC).isoformat()
        self._append([{"time": time, **decision._asdict()} for decision in decisions])
        for decision in decisions if not has_floor else ():
            if self._sure < _SURE_DECISIONS:
                self._sure = self._sure + 1 if decision.propensity > SURE else 0
                if self._sure == _SURE_DECISIONS:
                    warnings.warn(NO_OVERLAP, stacklevel=4)

    def add_rewards(self, ids: list[str], rewards: np.ndarray) -> None:
        self._append([{"id": id, "reward": reward} for id, reward in zip(ids, rewards.tolist())])

    def _append(self, records: list[dict[str, Any]]) -> None:
        """It opens the file each time, so that the log may be moved away as it is written."""
        lines = (json.dumps({OWN_LOG: FORMAT, **record}, default=_plain) for record in records)
        content = "".join(f"{line}\n" for line in lines).encode()
        with self._path.open("a+b") as file:
            if file.tell() and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n":
                content = b"\n" + content  # a crash or a full disk has cut the last line short
            file.write(content)
            if self._sync:
                file.flush()
                os.fsync(file.fileno())


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return None if pd.isna(value) is True else str(value)


def is_journal(frame: pd.DataFrame) -> bool:
    return OWN_LOG in frame and "id" in frame


def joined(frame: pd.DataFrame) -> pd.DataFrame:
    """A row for each decision. A reward belongs to the latest one before it that has its id."""
    if (version := frame[OWN_LOG].max()) > FORMAT:
        raise ValueError(f"The log has format {version}, from a newer neucb: upgrade to read it")
    if "action" not in frame:
        raise ValueError("The log has no decisions")
    notes, is_decision = list(frame.attrs.get("notes", ())), frame["action"].notna()
    owners = frame.index.to_series().where(is_decision).groupby(frame["id"]).ffill()[~is_decision]
    paid = frame.reindex(columns=["reward"])["reward"][~is_decision].groupby(owners).last()
    decisions = frame[is_decision]
    counts = {
        "decision(s) have no reward, and count as 0": len(decisions) - len(paid),
        "reward(s) have no decision, and were left out": owners.isna().sum(),
        "reward(s) were replaced by a later one of the same id": owners.count() - len(paid),
    }
    fields = {name: name.removeprefix("request.") for name in frame if name.startswith("request.")}
    rows = decisions[list(fields)].rename(columns=fields).infer_objects()
    rows = rows.drop(columns=[name for name in rows if name.lower().startswith(AVAILABLE)])
    columns = {f"{OWN_LOG}.{name}": decisions[name] for name in ("time", "action", "propensity")}
    columns[ROLES["reward"]] = paid.reindex(decisions.index.astype(float), fill_value=0).to_numpy()
    if decisions["available"].notna().all():
        columns[ROLES["action"]] = decisions["action"].astype("category")
        for arm in decisions["available"].explode().unique():
            columns[AVAILABLE + arm] = [int(arm in arms) for arms in decisions["available"]]
    rows = pd.concat([rows, pd.DataFrame(columns, decisions.index)], axis=1)
    rows.attrs["notes"] = (*notes, *(f"{n:,} {what}" for what, n in counts.items() if n))
    return rows
