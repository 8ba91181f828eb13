"""A random forest whose trees scikit-learn grows. They are then kept, and saved, as tensors."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neucb_agents.kernels.numba.trees import DEPTH
from neucb_agents.kernels.torch.shapes import chosen
from neucb_agents.kernels.torch.trees import find_leaves
from neucb_agents.models.base import RewardModel
from neucb_agents.parts import Purpose, saved, whole
from neucb_agents.training import ReplayBuffer
from neucb_agents.uncertainty import Belief

_LEAVES, _SAMPLE, _CAPACITY, _FIRST_FIT = 128, 2000, 50_000, 10
_NODES = 2 * _LEAVES - 1


class ForestModel(RewardModel):
    """The mean of its leaves' means, and the mean of their variances over their counts.

    Trees are regrown whenever ⌈8 log t⌉ rises, each on up to 2,000 rounds drawn with replacement.
    Leaves count every stored round, and each new one at once. Each also counts one round with the
    mean and variance of all, so none is ever certain. On a shared context each arm has a forest.
    """

    buffer: ReplayBuffer = saved("buffer")
    features: Tensor = saved("features")
    thresholds: Tensor = saved("thresholds")
    children: Tensor = saved("children")
    """``(R, nodes, 2)``, with all trees end to end. A leaf is its own child."""

    sums: Tensor = saved("sums")
    """``(R, nodes, 3)``: of 1, of the targets and of their squares."""

    totals: Tensor = saved("totals")

    def __init__(self, trees: int = 10, leaf_size: int = 5) -> None:
        self.__trees, self.__leaf_size = whole("trees", trees, 1), whole("leaf_size", leaf_size, 1)

    def build(self) -> None:
        stack = self.stack
        nodes = (stack.arms if stack.shared else 1) * self.__trees * _NODES
        stack.reserve(120 * nodes, "The forest", "Use fewer trees")
        self.buffer = ReplayBuffer(stack, _CAPACITY)
        self.features = stack.full(0, nodes, dtype=torch.int64)
        self.thresholds = stack.full(0.0, nodes, dtype=torch.float64)
        own = torch.arange(nodes, device=stack.device)
        self.children = own[:, None].repeat(stack.replicas, 1, 2)
        self.__roots = own[::_NODES].view(-1, self.__trees)
        self.sums = stack.full(0.0, nodes, 3, dtype=torch.float64)
        self.totals = stack.full(0.0, 1, 3, dtype=torch.float64)

    def after_restore(self) -> None:
        for places, end in ((self.features, self.stack.dim), (self.children, self.sums.shape[1])):
            if ((places < 0) | (places >= end)).any():
                raise ValueError("its trees name a feature or a node that is not there")

    def predict(self, x: Tensor) -> Tensor:
        return self.belief(x, False).means

    def belief(self, x: Tensor, joint: bool) -> Belief:
        leaves = self._leaves(x.flatten(1, 2), self.__roots.view(1, 1, -1))
        made_up = self.totals.new_tensor([1, 0.5, 0.5])  # a mean of ½ and a variance of ¼
        usual = (self.totals + made_up) / (self.totals[..., :1] + 1)
        sums = self.sums.take_along_dim(leaves.flatten(1)[..., None], 1) + usual
        count, total, squares = sums.view(
            *x.shape[:2], self.stack.arms_in(x), self.__trees, 3
        ).unbind(4)
        variances = (squares / count - (total / count) ** 2).clamp_min(0) / count
        return Belief((total / count).mean(3), variances.mean(3).sqrt())

    def learn(self, x: Tensor, arm: Tensor, target: Tensor) -> None:
        self.buffer.add(x, arm, target)
        powers = torch.stack([torch.ones_like(target), target, target**2], 2)
        self.totals += powers
        leaves = self._leaves(chosen(x, arm), self.__roots[arm % len(self.__roots)]).mT
        self.sums.scatter_add_(1, leaves.expand(-1, -1, 3), powers.expand(-1, self.__trees, -1))
        t = self.buffer.offered
        if t >= _FIRST_FIT and math.ceil(8 * math.log(t)) > math.ceil(8 * math.log(t - 1)):
            self._regrow()

    def _add_arm(self, old: Self) -> None:
        """The new arm's trees come last."""
        for name in ("features", "thresholds", "children", "sums", "totals"):
            learnt = getattr(old, name)
            getattr(self, name)[:, : learnt.shape[1]] = learnt

    def _leaves(self, rows: Tensor, roots: Tensor) -> Tensor:
        """Where ``(R, n, d)`` rows end up, ``(R, n, trees)``. scikit-learn splits in float32."""
        if rows.shape[::2] != (self.stack.replicas, self.stack.dim):
            raise ValueError(f"The forest takes {self.stack.dim} features for each replica")
        rows, roots = rows.float().contiguous(), roots.expand(*rows.shape[:2], -1).contiguous()
        return find_leaves(self.features, self.thresholds, self.children, rows, roots)

    def _regrow(self) -> None:
        buffer, tensors = self.buffer, (self.features, self.thresholds, self.children, self.sums)
        tables = [tensor.cpu().numpy().copy() for tensor in tensors]
        stored = (
            p[:, : len(buffer)].cpu().numpy() for p in (buffer.rows, buffer.arms, buffer.targets)
        )
        splits = np.random.RandomState(0)  # seeding it for each tree is far quicker than making one
        for r, (rows, arms, targets) in enumerate(zip(*stored)):
            key = [self.stack.seeds[r], self.stack.branch, Purpose.WEIGHTS, buffer.offered]
            rng = np.random.default_rng(key)
            for group, roots in enumerate(self.__roots.tolist()):
                mine = arms % len(self.__roots) == group
                own_rows, own_targets = rows[mine].astype(np.float32), targets[mine]
                for root in roots if len(own_targets) > self.__leaf_size else ():
                    grown = self._grow(own_rows, own_targets, root, rng, splits)
                    for table, new in zip(tables, grown):
                        table[r, root : root + len(new)] = new
        for tensor, table in zip(tensors, tables):
            tensor.copy_(torch.from_numpy(table))

    def _grow(
        self, rows: np.ndarray, targets: np.ndarray, root: int, rng: Any, splits: Any
    ) -> list[np.ndarray]:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        sample = rng.integers(len(rows), size=min(len(rows), _SAMPLE))
        splits.seed(int(rng.integers(2**31)))
        regressor = DecisionTreeRegressor(
            max_depth=DEPTH,
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=self.__leaf_size,
            max_features=min(rows.shape[1], math.ceil(2 * math.sqrt(rows.shape[1]))),
            random_state=splits,
        )
        with config_context(skip_parameter_validation=True):
            tree = regressor.fit(rows[sample], targets[sample], check_input=False).tree_
        children = np.c_[tree.children_left, tree.children_right]
        children = root + np.where(children < 0, np.arange(len(children))[:, None], children)
        leaves = tree.apply(rows)
        sums = np.stack([np.bincount(leaves, targets**power, _NODES) for power in range(3)], 1)
        return [tree.feature.clip(0), tree.threshold, children, sums]
