"""Reads a table from a file of any supported format, which is told by its content."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from neucb_envs import checks
from neucb_envs.data.dataset import check_size
from neucb_envs.data.delimited import find_header, read_delimited

_DECOMPRESS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh9": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.input_stream(pa.py_buffer(raw), "zstd").read(),
} | {b"BZh%d1AY" % level: bz2.decompress for level in range(1, 9)}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_ARFF = re.compile(r"(?:\s|%[^\n]*\n)*+@relation\s", re.IGNORECASE)


def existing(path: str | os.PathLike) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"There is no file at {file}")
    return file


def read_table(source: Any, expect: str | None = None) -> pd.DataFrame:
    """A path or DataFrame as a frame with distinct, trimmed names. Text cells stay text.

    ``expect`` is a column that the table should have, which helps to find its header.
    """
    if isinstance(source, pd.DataFrame):
        return _tidy_names(source)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"data must be a path, a DataFrame or (X, y), not {type(source).__name__}")
    path = existing(source)
    try:
        return _tidy_names(_parse(path.read_bytes(), expect))
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged or unreadable: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _parse(raw: bytes, expect: str | None) -> pd.DataFrame:
    for magic, decompress in _DECOMPRESS.items():
        if raw.startswith(magic):
            return _parse(decompress(raw), expect)
    if raw.startswith(b"PAR1"):
        file = pq.ParquetFile(pa.BufferReader(raw))
        check_size(file.metadata.num_rows, file.metadata.num_columns - 1)
        return file.read().to_pandas()
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old or encrypted Excel file. Save it as plain .xlsx or CSV")
    if raw.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(raw))
        if "xl/workbook.xml" in archive.namelist():
            return _read_excel(raw, expect)
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"the archive must hold one table, but has {checks.listing(names)}")
        return _parse(archive.read(names[0]), expect)
    text = _decode(raw)
    return _read_arff(text) if _ARFF.match(text) else read_delimited(text, expect)


def _decode(raw: bytes) -> str:
    head = raw[:2000]
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return raw.decode("utf-32")
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16")
    if head.count(0) > len(head) / 4:  # UTF-16 without its mark
        return raw.decode("utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be")
    if 0 in head:
        raise ValueError("this is not a CSV, TSV, Parquet, ARFF or Excel file")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.removeprefix(codecs.BOM_UTF8).decode("cp1252")


def _read_arff(text: str) -> pd.DataFrame:
    import arff

    # The parser has no date type. As text, such a column is still recognised as dates.
    text = re.sub(r"(?im)^(@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)date\b.*", r"\1string", text)
    check_size(text.count("\n"), len(re.findall(r"(?im)^@attribute", text)) - 1)
    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise ValueError(f"this is not valid ARFF: {error}") from error
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    return frame.astype({n: "category" for n, kind in content["attributes"] if type(kind) is list})


def _read_excel(raw: bytes, expect: str | None) -> pd.DataFrame:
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
    body = sheet.iloc[row + 1 :].set_axis(sheet.iloc[row].astype(str), axis=1)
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
    return frame.iloc[:, keep].set_axis(names, axis=1).reset_index(drop=True)
