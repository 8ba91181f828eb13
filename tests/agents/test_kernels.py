"""Each compiled kernel against its torch definition, one call at a time, in float32."""

import copy
from types import SimpleNamespace

import pytest
import torch

from neucb_agents import MLP, OnlineStep, Replay
from neucb_agents.algorithms.auto import experts, quantiles
from neucb_agents.kernels.dispatch import torch_only
from neucb_agents.kernels.torch import exploration, network, ridge, wins
from neucb_agents.training import buffer
from tests.agents.helpers import ARMS, build, history

KERNELS = {
    name: function
    for module in (exploration, network, ridge, wins, buffer, experts, quantiles)
    for name, function in vars(module).items()
    if hasattr(function, "__wrapped__")
}


@pytest.fixture(scope="module", params=["disjoint", "trunk", "rows", "deep"])
def made(request):
    """Parts that have seen 40 rounds, and one more round to give them."""
    per_arm, rng = request.param == "rows", torch.Generator().manual_seed(0)
    rounds = history(41, per_arm, 2)
    network = MLP(125, shared_trunk=request.param == "trunk")  # a width that takes every tile
    network = MLP([21, 70, 9], activation="gelu") if request.param == "deep" else network

    def model(name, real=False, **settings):
        agent = build(name, per_arm, 2, dtype=torch.float32, **settings)
        agent.update(rounds[0][:40], rounds[1][:40], rounds[2][:40] + real * rounds[1][:40] / 7)
        return agent.model

    def uniform(*shape):
        return torch.rand(2, *shape, generator=rng, dtype=torch.float64)

    m = SimpleNamespace(uniform=uniform, arm=torch.tensor([[2], [0]]), target=uniform(1))
    m.x = torch.tensor(rounds[0][40], dtype=torch.float32).view(2, 1, -1, 5)
    m.scores, m.mask = uniform(4, ARMS).float(), (uniform(4, ARMS) < 0.6) | (torch.arange(3) == 1)
    m.ucb = model("NeuralUCB", network=network)
    m.sgd = model("NeuralUCB", network=network, loss="logistic", training=Replay("sgd", 0.1))
    m.online = model("NeuFastCB", network=network)
    m.fixed = model("NeuSquareCB", network=network, training=OnlineStep(0.01, radius=0.1))
    m.frozen = model("NeuralUCB0", network=network, covariance="diagonal")
    m.last, m.linear = model("NeuralLinear", network=network), model("LinUCB")
    m.auto, m.real = model("AutoBandit"), model("AutoBandit", real=True)
    m.net, m.committees = m.ucb.net, [m.auto.committee, m.real.committee]
    m.sampler = build("LinUCB", replicas=2)._sampler
    m.sampler.take()
    return m


CALLS = {
    "greedy": lambda m: [(m.scores.round(decimals=1), m.mask)],
    "inverse_gap_weights": lambda m: [
        (m.scores, m.mask, 9 * m.uniform(1, 1), 2.0, relative) for relative in (False, True)
    ],
    "independent_wins": lambda m: [(m.scores.double(), m.uniform(4, ARMS) ** 4, m.mask)],
    "sample": lambda m: [(m.scores, m.mask, m.sampler, 7)],
    "outputs": lambda m: [(m.net, m.x)],
    "last_hidden": lambda m: [(m.net, m.x)],
    "gradients": lambda m: [(m.net, m.x)],
    "contract": lambda m: [(m.net, m.x, m.ucb.uncertainty.ridge.inverse, s) for s in (False, True)],
    "pooled_gradients": lambda m: [(m.net, m.x, 11)],
    "diagonal_update": lambda m: [(m.net, m.x, m.arm, m.ucb.uncertainty.ridge)],
    "hidden_moments": lambda m: [
        (m.last.net, m.last.trainer.buffer, 40, *m.last.uncertainty.ridge.empty_sums())
    ],
    "ridge_predict": lambda m: [(m.linear.ridge, m.x)],
    "ridge_update": lambda m: [(m.linear.ridge, m.x, m.arm, m.target)],
    "ridge_forget": lambda m: [(m.linear.ridge, m.uniform(1, 1), 0.8)],
    "remember": lambda m: [
        (m.ucb.trainer.buffer, m.x, m.arm, m.target, keep) for keep in (None, m.arm > 0)
    ],
    "encode": lambda m: [(m.x, m.auto.encoder)],
    "relearn": lambda m: [
        (c.experts, c.seen, m.uniform(9, 5), (3 * m.uniform(9)).long(), m.uniform(9).round(), kept)
        for c in m.committees
        for kept in [m.uniform(9) < 0.8]
    ],
}


def tensors(values):
    """Every tensor that a call could have read or written."""
    found = []
    for value in values:
        found += value.state().values() if hasattr(value, "state") else [value]
    return [value.double() for value in found if torch.is_tensor(value)]


@pytest.mark.parametrize("name", KERNELS)
def test_a_compiled_kernel_equals_its_definition(name, made):
    tolerance = 2e-4 if name == "independent_wins" else 1e-5  # two kinds of quadrature
    for arguments in CALLS[name](made):
        assert all(getattr(a, "arrays", ()) is not None for a in arguments)  # or it raises
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        results = [KERNELS[name](*ours)]
        with torch_only():
            results.append(KERNELS[name](*theirs))
        actual, expected = (tensors(r if isinstance(r, tuple) else [r]) for r in results)
        assert_changed_alike(arguments, ours, theirs)
        for first, second in zip(actual, expected, strict=True):
            torch.testing.assert_close(first, second, rtol=0, atol=tolerance * largest(second))
        if not actual:
            assert any(largest(a - b) for a, b in zip(tensors(arguments), tensors(ours)))


@pytest.mark.parametrize(
    "name", ["ucb", "sgd", "online", "fixed", "frozen", "last", "auto", "real"]
)
def test_a_models_compiled_face_equals_its_definition(name, made):
    """Rows may also be more or fewer than the arms."""
    start = getattr(made, name)
    others = [made.x[:, :, :1], made.x.repeat(1, 1, 3, 1)[:, :, :7]] * (made.x.shape[2] > 1)
    for x, factor in [(made.x, 1), (made.x, 100), *((x, 1) for x in others)]:
        ours, theirs, arm = copy.deepcopy(start), copy.deepcopy(start), made.arm % x.shape[2]
        assert ours._compiled_model.takes(ours, x)
        found = read_and_learn(ours, factor * x, arm if others else made.arm, made.target)
        with torch_only():
            expected = read_and_learn(theirs, factor * x, arm if others else made.arm, made.target)
        for first, second in zip(found, expected, strict=True):
            assert first.dtype == second.dtype
            torch.testing.assert_close(first, second, rtol=0, atol=2e-5 * largest(second))
        assert_changed_alike([start], [ours], [theirs])


def read_and_learn(model, x, arm, target):
    found = [model.predict(x)]
    found += [model.log_predict(x)] if getattr(getattr(model, "loss", 0), "logistic", 0) else []
    found += model.belief(x, False) if model.has_deviations else []
    model.learn(x, arm, target)
    return found


def assert_changed_alike(before, ours, theirs):
    """What a call changes is compared as a change, which the size of the state cannot hide."""
    for start, first, second in zip(tensors(before), tensors(ours), tensors(theirs), strict=True):
        rounding = 2e-7 * start.abs()
        assert ((first - second).abs() <= rounding + 1e-4 * largest(second - start)).all()


def largest(tensor):
    return float(tensor.abs().max()) if tensor.numel() else 0.0
