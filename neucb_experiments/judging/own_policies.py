"""Says how the user's own policies stand against the log's, and against the best agent."""

from neucb_agents import Log
from neucb_experiments.judging.affording import overspending
from neucb_experiments.judging.recommendation import Assessment, gain_interval


def policy_note(log: Log, policy: Assessment, winner: Assessment | None) -> str:
    if doubt := policy.doubt(log):
        is_peeking = policy.least_coverage > 1.1
        hint = ". Or else its column was filled in from the logged action" * is_peeking
        return f"{policy.label} cannot be judged: {doubt}{hint}."
    note = f"{policy.label} gains {_spelt(*policy.gain(log))} a round over the logging policy."
    if fault := overspending(policy.cost, log.budget):
        return f"{note} But {fault}."
    if winner is None:
        return note
    gain, low, high = gain_interval(winner.gains - policy.gains, log, 0.95)
    if low > 0:
        return f"{note} {winner.label} beats it by {_spelt(gain, low, high)}."
    if high < 0:
        return f"{note} It beats {winner.label} by {_spelt(-gain, -high, -low)}, so prefer it."
    return f"{note} The log cannot tell it from {winner.label}."


def _spelt(value: float, low: float, high: float) -> str:
    return f"{value:.3g} ({low:.3g} to {high:.3g})"
