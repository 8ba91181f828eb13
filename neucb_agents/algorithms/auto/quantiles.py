"""Adapts the inputs of a network to the contexts seen so far."""

import copy
import math

import torch
from torch import Tensor

from neucb_agents.kernels.dispatch import compiled_as
from neucb_agents.kernels.numba import quantiles as compiled
from neucb_agents.kernels.views import QuantileCode
from neucb_agents.parts import COMPILED, GRAPH, Operand, Part, saved

MOST_COLUMNS = 16
_MOST_ROWS = 1024


class QuantileEncoder(Part, Operand, asks_for=COMPILED | GRAPH):
    """Scales contexts so that non-zero entries are about 1, and adds a code between quantiles.

    The code lets a network split a feature finely where its values crowd, which a z-score with
    outliers does not. It covers the features with the most distinct quantiles, never 0/1 ones.
    """

    structure = QuantileCode
    scale: Tensor = saved("scale")
    columns: Tensor = saved("columns")
    edges: Tensor = saved("edges")
    size: int

    def __init__(self, bins: int) -> None:
        self.__bins = bins

    def build(self) -> None:
        stack, bins = self.stack, self.__bins
        stack.reserve(8 * MOST_COLUMNS * bins, "The quantile code", "Use fewer bins")
        count = min(stack.dim, MOST_COLUMNS) if bins else 0
        self.__dim, self.size = stack.dim, stack.dim + count * bins
        self.scale = stack.full(1.0)
        self.columns = stack.full(0, count, dtype=torch.int64)
        self.edges = stack.full(0.0, count, bins + 1)

    def __call__(self, x: Tensor) -> Tensor:
        return encode(x, self)

    def after_restore(self) -> None:
        if ((self.columns < 0) | (self.columns >= self.__dim)).any():
            raise ValueError(f"its quantile code names a feature outside 0 to {self.__dim - 1}")

    def refit(self, encoded: Tensor, codes_all: Tensor) -> None:
        """Fit to ``(R, n, size)`` rows that this has encoded, and encode them again in place.

        A replica that ``codes_all`` also codes features whose values do not crowd.
        """
        raw = encoded[..., : self.__dim] / self.scale[:, None, None]
        sample = raw if raw.shape[1] <= _MOST_ROWS else raw[:, _spread(raw.shape[1])]
        square = sample.double().square().sum((1, 2)) / (sample != 0).sum((1, 2))
        new = QuantileCode(
            square.rsqrt().where(square > 0, 1).to(raw.dtype), self.columns, self.edges
        )
        if self.__bins:
            edges = _quantiles(sample.mT, self.__bins)
            filled, order = (edges.diff() > 0).sum(2).sort(dim=1, descending=True, stable=True)
            # In the order of the features, so that a column tends to keep its weights.
            columns, places = order[:, : self.columns.shape[1]].sort(1)
            useful = filled.gather(1, places)[..., None] >= 2
            is_wanted = _crowds(sample, edges) | codes_all[:, None]
            useful &= is_wanted.gather(1, columns)[..., None]
            new = new._replace(
                columns=columns, edges=edges.take_along_dim(columns[..., None], 1) * useful
            )
        fresh = copy.copy(self)
        fresh.scale, fresh.columns, fresh.edges = (part.contiguous() for part in new)
        rows = fresh(raw[:, :, None].contiguous())[:, :, 0]
        # Only copies are left, so Ctrl-C all but never finds the code and the rows at odds.
        for mine, theirs in zip((self.scale, self.columns, self.edges, encoded), (*new, rows)):
            mine.copy_(theirs)


@compiled_as(compiled.encode)
def encode(x: Tensor, code: QuantileCode) -> Tensor:
    """``scale`` × x, then for each of the ``(R, C)`` columns how far it is through each bin.

    The bins below the middle count down from it, so the code is centred and mostly zeros. An empty
    bin gives 0.
    """
    scale, columns, edges = code.scale, code.columns, code.edges
    values = x.take_along_dim(columns[:, None, None], 3)[..., None]
    starts, widths = edges[:, None, None, :, :-1], edges.diff()[:, None, None]
    lower = torch.arange(widths.shape[-1], device=x.device) < widths.shape[-1] // 2
    bins = (((values - starts) / widths).clamp(0, 1) - lower.to(x.dtype)).where(widths > 0, 0)
    return torch.cat([x * scale[:, None, None, None], bins.flatten(3)], 3)


def _crowds(sample: Tensor, edges: Tensor) -> Tensor:
    """Whether a feature's narrowest bin is clearly narrower than a normal distribution's."""
    normal = math.sqrt(2 * math.pi) * sample.std(1, correction=0) / (edges.shape[2] - 1)
    return edges.diff().amin(2) * (1 + 8 / math.sqrt(sample.shape[1])) < 0.75 * normal


def _spread(count: int) -> list[int]:
    """Pick rows by steps of the golden ratio. A stride could see one phase of a periodic stream."""
    return [int(count * (i * (5**0.5 - 1) / 2 % 1)) for i in range(_MOST_ROWS)]


def _quantiles(values: Tensor, bins: int) -> Tensor:
    """Give quantiles along the last axis, with n equal values counting as √n.

    Otherwise a feature that is mostly 0 would have every quantile there, and so no code.
    """
    ordered = values.contiguous().sort(-1).values
    places = torch.arange(values.shape[-1], device=values.device)
    is_new = ordered.diff(prepend=ordered[..., :1]) > 0
    earlier = (places - (places * is_new).cummax(-1).values).double()  # equal values before it
    weights = ((earlier + 1).sqrt() - earlier.sqrt()).cumsum(-1)
    levels = torch.linspace(0, 1, bins + 1, device=values.device, dtype=weights.dtype)
    return ordered.gather(-1, torch.searchsorted(weights, weights[..., -1:] * (levels - 1e-9)))
