import torch
from torch import Tensor

from neucb_agents.kernels.torch.logistic import logistic_predict, logistic_update
from neucb_agents.kernels.torch.shapes import matmul, with_constant
from neucb_agents.models.base import RewardModel
from neucb_agents.parts import GRAPH, PerReplica, saved
from neucb_agents.uncertainty import Belief, gaussian_samples


class LogisticModel(RewardModel, asks_for=GRAPH):
    """Bayesian logistic regression, by an online Laplace approximation with a diagonal precision.

    Weights start as N(0, 1/``regularization``), and an intercept as N(0, 4). On a shared context,
    each arm has a model. A target outside [0, 1] is clipped.
    """

    weights: Tensor = saved("weights")
    precision: Tensor = saved("precision")

    def __init__(self, regularization: PerReplica = 1.0) -> None:
        self.__regularization = regularization

    def build(self) -> None:
        stack = self.stack
        shape = (stack.arms if stack.shared else 1, stack.dim + 1)
        self.weights = stack.full(0.0, *shape, dtype=torch.float64)
        start = stack.per_replica("regularization", self.__regularization, above=0)
        self.precision = self.weights + start
        self.precision[..., -1] = 0.25
        self.__prior = self.precision.clone()

    def predict(self, x: Tensor) -> Tensor:
        return self.logits(x, False).means.sigmoid()

    def belief(self, x: Tensor, joint: bool) -> Belief:
        logits, spread = self.logits(x, False)
        high, low = (logits + spread).sigmoid(), (logits - spread).sigmoid()
        return Belief(logits.sigmoid(), (high - low) / 2)

    def posterior_samples(self, x: Tensor, count: int) -> Tensor:
        return gaussian_samples(self.logits(x, True), count).sigmoid()

    def logits(self, x: Tensor, joint: bool) -> Belief:
        """The belief before the sigmoid, where it is Gaussian."""
        means, deviations = logistic_predict(self.weights, self.precision, x)
        if not joint or self.stack.shared:
            return Belief(means, deviations)
        phi = with_constant(x.double(), self.weights.shape[2])
        return Belief(means, matmul(phi / self.precision[:, None], phi.mT))

    def learn(self, x: Tensor, arm: Tensor, target: Tensor) -> None:
        logistic_update(self.weights, self.precision, x, arm, target)

    def _can_forget(self) -> bool:
        return True

    def _forget(self, keep: float) -> None:
        faded = self.__prior.lerp(self.precision, keep)
        self.weights.mul_(keep * self.precision / faded)
        self.precision.copy_(faded)
