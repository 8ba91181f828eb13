"""What the references in ``test_references`` cannot hold: Beta draws, trees, a full budget."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from scipy import integrate, stats
from sklearn.tree import DecisionTreeRegressor

from neucb_agents import MLP, NeuralAgent
from neucb_agents.algorithms.registry import AGENTS
from neucb_agents.kernels.dispatch import torch_only
from tests.agents.helpers import build, history


def chances_of_highest(laws, low, high):
    def density(value, own):
        return own.pdf(value) * np.prod([law.cdf(value) for law in laws if law is not own])

    return [integrate.quad(density, low, high, (own,))[0] for own in laws]


def test_context_free_ts_draws_from_beta_posteriors():
    agent, (obs, arms, rewards) = build("ContextFreeTS"), history(12)
    agent.update(obs, arms, rewards)
    paid = [rewards[arms == arm] for arm in range(3)]
    expected = chances_of_highest([stats.beta(1 + y.sum(), 1 + (1 - y).sum()) for y in paid], 0, 1)
    assert agent.probabilities(obs[0]) == pytest.approx(expected, abs=1e-3)
    played = agent.act(np.zeros((4000, 5)))
    assert np.bincount(played) / 4000 == pytest.approx(expected, abs=0.025)


def test_context_free_ts_learns_the_scale_of_real_rewards():
    agent, (obs, arms, _) = build("ContextFreeTS"), history(30)
    agent.update(obs, arms, rewards := 0.5 + 0.2 * obs[:, 0] + 0.03 * arms)
    paid, usual = [rewards[arms == arm] for arm in range(3)], (rewards.sum() + 0.5) / 31
    noise = (sum(len(y) * y.var() for y in paid) + 0.25) / 31
    laws = [stats.norm(np.mean([*y, usual]), (noise / (len(y) + 1)) ** 0.5) for y in paid]
    assert agent.probabilities(obs[0]) == pytest.approx(chances_of_highest(laws, -1, 2), abs=1e-3)


def test_tree_ts_has_the_means_and_variances_of_scikit_learns_leaves(monkeypatch):
    grown, fit = [], DecisionTreeRegressor.fit
    monkeypatch.setattr(
        DecisionTreeRegressor, "fit", lambda *a, **k: grown.append(fit(*a, **k)) or grown[-1]
    )
    agent, (obs, arms, y) = build("TreeTS", per_arm=True, trees=3, nu=1.0), history(200, True)
    agent.update(obs, arms, y)
    played, asked = obs[np.arange(200), arms], history(1, True, seed=1)[0][0]
    usual, usual_square = (y.sum() + 0.5) / 201, (y @ y + 0.5) / 201
    belief = agent.belief(torch.tensor(asked)[None, None])
    for arm, row in enumerate(asked):
        leaves = [y[tree.apply(played) == tree.apply([row])] for tree in grown[-3:]]
        counts = np.array([len(leaf) + 1 for leaf in leaves])
        means = np.array([leaf.sum() + usual for leaf in leaves]) / counts
        squares = np.array([leaf @ leaf + usual_square for leaf in leaves]) / counts
        assert counts.max() < 100 and belief.means[0, 0, arm] == pytest.approx(means.mean())
        assert belief.spread[0, 0, arm] ** 2 == pytest.approx(
            np.mean((squares - means**2) / counts)
        )
    assert len(grown) < 3 * 8 * np.log(200)


def test_kernel_ucb_goes_on_learning_once_its_budget_is_spent():
    agent, (obs, arms, _) = build("KernelUCB", dim=2, budget=20), history(400, dim=2)
    sizes, errors = set(), []
    for part in np.split(np.arange(400), [30]):
        agent.update(obs[part], arms[part], obs[part, 0] > arms[part] - 1)
        sizes.add(sum(v.numel() for v in agent.state().values() if torch.is_tensor(v)))
        errors.append(np.mean((agent.expected_rewards(obs) - (obs[:, :1] > [-1, 0, 1])) ** 2))
    assert len(sizes) == 1 and errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("per_arm", [False, True])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LogisticTS", {}),
        ("KernelUCB", {"budget": 25}),
        ("KernelUCB", {"kernel": "ntk"}),
        ("TreeTS", {"trees": 2, "leaf_size": 2}),
    ],
)
def test_compiled_operations_learn_what_their_definitions_do(name, settings, per_arm):
    """Some contexts come twice, and some rewards lie outside the range."""
    obs, arms, y = (np.concatenate([part[:20], part]) for part in history(30, per_arm, 2))
    found = []
    for path in (nullcontext, torch_only):
        agent = build(name, per_arm, 2, **settings)
        with path():
            agent.update(obs, arms, 2 * y - 0.5)
            found.append([agent.expected_rewards(obs), agent.uncertainty(obs)])
    assert np.std(found[0][0]) > 0.05
    np.testing.assert_allclose(*found, atol=1e-7)


@pytest.mark.parametrize("name", ["LogisticTS", "KernelUCB", "TreeTS"])
def test_a_model_refuses_contexts_of_another_length(name):
    with pytest.raises(ValueError, match="features"):
        build(name).model.predict(torch.zeros(1, 1, 1, 3, dtype=torch.float64))


def test_trained_baselines_default_to_one_network():
    names = [name for name, owner in AGENTS.items() if issubclass(owner, NeuralAgent)]
    networks = {name: build(name).settings["network"] for name in names if name != "AutoBandit"}
    assert {"LMCTS", "EnsembleTS"} < networks.keys() and set(networks.values()) == {MLP()}
