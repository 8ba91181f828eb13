"""AutoBandit's model. ``algorithms.auto.model`` is its definition in torch."""

from neucb_agents.kernels.loop.trainers import train
from neucb_agents.kernels.numba import committee, drift, layers
from neucb_agents.kernels.numba.compiling import copy, inlined, row_of
from neucb_agents.kernels.numba.confidence import add_hidden, hidden_width
from neucb_agents.kernels.numba.network import write_outputs
from neucb_agents.kernels.numba.pointers import Pointer, unbox
from neucb_agents.kernels.numba.quantiles import encode_row
from neucb_agents.kernels.numba.streaks import MOST_WEIGHT, follow
from neucb_agents.kernels.numba.two_heads import read_heads, score_heads
from neucb_agents.kernels.views import BELIEF, Array, Auto


@inlined
def _predict(model: Auto, r: int, x: Array, predictions: Array) -> None:
    """Encode the contexts, and write what the averaged network predicts for each arm."""
    regressor, average = model.regressor, model.average
    for row in range(len(x)):
        encode_row(x[row], model.code, r, model.encoded[row])
    outputs = model.outputs[: layers.arms_in(average, len(x))]
    write_outputs(average, regressor.tape, r, model.encoded[: len(x)], outputs)
    read_heads(regressor.loss, r, outputs, predictions, model.by_head)


@inlined
def _record_hidden(model: Auto, r: int, x: Array, arm: int) -> None:
    """Put an arm's hidden layer on the tape. That of a shared context is still there."""
    if len(x) > 1:
        layers.forward_one(model.average, model.regressor.tape, r, model.encoded, arm)


def read(view: Pointer, r: int, x: Array, wanted: int, means: Array, spread: Array) -> None:
    model: Auto = unbox(view)
    heads, (recent, lead) = model.heads, model.streaks
    _predict(model, r, x, means)
    unit = 1.0 if heads.binary[r] else heads.standard[r, 1]
    for k in range(len(means)):
        _record_hidden(model, r, x, k)
        spread[k] = unit * hidden_width(model.regressor.tape, model.novelty[r], k)
    if model.has_committee:
        committee.mix_beliefs(model.committee, r, x, model.encoded, means, spread)
    if len(model.drift.lead) and heads.binary[r]:
        drift.correct(model.drift, r, x[0], means, spread)
        if wanted == BELIEF:
            copy(model.drift.asked[r], x[0])
    weight = min(max(lead[r, 0, 0], 0), MOST_WEIGHT) if model.follows_streaks else 0.0
    for k in range(len(means)):
        if weight:
            means[k] += weight * (recent[r, 0, k] - means[k])
        means[k] = heads.ends[r, 0] + heads.ends[r, 1] * means[k]
        spread[k] *= heads.ends[r, 1] * (1 - weight * model.has_committee)


def learn(view: Pointer, r: int, x: Array, arm: int, target: float, step: int) -> None:
    model: Auto = unbox(view)
    regressor, heads = model.regressor, model.heads
    y = committee.observe_target(model.committee, r, target) if model.has_committee else target
    _predict(model, r, x, model.predictions[: max(len(x), heads.first_head)])
    predicted = model.predictions[arm]
    _record_hidden(model, r, x, arm)
    add_hidden(regressor.tape, model.novelty[r], arm)
    if model.has_committee:
        row, encoded = row_of(x, arm), model.encoded[min(arm, len(x) - 1)]
        predicted = committee.update(model.committee, r, row, encoded, arm, y, predicted)
        now = model.stored[r]
        committee.notice_change(model.committee, r, arm, y, predicted, now, model.novelty[r])
    if len(model.drift.lead) and heads.binary[r]:
        drift.learn(model.drift, r, x[0], arm, y, predicted)
    score_heads(model.by_head[arm], y, heads, r)
    train(regressor.trainer, regressor, r, model.encoded, arm, target, step)
    if model.follows_streaks:
        follow(model.streaks, r, predicted, arm, y, heads.binary[r])
