import math

import numpy as np

from neucb_agents.kernels.numba import experts as linear
from neucb_agents.kernels.numba.alarm import watch
from neucb_agents.kernels.numba.compiling import clear, copy, helper, inlined
from neucb_agents.kernels.numba.simd import dot
from neucb_agents.kernels.views import Array, Committee, LastLayerExpert, Votes

CALM_ROUNDS, LEAST_LOGIT, LEAST_VOTE = 10.0, -8.0, 0.002
NETWORK_DEVIATION = 0.05
"""What a novelty of 1 counts for, beside an expert's deviation."""

NEGLECT, ENOUGH_OUTCOMES = 0.5, 10.0
"""An arm's variance grows with the log of its neglect, until two outcomes are both well known."""

EAGER_NEGLECT, NEAR_THE_TOP = 4.0, 0.99
"""A neglected arm's variance grows faster while a higher reward than any so far may exist."""

LAST_LAYER_IN_NETWORK, NOVELTY_IN_NETWORK = 0.3, 0.5
"""Beside a last layer, the network's variance is these shares of that one's and of its own."""

RETRIES, SEVERE_NEGLECT = 1.2, 3.0
"""After n plays, a deviation grows by ``RETRIES``·log(neglect/``SEVERE_NEGLECT``)/(n + 1) of
the way to the highest reward. Before the first play it is all the way."""

BINARY_REACH, REAL_REACH = 0.5, 3.0
"""The declared range may be far too wide, so that reward is at most so many spans past any seen."""

ROOM, TRUST = 3.0, 0.8
"""Neglect counts less once under 1/``ROOM`` is left to gain. ``TRUST`` scales the deviations."""


@helper
def share_out(votes: Votes, r: int, shares: Array) -> None:
    total = 0.0
    for m in range(len(shares)):
        shares[m] = math.exp(votes.logits[r, m])
        shares[m] *= shares[m] > LEAST_VOTE
        total += shares[m]
    for m in range(len(shares)):
        shares[m] /= total


@helper
def _write_units(last: LastLayerExpert, r: int, row: Array) -> None:
    layer, units = last.layer[r], last.units
    copy(units, layer[-1])
    for i in range(len(row)):
        if row[i]:
            for j in range(len(units)):
                units[j] += row[i] * layer[i, j]
    for j in range(len(units)):
        units[j] = max(units[j], 0)
    linear.write_features(last.regression, r, units, last.scratch.features)


@inlined
def _deviation(committee: Committee, r: int, g: int, mean: float, variance: float) -> float:
    """Give an arm's deviation, which is wider if the arm has been neglected."""
    experts, seen = committee.experts, committee.seen
    binary, top, plays = seen.binary[r], seen.extremes[r, 1], experts.errors[r, 0, g, 1] + 1
    neglect = (seen.moments[r, 0] + 1) / plays / experts.weights.shape[2]
    is_known = binary and seen.moments[r, 2] > ENOUGH_OUTCOMES * seen.ends[r, 1] ** 2
    growth = 0.0 if is_known else EAGER_NEGLECT if binary and top < NEAR_THE_TOP else NEGLECT
    growth *= math.log(max(neglect, 1))
    if committee.is_first_edition:
        return math.sqrt(variance * (1 + growth))
    room = min(ROOM * (1 - seen.moments[r, 1]), 1.0) if top <= 1 else 1.0
    doubt = min(RETRIES * room * math.log(max(neglect / SEVERE_NEGLECT, 1)) / plays, 1)
    doubt = 1.0 if plays == 1 else doubt
    unseen, span = max(1 - top, 0) / seen.ends[r, 1], top - seen.extremes[r, 0]
    highest = 1 + min(unseen, BINARY_REACH) if binary else top + min(unseen, REAL_REACH * span)
    return TRUST * math.sqrt(variance * (1 + room * growth)) + doubt * max(highest - mean, 0)


