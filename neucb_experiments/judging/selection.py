"""Runs ``neucb ope``: fits agents on one half of a log, and judges them on the other."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from neucb_agents import DivergenceError, ope
from neucb_agents.ope.estimators import predict_costs, require_judgeable
from neucb_agents.ope.pages import by_slot, page_count, top_rows
from neucb_agents.ope.targets import weigh
from neucb_agents.settings.declaring import Setting, whole
from neucb_envs import DataWarning, checks
from neucb_experiments.encoding.fields import Fields
from neucb_experiments.judging import affording, contenders, fitting
from neucb_experiments.judging.contenders import Contender
from neucb_experiments.judging.own_policies import policy_note
from neucb_experiments.judging.recommendation import Assessment, personalising_note, recommend
from neucb_experiments.judging.report import assumption_notes, log_document
from neucb_experiments.judging.single_arm import best_single_arm, identities, in_order
from neucb_experiments.logs.outcomes import outcome_notes
from neucb_experiments.logs.rankings import PageOptions
from neucb_experiments.logs.rewards import RewardOptions
from neucb_experiments.logs.table_log import ParsedLog, TableLog, parse_log
from neucb_experiments.serving.paging import Slots

_FIT_SHARE = 0.8
"""Agents first learn from this share of the training half. The rest of it picks the best fit."""

_MISSED = 20


@dataclass(frozen=True)
class Options:
    """The options of ``neucb ope``. ``columns`` maps each role, such as "action", to its column."""

    log: str | list[str]
    columns: dict[str, str | None]
    agents: list[dict[str, Any]]
    drop: list[str]
    reading: dict[str, Any]
    floor: float | None
    passes: int
    seed: int
    device: str
    rewards: RewardOptions
    fields: Fields
    pages: PageOptions
    budget: float | None
    policies: Sequence[str] = ()


def select(options: Options, out: str | os.PathLike) -> int:
    """Write the report and any recommended agent to ``out``; return 1 if an agent failed."""
    parsed, entrants = _prepare(options)
    log, by_time = parsed.log, options.columns["time"] is not None
    train, judged = fitting.split(log, 0.5, by_time, options.seed)
    first, second = fitting.split(log[train], _FIT_SHARE, by_time, options.seed)
    held, predicted = log[judged], ope.predict_rewards(log, seed=options.seed)[judged]
    if any(entrant.learns for entrant in entrants):  # no held-out round may guide a fit
        fit_predicted = ope.predict_rewards(log[train], seed=options.seed)
        seen = fitting.seen_rows(log[train], fit_predicted, options.seed)
    held_costs = None if log.costs is None else predict_costs(log, options.seed)[judged]
    if log.budget is not None:
        fit_costs = predict_costs(log[train], options.seed)
    assessments, failures, fits = [], [], {}
    for entrant in entrants:
        try:
            if entrant.learns:
                parts = entrant.log[train[first[seen[first]]]], entrant.log[train[second]]
                own = fit_predicted[second][:, entrant.columns], seen[second]
                found = fitting.fit(entrant.agent, *parts, *own, options.passes, options.seed)
                entrant.agent = found.agent
                fits[entrant.label] = f"{found.passes} pass(es)" + ", weighted" * found.is_weighted
            if log.budget is not None:
                entrant.hold_to(log.budget, train, fit_costs, options.seed)
            target = weigh(held, entrant.policy(judged, log.num_arms))
            about = predicted, entrant.floor, held_costs
            assessments.append(Assessment.of(entrant.label, held, target, *about))
        except DivergenceError as error:
            failures.append(f"{entrant.label} failed: {error}")
    name, scores = best_single_arm(parsed, train)
    single = Assessment.of(
        name, held, weigh(held, in_order(scores[judged])), predicted, 0, held_costs
    )
    own_policies = [
        Assessment.of(f"Your policy ({column})", held, chances[judged], predicted, 0, held_costs)
        for column, chances in parsed.policies.items()
    ]

    def floored(floor: float) -> ope.Estimate:
        return ope.doubly_robust(held, weigh(held, in_order(scores[judged], floor)), predicted)

    doubts = [*parsed.doubts, *affording.budget_doubts(parsed, log.budget)]
    recommendation = recommend(held, assessments, doubts)
    alerts, winner = recommendation.alerts, recommendation.winner
    if assessments and not doubts and not affording.overspending(single.cost, log.budget):
        alerts.insert(1, personalising_note(held, assessments, winner, single, floored))
    rival = next((agent for agent in assessments if agent.label == winner), None)
    alerts[1:1] = (policy_note(held, own, rival) for own in own_policies if not doubts)
    alerts[1:1] = (f"{note}." for note in outcome_notes(log, log.layout))
    path = Path(out, "agent.safetensors")
    if best := next((entrant for entrant in entrants if entrant.label == winner), None):
        (served := best.served()).save(path)
        alerts += _retired_notes(log, served.arm_labels)
        alerts[0] += f" It is saved as {path}, with a floor of {best.floor:g}."
        if cost := next(agent.cost for agent in assessments if agent.label == winner):
            alerts[0] += f" {affording.spending_note(cost, held)}"
    elif path.exists():
        alerts.append(f"{path} is from an earlier command, and is not a recommendation.")
    alerts += failures
    alerts[1:1] = assumption_notes(held, single.estimates["dr"])
    if parsed.are_costs:
        alerts.append("Each reward here is minus a cost. Update a saved agent with minus the cost.")
    alerts += _idle_notes(parsed, train, judged)
    alerts += (note for entrant in entrants for note in entrant.notes)
    if any(map(contenders.is_saved, options.agents)):
        alerts.append("A saved agent's value is too high if it has already learnt from this log.")
    settings = {entrant.label: entrant.agent.settings for entrant in entrants}
    assessments += own_policies
    document = log_document(held, assessments, single, floored(1), recommendation, fits, settings)
    document.write(Path(out))
    document.show(Path(out))
    return int(bool(failures))


def _idle_notes(parsed: ParsedLog, train: np.ndarray, judged: np.ndarray) -> list[str]:
    """Name the arms, or the candidates with ids, that only the held-out half plays."""
    log, (arms, names) = parsed.log, identities(parsed)
    played = arms[np.arange(len(log)), log.actions]
    idle = [names[arm] for arm in np.setdiff1d(played[judged], played[train])]
    if not idle or not (log.arm_labels or log.layout.has_ids):
        return []
    return [f"Agents saw no reward of {checks.listing(idle)}: only the held-out half plays them."]


def _retired_notes(log: TableLog, kept: Sequence[str]) -> list[str]:
    """Name the ``kept`` arms that stopped being on offer, since a log does not say why they did."""
    if log.masks is None or not log.arm_labels:
        return []
    is_offered = log.masks != 0
    since = is_offered[::-1].argmax(0)
    missed = since * is_offered.sum(0) / (len(log) - since)  # the offers due at the earlier rate
    gone = [arm for arm, own in zip(log.arm_labels, missed) if own >= _MISSED and arm in kept]
    return [
        f"The log stops offering {checks.listing(gone)}, which the saved agent can still choose."
        " If that is retired, call remove_arm before you deploy it."
    ] * bool(gone)


def _by_slot(parsed: ParsedLog) -> ParsedLog:
    """Give every row of a page the whole request, with the candidates that were picked above it."""
    if parsed.log.pages is None:
        return parsed

    def encoded(fields: Fields) -> tuple[TableLog, list[str]]:
        log, notes = parsed.encoded(fields)
        return by_slot(log), notes

    rows = parsed.rows.iloc[top_rows(parsed.log)].set_axis(parsed.rows.index)
    return parsed._replace(log=by_slot(parsed.log), rows=rows, encoded=encoded)


def _prepare(options: Options) -> tuple[ParsedLog, list[Contender]]:
    Setting(None, float, limits={"at_least": 0, "below": 1}).check("floor", options.floor)
    whole("passes", options.passes, 1)
    files = [entry for entry in options.agents if contenders.is_saved(entry)]
    saved = [contenders.load_saved(entry, options.device, options.fields.embed) for entry in files]
    reading = options.reading, options.rewards, options.pages
    parsed = parse_log(
        options.log, options.columns, options.drop, True, *reading, True, options.policies
    )
    require_judgeable((parsed := _by_slot(parsed)).log)
    if parsed.log.feedback is not None:
        Slots(parsed.log.slots, parsed.log.feedback).feedback.check(parsed.log.rewards)
    for note in parsed.notes:
        warnings.warn(note, DataWarning, stacklevel=1)
    if len(log := parsed.log) < 20:
        raise ValueError(f"A log of {len(log)} rows is too small to tell anything")
    if log.positions is not None and (pages := page_count(log)) < 20:
        raise ValueError(f"A log of {pages:.0f} page(s) is too small to tell anything")
    if log.groups is not None and (count := len(np.unique(log.groups))) < 20:
        raise ValueError(f"A log of {count} group(s) is too small to tell anything")
    if log.propensities is None:
        parsed = parsed._replace(log=ope.fit_propensities(log, seed=options.seed))  # type: ignore[arg-type]
    budget = affording.budget_of(log, options.budget)
    parsed = parsed._replace(log=replace(parsed.log, budget=budget))
    names = [entry for entry in options.agents if not contenders.is_saved(entry)]
    common = {"seed": options.seed, "device": options.device}
    entrants = contenders.new_contenders(names, parsed, options.fields, options.floor, common)
    for entry, agent in zip(files, saved):
        entrants.append(contenders.saved_contender(entry, agent, parsed, options.floor, budget))
    for label, count in Counter(entrant.label for entrant in entrants).items():
        if count > 1:
            raise ValueError(f"Two agents are both called {label!r}: remove one, or set its label")
    return parsed, entrants
