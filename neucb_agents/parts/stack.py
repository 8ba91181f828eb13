"""The shapes, seeds and device that all the parts of one agent share."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from neucb_agents.kernels.fast_paths import COMPILED, GRAPH, Plannable
from neucb_agents.kernels.torch.shapes import chosen
from neucb_agents.memory import reserve
from neucb_agents.parts.state import Stateful, saved
from neucb_agents.settings.declaring import PerReplica, Setting, whole
from neucb_agents.spaces.encoding import brief, unbatch
from neucb_agents.spaces.forms import Flattened, Form, Items, TokenFields, is_plain


class Progress(Stateful, Plannable, asks_for=COMPILED | GRAPH):
    """How many rounds an agent has learnt from, and which of its replicas have diverged."""

    updates: int = saved("updates")
    failed: Tensor = saved("failed")
    repeating: Tensor
    """It is true while weights repeat some rounds, which are then no independent evidence."""

    ahead: Tensor | int = 0
    """While a recorded round is replayed, counters stand still, and this tensor counts for them."""

    ahead_index: Tensor | None = None
    """``ahead`` as a one-element index."""

    def __init__(self, replicas: int, device: torch.device) -> None:
        self.updates = 0
        self.failed = torch.zeros(replicas, dtype=torch.bool, device=device)
        self.repeating = torch.zeros_like(self.failed)


@dataclass(frozen=True)
class Stack:
    """The shapes that an agent's parts share: R ``replicas``, K ``arms`` and ``dim`` features, d.

    Inside an agent, contexts are ``(R, B, A, d)``, where B is the batch and A is 1 for a context
    shared by the arms or else K. Whatever has a value for each arm is ``(R, B, K)``.
    """

    seeds: tuple[int, ...]
    arms: int
    dim: int
    shared: bool
    vector: bool
    first_action: int
    device: torch.device
    dtype: torch.dtype
    progress: Progress
    branch: int = 0
    """Parts on different branches draw different random numbers."""

    form: Form | None = None
    """How observations become contexts, unless they are those already."""

    compiles: bool = False
    """Whether a user's module goes through ``torch.compile``."""

    context_tokens: tuple[int, ...] = ()
    item_tokens: tuple[int, ...] = ()
    """A row ends in these fields of tokens, the context's first. Each number is a field's width."""

    half_life: int | None = None
    """After this many rounds, a round's evidence counts half. None never forgets."""

    @classmethod
    def from_spaces(
        cls, observations: Space, actions: Space, seed: Any, device: Any, dtype: torch.dtype
    ) -> Self:
        if isinstance(actions, spaces.Discrete):
            lead, arms, first = [], int(actions.n), int(actions.start)
        elif isinstance(actions, spaces.MultiDiscrete) and _alike(actions):
            lead, arms, first = [len(actions.nvec)], int(actions.nvec[0]), int(actions.start[0])
        else:
            raise ValueError(
                f"The action space must be Discrete or a batch of one, not {brief(actions)}"
            )
        single: Any = unbatch(observations, lead[0]) if lead else observations
        form: Form | None = None
        if is_plain(single, arms):
            dim, shared = single.shape[-1], len(single.shape) == 1
        else:
            form = Items(single) if Items.suits(single, arms) else Flattened(single)
            dim, shared = form.dim, form.shared
        if not dim:
            raise ValueError(f"Observations must be at least one number, not {brief(single)}")
        if dtype not in (torch.float32, torch.float64):
            raise ValueError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}")
        seeds, device = _seeds(seed, lead[0] if lead else 1), find_device(device)
        progress = Progress(len(seeds), device)
        return cls(seeds, arms, dim, shared, bool(lead), first, device, dtype, progress, form=form)

    def with_rows(self, interactions: int, similarity: bool, tokens: TokenFields) -> Self:
        """Give the stack for an agent's settings, which say what a row is made of."""
        stack = self.derive(context_tokens=tokens[0], item_tokens=tokens[1])
        if isinstance(self.form, Items):
            form = Items(self.form.space, interactions, similarity, tokens)
            stack = stack.derive(form=form, dim=form.dim)
        if stack.dense_dim < 1 or (stack.shared and stack.item_tokens):
            raise ValueError(
                "Tokens must follow at least one feature, and item_tokens needs a row for each arm"
            )
        return stack

    def derive(self, **changes: Any) -> Self:
        """The stack for a further model: with its own ``branch``, and perhaps another ``dim``."""
        return replace(self, **changes)

    @property
    def replicas(self) -> int:
        return len(self.seeds)

    @property
    def dense_dim(self) -> int:
        """How many of a row's ``dim`` columns are features, and not tokens."""
        return self.dim - sum(self.context_tokens) - sum(self.item_tokens)

    @property
    def _fading(self) -> float:
        """A round's weight is exp(−``_fading`` × its age), or 1 if nothing is forgotten."""
        return math.log(2) / self.half_life if self.half_life else 0.0

    def _remembered(self, rounds: int) -> int:
        """Give how many of so many rounds weigh as much as all do once they have faded."""
        return min(rounds, math.ceil(1 / self._fading)) if self.half_life else rounds

    def arms_in(self, x: Tensor) -> int:
        """Give K for these contexts. Where each arm has a row, a call may bring any number."""
        return self.arms if self.shared else x.shape[2]

    def with_usual_rows(self, x: Tensor, arm: Tensor) -> tuple[Tensor, Tensor]:
        """Of a round with more or fewer rows than arms, keep the played row, as arm 0's."""
        if self.shared or x.shape[2] == self.arms:
            return x, arm
        return chosen(x, arm)[:, :, None].contiguous(), torch.zeros_like(arm)

    @property
    def numpy_dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.dtype == torch.float32 else np.float64)

    @property
    def row_shape(self) -> tuple[int, ...]:
        """How a user's module sees a row: as ``(C, H, W)`` if it is an image."""
        shape = getattr(getattr(self.form, "space", None), "shape", None) or ()
        return shape if len(shape) > 2 and math.prod(shape) == self.dim else (self.dim,)

    def full(self, value: float, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """A new ``(R, *shape)`` tensor."""
        size = (self.replicas, *shape)
        return torch.full(size, value, dtype=dtype or self.dtype, device=self.device)

    def per_replica(self, name: str, value: PerReplica, **limits: float) -> Tensor:
        """A float setting as ``(R, 1, 1)`` float64. One that is so already is not copied."""
        if isinstance(value, Tensor) and value.numel() in (1, self.replicas):
            if value.shape == (self.replicas, 1, 1) and value.dtype == torch.float64:
                return value
            return self.full(1.0, 1, 1, dtype=torch.float64) * value.reshape(-1, 1, 1)
        if limits:
            value = Setting(0.0, float, limits=limits).check(name, value)
        if np.shape(value) not in ((), (self.replicas,)):
            raise ValueError(f"{name} has {len(value)} values for {self.replicas} replica(s)")
        values = np.full((self.replicas, 1, 1), np.reshape(value, (-1, 1, 1)), np.float64)
        return torch.tensor(values, device=self.device)

    def reserve(self, size: int, what: str, advice: str) -> None:
        """Refuse an allocation of ``size`` bytes for each replica if it cannot fit."""
        reserve(
            size * self.replicas, self.device, f"{what}, for {self.replicas} replica(s),", advice
        )


def find_device(name: Any, here: bool = True) -> torch.device:
    """A device that is not for use ``here`` need not exist on this machine."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda", "meta"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}")
    if here and device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device {name!r} is not available: torch {torch.__version__} finds"
            f" {torch.cuda.device_count()} CUDA device(s). Use device='cpu'"
        )
    return device


def _alike(actions: spaces.MultiDiscrete) -> bool:
    return actions.nvec.ndim == 1 and np.ptp(actions.nvec) == np.ptp(actions.start) == 0


def _seeds(seed: Any, count: int) -> tuple[int, ...]:
    if np.ndim(seed) == 0:
        first = np.random.default_rng().integers(2**62) if seed is None else seed
        return tuple(whole("seed", first, 0) + replica for replica in range(count))
    if len(seed) != count:
        raise ValueError(f"seed has {len(seed)} values for {count} replica(s)")
    return tuple(whole("seed", item, 0) for item in seed)
