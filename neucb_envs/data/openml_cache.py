"""Keeps each OpenML dataset as one Parquet file, so that it works offline once loaded.

The openml client runs in a child process (``openml_download``). It sets no timeout, adds a root
log handler and deletes its own cache when a load fails; none of that reaches the caller.
"""

import configparser
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from numbers import Integral
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pyarrow.parquet as pq

SILENCE_SECONDS = 20.0
"""A download is given up after this long with no byte received and no work done."""


def fetch(dataset: int | str) -> Path:
    """The cached file of a dataset, downloaded first if need be."""
    if isinstance(dataset, bool) or not isinstance(dataset, Integral | str) or dataset == "":
        raise ValueError(f"dataset must be an OpenML id or name, not {dataset!r}")
    name = str(dataset).strip()
    server, api_key, root = client_settings()
    stem = name if name.isdecimal() else "name-" + hashlib.sha256(name.encode()).hexdigest()[:16]
    path = root / "neucb" / (urlsplit(server).hostname or "server") / f"{stem}.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _download({"dataset": name, "server": server, "api_key": api_key}, path)
    return path


def read(path: Path) -> tuple[pd.DataFrame, str | None]:
    """A cached table and the name of its default target."""
    try:
        table = pq.read_table(path)
        return table.to_pandas(), json.loads(table.schema.metadata[b"neucb"])["target"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"The cached dataset is damaged. Delete {path} and try again") from error


def client_settings() -> tuple[str, str, Path]:
    """The client's server, key and cache folder, found without its slow import."""
    if "openml" in sys.modules:
        live = sys.modules["openml"].config.get_config_as_dict()
        return live["server"], live["apikey"], Path(live["cachedir"]).expanduser()
    folder = cache = Path("~/.openml")
    if sys.platform == "linux":
        folder = Path(os.environ.get("XDG_CONFIG_HOME", "~/.config"), "openml")
        cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "openml")
    file = (folder / "config").expanduser()
    parser = configparser.RawConfigParser()
    parser.read_string("[openml]\n" + (file.read_text() if file.is_file() else ""))
    stored = parser["openml"]
    return (
        stored.get("server", "https://www.openml.org/api/v1/xml"),
        stored.get("apikey", ""),
        Path(stored.get("cachedir", os.environ.get("OPENML_CACHE_DIR", str(cache)))).expanduser(),
    )


def _download(request: dict[str, str], path: Path) -> None:
    # Each download has a folder of its own and ends in a rename, so processes cannot race.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".download-") as folder:
        child = subprocess.run(
            [sys.executable, "-m", "neucb_envs.data.openml_download"],
            input=json.dumps({**request, "folder": folder, "silence": SILENCE_SECONDS}),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENML_CACHE_DIR": folder},
            capture_output=True,
            text=True,
        )
        if child.returncode == 0:
            os.replace(Path(folder, "table.parquet"), path)
            return
    cause = (child.stdout.strip() or child.stderr.strip() or "no reason given").splitlines()[-1]
    what = f"OpenML dataset {request['dataset']!r}"
    if child.returncode == 3:
        raise ValueError(f"Cannot use {what}: {cause}")
    raise ConnectionError(
        f"Could not download {what} from {request['server']}: {cause}. Check the network and try"
        " again; once loaded, a dataset works offline. Or save the table and pass it to"
        " neucb/Classification-v0, or use neucb/Digits-v0, which needs no download"
    )
