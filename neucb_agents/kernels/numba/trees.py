import numpy as np

from neucb_agents.kernels.numba.compiling import compiled
from neucb_agents.kernels.views import Array

DEPTH = 10


@compiled
def find_leaves(
    features: Array, thresholds: Array, children: Array, rows: Array, roots: Array
) -> Array:
    leaves = np.empty(roots.shape, np.int64)
    for r, n, tree in np.ndindex(roots.shape):
        node = roots[r, n, tree]
        for _ in range(DEPTH):
            below = children[r, node, np.int64(rows[r, n, features[r, node]] > thresholds[r, node])]
            if below == node:
                break
            node = below
        leaves[r, n, tree] = node
    return leaves
