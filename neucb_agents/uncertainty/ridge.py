"""Ridge regression on given features: exact, or matrix-free."""

import torch
from torch import Tensor

from neucb_agents.kernels import views
from neucb_agents.kernels.numba.ridge import new_regression
from neucb_agents.kernels.torch.ridge import ridge_forget, ridge_predict, ridge_update, whiten
from neucb_agents.kernels.torch.shapes import chosen, matmul
from neucb_agents.kernels.views import RidgeFactor
from neucb_agents.parts import COMPILED, GRAPH, Operand, Plannable, Stack, Stateful, saved
from neucb_agents.uncertainty.base import Belief, SharedErrors


class Ridge(Stateful, Operand, asks_for=COMPILED | GRAPH):
    """Z = λI + Σφφᵀ and w = Z⁻¹Σyφ. With ``per_arm``, each arm has a model with an intercept."""

    structure = RidgeFactor
    root: Tensor = saved("root")
    weights: Tensor = saved("weights")
    log_det: Tensor = saved("log_det")

    def __init__(self, stack: Stack, size: int, regularization: Tensor, per_arm: bool) -> None:
        self.__stack, self.__regularization = stack, regularization
        groups, size = (stack.arms, size + 1) if per_arm else (1, size)
        advice = "Use fewer replicas or features, or covariance='diagonal' if the agent has it"
        stack.reserve(8 * groups * size**2, f"{groups} full {size:,} × {size:,} matrix(es)", advice)
        self.root = stack.full(0.0, groups, size, size, dtype=torch.float64)
        self.root.diagonal(dim1=2, dim2=3).copy_(regularization.rsqrt())
        self.weights = stack.full(0.0, groups, size, dtype=torch.float64)
        self.log_det = stack.full(0.0, dtype=torch.float64)  # of Z/λ

    def predict(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The means wᵀφ and the deviations √(φᵀZ⁻¹φ)."""
        return ridge_predict(self, features)

    def belief(self, features: Tensor, joint: bool) -> Belief:
        """Give the means and deviations. If ``joint``, arms that share a model get a covariance."""
        means, deviations = self.predict(features)
        if not joint or self.root.shape[1] == means.shape[2]:
            return Belief(means, deviations)
        whitened = whiten(self.root, features)
        return Belief(means, matmul(whitened, whitened.mT))

    def shared_errors(self, features: Tensor) -> Belief:
        """The joint belief in factored form, for arms that share the one model."""
        features = features.double()
        means = (matmul(features, self.weights[..., None]))[..., 0]
        return Belief(means, SharedErrors(features, self.root[:, 0]))

    def learn(self, features: Tensor, arm: Tensor, target: Tensor) -> None:
        ridge_update(self, features, arm, target)

    def forget(self, keep: float) -> None:
        ridge_forget(self, self.__regularization, keep)

    def empty_sums(self) -> tuple[Tensor, Tensor]:
        """Zeros in the shapes that ``refit`` takes."""
        return torch.zeros_like(self.root), torch.zeros_like(self.weights)

    def refit(self, gram: Tensor, moment: Tensor) -> None:
        """Start again from Σφφᵀ, which is overwritten, and Σyφ."""
        regularization = self.__regularization
        gram.diagonal(dim1=2, dim2=3).add_(regularization)
        lower = torch.linalg.cholesky_ex(gram).L  # a diverged replica must not stop the others
        identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
        self.root.copy_(torch.linalg.solve_triangular(lower, identity, upper=False))
        self.weights.copy_((matmul(self.root.mT, matmul(self.root, moment[..., None])))[..., 0])
        self.log_det.copy_((lower.diagonal(dim1=2, dim2=3) ** 2 / regularization).log().sum((1, 2)))

    def _compiled(self) -> views.Regression:
        stack = self.__stack
        needs_covariance = not stack.shared and stack.form is None
        return new_regression.py_func(self.arrays, stack.arms, stack.arms * needs_covariance)


class IterativeRidge(Stateful, Plannable):
    """Ridge regression with no p × p matrix: conjugate gradients on the t × p history.

    A round's cost grows with t, and the solver reads its residuals on the host.
    """

    TOLERANCE = 1e-10
    history: Tensor = saved("history", grows=True)
    weights: Tensor = saved("weights")
    log_det: Tensor = saved("log_det")

    def __init__(self, stack: Stack, size: int, regularization: Tensor) -> None:
        self.__stack, self.__regularization = stack, regularization
        self.history = stack.full(0.0, 0, size, dtype=torch.float64)
        self.weights = stack.full(0.0, 1, size, dtype=torch.float64)
        self.log_det = stack.full(0.0, dtype=torch.float64)

    def predict(self, features: Tensor) -> tuple[Tensor, Tensor]:
        phi = features.double().flatten(1, 2)
        means, variances = (phi * self.weights).sum(-1), (phi * self._solve(phi)).sum(-1)
        return means.view(features.shape[:3]), variances.sqrt().view(features.shape[:3])

    def learn(self, features: Tensor, arm: Tensor, target: Tensor) -> None:
        if self.history.shape[1] % 256 == 0:
            size = 8 * (self.history.shape[1] + 256) * self.history.shape[2]
            self.__stack.reserve(size, "The history", "Use covariance='diagonal'")
        phi = chosen(features, arm).double()
        gain = self._solve(phi)
        variance = (phi * gain).sum(-1, keepdim=True)
        error = target[..., None] - (phi * self.weights).sum(-1, keepdim=True)
        self.weights += gain * error / (1 + variance)
        self.log_det += variance.log1p()[:, 0, 0]
        self.history = torch.cat([self.history, phi], dim=1)

    def _solve(self, right: Tensor) -> Tensor:
        """Z⁻¹ times each of the ``(R, n, p)`` rows. Each row stops when it alone has converged."""
        solution, residual, direction = torch.zeros_like(right), right, right
        size = residual.square().sum(-1, keepdim=True)
        goal = self.TOLERANCE**2 * size
        for _ in range(10 * (1 + min(self.history.shape[1:]))):
            if not (active := size > goal).any():
                break
            image = self.__regularization * direction + matmul(
                matmul(direction, self.history.mT), self.history
            )
            step = (size / (direction * image).sum(-1, keepdim=True)).where(active, 0)
            solution, residual = solution + step * direction, residual - step * image
            before, size = size, residual.square().sum(-1, keepdim=True)
            direction = residual + (size / before).where(active, 0) * direction
        return solution
