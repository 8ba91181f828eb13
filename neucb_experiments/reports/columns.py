"""Tuned and swept settings as columns of their own."""

import json
from typing import Any

import pandas as pd


def with_settings(frame: pd.DataFrame) -> pd.DataFrame:
    """From the JSON in ``point`` and ``sweep``. A name that is taken gets its owner's in front."""
    owned: dict[str, list[dict[str, Any]]] = {"env": [], "agent": []}
    for point, text in zip(frame.point, frame.sweep):
        sweep = json.loads(text)
        owned["env"].append(sweep["env"])
        owned["agent"].append(sweep["agent"] | json.loads(point))
    frame = frame.copy()
    for owner, rows in owned.items():
        for name, values in pd.DataFrame(rows, frame.index).map(_plain).items():
            is_taken = name in frame or name in ("round", "trace", "value")
            frame[f"{owner}.{name}" if is_taken else name] = values
    return frame


def _plain(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
