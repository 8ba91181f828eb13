"""Builds the report of ``neucb ope``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neucb_agents import Log, ope
from neucb_agents.ope.intervals import reward_bounds
from neucb_agents.ope.pages import page_count, page_interval
from neucb_agents.ope.targets import is_conditional
from neucb_agents.settings.declaring import flatten
from neucb_experiments.judging.recommendation import Assessment, Recommendation, unit
from neucb_experiments.reports.comparisons import value_chart
from neucb_experiments.reports.document import Document, Section
from neucb_experiments.reports.fonts import font_notes
from neucb_experiments.reports.tables import Table, csv_bytes, figure, interval, pairs
from neucb_experiments.studies.cache_key import describe, versions

_GAIN = ("gain", "gain_low", "gain_high")
_COST = ("cost", "cost_low", "cost_high")
_LEGEND = (
    "Value is the mean reward a {}, by the doubly robust estimator; gain is over the logging"
    " policy. The floor is the share of rounds that explore uniformly, so that the next log can be"
    " judged too: values include its cost, and --floor changes it. Agents were fitted, and the"
    " single arm chosen, on the other half of the log. Bold marks the recommendation."
)


def log_document(
    log: Log,
    assessments: list[Assessment],
    single: Assessment,
    uniform: ope.Estimate,
    recommendation: Recommendation,
    fits: dict[str, str],
    settings: Mapping[str, Mapping[str, object]],
) -> Document:
    """``uniform`` is the uniform policy's value, and ``fits`` say how agents were fitted."""
    own = page_interval(log, log.rewards * 1.0, 1.0, reward_bounds(log.rewards))
    logged = dict(zip(("value", "value_low", "value_high"), own))
    if log.costs is not None:
        spent = replace(log, rewards=log.costs)
        logged |= zip(_COST, page_interval(spent, log.costs * 1.0, 1.0, reward_bounds(log.costs)))
    records = [{"agent": "Logging policy", **logged, "effective_size": round(page_count(log))}]
    for agent in [*sorted(assessments, key=lambda a: -a.gains.mean()), single]:
        floor = {"floor": agent.floor, "floor_cost": agent.floor_cost(log, uniform)}
        records.append(_record(agent, log) | floor | {"fit": fits.get(agent.label, "")})
    summary = pd.DataFrame(records).reindex(columns=list(dict.fromkeys([*records[-1], *_GAIN])))
    summary["recommended"] = summary.agent == recommendation.winner
    summary["propensities"] = "estimated" if log.estimated else "logged"
    if log.positions is not None:
        summary["assumption"] = uniform.assumption
    if log.budget is not None:
        summary["budget"] = log.budget
    rows = list(summary.itertuples())
    main = Table(
        f"{page_count(log):,.0f} held-out {unit(log)}s, {rows[0].propensities} propensities",
        ["Agent", "Value", "95% interval", "Gain", "Effective size", "Floor", "Its cost", "Fit"],
        [
            [
                row.agent,
                figure(row.value),
                interval(row.value_low, row.value_high),
                interval(row.gain_low, row.gain_high),
                figure(row.effective_size),
                *(figure(value) if row.floor else "–" for value in (row.floor, row.floor_cost)),
                row.fit if isinstance(row.fit, str) and row.fit else "–",
            ]
            for row in rows
        ],
        bold={number for number, row in enumerate(rows) if row.recommended},
    )
    tables = [main, *([] if log.costs is None else [_spending(log, rows, main.bold)])]
    every = [
        [agent.label, e.method, figure(e.value), interval(e.low, e.high)]
        for agent in [*assessments, single]
        for e in agent.estimates.values()
    ]
    about = [[label, pairs(describe(flatten(values)))] for label, values in settings.items()]
    about.append(["Versions", pairs(versions())])
    points = [(row.agent, row.value, row.value_low, row.value_high) for row in rows]
    plot = value_chart(points, f"Mean reward a {unit(log)}, with 95% intervals").files("png", "pdf")
    values = Table("Values", ["Agent", "Method", "Value", "95% interval"], every, text_columns=2)
    used = Table("Used", ["Agent", "Settings"], about, text_columns=2)
    return Document(
        title="Off-policy evaluation",
        alerts=[*recommendation.alerts, *font_notes(summary.agent)],
        legend=_LEGEND.format(unit(log)),
        sections=[
            Section("Values", tables, {"A plot of the table": plot["png"]}),
            Section("Every estimator", [values], folded=True),
            Section("Settings and versions", [used], folded=True),
        ],
        printed=tables,
        files={"summary.csv": csv_bytes(summary)} | {f"value.{k}": v for k, v in plot.items()},
    )


def _spending(log: Log, rows: list[Any], bold: set[int]) -> Table:
    budget = "" if log.budget is None else f", under a budget of {log.budget:g}"
    cells = [[row.agent, figure(row.cost), interval(row.cost_low, row.cost_high)] for row in rows]
    return Table(f"Spending a {unit(log)}{budget}", ["Agent", "Cost", "95% interval"], cells, bold)


def assumption_notes(log: Log, estimate: ope.Estimate) -> list[str]:
    """Say what the figures of a log of pages rest on."""
    if log.positions is None:
        return []
    note = (
        f"Values are for a page of up to {log.slots} slots. They assume that {estimate.assumption}."
    )
    if not is_conditional(log):
        note += " Each propensity is taken to be that of its item in its slot, whatever is above."
    if log.pages is None:
        note += " No column names the pages, so each slot is valued on its own rows."
    if log.feedback is None:
        note += " Agents learn as if every slot was seen. To name the click model, give --feedback."
    return [note]


def _record(agent: Assessment, log: Log) -> dict[str, object]:
    record: dict[str, object] = {"agent": agent.label}
    for key, estimate in agent.estimates.items():
        name = "value" if key == "dr" else key
        record |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    record |= zip(_GAIN, agent.gain(log))
    if (cost := agent.cost) is not None:
        record |= zip(_COST, (cost.value, cost.low, cost.high))
    if np.isinf(agent.estimates["dr"].low):  # the log says nothing of this agent
        record |= {"gain_low": -np.inf, "gain_high": np.inf}
    return record | {"effective_size": agent.estimates["dr"].effective_size}
