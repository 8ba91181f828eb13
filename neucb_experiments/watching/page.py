"""Builds the page of ``neucb watch``, for a reader who is no statistician."""

from pathlib import Path

import numpy as np
import pandas as pd

from neucb_experiments.reports import timelines
from neucb_experiments.reports.charts import COLOURS
from neucb_experiments.reports.document import Document, Section
from neucb_experiments.reports.tables import Table, csv_bytes, figure, interval
from neucb_experiments.watching import faults
from neucb_experiments.watching.gain import Range, Verdict, judge
from neucb_experiments.watching.periods import Periods, periods_of
from neucb_experiments.watching.reading import Source, read_traffic
from neucb_experiments.watching.rules import LEAST_ROWS, find_rules
from neucb_experiments.watching.traffic import Traffic, shown

_GREY = "#BBBBBB"
_PROMISE = (
    "The range is for the mean gain over all decisions so far. You may read it every day, and act"
    " whenever you like: the chance that it is ever wrong is at most 5%."
)


def watch(source: Source, folder: str | Path, reward_range: Range | None = None) -> list[str]:
    """Write the page into ``folder``, print its gist, and return its warnings."""
    if reward_range and not (np.isfinite(reward_range).all() and np.diff(reward_range)[0] > 0):
        raise ValueError(f"--reward-range needs a low and then a high number, not {reward_range}")
    document = watch_document(*read_traffic(source), reward_range)
    document.write_page(Path(folder))
    document.show(Path(folder))
    return document.alerts


def watch_document(traffic: Traffic, notes: list[str], reward_range: Range | None) -> Document:
    periods, wrong = periods_of(traffic), faults.propensity_faults(traffic)
    alerts = [*faults.reward_faults(traffic), *faults.field_faults(traffic), *wrong]
    verdict = judge(traffic, periods.counts(traffic.settled).cumsum(), reward_range, bool(wrong))
    summary = _summary(traffic, periods, verdict)
    notes = [*_reading_notes(traffic), *notes]
    about = Section("How the log was read", points=[f"{note.rstrip('.')}." for note in notes])
    return Document(
        title="How the agent is doing",
        alerts=[f"{alert}." for alert in alerts],
        legend=_extent(traffic) + " No warnings." * (not alerts),
        headline=verdict.headline,
        sections=[
            _gain_section(traffic, periods, verdict, summary),
            _shares_section(traffic, periods),
            _rules_section(traffic),
            Section("The figures", [_table(periods, summary)], folded=True, is_compact=True),
            *([about] if notes else []),
        ],
        printed=[],
        printed_points=verdict.details,
        files={"summary.csv": csv_bytes(summary)},
    )


def _extent(traffic: Traffic) -> str:
    if traffic.times is None:
        return f"{len(traffic):,} decisions."
    return f"{len(traffic):,} decisions, from {traffic.moment(0)} to {traffic.moment(-1)}."


def _reading_notes(traffic: Traffic) -> list[str]:
    notes = []
    if traffic.is_top_slot:
        notes.append("The log has pages. The gain, the shares and the rules are for the top slot")
    if waiting := len(traffic) - traffic.settled:
        notes.append(
            f"The last {waiting:,} decision(s) may still get rewards, so they are not yet in the"
            " reward or the gain. --wait says how long rewards take"
        )
    if (is_missing := ~traffic.arrived[: traffic.settled]).any():
        worth = traffic.rewards[is_missing.argmax()]
        notes.append(f"{is_missing.sum():,} decision(s) have no reward, and count as {worth:g}")
    return notes


def _summary(traffic: Traffic, periods: Periods, verdict: Verdict) -> pd.DataFrame:
    columns = {"period": periods.names, "decisions": periods.counts()}
    columns["settled"] = periods.counts(traffic.settled)
    columns["reward"] = periods.means(traffic.earned[: traffic.settled])
    if traffic.costs is not None:
        columns["cost"] = periods.means(traffic.costs)
    columns |= zip(("gain", "gain_low", "gain_high"), verdict.gains or [np.nan] * 3)
    return pd.DataFrame(columns)


