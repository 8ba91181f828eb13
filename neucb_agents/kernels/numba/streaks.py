from neucb_agents.kernels.numba.compiling import inlined
from neucb_agents.kernels.views import RecentRewards

CEILING = 3.0


@inlined
def follow(
    streaks: RecentRewards, r: int, predicted: float, arm: int, y: float, binary: bool
) -> None:
    recent, lead, rule = streaks
    own, model = y - rule.model_share * predicted - recent[r, 0, arm], y - predicted
    moved = min(max(lead[r, 0, 0] + model**2 - own**2 - rule.handicap, rule.floor), CEILING)
    lead[r, 0, 0] = moved if binary else rule.floor
    recent[r, 0, arm] += rule.rate * own


@inlined
def corrected(streaks: RecentRewards, r: int, arm: int, mean: float, weight: float) -> float:
    mean += weight * (streaks.recent[r, 0, arm] - (1 - streaks.rule.model_share) * mean)
    return min(max(mean, 0), 1)
