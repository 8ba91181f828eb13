"""AutoBandit's tests for a change. ``algorithms.auto.alarm`` is their definition in torch."""

import math

from neucb_agents.kernels.numba.compiling import clear, helper, inlined
from neucb_agents.kernels.views import Alarm, Array

BETS = (0.15, 0.5)
"""The falls that the tests look for, in standard deviations of a reward."""

UPSIDE, MOST_SHORTFALL = 0.7, 2.5
"""The part of a shortfall's variance that lies below 0, and the most that one counts for."""

LEAST_VARIANCE, NOISE_MEMORY = 1e-3, 500.0
THRESHOLD, LEAST_AGE = 2.0, 300.0
"""A sum raises the alarm above ``THRESHOLD`` + log(``LEAST_AGE`` + the rounds it would forget)."""


@inlined
def _shortfall(noise: Array, y: float, predicted: float, binary: bool) -> float:
    gap = predicted - y
    noise[1] = min(noise[1] + 1, NOISE_MEMORY)
    noise[0] += (gap * gap - noise[0]) / noise[1]
    variance = max(predicted * (1 - predicted), LEAST_VARIANCE) if binary else noise[0]
    return min(gap / math.sqrt(variance + 1e-300), MOST_SHORTFALL)


@helper
def _add(alarm: Alarm, r: int, row: int, z: float, now: int) -> tuple[float, float]:
    """Add a round to one row of tests. Give the highest sum, and the round where it began."""
    members, counts, totals = alarm.members, alarm.usual[r, row, 0], alarm.usual[r, row, 1]
    highest, began, handicap = -math.inf, 0.0, math.log(len(members) - 1)
    for c in range(len(members)):
        counts[c] += members[c]
        totals[c] += members[c] * z
    for b in range(len(BETS)):
        sums, starts, bet = alarm.sums[r, row, b], alarm.starts[r, row, b], BETS[b]
        capped = min(z, 1 / bet)
        of_all = bet * z - bet**2 / 2
        of_group = bet * capped - bet**2 * (max(capped, 0) ** 2 + UPSIDE) / 2
        for c in range(len(members)):
            gain, usual = of_group if c else of_all, max(totals[c], 0) / (counts[c] + 1)
            starts[c] = starts[c] if sums[c] > 0 else now
            sums[c] = max(sums[c] + members[c] * (gain - bet * usual), 0)
        for c in range(len(members)):
            if sums[c] - (c > 0) * handicap > highest:
                highest, began = sums[c] - (c > 0) * handicap, starts[c]
    return highest, began


@inlined
def _reset(alarm: Alarm, r: int, row: int) -> None:
    for b in range(len(BETS)):
        clear(alarm.sums[r, row, b])
    clear(alarm.usual[r, row, 0]), clear(alarm.usual[r, row, 1])


@helper
def watch(
    alarm: Alarm, r: int, centred: Array, g: int, y: float, predicted: float, binary: bool, now: int
) -> None:
    """Test one round of arm g, and mark in ``alarm.raised`` the arms that have changed."""
    members, since = alarm.members, alarm.since[r]
    features = len(members) // 2
    members[0] = 1
    for i in range(features):
        members[1 + i], members[1 + features + i] = centred[i] > 0, centred[i] <= 0
    z = _shortfall(alarm.noise[r, g], y, predicted, binary)
    every, every_start = _add(alarm, r, 0, z, now)
    own, own_start = _add(alarm, r, 1 + g, z, now)
    limit = THRESHOLD + math.log(LEAST_AGE + now - since[g])
    for k in range(len(since)):
        alarm.raised[k] = every > limit or (own > limit and k == g)
        if alarm.raised[k]:
            since[k] = max(since[k], int(every_start if every > limit else own_start))
            _reset(alarm, r, 0), _reset(alarm, r, 1 + k)
