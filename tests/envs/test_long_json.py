"""Long JSON Lines take fast paths, which must give what one line at a time gives."""

import gc
import json

import numpy as np
import pandas as pd
import pytest

from neucb_envs.data import json_blocks, records, text

ODD = [None, 7, 2.5, "x", "", True, 2**60, 2**70, float("nan"), [], [""], ["a", None], [1, 2], {}]
ODD += [{"age": 3}, {"new": {"deep": 1}}, "2024-03-01", ["a\0b"], "é"]


def literal(rows):
    rows = list(map(records.flat, rows))
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name, np.nan) for row in rows]
        column = pd.Series(cells)
        if column.dtype.kind == "f" and column.abs().max() > 2**53:
            column = pd.Series([None if pd.isna(cell) else str(cell) for cell in cells])
        columns[name] = column
    return pd.DataFrame(columns)


def spelt(frame):
    """Every cell as text. Among cells of several kinds, a whole number may have become a float."""
    cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return list(frame), list(map(str, frame.dtypes)), repr(cells).replace(".0,", ",")


@pytest.mark.parametrize("seed", range(12))
def test_odd_cells_among_plain_ones_are_read_as_line_by_line(seed, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 15_000)
    rng, rows, fast = np.random.default_rng(seed), [], []
    for i in range(400):
        user = {"age": int(rng.integers(90)), "day": "2024-03-01", "spent": rng.random()}
        arms = [["a", "b"], ["a"], ["a\1b"]][i % 3]
        rows.append({"neucb": 2, "id": str(i), "arms": arms, "new": i % 2 == 0, "user": user})
        rows.append({"neucb": 2, "id": str(i), "reward": None if i % 7 == 0 else rng.random()})
    for place in rng.choice(len(ODD), 3):
        row = rows[2 * rng.integers(300)]
        owner = row["user"] if rng.random() < 0.4 and type(row["user"]) is dict else row
        owner[str(rng.choice([*list(owner)[1:], "user.age"]))] = ODD[place]
    real = json_blocks.pieces
    monkeypatch.setattr(json_blocks, "pieces", lambda *a: fast.append(real(*a)) or fast[-1])
    lines = list(map(json.dumps, rows))
    lines.insert(300, '{"neucb": 2, "id')
    frame = records.read_json_lines("\n".join(lines) + "\n")
    assert spelt(frame) == spelt(literal(rows)) == spelt(records.to_frame(rows))
    assert frame.attrs["notes"] == ("Left out 1 line(s) that were cut short, from line 301 on",)
    assert any(fast) and gc.isenabled()
