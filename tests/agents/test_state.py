"""Whatever an agent holds is saved whole or refused, and no way of calling it corrupts it."""

import collections
import copy
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from sklearn.linear_model import SGDRegressor
from torch import nn

from neucb_agents import MLP, Agent, LinUCB, NeuralUCB, Replay, check_agent, load, saved, setting
from neucb_agents.algorithms.registry import AGENTS
from neucb_agents.parts.state import parts
from neucb_agents.saving import files
from neucb_experiments import load_results, run_study
from tests.agents.helpers import build, history, small
from tests.agents.test_storage import FORMAT_1
from tests.released.programs import Cooling


def go_on(agent, rounds=15):
    actions = []
    for obs, action, reward in zip(*history(rounds, seed=1)):
        actions.append(int(agent.act(obs)))
        agent.update(obs, action, reward)
    return [*actions, *agent.expected_rewards(obs), *agent.probabilities(obs)]


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(agent, **code):
        agent.save(tmp_path / "agent")
        return load(tmp_path / "agent", **code)

    return through_a_file


class Plain(Agent):
    """Written the usual PyTorch way, with no thought of replicas."""

    def build(self):
        self.net = nn.Linear(self.stack.dim, self.stack.arms, dtype=self.stack.dtype)
        self._adam = torch.optim.Adam(self.net.parameters(), 0.05)
        self.rng, self.squash = np.random.default_rng(0), torch.tanh
        self.recent, self.counts = collections.deque(maxlen=3), collections.defaultdict(int)

    def estimate(self, x):
        return self.squash(self.net(x[:, :, 0])) + 0.01 * (sum(self.recent) + self.counts[0])

    def distribution(self, x, mask):
        return (20 * self.estimate(x)).masked_fill(~mask, -torch.inf).softmax(-1)

    def learn(self, x, arm, reward):
        self._adam.zero_grad()
        error = self.net(x[:, 0, 0]).gather(1, arm) - reward + self.rng.normal(0, 0.1)
        error.square().mean().backward()
        self._adam.step()
        self.recent.append(float(reward.mean()))
        self.counts[int(arm[0])] += 1
        self.last = x  # first assigned here


@pytest.mark.parametrize("name", AGENTS)
def test_a_built_in_agent_declares_all_its_state(name):
    (agent := build(name)).update(*history(3))
    assert not [key for key in agent.state() if "own" in key.split(".")]


def test_a_key_does_not_follow_its_attribute():
    class Before(LinUCB):
        plays = saved("count")

        def learn(self, x, arm, reward):
            self.plays = self.updates

    class After(LinUCB):
        rounds_seen = saved("count")

    (old := build(Before)).update(*history(7))
    (new := build(After)).restore(old.state())
    assert new.rounds_seen == 7


