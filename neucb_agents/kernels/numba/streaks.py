from neucb_agents.kernels.numba.compiling import inlined
from neucb_agents.kernels.views import RecentRewards

RATE, FLOOR, CEILING, HANDICAP = 0.5, -5.0, 3.0, 0.002
MOST_WEIGHT = 0.9


@inlined
def follow(
    streaks: RecentRewards, r: int, predicted: float, arm: int, y: float, binary: bool
) -> None:
    recent, lead = streaks
    own, model = y - recent[r, 0, arm], y - predicted
    moved = min(max(lead[r, 0, 0] + model**2 - own**2 - HANDICAP, FLOOR), CEILING)
    lead[r, 0, 0] = moved if binary else FLOOR
    recent[r, 0, arm] += RATE * own