def _gain_section(
    traffic: Traffic, periods: Periods, verdict: Verdict, summary: pd.DataFrame
) -> Section:
    images, points = {}, list(verdict.details)
    if verdict.gains is not None:
        title = "Gain so far over choosing at random"
        images[title] = timelines.band_image(title, periods.places, *verdict.gains)
        points.insert(1, _PROMISE)
    what = "top slot" if traffic.is_top_slot else "decision"
    what = what if traffic.page_rewards is None else "page"
    for name in ("reward", "cost"):
        if name in summary and summary[name].notna().any():
            title = f"Mean {name} of a {what}, by {periods.unit}"
            images[title] = timelines.line_image(title, periods.places, summary[name].to_numpy())
    if traffic.costs is not None:
        budget = "" if traffic.budget is None else f" The budget is {figure(traffic.budget)}."
        points.append(
            f"A decision has cost {figure(np.nanmean(traffic.costs))} on average.{budget}"
        )
    return Section("What it earns", images=images, points=points, is_compact=True)


def _shares_section(traffic: Traffic, periods: Periods) -> Section:
    """Show the arms that lead overall or lately, and put the rest together."""
    played = np.bincount(traffic.arms)
    latest = np.bincount(traffic.arms[-periods.counts()[-2:].sum() :], minlength=len(played))
    ranked = np.argsort(-played / played.sum() - latest / latest.sum(), kind="stable")
    leaders = ranked[: min(len(COLOURS), np.count_nonzero(played))]
    names = [shown(traffic.labels[arm]) for arm in leaders]
    plays, colours = [traffic.arms == arm for arm in leaders], list(COLOURS[: len(leaders)])
    if others := np.count_nonzero(played) - len(leaders):
        names.append(f"({others:,} more)")
        plays.append(~np.isin(traffic.arms, leaders))
        colours.append(_GREY)
    shares = np.array([periods.means(own) for own in plays])
    rows = [[n, f"{s[-1]:.1%}", f"{p.mean():.1%}"] for n, s, p in zip(names, shares, plays)]
    header = ["Arm", f"Last {periods.unit}", "Overall"]
    title = f"Each arm's share, by {periods.unit}"
    image = timelines.shares_image(title, periods.places, shares, colours)
    table = Table("Shares of the decisions", header, rows, colours=colours)
    return Section("What it chooses", [table], {title: image}, is_compact=True)


def _rules_section(traffic: Traffic) -> Section:
    title = "Who gets what"
    if (found := find_rules(traffic.fields, traffic.arms)) is None:
        return Section(title, note=f"Rules take at least {LEAST_ROWS} decisions.")
    commonest = f"“{shown(traffic.labels[found.commonest])}”"
    if not found.rules:
        note = (
            f"In the last {found.rows:,} decisions, no simple rule on the requests' fields does"
            f" clearly better than always guessing {commonest}, which is right for"
            f" {found.baseline:.0%}."
        )
        return Section(title, note=note)
    note = (
        f"These rules sum up the last {found.rows:,} decisions. Tried on {found.held_out:,} of them"
        f" that were set aside, they name the right arm for {found.fit:.0%}. Always guessing"
        f" {commonest} is right for {found.baseline:.0%}. They say what the agent does, not why."
    )
    points = [
        f"If {' and '.join(rule.conditions)}, then “{shown(traffic.labels[rule.arm])}”. That is"
        f" {rule.share:.0%} of the requests, and {rule.fit:.0%} of them get it."
        for rule in found.rules
    ]
    return Section(title, note=note, points=points)


def _table(periods: Periods, summary: pd.DataFrame) -> Table:
    means = [name for name in ("reward", "cost") if name in summary]
    header = [periods.unit.title(), "Decisions", *map(str.title, means), "Gain so far"]
    rows = [
        [
            row["period"],
            f"{row['decisions']:,}",
            *(figure(row[name]) for name in means),
            interval(row["gain_low"], row["gain_high"]),
        ]
        for row in summary[::-1].to_dict("records")
    ]
    return Table("The latest first", header, rows)