def test_modules_optimisers_generators_and_containers_are_saved_whole(reloaded):
    go_on(agent := build(Plain))
    loaded = reloaded(agent)
    assert torch.equal(loaded.last, agent.last) and loaded.recent.maxlen == 3
    assert go_on(loaded) == go_on(agent.replica(0)) == go_on(agent)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("learner", SGDRegressor(), "'learner' holds a SGDRegressor.*EstimatorModel"),
        ("_learners", [SGDRegressor()], "'_learners' holds a SGDRegressor"),
        ("thing", object(), r"'thing' holds a object.*thing = saved\(None\)"),
        ("late", nn.Linear(1, 1), r"late holds an object that build\(\) does not create"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(name, value, words, tmp_path):
    (agent := build("LinUCB")).save(tmp_path / "agent")
    agent.update(*history(3))
    setattr(agent, name, value)
    with pytest.raises(ValueError, match=words):
        agent.save(tmp_path / "agent")
    assert load(tmp_path / "agent").updates == 0


def test_an_attribute_can_be_declared_not_to_be_state(reloaded):
    class Helped(LinUCB):
        helper = saved(None)

        def build(self):
            super().build()
            self.helper = SGDRegressor()

    assert isinstance(reloaded(build(Helped)).helper, SGDRegressor)


def test_replicas_that_share_a_module_cannot_be_split_and_a_list_of_them_can():
    class OneEach(LinUCB):
        def build(self):
            super().build()
            self.rngs = [np.random.default_rng(seed) for seed in self.stack.seeds]

        def learn(self, x, arm, reward):
            super().learn(x, arm, reward + torch.tensor([[rng.normal()] for rng in self.rngs]))

    check_agent(OneEach)
    with pytest.raises(ValueError, match="replicas share 'net'"):
        build(Plain, replicas=2).replica(0)


class Late(Plain):
    """Makes its module only when it is first asked."""

    def build(self):
        pass

    def estimate(self, x):
        if not hasattr(self, "net"):
            super().build()
        return super().estimate(x)


class Private(LinUCB):
    def build(self):
        super().build()
        self._plays = torch.ones(self.stack.arms)

    def scores(self, x):
        return super().scores(x) + 1 / self._plays

    def learn(self, x, arm, reward):
        super().learn(x, arm, reward)
        self._plays[arm] += 1


@pytest.mark.parametrize("owner", [Plain, Late, Private])
def test_a_study_gives_such_an_agent_independent_runs(owner, tmp_path):
    def regrets(folder, *counts):
        for seeds in counts:
            study = {"seeds": seeds, "horizon": 80, "envs": [{"id": "Digits"}]}
            run_study(study | {"agents": [{"name": owner}]}, tmp_path / folder, workers=1)
        return load_results(tmp_path / folder).regret.tolist()

    together = regrets("together", 3)
    assert together == regrets("one by one", 1, 2, 3) and len(set(together)) > 1


@dataclass(frozen=True)
class Scaled(MLP):
    gain: float = 1.0

    @property
    def scale(self):
        return self.gain


def test_a_subclass_of_a_spec_comes_back_as_itself(reloaded):
    go_on(agent := build("NeuralUCB", network=Scaled(gain=0.5), **{"network.width": 6}))
    for other in (reloaded(agent), agent.replica(0)):
        assert other.network == Scaled(6, gain=0.5)
    assert go_on(reloaded(agent)) == go_on(agent)


def test_a_spec_with_hidden_attributes_is_refused(reloaded):
    class Odd(MLP):
        def __init__(self, gain):
            super().__init__()
            self.gain = gain

    with pytest.raises(ValueError, match="'gain', which cannot be saved"):
        reloaded(build("NeuralUCB", network=Odd(2)))


@pytest.mark.parametrize("how", ["attribute", "item", "tensor"])
@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("LinUCB", "alpha", 20.0),
        ("NeuralUCB", "nu", 20.0),
        ("NeuralUCB0", "norm_bound", 20.0),
        ("NeuralLinear", "nu", 20.0),
        ("NeuFastCB", "gamma", 0.5),
        ("AutoBandit", "alpha", 20.0),
    ],
)
def test_a_changed_setting_takes_effect_and_is_saved(name, key, value, how, reloaded):
    agent, born_so = build(name, **small(name)), build(name, **small(name), **{key: value})
    for one in (agent, born_so):
        one.update(*history(60))
    if how == "item":
        agent.settings[key] = value
    else:
        setattr(agent, key, value if how == "attribute" else torch.full((1, 1, 1), value))
    assert agent.settings == born_so.settings
    assert go_on(reloaded(agent)) == go_on(agent) == go_on(born_so)


def test_a_change_of_training_takes_effect(reloaded):
    (agent := build("NeuralUCB", network=MLP(6))).update(*history(20))
    agent.settings["training.learning_rate"] = 1e-12
    before = agent.expected_rewards(np.ones(5))
    assert go_on(reloaded(agent)) == go_on(agent) and agent.training == Replay(learning_rate=1e-12)
    np.testing.assert_allclose(agent.expected_rewards(np.ones(5)), before, atol=1e-9)


def test_a_change_reaches_what_a_subclass_derives_from_it_and_keeps_its_module():
    class Derived(Plain):
        shift = setting(0.0)

        def build(self):
            super().build()
            self.twice = 2 * self.shift

    go_on(agent := build(Derived))
    weights = agent.net.weight.clone()
    agent.shift = 3.0
    assert agent.twice == 6 and torch.equal(agent.net.weight, weights) and agent.updates == 15


@pytest.mark.parametrize(
    ("name", "key", "value", "words"),
    [
        ("LinUCB", "alpha", -1, "alpha must be"),
        ("LinUCB", "alhpa", 1, "Did you mean 'alpha'"),
        ("LinUCB", "regularization", 9.0, "started from the old value"),
        ("NeuralUCB", "network", MLP(7), "depends on the old value"),
        ("NeuralUCB", "loss", "logistic", "depends on the old value"),
        ("NeuralUCB", "covariance", "full", "alters the shape"),
        ("NeuralUCB", "training.kind", "online", "alters the shape"),
        ("NeuralUCB", "training.capacity", 5, "do not fit a ring"),
        ("NeuralUCB", "reward_range", (0, 9), "depends on the old value"),
        ("AutoBandit", "bins", 2, "alters the shape"),
    ],
)
def test_a_refused_change_changes_nothing(name, key, value, words):
    agent, untouched = (build(name, **small(name)) for _ in range(2))
    go_on(agent), go_on(untouched)
    with pytest.raises(ValueError, match=words):
        agent.settings[key] = value
    assert agent.settings == untouched.settings and go_on(agent) == go_on(untouched)


