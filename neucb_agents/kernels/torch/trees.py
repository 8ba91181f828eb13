"""Walks decision trees that lie end to end in ``(R, nodes)`` tables. A leaf is its own child."""

from torch import Tensor

from neucb_agents.kernels.dispatch import compiled_as
from neucb_agents.kernels.numba import trees as compiled


@compiled_as(compiled.find_leaves)
def find_leaves(
    features: Tensor, thresholds: Tensor, children: Tensor, rows: Tensor, roots: Tensor
) -> Tensor:
    """Give the node where each of the ``(R, n, d)`` rows ends, from ``(R, n, trees)`` roots."""
    nodes, children = roots.flatten(1), children.flatten(1)
    for _ in range(compiled.DEPTH):
        values = rows.gather(2, features.gather(1, nodes).view(roots.shape)).flatten(1)
        nodes = children.gather(1, 2 * nodes + (values > thresholds.gather(1, nodes)))
    return nodes.view(roots.shape)
