"""Turns bytes into text."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MOST_CHAOS = 0.7
"""As Windows-1252, Russian scores more. So may Finnish, but it has no three accents in a row."""

_BLOCK = 1 << 20


class Decoded(NamedTuple):
    text: str
    notes: list[str]


def decode(raw: bytes, encoding: str | None = None) -> Decoded:
    if encoding is not None:
        return Decoded(raw.decode(encoding).removeprefix("\ufeff"), [])
    matches = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Among numbers, a few words are too little for the library's own order to favour UTF-8.
    utf_8 = [match for match in matches if match.encoding == "utf_8" and match.multi_byte_usage]
    best = utf_8[0] if utf_8 else matches.best()
    advice = "give its own, as in encoding='cp1251' or 'shift_jis'"
    is_doubtful = best is not None and best.encoding == "cp1252" and best.chaos > _MOST_CHAOS
    if best is None or (is_doubtful and re.search(rb"[\x80-\xff]{3}", raw)):
        raise ValueError(
            f"this is not a CSV file or other text in UTF-8, UTF-16 or Windows-1252: {advice}"
        )
    note = f"Read the file as Windows-1252. If its letters look wrong, {advice}"
    return Decoded(str(best), [note] * (best.encoding == "cp1252"))


def blocks(text: str) -> Iterator[str]:
    """Split a text at a line feed after each megabyte. The last line's own is left out."""
    start = 0
    while (end := text.find("\n", start + _BLOCK, -1)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:].removesuffix("\n")


def file_blocks(path: Path) -> Iterator[bytes]:
    """Read a file in such blocks, so that it is never held whole."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK) + file.readline():
            yield block.removesuffix(b"\n")
