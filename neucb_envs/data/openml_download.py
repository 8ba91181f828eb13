"""The child process of ``openml_cache``: downloads one dataset with the openml client.

It reads a JSON request from standard input and writes ``table.parquet`` in the request's folder.
On failure it prints the cause, and exits with 3 if the dataset is at fault or 4 if the network is.
"""

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn


def _fail(code: int, cause: str) -> NoReturn:
    print(" ".join(cause.split()), flush=True)
    os._exit(code)


def _watch(silence: float) -> None:
    """End the process once it neither receives nor computes, so slow downloads go on."""
    last_sign = time.monotonic()
    read = socket.SocketIO.readinto

    def noted_read(self: socket.SocketIO, buffer: Any) -> int | None:
        nonlocal last_sign
        count = read(self, buffer)
        last_sign = time.monotonic()
        return count

    def wait() -> None:
        nonlocal last_sign
        worked = time.process_time()
        while time.monotonic() - last_sign < silence:
            time.sleep(0.2)
            if time.process_time() > worked + 0.2:
                worked, last_sign = time.process_time(), time.monotonic()
        _fail(4, f"the server sent nothing for {silence:g} seconds")

    socket.SocketIO.readinto = noted_read  # type: ignore[method-assign, assignment]
    threading.Thread(target=wait, daemon=True).start()


def _save(found: Any, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from neucb_envs.data.files import read_table

    # The client's own parser fails on sparse ARFF, so only its download is used.
    frame = read_table(found.parquet_file or found.data_file)
    nominal = {f.name for f in found.features.values() if f.data_type == "nominal"}
    frame = frame.astype({name: "category" for name in frame if name in nominal})
    for name in frame.select_dtypes("category"):  # Parquet keeps only categories that are text
        frame[name] = frame[name].cat.rename_categories(str)
    unused = {found.row_id_attribute, *(found.ignore_attribute or ())}
    unused -= {found.default_target_attribute}
    table = pa.Table.from_pandas(frame[[name for name in frame if name not in unused]])
    about = json.dumps({"id": found.id, "target": found.default_target_attribute})
    pq.write_table(table.replace_schema_metadata(table.schema.metadata | {"neucb": about}), path)


def main() -> None:
    request = json.load(sys.stdin)
    import openml

    openml.config.server, openml.config.apikey = request["server"], request["api_key"]
    openml.config.set_root_cache_directory(request["folder"])
    openml.config.set_retry_policy("human", 2)
    _watch(request["silence"])
    try:
        found = openml.datasets.get_dataset(
            request["dataset"], download_data=True, download_features_meta_data=True
        )
    except openml.exceptions.OpenMLPrivateDatasetError:
        _fail(3, "it is private. Set your API key in the openml client's configuration")
    except Exception as error:
        if getattr(error, "code", None) == 111 or "No active dataset" in str(error):
            _fail(3, "the server has no such dataset. Look its id up on openml.org")
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        _fail(4, f"{type(cause).__name__}: {cause}")
    try:
        _save(found, Path(request["folder"], "table.parquet"))
    except ValueError as error:
        _fail(3, str(error))


if __name__ == "__main__":
    main()
