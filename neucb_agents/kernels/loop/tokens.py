"""``TokenModel`` alone, and over AutoBandit's dense model. See ``algorithms.auto.with_tokens``."""

import math

from neucb_agents.kernels.numba import pointers, tokens
from neucb_agents.kernels.numba.committee import share_out, vote
from neucb_agents.kernels.numba.compiling import clear, copy, inlined, row_of
from neucb_agents.kernels.numba.pointers import Pointer, unbox
from neucb_agents.kernels.views import BELIEF, PREDICTIONS, Array, Tokens, TokensOverDense

TOKEN_DOUBT = 0.3
"""The share of the token model's deviation that counts. Its independent weights overstate it."""

AFTER_A_CHANGE = -3.0
"""The token model's logit once the dense one has noticed a change, since its weights are old."""

LEAST_PROBABILITY, LOGIT_TO_PROBIT = 1e-3, 0.6


@inlined
def _list_row(model: Tokens, row: Array, arm: int) -> int:
    columns = len(model.context.fields) + (0 if model.shared else len(model.item.fields))
    in_context = tokens.read_context(model, row)
    return tokens.list_features(model, row, in_context, arm, row[: len(row) - columns])


def read(view: Pointer, r: int, x: Array, wanted: int, means: Array, spread: Array) -> None:
    model: Tokens = unbox(view)
    for k in range(len(means)):
        means[k], spread[k] = tokens.predict(model, r, _list_row(model, row_of(x, k), k))


def learn(view: Pointer, r: int, x: Array, arm: int, target: float, step: int) -> None:
    model: Tokens = unbox(view)
    tokens.update(model, r, _list_row(model, row_of(x, arm), arm), target)


@inlined
def _logit(probability: float) -> float:
    probability = min(max(probability, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
    return math.log(probability / (1 - probability))


@inlined
def _list_over_dense(model: TokensOverDense, r: int, row: Array, arm: int, dense: float) -> int:
    """List an arm's tokens, and the dense model's prediction for it as one more feature."""
    own, (centre, unit) = model.tokens, tokens.scale_of(model.tokens, r)
    as_probit = LOGIT_TO_PROBIT * (_logit(dense) - _logit(centre))
    model.feature[0] = as_probit if own.binary[r] else (dense - centre) / unit
    return tokens.list_features(own, row, tokens.read_context(own, row), arm, model.feature)


@inlined
def _copy_dense(model: TokensOverDense, x: Array) -> None:
    for k in range(len(x)):
        copy(model.rows[k], x[k, : model.rows.shape[1]])


def read_both(view: Pointer, r: int, x: Array, wanted: int, means: Array, spread: Array) -> None:
    model: TokensOverDense = unbox(view)
    shares = model.shares
    _copy_dense(model, x)
    pointers.read(model.dense, r, model.rows[: len(x)], BELIEF, means, spread)
    share_out(model.votes, r, shares)
    for k in range(len(means) if shares[0] else 0):
        count = _list_over_dense(model, r, row_of(x, k), k, means[k])
        mean, deviation = tokens.predict(model.tokens, r, count)
        means[k] = shares[0] * mean + shares[1] * means[k]
        spread[k] = math.sqrt(
            shares[0] * (TOKEN_DOUBT * deviation) ** 2 + shares[1] * spread[k] ** 2
        )


def learn_both(view: Pointer, r: int, x: Array, arm: int, target: float, step: int) -> None:
    model: TokensOverDense = unbox(view)
    _copy_dense(model, x)
    place = min(arm, len(x) - 1)
    means = model.means[: len(model.means) if model.tokens.shared else 1]
    rows = model.rows[place : place + 1]
    pointers.read(model.dense, r, rows, PREDICTIONS, means, model.deviations)
    model.predictions[1] = means[arm - place]
    count = _list_over_dense(model, r, x[place], arm, model.predictions[1])
    model.predictions[0] = tokens.predict(model.tokens, r, count)[0]
    share_out(model.votes, r, model.shares)
    vote(model.votes, r, model.shares, model.predictions, target)
    tokens.update(model.tokens, r, count, target)
    g = min(arm, model.since.shape[1] - 1)
    before = model.since[r, g]
    pointers.learn(model.dense, r, model.rows[: len(x)], arm, target, step)
    if model.since[r, g] != before:
        clear(model.votes.tallies[r])
        model.votes.logits[r, 0], model.votes.logits[r, 1] = AFTER_A_CHANGE, 0
