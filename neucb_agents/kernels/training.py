"""Gradient steps on ½(f − y)², or with ``logistic`` on the KL loss of sigmoid(f).

Either loss has the slope (prediction − y), so a noisy y outside [0, 1] needs no clipping. A step
that meets an output a million times its target sets ``failed``: such a network is lost even if its
units then die and leave every number finite.
"""

import torch
from torch import Tensor

from neucb_agents.kernels.dispatch import twinned
from neucb_agents.kernels.shapes import chosen
from neucb_agents.kernels.twins import training as twins
from neucb_agents.kernels.twins.training import BETA1, BETA2, BLOWN_UP, EPSILON
from neucb_agents.models.network import Network


def _slopes(values: Tensor, targets: Tensor, logistic: bool, failed: Tensor) -> Tensor:
    """The mean loss's derivative by each of the ``(R, B, S)`` values."""
    y = targets[..., None]
    failed |= ~(values.abs() <= BLOWN_UP * (1 + y.abs())).flatten(1).all(1)
    errors = (values.sigmoid() if logistic else values) - y
    return (errors / (values.shape[1] * values.shape[2])).to(values.dtype)


@twinned(twins.online_step, trains=True)
def online_step(
    net: Network,
    x: Tensor,
    arm: Tensor,
    target: Tensor,
    rate: Tensor,
    normalized: bool,
    logistic: bool,
    failed: Tensor,
) -> None:
    """One step on one sample. A ``normalized`` rate is divided by ‖∇f‖²."""
    values, pull = net.linearize(chosen(x, arm), arm)
    if normalized:
        size = pull(torch.ones_like(values) / values.shape[2]).square().sum(1)
        rate = rate / size.clamp_min(1e-12)
    net.theta -= rate[:, None] * pull(_slopes(values, target, logistic, failed))


@twinned(twins.project)
def project(theta: Tensor, start: Tensor, layers: tuple[int, ...], radii: Tensor) -> None:
    """Shrink each layer's displacement from ``start`` to its ``(R, layers)`` radius."""
    for now, then, radius in zip(theta.split(layers, 1), start.split(layers, 1), radii.T):
        excess = (1 - radius / (now - then).norm(dim=1).clamp_min(1e-30)).clamp_min(0)
        now -= excess[:, None] * (now - then)


@twinned(twins.remember)
def remember(
    rows: Tensor,
    arms: Tensor,
    targets: Tensor,
    count: Tensor,
    x: Tensor,
    arm: Tensor,
    target: Tensor,
    keep: Tensor,
) -> None:
    """Store a sample, over the oldest if need be, in the replicas that ``keep`` it."""
    slot = torch.arange(len(rows), device=rows.device), count % rows.shape[1]
    rows[slot] = chosen(x, arm)[:, 0].where(keep, rows[slot])
    arms[slot] = arm.where(keep, arms[slot][:, None])[:, 0]
    targets[slot] = target.where(keep, targets[slot][:, None])[:, 0]
    count += keep[:, 0]


@twinned(twins.replay_steps, trains=True)
def replay_steps(
    net: Network,
    rows: Tensor,
    arms: Tensor,
    targets: Tensor,
    count: Tensor,
    draws: Tensor,
    moments: Tensor,
    steps_done: int,
    rate: Tensor,
    decay: Tensor,
    logistic: bool,
    failed: Tensor,
) -> None:
    """A step for each row of the ``(R, steps, batch)`` uniform draws, which pick stored samples.

    The very first pick is the newest sample. ``moments`` is ``(R, 2, p)`` for Adam and empty for
    SGD. Weight decay is decoupled, as in AdamW.
    """
    picks = (draws * count.clamp_max(rows.shape[1])[:, None, None]).long()
    picks[:, 0, 0] = (count - 1) % rows.shape[1]
    rate, decay = rate[:, None].to(net.theta.dtype), decay[:, None].to(net.theta.dtype)
    for step, pick in enumerate(picks.unbind(1), steps_done + 1):
        values, pull = net.linearize(rows.take_along_dim(pick[..., None], 1), arms.gather(1, pick))
        move = pull(_slopes(values, targets.gather(1, pick), logistic, failed))
        if moments.shape[1]:
            mean = moments[:, 0].lerp_(move, 1 - BETA1) / (1 - BETA1**step)
            square = moments[:, 1].lerp_(move * move, 1 - BETA2) / (1 - BETA2**step)
            move = mean / (square.sqrt() + EPSILON)
        net.theta -= rate * (move + decay * net.theta)
