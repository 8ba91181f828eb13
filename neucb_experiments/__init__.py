"""Studies, reports, and whatever else needs both the environments and the agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neucb_experiments.logs.table_log import read_log
    from neucb_experiments.serving.table_agent import TableAgent
    from neucb_experiments.studies.plotting import (
        plot_iqm,
        plot_profile,
        plot_regret,
        plot_sweep,
        plot_time,
        plot_traces,
    )
    from neucb_experiments.studies.report import report
    from neucb_experiments.studies.results import load_results
    from neucb_experiments.studies.runner import run_study

__all__ = [
    "TableAgent",
    "load_results",
    "plot_iqm",
    "plot_profile",
    "plot_regret",
    "plot_sweep",
    "plot_time",
    "plot_traces",
    "read_log",
    "report",
    "run_study",
]

# Imported on first use, so that `neucb --help` does not wait for torch.
_HOMES = {
    "TableAgent": "serving.table_agent",
    "load_results": "studies.results",
    **{name: "studies.plotting" for name in __all__ if name.startswith("plot_")},
    "read_log": "logs.table_log",
    "report": "studies.report",
    "run_study": "studies.runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
