"""How much each member of a committee is believed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from neucb_agents.kernels import views
from neucb_agents.kernels.numba import committee as compiled
from neucb_agents.parts import COMPILED, GRAPH, Operand, Part, saved


class Votes(Part, Operand, asks_for=COMPILED | GRAPH):
    """Each member's weight in the committee, which follows how well it has predicted."""

    structure = views.Votes
    logits: Tensor = saved("logits")
    tallies: Tensor = saved("tallies")
    first_logits: Tensor
    rate: float

    def __init__(self, first_logits: Sequence[float], rate: float = 1.5) -> None:
        self.__first_logits, self.rate = first_logits, rate

    def build(self) -> None:
        self.tallies = self.stack.full(0, 4, dtype=torch.float64)
        self.first_logits = self.tallies.new_tensor([self.__first_logits] * self.stack.replicas)
        self.logits = self.first_logits.clone()

    def restart(self, which: Tensor) -> None:
        """Start again in the ``(R, 1)`` replicas."""
        torch.where(which, self.first_logits, self.logits, out=self.logits)
        self.tallies.masked_fill_(which, 0)

    def shares(self) -> Tensor:
        """A member with next to no votes gets none, and then costs no time on a CPU."""
        shares = self.logits.exp()
        shares = shares * (shares > compiled.LEAST_VOTE)
        return shares / shares.sum(1, keepdim=True)

    def learn(self, predictions: Tensor, y: Tensor) -> Tensor:
        """Take a step of exponentiated gradient on the square error of the mixed prediction.

        It gives that prediction. The step follows the gradients so far, so no scale matters.
        """
        shares = self.shares()
        mixed = (shares * predictions).sum(1, keepdim=True)
        gaps, error = predictions - mixed, y - mixed
        gains = gaps * error
        sums = (shares * gains.square()).sum(1, True), gaps.square().mean(1, True), error.square()
        self.tallies.add_(torch.cat([torch.ones_like(y), *sums], 1))
        rounds, energy, spread, errors = self.tallies.split(1, 1)
        calm = compiled.CALM_ROUNDS * spread * errors / rounds.square()
        rate = self.rate / (energy + calm + 1e-300).sqrt()
        logits = self.logits + (rate * gains).clamp(-1, 1)
        self.logits.copy_((logits - logits.amax(1, keepdim=True)).clamp_min(compiled.LEAST_LOGIT))
        return mixed

    def _forget(self, keep: float) -> None:
        self.tallies.mul_(keep)
