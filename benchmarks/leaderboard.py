"""Print the leaderboard's tables from the folders of its studies.

python -m benchmarks.leaderboard results/leaderboard results/tables

If two folders hold the same agent on the same problem, the later one counts.
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import gmean

from neucb_experiments.reports.tables import pairs
from neucb_experiments.studies.results import StudyResults

OURS, TUNED = "AutoBandit", ", tuned"
NOT_BASELINES = [OURS, "no noticing", "no learnt prior", "RandomAgent", "RepeatLastLabel"]
COLUMNS, CLOSE = 8, 1.1


def read(folders):
    """Give a row for each agent on each problem where all its reported runs finished."""
    cells = {}
    for results in map(StudyResults.read, folders):
        for cell in results.manifest["cells"]:
            winner = results.winner(cell) or {"config": None}
            regret, uniform = (
                np.array([run.total("regret") for run in results.lookup(config, cell["seeds"])])
                for config in (winner["config"], cell["uniform"])
            )
            if np.isnan(regret + uniform).any():
                print(f"{cell['agent']} lacks runs on {cell['env']}", file=sys.stderr)
                continue
            cells[cell["env"], cell["agent"]] = {
                "env": cell["env"],
                "agent": cell["agent"],
                "regret": regret,
                "seeds": len(regret),
                "percent": 100 * regret.sum() / uniform.sum(),
                "point": winner["point"],
                "edges": results.edges(cell),
            }
    return pd.DataFrame(cells.values())


def ratio(cell, other):
    """Divide one mean regret by another, over the seeds that both played."""
    seeds = min(cell.seeds, other.seeds)
    return cell.regret[:seeds].sum() / other.regret[:seeds].sum()


def best_baselines(cells):
    """Pick for each problem, in hindsight, the best baseline of those that played every seed."""
    best = {}
    for env, own in cells[~cells.agent.isin(NOT_BASELINES)].groupby("env", sort=False):
        best[env] = own.loc[own.percent[own.seeds == own.seeds.max()].idxmin()]
    return best


def show(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


def show_against(title, cells):
    """Compare AutoBandit with each problem's best baseline, and name any that could upset that."""
    best, rows, ratios = best_baselines(cells), [], {}
    ours = {cell.env: cell for cell in cells[cells.agent == OURS].itertuples()}
    for env, cell in best.items():
        own = ["", ""]
        if env in ours:
            ratios[env] = ratio(ours[env], cell)
            own = [f"{ours[env].percent:.3g}", f"{ratios[env]:.2f}"]
        rows.append([env, cell.agent, f"{cell.percent:.3g}", *own, pairs(cell.point)])
    show(title, ["Problem", "Best baseline", "Its regret", OURS, "Ratio", "Settings"], rows)
    if ratios:
        worst = max(ratios, key=ratios.get)
        print(
            f"\nOver {len(ratios)} problems the geometric mean is {gmean([*ratios.values()]):.3f},"
            f" and the worst is {ratios[worst]:.2f}, on {worst}."
        )
    for cell in cells[~cells.agent.isin(NOT_BASELINES)].itertuples():
        if cell.seeds < best[cell.env].seeds and (own := ratio(cell, best[cell.env])) < CLOSE:
            print(
                f"\nOn {cell.env}, {cell.agent} has {own:.2f} of the best's on {cell.seeds} seeds."
            )


def show_every_agent(cells):
    """Give each figure at the defaults and tuned, and overall against each problem's best."""
    best = best_baselines(cells)
    cells = cells[cells.env.isin(best) & (cells.agent != "RandomAgent")]
    cells = cells.assign(ratio=[ratio(cell, best[cell.env]) for cell in cells.itertuples()])
    by_agent = cells.groupby("agent")
    overall = by_agent.ratio.agg(gmean).sort_values()
    seeds, problems = by_agent.seeds.agg(["min", "max"]), by_agent.size()
    rows = [
        [agent, f"{value:.2f}", problems[agent], " to ".join(map(str, seeds.loc[agent].unique()))]
        for agent, value in overall.items()
    ]
    show("Against each problem's best baseline", ["", "Overall", "Problems", "Seeds"], rows)
    figures = {(cell.agent, cell.env): f"{cell.percent:.3g}" for cell in cells.itertuples()}
    names = dict.fromkeys(agent.removesuffix(TUNED) for agent in overall.index)
    for start in range(0, len(best), COLUMNS):
        envs, rows = list(best)[start : start + COLUMNS], []
        for name in names:
            both = [[figures.get((agent, env)) for agent in (name, name + TUNED)] for env in envs]
            rows.append([name, *(" → ".join(filter(None, pair)) for pair in both)])
        show("Regret, % of uniform: defaults → tuned", ["", *envs], rows)


def show_edges(cells):
    best = best_baselines(cells)
    tuned = cells[cells.point.map(bool)]
    edged = tuned[tuned.edges.map(bool)]
    print(f"\nOf {len(tuned)} winners of grids, {len(edged)} lie at an edge.")
    for cell in edged.itertuples():
        if best[cell.env].agent == cell.agent:
            print(f"The best on {cell.env} does: {pairs({k: cell.point[k] for k in cell.edges})}.")


if __name__ == "__main__":
    found = read(sys.argv[1:])
    show_against("Against baselines at their defaults or tuned", found)
    show_against("Against baselines at their defaults", found[~found.point.map(bool)])
    show_every_agent(found)
    show_edges(found)