def test_a_setting_that_a_hook_anneals_is_saved(reloaded):
    go_on(agent := build(Cooling, epsilon=0.9))
    obs = np.ones(5)
    assert reloaded(agent).probabilities(obs).min() == pytest.approx(0.9 / 15**0.5 / 3)
    assert go_on(reloaded(agent)) == go_on(agent)


def test_a_hook_may_assign_plain_numbers_again_and_again(reloaded):
    class Annealed(AGENTS["NeuralEpsilonGreedy"]):
        def learn(self, x, arm, reward):
            super().learn(x, arm, reward)
            self.epsilon = 1 / self.updates

    go_on(agent := build(Annealed))
    for one in (agent, reloaded(agent)):
        assert one.probabilities(np.ones(5)).min() == pytest.approx(1 / 15 / 3)


def test_a_refused_change_in_place_is_undone():
    agent = build("LinUCB")
    with pytest.raises(ValueError, match="alpha must be"):
        agent.alpha -= 5
    assert agent.alpha == 1


class Tangled(LinUCB):
    """Private state, views, bare parameters, and names that the base class also has."""

    rate = setting(0.1)
    scale = setting(2.0)

    def build(self):
        super().build()
        self._rounds, self.model = 0, torch.zeros(1, 2)
        self.first, self._weights = self.model[:, 0], self.ridge.weights
        self.free = [torch.zeros(2, requires_grad=True)]
        self.sgd = torch.optim.SGD(self.free, self.settings["rate"], momentum=0.5)

    def learn(self, x, arm, reward):
        super().learn(x, arm, reward)
        self._rounds += 1
        self.first += 1
        self.free[0].grad = torch.ones(2)
        self.sgd.step()
        self.late = vars(self).get(
            "late", {"a": collections.deque(maxlen=2), "b": collections.Counter()}
        )
        self.late["a"].append(self._rounds)


def test_links_between_a_users_objects_survive_loading_and_a_change(reloaded):
    go_on(agent := build(Tangled))
    loaded, changed = reloaded(agent), reloaded(agent)
    changed.rate = 0.2
    for one in (agent, loaded, changed):
        go_on(one)
        assert one._rounds == one.model[0, 0] == 30 and one._weights is one.ridge.weights
        assert list(one.late["a"]) == [29, 30] and one.late["b"]["absent"] == 0 and one.scale == 2
    assert torch.equal(loaded.free[0], agent.free[0])
    assert changed.free[0][0].item() == pytest.approx(agent.free[0][0].item() - 3, abs=1e-3)


def test_scores_of_the_wrong_shape_are_refused():
    class Narrow(LinUCB):
        def scores(self, x):
            return super().scores(x)[..., :2]

    with pytest.raises(ValueError, match=r"shape \(replicas, batch, arms\)"):
        build(Narrow).act(np.ones(5))


def test_saves_during_updates_are_whole_snapshots(tmp_path):
    agent, rounds = build("NeuralUCB", network=MLP(20)), history(400)
    stop, count = threading.Event(), [0]

    def learn():
        while not stop.is_set():
            agent.update(*(part[count[0] % 400] for part in rounds))
            count[0] += 1

    (learner := threading.Thread(target=learn)).start()
    try:
        while agent.updates < 2:
            pass
        for number in range(15):
            agent.save(tmp_path / str(number))
    finally:
        stop.set(), learner.join()
    steady = build("NeuralUCB", network=MLP(20))
    for loaded in (load(tmp_path / str(number)) for number in range(15)):
        steady.update(*(part[np.arange(steady.updates, loaded.updates) % 400] for part in rounds))
        torch.testing.assert_close(loaded.state(), steady.state(), rtol=0, atol=0)


