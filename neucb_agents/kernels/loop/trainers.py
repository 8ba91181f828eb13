"""The built-in trainers: ``train`` on a round's target ``y``, and ``hint``, which is no round."""

from neucb_agents.kernels.numba import layers, online, replay
from neucb_agents.kernels.numba.compiling import by_view, inlined
from neucb_agents.kernels.numba.optimizers import optimize
from neucb_agents.kernels.views import Array, Neural
from neucb_agents.kernels.views import AveragedTraining as Averaged
from neucb_agents.kernels.views import OnlineTraining as Online
from neucb_agents.kernels.views import ReplayTraining as Replay

FULL_DECAY_UP_TO = 1000
"""Samples past which weight decay shrinks as 1/n, as a fixed prior's weight would."""


def _online(
    trainer: Online, model: Neural, r: int, x: Array, arm: int, y: float, step: int
) -> None:
    net, tape = model.net, model.tape
    rate = trainer.rate[r] / (trainer.rounds + step + 1) if trainer.falls else trainer.rate[r]
    slope = online.played_slope(net, tape, r, x, arm, y, model.loss)
    online.step_online(net, tape, r, arm, slope, rate, trainer)
    first, last = 0, trainer.radii.shape[1] - 1
    for layer in range(last + 1):
        stop = tape.places[layer + 1, layers.START] if layer < last else net.theta.shape[1]
        online.shrink(net.theta[r, first:stop], trainer.start[r, first:], trainer.radii[r, layer])
        first = stop


@inlined
def _is_due(trainer: Replay, step: int) -> bool:
    return (trainer.rounds + step + 1) % trainer.interval == 0


@inlined
def _take_steps(trainer: Replay, model: Neural, r: int, step: int) -> None:
    net, batch = model.net, trainer.batch
    earlier = (trainer.rounds + step) // trainer.interval - trainer.rounds // trainer.interval
    draws = trainer.picks.block[r, trainer.picks.first + earlier]
    for i in range(len(draws)):
        replay.fetch(batch, trainer.samples, r, draws[i, 0], i == 0, trainer.fading, trainer.since)
        replay.add_batch_gradient(net, model.tape, r, batch, draws[i], model.loss, trainer.dropout)
        optimize(net.theta[r], batch.gradient, net.widths[0, 0], trainer, r)


def _store(trainer: Replay, model: Neural, r: int, x: Array, arm: int, y: float, step: int) -> None:
    replay.store(trainer.samples, r, x, arm, y)


def _replay(
    trainer: Replay, model: Neural, r: int, x: Array, arm: int, y: float, step: int
) -> None:
    replay.store(trainer.samples, r, x, arm, y)
    if _is_due(trainer, step):
        _take_steps(trainer, model, r, step)


def _averaged(
    trainer: Averaged, model: Neural, r: int, x: Array, arm: int, y: float, step: int
) -> None:
    inner = trainer.replay
    replay.store(inner.samples, r, x, arm, y)
    if not _is_due(inner, step):
        return
    samples = 0
    for since in inner.since[r]:
        samples = max(samples, min(inner.samples.stored[r] - since, trainer.capacity))
    full_decay = trainer.full_decay[r] * trainer.decay_factor[r]
    inner.decay[r] = full_decay * FULL_DECAY_UP_TO / max(samples, FULL_DECAY_UP_TO)
    _take_steps(inner, model, r, step)
    average, newest = trainer.average.theta[r], model.net.theta[r]
    kept = 1 - max(trainer.averaging[r, 0], 4 / (inner.rounds + step + 4))
    share = average.dtype.type(1 - kept**inner.interval)
    for i in range(len(average)):
        average[i] += share * (newest[i] - average[i])


train = by_view({Online: _online, Replay: _replay, Averaged: _averaged})
hint = by_view({Online: _online, Replay: _store})
