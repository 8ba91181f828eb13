"""The verbs that every agent shares. A subclass supplies only its model and its rule."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from neucb_agents.core import persistence
from neucb_agents.core.configurable import Configurable
from neucb_agents.core.lock import locked
from neucb_agents.core.sampler import Sampler
from neucb_agents.core.targets import TargetScale
from neucb_agents.inputs.checks import Inputs
from neucb_agents.inputs.monitor import Monitor
from neucb_agents.inputs.standardizer import Standardizer
from neucb_agents.inputs.weights import repeats
from neucb_agents.kernels import views
from neucb_agents.kernels.fast_paths import FastPath
from neucb_agents.kernels.torch.exploration import mix_in_uniform
from neucb_agents.loops.compiled import Engine, new_block
from neucb_agents.parts import Plan, Stack, saved, setting, whole
from neucb_agents.saving import files
from neucb_agents.settings.declaring import late_setting
from neucb_agents.spaces.forms import TokenFields


class DivergenceError(RuntimeError):
    """A replica's numbers have blown up, so its choices would mean nothing."""


class Agent(Configurable, ABC, asks_for=FastPath(0)):
    """A stack of independent learners: one for ``Discrete`` actions, N for a vector env's.

    Every method takes one observation or a batch with a leading axis, as a NumPy array or a
    tensor, and answers in the same kind. Replica i with ``seed=s`` is the single agent with
    ``seed=s + i``. Calls from several threads take turns.

    A subclass writes ``build``, ``estimate``, ``distribution`` and ``learn``. They see contexts
    ``x`` as ``(R, B, A, d)``: replicas, batch, 1 row if the arms share it or else K, and features.
    Where each arm has a row, K may differ from call to call.
    """

    horizon: int | None = setting(
        None, kind=int, at_least=1, doc="The number of rounds, if known. make() takes the env's."
    )
    reward_range: tuple[float, float] = setting(
        (0.0, 1.0), doc="Bounds on the expected reward. make() takes the env's."
    )
    on_divergence: str = setting(
        "raise",
        choices=("raise", "mark"),
        doc="Raise DivergenceError, or mark the replica in agent.failed and let the others go on.",
    )
    floor: Tensor = late_setting(
        0.0,
        at_least=0,
        at_most=1,
        doc="This share of rounds is uniform over the available arms, so that a log of them can"
        " judge other policies.",
    )
    standardize_contexts: bool = late_setting(
        False, doc="Z-score each feature by the rounds learnt from so far, clipped at ±5."
    )
    interactions: int | None = late_setting(
        None,
        kind=int,
        at_least=0,
        doc="For Dict(context, items): the most products of a context's and an item's features that"
        " a row gains. None is 1,024, or 0 for a network of your own.",
    )
    similarity: bool = late_setting(
        True,
        doc="For Dict(context, items) of one size, with more products than interactions: give a row"
        " their cosine in place of the products.",
    )
    compile: bool = late_setting(
        False, doc="Run a network of your own through torch.compile. It needs a C++ compiler."
    )
    cuda_graph: bool = late_setting(
        True, doc="On a GPU, let evaluate replay a round as a CUDA graph."
    )

    _SKIPPED_HOOKS = ("estimate", "distribution", "draw", "learn", "belief", "scores")
    _INHERITS_FAST_PATHS = True
    """An agent's subclass keeps its fast paths if it only chooses other settings or parts."""

    _ESTIMATE_IN_LOOP: int | None = None
    """What to ask of the compiled model's ``read`` for the targets of ``estimate``, if it can."""

    _rule_has_noise: bool = False
    _floor: Tensor | None
    _inputs: Inputs
    _monitor: Monitor
    _engine: Engine

    _progress = saved("progress")
    _standardizer: Standardizer | None = saved("standardizer")
    _sampler: Sampler = saved("choices")
    _rounded: int | None = saved("rounded")
    """How many weights have been rounded at random, if any has."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        *,
        seed: Any = None,
        device: str | torch.device = "cpu",
        dtype: torch.dtype = torch.float32,
        **settings: Any,
    ) -> None:
        with torch.inference_mode(False):
            stack = Stack.from_spaces(observation_space, action_space, seed, device, dtype)
        self._rounded = None
        super().__init__(stack, settings)

    def build(self) -> None:
        """Create the state. Tensors, each ``(R, …)``, counters and modules are saved."""

    @abstractmethod
    def estimate(self, x: Tensor) -> Tensor:
        """The ``(R, B, K)`` expected rewards."""

    @abstractmethod
    def distribution(self, x: Tensor, mask: Tensor) -> Tensor:
        """The ``(R, B, K)`` probabilities of the arms, 0 where the boolean ``mask`` is false."""

    @abstractmethod
    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        """Learn from one round: ``x`` has B = 1, and ``arm`` and ``reward`` are ``(R, 1)``."""

    def draw(self, x: Tensor, mask: Tensor) -> Tensor | None:
        """For a rule with noise of its own: draw it, and give the probabilities under it."""
        return None

    @property
    def updates(self) -> int:
        """How many rounds it has learnt from."""
        return self._progress.updates

    @updates.setter
    def updates(self, count: int) -> None:
        self._progress.updates = count

    @property
    def failed(self) -> Tensor:
        """Which replicas have diverged."""
        return self._progress.failed

    @failed.setter
    def failed(self, flags: Tensor) -> None:
        self._progress.failed.copy_(flags)

    @locked
    def act(self, obs: Any, mask: Any = None) -> Any:
        """Choose an arm among those that ``mask`` allows."""
        if mask is None and self._try_compiled_act(obs, with_propensity=False):
            return self._inputs.one_action(self._engine.one)
        x, allowed, lead = self._contexts_and_mask(obs, mask)
        return self._action(self._choose(x, allowed, with_propensity=False)[0], lead, obs)

    @locked
    def act_with_propensity(self, obs: Any, mask: Any = None) -> tuple[Any, Any]:
        """The action that ``act`` would take, and the probability that it had."""
        if mask is None and self._try_compiled_act(obs, with_propensity=True):
            one = self._engine.one
            return self._inputs.one_action(one), self._inputs.one_propensity(one)
        x, allowed, lead = self._contexts_and_mask(obs, mask)
        arm, propensity = self._choose(x, allowed, with_propensity=True)
        return self._action(arm, lead, obs), self._inputs.result(propensity, lead, obs)

    @locked
    def rank(self, obs: Any, k: int, mask: Any = None) -> tuple[Any, Any]:
        """``k`` different arms, and the probability that each had, given those before it.

        Each is chosen as by ``act``, among the arms that are left. To learn from slots that
        are not all seen, wrap the agent in a ``Ranker``.
        """
        x, allowed, lead = self._contexts_and_mask(obs, mask)
        if whole("k", k, 1) > (least := int(allowed.sum(2).min())):
            raise ValueError(f"k={k} is more than the {least} arm(s) that are available")
        picks = []
        for _ in range(k):
            picks.append(self._choose(x, allowed, with_propensity=True))
            allowed = allowed.scatter(2, picks[-1][0][..., None], False)
        arms, propensities = (torch.stack(parts, 2) for parts in zip(*picks))
        return self._action(arms, lead, obs), self._inputs.result(propensities, lead, obs)

    @locked
    def update(
        self, obs: Any, action: Any, reward: Any, mask: Any = None, *, weight: Any = None
    ) -> None:
        """Learn from any past round, or from a batch of them in order.

        A round of ``weight`` 2 is learnt from twice, and one of 0.3 with that probability, so
        weights mean the same for every agent. Replicas share them.
        """
        engine, failed = self._engine, self._progress.failed
        if (
            mask is weight is None
            and self._inputs.is_one_round(obs)
            and engine.is_ready(self)
            and self._inputs.put_round(obs, action, reward, engine.one)
        ):
            self._monitor.observe(engine.one.x.copy(), engine.one.rewards.copy(), 1)
            if engine.step(acting=False):
                self._check(failed)
            return
        x, lead = self._inputs.contexts(obs, failed)
        arms = self._inputs.actions(action, x, lead, mask, failed)
        rewards = self._inputs.rewards(reward, lead, failed)
        if weight is None:
            return self._learn_rounds(x, arms, rewards)
        counts, drawn = repeats(weight, x.shape[1], self._rounded or 0)
        self.stack.reserve(8 * x[0, :1].numel() * int(counts.sum()), "The batch", "Split it")
        rows = torch.from_numpy(np.arange(len(counts)).repeat(counts)).to(x.device)
        self._rounded = drawn or None
        if len(rows):
            try:
                self._progress.repeating.fill_(bool(counts.max() > 1))
                self._learn_rounds(*(part.index_select(1, rows) for part in (x, arms, rewards)))
            finally:
                self._progress.repeating.fill_(False)

    def _learn_rounds(self, x: Tensor, arms: Tensor, rewards: Tensor) -> None:
        engine, failed = self._engine, self._progress.failed
        self._monitor.observe(x, rewards, batch := x.shape[1])
        if self._has_usual_rows(x) and engine.is_ready(self):
            rounds = new_block(x.numpy(), self.stack.arms)
            engine.run(
                self, rounds._replace(arms=arms.numpy(), rewards=rewards.numpy()), batch, batch
            )
        elif batch == 1:
            self._learn_round(x, arms, rewards)
        else:
            for i in range(batch):
                self._learn_round(*(part[:, i : i + 1].contiguous() for part in (x, arms, rewards)))
        if failed.is_cpu:
            self._check(failed)

    @locked
    def expected_rewards(self, obs: Any) -> Any:
        """The model's estimate for each arm. It has no side effects."""
        x, lead = self._contexts(obs, None)
        return self._report(self.estimate(x), lead, obs)

    @locked
    def probabilities(self, obs: Any, mask: Any = None) -> Any:
        """The probability that ``act`` takes each arm. It has no side effects."""
        x, lead = self._contexts(obs, None)
        allowed = self._inputs.mask(mask, x, lead, None)
        return self._report(self._policy(x, allowed), lead, obs)

    @locked
    def uncertainty(self, obs: Any) -> Any:
        """A deviation for each arm's estimate, in reward units. It has no side effects.

        It is the model's own, before the rule's factor, and raises if the model has none. For a
        width such as LinUCB's, the unit is the length of ``reward_range``.
        """
        x, lead = self._contexts(obs, None)
        if (deviations := self._deviations(x)) is None:
            raise ValueError(
                f"{type(self).__name__} keeps no uncertainty. AutoBandit and the agents that use"
                " UCB or Thompson sampling do"
            )
        return self._report(deviations, lead, obs)

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, None]:
        """Stable-Baselines3's verb. ``deterministic`` takes the best estimate, not exploring."""
        if deterministic:
            return self.expected_rewards(obs).argmax(-1) + self.stack.first_action, None
        return self.act(obs), None

    def save(self, path: str | os.PathLike) -> None:
        """Write the whole agent to one file, atomically. ``neucb_agents.load`` reads it."""
        files.write(path, *persistence.encode(self))

    def replica(self, index: int) -> Self:
        """A copy of one replica, as a single agent."""
        return persistence.extract(self, index)

    def _deviations(self, x: Tensor) -> Tensor | None:
        return None

    def _takes_offsets(self) -> bool:
        """Whether ``distribution`` and ``draw`` heed the engine's ``offsets``."""
        return False

    def _bonus(self, x: Tensor) -> Tensor | None:
        """What the rule adds to each estimate, or the deviation of that, in reward units."""
        return None

    @locked
    def _bonuses(self, obs: Any) -> Any:
        x, lead = self._contexts(obs, None)
        return None if (bonus := self._bonus(x)) is None else self._report(bonus, lead, obs)

    def _assemble(self) -> None:
        most = self._late_setting("interactions")
        if most is None:
            most = 0 if callable(self._settings.get("network")) else 1024
        similarity = self._settings.get("similarity") is True
        self.stack = self.stack.with_rows(most, similarity, self._token_fields())
        self.stack = self.stack.derive(compiles=self._settings.get("compile") is True)
        self._progress = self.stack.progress
        self._apply_floor()
        self._sampler = Sampler(self.stack)
        self._inputs = Inputs(self.stack)
        self._monitor, self._engine = Monitor(), Engine(self.stack.replicas, self.stack.arms)
        standardizes = self._late_setting("standardize_contexts")
        self._standardizer = Standardizer().attach(self.stack) if standardizes else None
        self.build()

    def _prepare_for(self, keys: set[str]) -> None:
        self._rounded = 0 if "rounded" in keys else None

    def _token_fields(self) -> TokenFields:
        return (), ()

    def _record(self, changes: Mapping[str, Any]) -> None:
        super()._record(changes)
        self._apply_floor()

    def _apply_floor(self) -> None:
        has_floor = self._has_our_floor() and np.any(self._settings["floor"])
        self._floor = self._as_attribute("floor") if has_floor else None

    def _has_our_floor(self) -> bool:
        """A subclass may use the name for something of its own."""
        return "floor" in self.settings and self._declarations["floor"].is_late

    def _contexts(self, obs: Any, failed: Tensor | None) -> tuple[Tensor, tuple[int, ...]]:
        x, lead = self._inputs.contexts(obs, failed)
        return x if self._standardizer is None else self._standardizer(x), lead

    def _learn_round(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self._progress.updates += 1
        self.learn(x if self._standardizer is None else self._standardizer.learn(x), arm, reward)

    def _try_compiled_act(self, obs: Any, with_propensity: bool) -> bool:
        """Act in the engine's own round, if ``obs`` is plainly one that it can play."""
        engine = self._engine
        if not (self._inputs.is_one_round(obs) and engine.is_ready(self)):
            return False
        if with_propensity and not engine.gives_propensities:
            return False
        if not self._inputs.put_context(obs, engine.one):
            return False
        engine.one.is_logged[0] = with_propensity
        if engine.step(acting=True):
            self._check(self.failed)
        return True

    def _contexts_and_mask(self, obs: Any, mask: Any) -> tuple[Tensor, Tensor, tuple[int, ...]]:
        """The contexts, the available arms, and the leading shape."""
        x, lead = self._contexts(obs, self.failed)
        return x, self._inputs.mask(mask, x, lead, self.failed), lead

    def _choose(self, x: Tensor, allowed: Tensor, with_propensity: bool) -> tuple[Tensor, Any]:
        """Choose by the compiled loop if it can be done, and else by ``_decide``, in Python."""
        if self._has_usual_rows(x) and self._engine.is_ready(self):
            rounds = new_block(x.numpy(), 0, allowed.numpy())
            rounds.is_logged[0] = with_propensity and self._engine.gives_propensities
            self._engine.run(self, rounds, 0, 0)
            arm, propensities = torch.from_numpy(rounds.arms), torch.from_numpy(rounds.propensities)
            if with_propensity and not self._engine.gives_propensities:
                propensities = self._policy(x, allowed).gather(2, arm[..., None])[..., 0]
        else:
            arm, propensities = self._decide(x, allowed, with_propensity)
        self._check(self.failed)
        return arm, propensities

    def _decide(self, x: Tensor, allowed: Tensor, with_propensity: bool) -> tuple[Tensor, Any]:
        drawn = self.draw(x, allowed)
        probabilities = self._policy(x, allowed) if drawn is None else self._floored(drawn, allowed)
        arm = self._sampler.choose(probabilities, allowed)
        if not with_propensity:
            return arm, None
        probabilities = probabilities if drawn is None else self._policy(x, allowed)
        return arm, probabilities.gather(2, arm[..., None])[..., 0]

    def _policy(self, x: Tensor, allowed: Tensor) -> Tensor:
        return self._floored(self.distribution(x, allowed), allowed)

    def _floored(self, probabilities: Tensor, allowed: Tensor) -> Tensor:
        if self._floor is None:
            return probabilities
        return mix_in_uniform(probabilities, allowed, self._floor)

    def _has_usual_rows(self, x: Tensor) -> bool:
        return self.stack.shared or x.shape[2] == self.stack.arms

    def _plan(self, plan: Plan) -> None:
        plan.is_possible &= self._standardizer is None
        plan.include(self._progress)
        plan.count(self._progress, "updates")
        plan.draw(self._sampler, 1, acting=True)

    def _model_view(self) -> views.Model:
        return None

    def _learner_view(self, model: views.Model, calls: views.ModelCalls) -> views.Learner:
        """Give the compiled loop's view of an agent with no model or rule, whose arms all tie."""
        stack, zeros = self.stack, np.zeros((self.stack.replicas, 1, 1))
        return views.Learner(
            calls,
            views.EpsilonGreedy(zeros),
            self._sampler._draws(-1, 1),
            self.failed.numpy(),
            *TargetScale(0, 1).numbers(stack.replicas),
            floor=zeros if self._floor is None else self._floor.numpy(),
            offsets=self._engine.offsets_in_loop,
            scratch=views.RuleScratch(*np.zeros((4, stack.arms))),
        )

    def _action(self, arm: Tensor, lead: tuple[int, ...], like: Any) -> Any:
        action = self._inputs.result(arm, lead, like)
        return action + self.stack.first_action if self.stack.first_action else action

    def _report(self, values: Tensor, lead: tuple[int, ...], like: Any) -> Any:
        self._check(self.failed | ~values.isfinite().flatten(1).all(1))
        return self._inputs.result(values, lead, like)

    def _check(self, failed: Tensor) -> None:
        if self.on_divergence == "mark" or True not in failed.tolist():
            return
        advice = "Scale the contexts and rewards down"
        training: Any = self.settings.get("training")
        if hasattr(training, "learning_rate"):
            advice = (
                f"Lower training.learning_rate (now {training.learning_rate or 'automatic'}), scale"
                f" the contexts, or check reward_range (now {self.reward_range})"
            )
        raise DivergenceError(
            f"{type(self).__name__} diverged, or got an invalid device tensor, in replica(s)"
            f" {failed.nonzero()[:, 0].tolist()} by update {self.updates}. {advice}"
        )
