"""Reads a table from a file of any supported format, which is told by its content."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from neucb_envs import checks
from neucb_envs.data import cells, nested
from neucb_envs.data.archives import check_bytes, unpack
from neucb_envs.data.dataset import check_size
from neucb_envs.data.delimited import find_header, read_delimited
from neucb_envs.data.reading import GUESS, Reading
from neucb_envs.data.records import read_json_lines, read_own_log
from neucb_envs.data.text import decode

_ARFF = re.compile(r"(?:\s|%[^\n]*\n)*+@relation\s", re.IGNORECASE)
# Comments may come first, and so may a line that was cut after its brace.
_JSON = re.compile(r'(?:\s|(?:#|//)[^\n\t]*\n)*+\[?\s*+\{[\s{]*+"')
_ATTRIBUTE = r"(?im)^(@attribute\s+(?:'[^']*'|\"[^\"]*\"|[^\s{]+))"
NO_HEADER = "The first row looks like data. If the file has no header, give header=False"

Parser = Callable[[str], pd.DataFrame | None]
"""Reads a text in a format of its own, and gives None for any other."""


def existing(path: str | os.PathLike) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"There is no file at {file}")
    if not _is_parquet(file):
        check_bytes(file.stat().st_size)
    return file


def read_table(
    source: object, expect: str | None = None, reading: Reading = GUESS, first: Parser | None = None
) -> pd.DataFrame:
    """Read a path or DataFrame into a frame with distinct, trimmed names. Text cells stay text.

    ``expect`` is a column that the table should have, which helps to find its header. Any notes on
    how a file was read are in the frame's ``attrs``. A text is offered to ``first``, before the
    usual readers.
    """
    if isinstance(source, pd.DataFrame):
        return _declare(_tidy_names(source), reading)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"data must be a path, a DataFrame or (X, y), not {type(source).__name__}")
    path = existing(source)
    try:
        if _is_parquet(path):
            frame = _read_parquet(path)
        elif reading.encoding or (frame := read_own_log(path)) is None:
            frame = _parse(unpack(path), expect, reading, first)
        return _declare(_tidy_names(frame), reading)
    except MemoryError:
        raise MemoryError(f"{path} does not fit in memory. Sample its rows") from None
    except Exception as error:  # each format and each decompressor has errors of its own
        is_ours = isinstance(error, ValueError) and not isinstance(error, pa.ArrowException)
        subject = path if is_ours else f"{path} is damaged or unreadable"
        raise ValueError(f"{subject}: {error}") from error


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _parse(raw: bytes, expect: str | None, reading: Reading, first: Parser | None) -> pd.DataFrame:
    if raw.startswith(b"PAR1"):
        return _read_parquet(pa.BufferReader(raw))
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old or encrypted Excel file. Save it as plain .xlsx or CSV")
    if raw.startswith(b"PK\x03\x04"):
        return _check_header(_read_excel(raw, expect, reading), expect, reading)
    text, notes = decode(raw, reading.encoding)
    del raw  # it is as large as the text
    if "\0" in text[:2000]:
        raise ValueError(
            "this is not a CSV, TSV, Parquet, ARFF or Excel file, nor JSON Lines; or it needs"
            " encoding="
        )
    if first and (own := first(text)) is not None:
        frame = own
    elif _JSON.match(text):
        frame = read_json_lines(text)
    elif _ARFF.match(text):
        frame = _read_arff(text)
    else:
        frame = _check_header(read_delimited(text, expect, reading), expect, reading)
    frame.attrs["notes"] = (*notes, *frame.attrs.get("notes", ()))
    return frame


def _check_header(frame: pd.DataFrame, expect: str | None, reading: Reading) -> pd.DataFrame:
    """Note a header that looks like a row of data, or refuse it if it cannot serve as one."""
    if reading.header is None and len(frame) and _looks_like_data(frame):
        names = list(frame.columns)
        if len(set(names)) < len(names) or (expect and cells.Names(names).find(expect) < 0):
            raise ValueError(f"{NO_HEADER}. It begins {checks.listing(names, 6)}")
        frame.attrs["notes"] = (NO_HEADER,)
    return frame


def _looks_like_data(frame: pd.DataFrame) -> bool:
    """Say whether most names recur in their columns or are numbers, other than 0, 1, 2 and on."""
    head = frame.iloc[:200, :50]
    names = np.array([str(name).strip() for name in head.columns])
    recurs = np.char.strip(head.to_numpy(object).astype("U100")) == names
    numbers = pd.to_numeric(pd.Series(np.char.replace(names, ",", ".")), errors="coerce")
    counts_up = numbers.count() > 1 and (numbers.dropna().diff().dropna() == 1).all()
    is_repeated_header = recurs.all(1).any() and len(set(names)) == len(names)
    return not (counts_up or is_repeated_header) and (numbers.notna() | recurs.any(0)).mean() > 0.5


def _declare(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    frame = nested.open_named(frame, reading.categorical)
    names = [cells.find_column(frame, name, "categorical column") for name in reading.categorical]
    declared = {name: cells.declare(frame[name]) for name in names}
    return frame.assign(**declared) if declared else frame


def _read_parquet(source: Path | pa.BufferReader) -> pd.DataFrame:
    with pq.ParquetFile(source) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns - 1)
        return file.read().to_pandas()


def _read_arff(text: str) -> pd.DataFrame:
    import arff

    # The parser has no date type. As text, such a column is still recognised as dates.
    text = re.sub(_ATTRIBUTE + r"\s+date\b.*", r"\1 string", text)
    # Nor does it know KEEL's ranges and roles, and it would cut 2.5 to 2 in an integer column.
    text = re.sub(_ATTRIBUTE + r"\s+(?:integer|real|numeric)\b.*", r"\1 numeric", text)
    text = re.sub(r"(?im)^@(?:in|out)puts?\b.*", "", re.sub(_ATTRIBUTE + "{", r"\1 {", text))
    check_size(text.count("\n"), len(re.findall(r"(?im)^@attribute", text)) - 1)
    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise ValueError(f"this is not valid ARFF: {error}") from error
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    return frame.astype({n: "category" for n, kind in content["attributes"] if type(kind) is list})


def _read_excel(raw: bytes, expect: str | None, reading: Reading) -> pd.DataFrame:
    try:
        sheets = pd.read_excel(io.BytesIO(raw), None, header=None, dtype=object, na_filter=False)
    except ImportError:
        raise ValueError("Excel files need the `excel` extra: pip install openpyxl") from None
    found = {}
    for name, sheet in sheets.items():
        if header := find_header(sheet.head(200).astype(str).to_numpy().tolist(), expect):
            found[name] = header
    named = [name for name, header in found.items() if header.has_expected]
    if len(named) > 1:
        raise ValueError(f"the sheets {checks.listing(named)} all have a column {expect!r}")
    if not found:
        raise ValueError("no sheet holds a table of at least two columns")
    name = (named or list(found))[0]
    sheet, row = sheets[name], found[name].row
    if not reading.has_header:
        body = sheet.iloc[row:].set_axis(reading.names(sheet.shape[1]), axis=1)
    elif (row := row if reading.header is None else reading.header - 1) < len(sheet):
        body = sheet.iloc[row + 1 :].set_axis(sheet.iloc[row].astype(str), axis=1)
    else:
        raise ValueError(f"header is {reading.header}, but the sheet has {len(sheet)} rows")
    return body.mask(body == "").infer_objects()


def _tidy_names(frame: pd.DataFrame) -> pd.DataFrame:
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    names = [" ".join(str(name).split()) for name in frame.columns]
    # A spreadsheet pads its rows with empty, unnamed columns.
    keep = [i for i, name in enumerate(names) if name or frame.iloc[:, i].dropna().ne("").any()]
    names = [names[i] or f"column {i + 1}" for i in keep]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {checks.listing(repeated)}")
    tidy = frame.copy(deep=False) if len(keep) == frame.shape[1] else frame.iloc[:, keep]
    tidy.columns, tidy.index = pd.Index(names), pd.RangeIndex(len(frame))
    return tidy
