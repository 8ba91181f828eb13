"""What a study's report says first: failures, agents' warnings, and grids that were too narrow."""

import pandas as pd

from neucb_experiments.reports.fonts import font_notes
from neucb_experiments.reports.tables import pairs
from neucb_experiments.studies.results import StudyResults


def alerts_of(results: StudyResults, runs: pd.DataFrame) -> list[str]:
    fonts = font_notes([*runs.env.unique(), *runs.agent.unique()])
    return [*_failures(runs), *_notes(runs), *_edge_warnings(results), *fonts]


def _failures(runs: pd.DataFrame) -> list[str]:
    keys = ["env", "agent", "phase", "point", "message"]
    alerts = []
    for (env, agent, phase, point, message), group in runs[runs.status != "ok"].groupby(keys):
        seeds = ", ".join(map(str, group.seed[:8])) + ", …" * (len(group) > 8)
        where = f"{agent} on {env}" + (f", tuning {pairs(point)}" if phase == "tune" else "")
        alerts.append(f"{where}: no result for {len(group)} run(s) (seed {seeds}). {message}")
    return alerts


def _notes(runs: pd.DataFrame) -> list[str]:
    """What agents warned of, in runs that finished."""
    noted = runs[(runs.status == "ok") & (runs.message != "")].drop_duplicates(["env", "agent"])
    return [f"{row.agent} on {row.env}: {row.message}." for row in noted.itertuples()]


def _edge_warnings(results: StudyResults) -> list[str]:
    by_agent: dict[str, list[str]] = {}
    for cell in results.manifest["cells"]:
        if (winner := results.winner(cell)) and (edges := results.edges(cell)):
            values = pairs({key: winner["point"][key] for key in edges})
            by_agent.setdefault(cell["agent"], []).append(f"{cell['env']} ({values})")
    return [
        f"{agent}'s winner is at the edge of its grid, so a wider one may do better, on: "
        + "; ".join(envs)
        for agent, envs in by_agent.items()
    ]
