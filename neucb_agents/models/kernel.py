import math

import torch
from torch import Tensor

from neucb_agents.kernels.torch.basis import coordinates, extend_basis
from neucb_agents.kernels.torch.shapes import chosen
from neucb_agents.models.base import RewardModel
from neucb_agents.parts import GRAPH, PerReplica, Plan, saved, unknown, whole
from neucb_agents.training import ReplayBuffer
from neucb_agents.uncertainty import Belief, Ridge

KERNELS = ("rbf", "ntk")
_SCALING_ROUNDS = 16


class KernelModel(RewardModel, asks_for=GRAPH):
    """Kernel ridge regression, with the deviation √(k(x, x) − kᵀ(K + λI)⁻¹k).

    It is exact for ``budget`` different contexts. Those then stay as a basis, onto which later
    rounds are projected (Nyström), so it goes on learning at a fixed cost. On a shared context each
    arm has a model, whose kernel has 1 added for an intercept.

    Contexts are divided by ``bandwidth`` times the root mean square distance between the first 16.
    Their mean target is the prior mean, which until then is 1, so that arms get tried.
    The NTK is that of one hidden ReLU layer with a bias, scaled so that k(x, x) = 1.
    """

    basis: Tensor = saved("basis")
    whitener: Tensor = saved("whitener")
    """The inverse of the Cholesky factor of the basis's kernel matrix. Unused rows are 0."""

    size: Tensor = saved("size")
    distance: Tensor = saved("distance")
    prior: Tensor = saved("prior")
    ridge: Ridge = saved("ridge")
    first: ReplayBuffer = saved("first")

    def __init__(
        self,
        kernel: str = "rbf",
        bandwidth: PerReplica = 1.0,
        regularization: PerReplica = 1.0,
        budget: int = 256,
    ) -> None:
        if kernel not in KERNELS:
            raise unknown("kernel", kernel, KERNELS)
        self.__kernel, self.__budget = kernel, whole("budget", budget, 1)
        self.__bandwidth, self.__regularization = bandwidth, regularization

    def build(self) -> None:
        stack, budget = self.stack, self.__budget
        self.__bandwidth = stack.per_replica("bandwidth", self.__bandwidth, above=0)
        self.__lambda = stack.per_replica("regularization", self.__regularization, above=0)
        self.ridge = Ridge(stack, budget, self.__lambda, stack.shared)
        self.basis = stack.full(0.0, budget, stack.dim, dtype=torch.float64)
        self.whitener = stack.full(0.0, budget, budget, dtype=torch.float64)
        self.size = stack.full(0, 1, dtype=torch.int64)
        self.distance = stack.full(math.sqrt(stack.dim), 1, 1, dtype=torch.float64)
        self.prior = stack.full(1.0, 1, 1, dtype=torch.float64)
        self.first = ReplayBuffer(stack, _SCALING_ROUNDS)

    def predict(self, x: Tensor) -> Tensor:
        return self.belief(x, False).means

    def belief(self, x: Tensor, joint: bool) -> Belief:
        phi = self._features(self._scaled(x.flatten(1, 2))).unflatten(1, x.shape[1:3])
        means, deviations = self.ridge.predict(phi)
        outside = (1 - phi.square().sum(3)).clamp_min(0)
        return Belief(self.prior + means, (self.__lambda * deviations**2 + outside).sqrt())

    def learn(self, x: Tensor, arm: Tensor, target: Tensor) -> None:
        self._add(chosen(x, arm), arm, target)
        if self.first.offered < _SCALING_ROUNDS:
            self.first.add(x, arm, target)
            if self.first.offered == _SCALING_ROUNDS:
                self._rescale()

    def _rescale(self) -> None:
        first = self.first
        distance = (2 * first.rows.double().var(1, keepdim=True).sum(2, True)).sqrt()
        self.distance.copy_(distance.where(distance > 0, self.distance))
        self.prior.copy_(first.targets.mean(1)[:, None, None])
        self.whitener.zero_(), self.size.zero_()
        self.ridge.refit(*self.ridge.empty_sums())
        for one in zip(*(part.split(1, 1) for part in (first.rows, first.arms, first.targets))):
            self._add(*(part.contiguous() for part in one))

    def _add(self, row: Tensor, arm: Tensor, target: Tensor) -> None:
        phi = self._features(row := self._scaled(row))
        extend_basis(self.whitener, self.basis, self.size, row, phi)
        self.ridge.learn(phi[:, :, None], arm, target - self.prior[:, 0])

    def _scaled(self, rows: Tensor) -> Tensor:
        return (rows.double() / (self.__bandwidth * self.distance)).contiguous()

    def _features(self, rows: Tensor) -> Tensor:
        return coordinates(self.whitener, self.basis, rows, self.__kernel == "rbf")

    def _plan(self, plan: Plan) -> None:
        if self.first.offered < _SCALING_ROUNDS:
            plan.limit(1)
