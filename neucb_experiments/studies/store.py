"""Reads and writes a study's folder: ``study.json``, its manifest, and ``runs/*.parquet``.

``uniform/*.parquet`` hold a uniform player's runs, of which regrets are given as a percentage.

Every file appears whole or not at all, and a job's file is named by its content's keys, so an
interrupted command or two at once leave nothing to repair.
"""

import io
import json
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from neucb_agents.saving.atomic import write_atomically
from neucb_experiments.studies.cache_key import digest

FORMAT = 3
_CURVES = ("regret", "reward", "cost")
_SCHEMA = pa.schema(
    {
        "config": pa.string(),
        "seed": pa.int64(),
        "status": pa.string(),
        "message": pa.string(),
        "seconds": pa.float64(),
        "regret": pa.large_list(pa.float32()),
        "reward": pa.large_list(pa.float32()),
        "traces": pa.string(),
        "cost": pa.large_list(pa.float32()),
    },
    metadata={"format": str(FORMAT)},
)


class Run(NamedTuple):
    """One run's result. ``status`` is ok, diverged or error; only an error is tried again."""

    config: str
    seed: int
    status: str
    message: str
    seconds: float
    regret: np.ndarray = np.empty(0)
    """``regret`` and ``reward`` have a value for each round, or are empty if there are none."""

    reward: np.ndarray = np.empty(0)
    traces: str = "{}"
    """Each trace's means over windows of rounds, as JSON."""

    cost: np.ndarray = np.empty(0)

    def total(self, measure: str) -> float:
        """Sum the run's "regret", "reward" or "cost". The sum is NaN unless the run finished."""
        curve = getattr(self, measure)
        return float(curve.sum(dtype=np.float64)) if self.status == "ok" and len(curve) else np.nan


RunKey = tuple[str, int]  # a run's config and seed
Runs = dict[RunKey, Run]
Manifest = dict[str, Any]


class Store:
    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder)
        self._files: dict[Path, list[Run]] = {}

    def write_manifest(self, manifest: Manifest) -> None:
        if (self.folder / "study.json").exists():
            self.read_manifest()  # never overwrite a newer release's, or someone else's, file
        text = json.dumps({"format": FORMAT, **manifest}, indent=1, ensure_ascii=False)
        write_atomically(self.folder / "study.json", text.encode())

    def read_manifest(self) -> Manifest:
        path = self.folder / "study.json"
        if not path.is_file():
            raise ValueError(f"{self.folder} is not a study's folder: it has no study.json")
        try:
            manifest = json.loads(path.read_bytes())
            version = int(manifest["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged: move it away and run the study again") from error
        _check_format(version, path)
        return manifest

    def add(self, runs: list[Run], subfolder: str = "runs") -> None:
        rows = [
            run._asdict() | {name: getattr(run, name).astype(np.float32) for name in _CURVES}
            for run in runs
        ]
        buffer = io.BytesIO()
        table = pa.Table.from_pylist(rows, _SCHEMA)
        pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
        name = digest([run[:3] for run in runs])
        write_atomically(path := self.folder / subfolder / f"{name}.parquet", buffer.getvalue())
        self._files.pop(path, None)

    def runs(self, subfolder: str = "runs") -> Runs:
        """Give the stored runs. A file is read once, unless it was damaged or written again."""
        found: Runs = {}
        for path in sorted(self.folder.glob(f"{subfolder}/*.parquet")):
            self._files[path] = self._files.get(path) or _read(path)
            for run in self._files[path]:
                if (key := (run.config, run.seed)) not in found or found[key].status == "error":
                    found[key] = run
        return found


def _read(path: Path) -> list[Run]:
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
        version = int(table.schema.metadata[b"format"])
    except (OSError, pa.ArrowException, KeyError, TypeError):
        warnings.warn(f"{path} is damaged, so its runs count as not done", stacklevel=2)
        return []
    _check_format(version, path)
    names = [name for name in _CURVES if name in table.column_names]
    return [
        Run(**row, **{name: table[name][i].values.to_numpy() for name in names})
        for i, row in enumerate(table.drop(names).to_pylist())
    ]


def _check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, from a newer neucb: upgrade to read it")
