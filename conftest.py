"""Keeps every test, doctest and child process away from the real OpenML server and cache."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

_HOME = Path(tempfile.mkdtemp(prefix="neucb-tests-"))
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
(_HOME / "openml").mkdir()
(_HOME / "openml" / "config").write_text("server = http://127.0.0.1:9/api/v1/xml\n")
os.environ.update(XDG_CONFIG_HOME=str(_HOME), OPENML_CACHE_DIR=str(_HOME / "cache"))
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run in parallel processes
