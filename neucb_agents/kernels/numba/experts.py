import math

import numpy as np

from neucb_agents.kernels.numba.activations import normal_cdf, normal_pdf
from neucb_agents.kernels.numba.compiling import clear, compiled, copy, helper, inlined
from neucb_agents.kernels.numba.simd import dot
from neucb_agents.kernels.views import Array, Experts, ExpertScratch, RewardsSeen

REAL_INTERCEPT_VARIANCE, LEAST_MARGIN = 25.0, -30.0
UNSEEN_PRIZE, FAR_BELOW = 0.3, 0.02
"""While every target is ``FAR_BELOW`` the range's top, the noise allows for one this large."""


@helper
def observe(seen: RewardsSeen, r: int, target: float) -> bool:
    (least, most), (count, mean, squares) = seen.extremes[r], seen.moments[r]
    is_new = count > 0 and target != least and target != most
    is_third = is_new and least < most and seen.binary[r]
    swaps_ends = is_new and least == most and (target < least) != (least > 0.5)
    least, most = (min(least, target), max(most, target)) if count else (target, target)
    count, gap = count + 1, target - mean
    mean += gap / count
    squares += gap * (target - mean)
    seen.extremes[r, 0], seen.extremes[r, 1] = least, most
    seen.moments[r, 0], seen.moments[r, 1], seen.moments[r, 2] = count, mean, squares
    seen.standard[r, 0], seen.standard[r, 1] = mean, math.sqrt(squares / count) if squares else 1.0
    seen.binary[r] &= not is_third
    if not seen.binary[r]:
        seen.ends[r, 0], seen.ends[r, 1] = 0.0, 1.0
    elif least < most:
        seen.ends[r, 0], seen.ends[r, 1] = least, most - least
    else:
        seen.ends[r, 0] = least - (least > 0.5)
    return is_third or swaps_ends


@inlined
def outcome(seen: RewardsSeen, r: int, target: float) -> float:
    y = (target - seen.ends[r, 0]) / seen.ends[r, 1]
    return 1.0 * (y > 0.5) if seen.binary[r] else y


@helper
def restart(experts: Experts, seen: RewardsSeen, r: int, g: int) -> None:
    """Put one arm's models back to the first prior."""
    for m in range(experts.weights.shape[1]):
        means, variances = experts.prior[r, m, g, 0], experts.prior[r, m, g, 1]
        for i in range(len(means)):
            means[i], variances[i] = 0.0, experts.scales[r, m] ** 2
        means[0] = 0.0 if seen.binary[r] else seen.standard[r, 0]
        variances[0] = 1.0 if seen.binary[r] else REAL_INTERCEPT_VARIANCE
    _drop_evidence(experts, r, g)


@helper
def _drop_evidence(experts: Experts, r: int, g: int) -> None:
    for m in range(experts.weights.shape[1]):
        prior, covariance = experts.prior[r, m, g], experts.covariance[r, m, g]
        copy(experts.weights[r, m, g], prior[0]), clear(experts.errors[r, m, g])
        for i in range(len(covariance)):
            clear(covariance[i])
            covariance[i, i % covariance.shape[1]] = prior[1, i]


@helper
def write_features(experts: Experts, r: int, row: Array, phi: Array) -> None:
    centre, gain, rest = experts.centre[r], experts.gain[r], phi[1:]
    phi[0] = 1
    for i in range(len(row)):
        rest[i] = (row[i] - centre[i]) * gain


@helper
def pooled_noise(experts: Experts, seen: RewardsSeen, r: int, m: int) -> float:
    total, count = seen.standard[r, 1] ** 2, 1.0
    total += UNSEEN_PRIZE**2 * (seen.extremes[r, 1] < FAR_BELOW)
    for errors in experts.errors[r, m]:
        total, count = total + errors[0], count + errors[1]
    return total / count


@inlined
def _quadratic(covariance: Array, phi: Array) -> float:
    size, total = covariance.shape[1], 0.0
    for start in range(0, len(phi), size):
        part, block = phi[start : start + size], covariance[start : start + size]
        for i in range(size):
            row, factor = block[i], part[i]
            for j in range(size):
                total += factor * row[j] * part[j]
    return total


@inlined
def predict_one(
    experts: Experts, r: int, m: int, g: int, phi: Array, binary: bool, noise: float
) -> tuple[float, float]:
    """One expert's mean and variance. One that ignores the context needs no sums."""
    reads_context = experts.scales[r, m] > 0
    weights, covariance = experts.weights[r, m, g], experts.covariance[r, m, g]
    f = dot(weights, phi) if reads_context else weights[0]
    variance = max(_quadratic(covariance, phi) if reads_context else covariance[0, 0], 0.0)
    if binary:
        probability = normal_cdf(f / math.sqrt(1 + variance))
        return probability, ((normal_cdf(f + 2 * math.sqrt(variance)) - probability) / 2) ** 2
    errors = experts.errors[r, m, g]
    return f, variance * max(noise, (errors[0] + noise) / (errors[1] + 1))


@helper
def update(
    experts: Experts, r: int, arm: int, y: float, binary: bool, scratch: ExpertScratch
) -> None:
    """Learn from ``scratch.features``, and write what each expert had predicted for them."""
    predictions = scratch.predictions
    g, size = min(arm, experts.weights.shape[2] - 1), experts.covariance.shape[4]
    for m in range(experts.weights.shape[1]):
        weights, covariance = experts.weights[r, m, g], experts.covariance[r, m, g]
        reach = len(weights) if experts.scales[r, m] > 0 else 1
        phi, direction = scratch.features[:reach], scratch.direction[:reach]
        for start in range(0, reach, size):
            part = phi[start : start + size]
            for i in range(start, start + len(part)):
                direction[i] = dot(covariance[i], part)
        f, total = dot(weights, phi), 1 + max(dot(direction, phi), 0.0)
        if binary:
            sign, root = 2 * y - 1, math.sqrt(total)
            predictions[m], z = normal_cdf(f / root), max(sign * f / root, LEAST_MARGIN)
            ratio = normal_pdf(z) / normal_cdf(z)
            step, shrink = sign * ratio / root, ratio * (ratio + z) / total
        else:
            predictions[m], step, shrink = f, (y - f) / total, 1 / total
            experts.errors[r, m, g, 0] += (y - f) * step
        experts.errors[r, m, g, 1] += 1
        for start in range(0, reach, size):
            part = direction[start : start + size]
            for i in range(start, start + len(part)):
                weights[i] += step * direction[i]
                row, factor = covariance[i], shrink * direction[i]
                for j in range(len(part)):
                    row[j] -= factor * part[j]


@compiled
def relearn(
    experts: Experts, seen: RewardsSeen, rows: Array, arms: Array, targets: Array, kept: Array
) -> None:
    features, direction = np.zeros(experts.weights.shape[3]), np.zeros(experts.weights.shape[3])
    scratch = ExpertScratch(features, direction, np.zeros(experts.weights.shape[1]))
    for r in range(len(rows)):
        for g in range(experts.weights.shape[2]):
            _drop_evidence(experts, r, g)
        for n in range(rows.shape[1]):
            if kept[r, n]:
                write_features(experts, r, rows[r, n], features)
                y = outcome(seen, r, targets[r, n])
                update(experts, r, arms[r, n], y, seen.binary[r], scratch)