@helper
def mix_beliefs(
    committee: Committee, r: int, x: Array, encoded: Array, means: Array, spreads: Array
) -> None:
    """Replace the network's means and novelties by the committee's means and deviations."""
    _, last, _, experts, seen, votes, scratch, shares, noises = committee
    phi, binary, count = scratch.features, seen.binary[r], experts.weights.shape[1]
    share_out(votes, r, shares)
    for m in range(count):
        noises[m] = 0.0 if binary else linear.pooled_noise(experts, seen, r, m)
    network_share = shares[-1] + (shares[count] if len(last.units) else 0.0)
    reads_last = len(last.units) > 0 and not binary and network_share > 0
    last_noise = linear.pooled_noise(last.regression, seen, r, 0) if reads_last else 0.0
    for k in range(len(means)):
        g, novelty = min(k, experts.weights.shape[2] - 1), (NETWORK_DEVIATION * spreads[k]) ** 2
        if k < len(x):
            linear.write_features(experts, r, x[k], phi)
            if reads_last:
                _write_units(last, r, encoded[k])
        mean, variance = network_share * means[k], network_share * novelty
        if reads_last:
            units = last.scratch.features
            own = linear.predict_one(last.regression, r, 0, g, units, False, last_noise)
            network = LAST_LAYER_IN_NETWORK * own[1] + NOVELTY_IN_NETWORK * novelty
            mean = shares[count] * own[0] + shares[-1] * means[k]
            variance = shares[count] * own[1] + shares[-1] * network
        for m in range(count):
            if shares[m]:
                own = linear.predict_one(experts, r, m, g, phi, binary, noises[m])
                say = shares[m] ** 2 if seen.exclusive[r] else shares[m]
                mean, variance = mean + shares[m] * own[0], variance + say * own[1]
        means[k], spreads[k] = mean, _deviation(committee, r, g, mean, variance)


@helper
def vote(votes: Votes, r: int, shares: Array, predictions: Array, y: float) -> float:
    logits, tallies, mixed = votes.logits[r], votes.tallies[r], dot(shares, predictions)
    tallies[0] += 1
    for m in range(len(shares)):
        tallies[1] += shares[m] * ((predictions[m] - mixed) * (y - mixed)) ** 2
        tallies[2] += (predictions[m] - mixed) ** 2 / len(shares)
    tallies[3] += (y - mixed) ** 2
    calm = CALM_ROUNDS * tallies[2] * tallies[3] / tallies[0] ** 2
    rate, top = votes.rate / math.sqrt(tallies[1] + calm + 1e-300), -np.inf
    for m in range(len(shares)):
        logits[m] += min(max(rate * (predictions[m] - mixed) * (y - mixed), -1.0), 1.0)
        top = max(top, logits[m])
    for m in range(len(shares)):
        logits[m] = max(logits[m] - top, LEAST_LOGIT)
    return mixed


@helper
def _restart(committee: Committee, r: int, g: int) -> None:
    linear.restart(committee.experts, committee.seen, r, g)
    if len(committee.last_layer.units):
        linear.restart(committee.last_layer.regression, committee.seen, r, g)
    clear(committee.votes.tallies[r])
    copy(committee.votes.logits[r], committee.votes.first_logits[r])


@inlined
def observe_target(committee: Committee, r: int, target: float) -> float:
    if linear.observe(committee.seen, r, target):
        for g in range(committee.experts.weights.shape[2]):
            _restart(committee, r, g)
    return linear.outcome(committee.seen, r, target)


@inlined
def update(
    committee: Committee, r: int, row: Array, encoded: Array, arm: int, y: float, network: float
) -> float:
    _, last, _, experts, seen, votes, scratch, shares, _ = committee
    linear.write_features(experts, r, row, scratch.features)
    linear.update(experts, r, arm, y, seen.binary[r], scratch)
    share_out(votes, r, shares)
    for m in range(experts.weights.shape[1], len(shares)):
        scratch.predictions[m] = network
    if len(last.units) and not seen.binary[r]:
        _write_units(last, r, encoded)
        linear.update(last.regression, r, arm, y, False, last.scratch)
        scratch.predictions[-2] = last.scratch.predictions[0]
    return vote(votes, r, shares, scratch.predictions, y)


@inlined
def notice_change(
    committee: Committee, r: int, arm: int, y: float, predicted: float, now: int, novelty: Array
) -> None:
    """Test the round that ``update`` has just had, and forget the arms that have changed."""
    alarm, centred = committee.alarm, committee.scratch.features[1:]
    if not len(alarm.raised) or alarm.paused[r]:
        return
    g = min(arm, len(alarm.raised) - 1)
    watch(alarm, r, centred, g, y, predicted, committee.seen.binary[r], now)
    for k in range(len(alarm.raised)):
        if alarm.raised[k]:
            _restart(committee, r, k)
            for j in range(novelty.shape[1]):
                novelty[k, j] = 1
