"""Studies, reports, and whatever else needs both the environments and the agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neucb_experiments.log_tables import read_log
    from neucb_experiments.outcome import load_results
    from neucb_experiments.reports.study_report import report
    from neucb_experiments.runner import run_study
    from neucb_experiments.serving import TableAgent

__all__ = ["TableAgent", "load_results", "read_log", "report", "run_study"]

# Imported on first use, so that `neucb --help` does not wait for torch.
_HOMES = {
    "TableAgent": "serving",
    "load_results": "outcome",
    "read_log": "log_tables",
    "report": "reports.study_report",
    "run_study": "runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
