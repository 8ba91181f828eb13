"""Reads a log that lies in several files, such as each machine's or each day's, as one table."""

import os
from collections.abc import Sequence

import pandas as pd

from neucb_envs.data.files import read_table
from neucb_envs.data.reading import Reading
from neucb_experiments.logs import joining
from neucb_experiments.logs.vowpal import table as vowpal


def read(paths: Sequence[str | os.PathLike], action: str | None, reading: Reading) -> pd.DataFrame:
    """A file that is named twice counts once, and an empty one, as rotation leaves, is skipped."""
    distinct = {os.path.realpath(os.path.expanduser(path)): path for path in paths}.values()
    filled = [path for path in distinct if not (os.path.isfile(path) and not os.path.getsize(path))]
    if not filled:
        raise ValueError("The log has no decisions")
    frames = [read_table(path, action, reading, None if action else vowpal.read) for path in filled]
    if len(frames) == 1:
        return frames[0]
    if all(map(joining.is_journal, frames)):
        whole = _merged(frames).reset_index(drop=True)
    elif any(map(joining.is_journal, frames)):
        raise ValueError("Some of these are a TableAgent's logs and some are tables: give one kind")
    elif any(vowpal.MARK in frame.attrs for frame in frames):
        # Which features are kept, and of what kind, depends on the whole file.
        raise ValueError("Vowpal Wabbit's logs are read one at a time: join them into one file")
    else:
        whole = pd.concat(frames, ignore_index=True)
    whole.attrs = {"notes": tuple(note for own in frames for note in own.attrs.get("notes", ()))}
    return whole


def _merged(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Put several journals' lines in order of time, with no outcome before its first decision.

    The workers' clocks may differ. An outcome of format 1 takes the time of the line above it.
    """
    merged = pd.concat(frames, keys=range(len(frames)))
    lines = merged.reindex(columns=["id", "time", "action", "actions"])
    is_outcome = lines.action.isna() & lines.actions.isna()
    decisions = lines.loc[~is_outcome, ["id", "time"]].droplevel(1).reset_index().drop_duplicates()
    if repeats := decisions.duplicated(["id", "time"]).sum():
        raise ValueError(f"{repeats:,} decision(s) are in two of these logs: give each piece once")
    times = times_of(lines.time).groupby(level=0).ffill()
    ids = lines.id.astype(str).str.replace(r"#\d+$", "", regex=True)
    firsts = times.mask(is_outcome).groupby(ids).transform("min")
    keys = pd.DataFrame({"time": times.where(times >= firsts, firsts), "is_outcome": is_outcome})
    return merged.iloc[keys.reset_index(drop=True).sort_values(["time", "is_outcome"]).index]


def times_of(column: pd.Series) -> pd.Series:
    """Read the times of a journal's lines."""
    times = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
    return times.dt.as_unit("us")