def test_calls_from_several_threads_take_turns():
    class Watched(AGENTS["NeuralLinear"]):
        def learn(self, x, arm, reward):
            before = self.updates
            super().learn(x, arm, reward)
            overlaps.append(self.updates != before)

    agent, overlaps = build(Watched), []
    threads = [threading.Thread(target=go_on, args=(agent, 200)) for _ in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert agent.updates == len(overlaps) == 600 and not any(overlaps)


@pytest.mark.parametrize("name", ["NeuralLinear", "AutoBandit"])
def test_ctrl_c_on_any_line_of_an_update_leaves_a_usable_agent(name, reloaded):
    """The 33rd round makes the buffer grow, and the 64th refits.

    A line that runs many times is interrupted the first time and the last.
    """
    settings = small(name) | ({"refit_every": 32} if small(name) else {"width": 6})
    start, rounds = build(name, **settings), history(64)
    for done in (32, 63):
        start.update(*(part[start.updates : done] for part in rounds))
        one = [part[done] for part in rounds]
        start.replica(0).update(*one)  # compiles what it needs
        numbered = list(enumerate(lines_run(copy.deepcopy(start).update, *one), 1))
        first, last = ({line: n for n, line in own} for own in (numbered[::-1], numbered))
        assert len(first) > 50
        for stop in sorted({*first.values(), *last.values()}):
            agent = copy.deepcopy(start)
            with pytest.raises(KeyboardInterrupt):
                lines_run(agent.update, *one, stop=stop)
            agent.update(*(part[:3] for part in rounds))
            for part in parts(agent).values():
                part.after_restore()  # which checks it
            assert np.isfinite(agent.expected_rewards(rounds[0])).all()


def lines_run(function, *arguments, stop=None):
    """List the lines of the parts' code that run. Raise KeyboardInterrupt at number ``stop``."""
    seen = []

    def trace(frame, event, _):
        if "neucb_agents" not in frame.f_code.co_filename or frame.f_code.co_name == "guarded":
            return None
        if event == "line" and frame.f_code.co_name != "flushed":
            seen.append((frame.f_code, frame.f_lineno))
        if len(seen) == stop:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(None)
    return seen


BUFFER = "model.regressor.trainer.buffer"


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        (f"{BUFFER}.arms", lambda t: t + 10**7, "names an arm outside 0 to 5"),
        (f"{BUFFER}.arms", lambda t: t[:, :1].clone(), "do not fit"),
        (f"{BUFFER}.stored", lambda t: -t, "count of stored rounds"),
        ("model.encoder.columns", lambda t: t + 10**7, "names a feature outside"),
        ("model.regressor.network.weights", lambda t: t.float(), "but the agent needs"),
        ("state", lambda s: s | {f"{BUFFER}.offered": 10**6}, "do not fit"),
        ("state", lambda s: s | {"progress.updates": "many"}, "must be a count"),
        ("state", lambda s: s | {"own.__class__": 1}, "parts differ"),
        ("state", lambda s: s | {"choices.drawn": {"tensor": "absent"}}, "damaged"),
        ("settings", lambda s: s | {"width": 10**12}, "GB is free"),
        ("settings", lambda s: s | {"training.batch_size": 10**12}, "GB is free"),
        ("context_shape", lambda _: [10**13], "GB is free"),
        ("dtype", lambda _: "load", "its dtype is wrong"),
        ("seeds", lambda _: [], "its seeds is wrong"),
    ],
)
def test_a_file_with_a_valid_checksum_and_absurd_content_is_refused(key, change, words, tmp_path):
    (agent := build("AutoBandit", width=6)).update(*history(9))
    agent.save(path := tmp_path / "agent")
    about, tensors = files.read(path)
    holder = tensors if key in tensors else about
    holder[key] = change(holder[key])
    files.write(path, about, tensors)
    with pytest.raises((ValueError, MemoryError), match=f"cannot be loaded: .*{words}"):
        load(path)


def test_a_file_of_format_1_is_checked_too(tmp_path):
    about, tensors = files.read(FORMAT_1 / "NeuralUCB.safetensors")
    deep = about | {"settings": about["settings"] | {"network.depth": 10**9}}
    wild = tensors | {"model.trainer.memory.arms": tensors["model.trainer.memory.arms"] + 10**7}
    for content, words in (((deep, tensors), "network.depth must"), ((about, wild), "an arm out")):
        files.write(tmp_path / "agent", *content)
        with pytest.raises(ValueError, match=words):
            load(tmp_path / "agent")


@pytest.mark.parametrize("name", AGENTS)
def test_inference_mode_and_a_default_device_change_nothing(name, reloaded):
    expected = go_on(plain := build(name, **small(name)), 40), go_on(plain, 40), go_on(plain, 40)
    with torch.inference_mode():
        first = go_on(agent := reloaded(build(name, **small(name))), 40)
    second = go_on(agent, 40)
    with torch.device("meta"):
        third = go_on(reloaded(agent), 40)
    assert (first, second, third) == expected


class Sequence(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = (
            kind(2, 1, 4, batch_first=True)
            if "Trans" in kind.__name__
            else kind(2, 2, batch_first=True)
        )
        self.last = nn.Linear(2, 3)

    def forward(self, x):
        out = self.layer(x.unflatten(1, (-1, 2)))
        return self.last((out[0] if isinstance(out, tuple) else out)[:, -1])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.TransformerEncoderLayer])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_layers_that_vmap_cannot_batch_work(kind, dtype):
    with torch.device("meta"):
        agent = build(
            NeuralUCB,
            replicas=2,
            dim=4,
            dtype=dtype,
            network=lambda: Sequence(kind),
            **{"training.learning_rate": 0.05},
        )
    obs, arms, _ = history(60, replicas=2, dim=4)
    agent.update(obs, arms, arms == 2)
    assert agent.expected_rewards(obs).mean((0, 1)) == pytest.approx([0, 0, 1], abs=0.2)
    assert agent.act(obs[0]).tolist() == [2, 2]
    check_agent("NeuralLinear", per_arm=False, context_dim=4, network=lambda: Sequence(kind))
