"""Reads the lines that journals have gained since they were last read.

A file is known by its first line, not by its name. So it may be renamed, copied or compressed, and
one that was emptied is a new file. If the line that was last read is not where it was left, the
file is searched for the lines that began and ended the files already known.
"""

import glob
import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from io import BufferedIOBase
from typing import NamedTuple

from neucb_envs.data.records import OWN_LOG, OWN_START
from neucb_experiments.serving import lines
from neucb_experiments.serving.lines import Choice, Notes, Outcome

Paths = str | os.PathLike | Sequence[str | os.PathLike]

SKEW = 60.0
"""The seconds by which two machines' clocks may differ."""

_BLANK = b" \t\r\n\0"  # a power cut can leave zeros
_DAMAGED = "damaged line(s) of the log were left out"


class Place(NamedTuple):
    """The last whole line that was read: where it starts, its number and its digest."""

    start: int
    number: int
    digest: str
    clock: float
    """The latest time in the file so far."""


@dataclass
class LogFiles:
    places: dict[str, Place] = field(default_factory=dict)
    """By the digest of each file's first line."""

    stamps: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each path: its ``stamp`` when it was read, and the digest of its first line."""

    def read(
        self, paths: Paths, now: float, notes: Notes
    ) -> tuple[list[Choice | Outcome], "LogFiles"]:
        """Give the new lines, and where reading then stands. This object stays as it was."""
        patterns = _patterns(paths)
        after, found = LogFiles(dict(self.places), dict(self.stamps)), []
        for _ in range(2):  # a file may be rotated during the first pass
            matches = {pattern: _matching(pattern) for pattern in patterns}
            for path in (present := sorted({path for own in matches.values() for path in own})):
                found += after._read_file(path, now, notes)
        for pattern in (pattern for pattern in patterns if not matches[pattern]):
            if not (after.places or present):
                raise FileNotFoundError(f"There is no log at {pattern}")
            notes.add("path(s) name no file", pattern)
        after.stamps = {path: own for path, own in after.stamps.items() if os.path.exists(path)}
        known = {first for _, first in after.stamps.values()}
        for path in present:
            old, new = (own.stamps.get(path, ("", ""))[1] for own in (self, after))
            if old and old not in known and new not in self.places:
                notes.add(
                    "log(s) began anew, and no path names the old piece, so its last lines may be"
                    " unread. Name it too, as in 'log.jsonl*'",
                    path,
                )
        return found, after

    def _read_file(self, path: str, now: float, notes: Notes) -> list[Choice | Outcome]:
        if (current := stamp(path)) == self.stamps.get(path, ("",))[0]:
            return []
        found: list[Choice | Outcome] = []
        try:
            with open(path, "rb") as raw:
                file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                if first := _first_digest(file, path):
                    found = self._new_lines(file, first, _Reading(path, now, notes))
        except FileNotFoundError:
            return []
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            notes.add("compressed log(s) are damaged or unfinished, and unread", f"{path}: {error}")
            first = ""
        self.stamps[path] = current, first
        return found

    def _new_lines(
        self, file: BufferedIOBase, first: str, reading: "_Reading"
    ) -> list[Choice | Outcome]:
        if place := self.places.get(first):
            file.seek(place.start)
        if place and _digest(file.readline()) == place.digest:
            reading.clock, number = place.clock, place.number
        else:
            number = file.seek(0)
        self._gather(_whole_lines(file, number), reading)
        if last := reading.last:
            self.places[first] = Place(last[1], last[0], _digest(last[2]), reading.clock)
        return reading.found

    def _gather(self, found: Iterator[tuple[int, int, bytes]], reading: "_Reading") -> None:
        """Take the lines, but for any piece that was read in another file, or before an edit."""
        ends = {place.digest: place for place in self.places.values()}
        begun, piece = 0, None
        for number, start, line in found:
            digest, is_unique = _digest(line), b'"time"' in line  # a reward of format 1 may recur
            if digest in self.places and (is_unique or not start):
                reading.drop_up_to(piece, begun)
                begun, piece = len(reading.found), self.places[digest]
            reading.add(number, start, line, is_quiet=piece is not None)
            if digest in ends and (is_unique or ends[digest] is piece):
                reading.drop_up_to(ends[digest], begun)
                begun, piece = len(reading.found), None
        reading.drop_up_to(piece, begun)
        if piece and not reading.found:  # an older copy, which must not move the place back
            reading.last = None


class _Reading:
    """Gathers one file's lines."""

    def __init__(self, path: str, now: float, notes: Notes) -> None:
        self._path, self._now, self._notes = path, now, notes
        self.found: list[Choice | Outcome] = []
        self.last: tuple[int, int, bytes] | None = None
        self.clock = 0.0

    def add(self, number: int, start: int, line: bytes, is_quiet: bool = False) -> None:
        self.last = number, start, line
        try:
            own = lines.parse(line.strip(_BLANK), self.clock or self._now)
        except lines.NewerFormatError as error:
            raise ValueError(f"{self._path} cannot be read at line {number}: {error}") from None
        except ValueError as error:
            if not is_quiet:
                self._notes.add(_DAMAGED, f"line {number} of {self._path}: {error}")
            if rest := lines.after_torn_start(line):
                self.add(number, start, rest, True)
                self.last = number, start, line
            return
        if own.time > self._now + SKEW:  # or a wrong clock could make a round wait for ever
            own = own._replace(time=self._now)
        if isinstance(own, Choice) or own.has_time:
            self.clock = max(self.clock, own.time)
        self.found.append(own)

    def drop_up_to(self, piece: Place | None, begun: int) -> None:
        """Drop the lines from ``begun`` on that are no later than what was read of a piece."""
        if piece:
            self.found[begun:] = [own for own in self.found[begun:] if own.time > piece.clock]


def stamp(path: str | os.PathLike) -> str:
    """Give a text that changes whenever the file does, and is empty if there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _patterns(paths: Paths) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    listed = list(listed) if hasattr(listed, "__iter__") else []
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise ValueError(f"path must be a file, a pattern or a list of them, not {paths!r:.60}")
    return [os.path.expanduser(path) for path in listed]


def _matching(pattern: str) -> list[str]:
    if os.path.isdir(pattern):
        raise ValueError(f"{pattern} is a folder. Name its logs, as in {pattern}{os.sep}*.jsonl*")
    found = [pattern] if os.path.isfile(pattern) else glob.glob(pattern)
    return [os.path.abspath(path) for path in found if os.path.isfile(path)]


def _first_digest(file: BufferedIOBase, path: str) -> str:
    """Identify a file by its first sound line, since two lines cut short may be alike."""
    for count, (_, _, line) in enumerate(_whole_lines(file, 0)):
        text = line.strip(_BLANK)
        if f'"{OWN_LOG}"'.encode() in text and text.endswith(b"}"):
            return _digest(line)
        if not (count or OWN_START.startswith(text[: len(OWN_START)])):
            raise ValueError(f"{path} is not a TableAgent's log, which is JSON Lines in UTF-8")
    return ""


def _whole_lines(file: BufferedIOBase, number: int) -> Iterator[tuple[int, int, bytes]]:
    """Yield each filled line's number, start and bytes, but for a last one still being written."""
    start = file.tell()
    for line in file:
        number += 1
        if not line.endswith(b"\n") and not lines.after_torn_start(b" " + line):
            return
        if line.strip(_BLANK):
            yield number, start, line
        start += len(line)


def _digest(line: bytes) -> str:
    text = line.removeprefix(b"\xef\xbb\xbf").strip(_BLANK)
    return blake2b(text, digest_size=10).hexdigest()
