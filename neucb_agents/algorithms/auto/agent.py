import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from neucb_agents.algorithms.auto.committee import Committee, Members
from neucb_agents.algorithms.auto.drift import Drift
from neucb_agents.algorithms.auto.model import AutoModel
from neucb_agents.algorithms.auto.quantiles import QuantileEncoder
from neucb_agents.algorithms.auto.rule import JitteredUCB
from neucb_agents.algorithms.auto.streaks import Streaks
from neucb_agents.algorithms.auto.trainer import AveragingTrainer, DropoutMasks
from neucb_agents.algorithms.auto.two_heads import TwoHeadLoss
from neucb_agents.algorithms.auto.with_tokens import TokensOverDense
from neucb_agents.algorithms.composed import ComposedAgent
from neucb_agents.exploration import UCB, ExplorationRule
from neucb_agents.kernels.fast_paths import has_replaced
from neucb_agents.models import RewardModel, TokenModel
from neucb_agents.parts import setting
from neucb_agents.settings.declaring import late_setting
from neucb_agents.training import Replay, loss_setting

_TRAINING = Replay(weight_decay=0.5)
_NARROW, _NARROW_TRAINING = 64, Replay(steps=2, learning_rate=0.005, weight_decay=0.25)


class AutoBandit(ComposedAgent):
    """Needs no tuning. A network and two Bayesian regressions vote on what each arm will pay.

    One regression is on the context, with a prior that it learns, and one on the network's hidden
    layer. Votes follow each member's record, so it finds out whether the context matters, whether
    rewards are linear in it, and how noisy they are. It plays the best of the mean plus a bonus of
    about one deviation, and no run of misses rules an arm out. When an arm stops paying what it
    did, it forgets that arm's past. Wide contexts overfit sooner, so with d features the network's
    learning rate is scaled by √(100/d) if that is below 1. With tokens, a ``TokenModel`` joins it.

    >>> import gymnasium as gym, neucb_agents, neucb_envs
    >>> env = gym.make("neucb/Digits-v0", horizon=1500)
    >>> agent = neucb_agents.make("AutoBandit", env, seed=0)
    >>> bool(neucb_agents.evaluate(agent, env, seed=0).rewards[0, -500:].mean() > 0.9)
    True
    """

    reads_tokens = True
    _KEPT_ONCE_TRAINED = ("reward_range", "loss", "context_tokens", "item_tokens")

    alpha: Tensor = setting(0.05, at_least=0, doc="α, the factor on the bonus. 0 is greedy.")
    committee: bool = late_setting(
        True,
        doc="Let regressions vote, and jitter the bonus. Without, the network decides alone.",
    )
    learn_prior: bool = late_setting(True, doc="Fit the prior of the committee's linear model.")
    last_layer: bool = late_setting(
        True, doc="Let a regression on the hidden layer vote, on rewards of more than two values."
    )
    notice_change: bool = late_setting(
        True, doc="Let the committee forget an arm's past once it pays less than was predicted."
    )
    edition: int = late_setting(
        2,
        at_least=1,
        at_most=2,
        doc="1 is the committee of version 0.2: four fixed priors, and none of the last three.",
    )
    width: int = setting(
        100, at_least=1, doc="Units in the one hidden layer, which the arms share."
    )
    bins: int = setting(
        8, at_least=0, doc="Bins of the quantile code of a shared context. 0 is none."
    )
    softmax: bool = setting(
        True, doc="Add a softmax head, used while exactly one arm seems to pay."
    )
    streaks: bool = setting(
        True, doc="Correct by the last few rounds' 0/1 rewards, while that predicts better."
    )
    dropout: Tensor = setting(
        0.2, at_least=0, below=1, doc="On the hidden layer, while rewards are 0 or 1."
    )
    input_dropout: Tensor | None = setting(
        None, kind=float, at_least=0, below=1, doc="On the d inputs. None is d/1000, up to 0.4."
    )
    averaging: Tensor = setting(
        0.02, above=0, at_most=1, doc="How far the weights that it acts with follow a step."
    )
    training: Replay = setting(
        _TRAINING,
        choices=(Replay,),
        doc="Always a Replay(). If you set none of it, and contexts have at most 64 features,"
        " it takes 2 steps at a rate of 0.005, with a decay of 0.25.",
    )
    loss: Any = loss_setting("auto")

    def make_model(self) -> RewardModel:
        dense = self._dense_model()
        has_tokens = self.stack.dense_dim < self.stack.dim
        return TokensOverDense(dense, TokenModel()) if has_tokens else dense

    def _dense_model(self) -> AutoModel:
        stack = self.stack
        slowing = min(1, math.sqrt(100 / stack.dense_dim))
        rate = np.multiply(self.training.learning_rate, slowing)
        training = replace(self.training, learning_rate=rate)
        usual_dropout = min(0.4, stack.dense_dim / 1000)
        input_dropout = usual_dropout if self.input_dropout is None else self.input_dropout
        masks = DropoutMasks(input_dropout, self.dropout)
        loss = self._settings.get("loss", "auto")
        members = self._members() if self._has_committee() else None
        follows = self.streaks and stack.shared
        is_current = members is not None and not members.is_first_edition
        arms = stack.arms if stack.shared else 1
        return AutoModel(
            encoder=QuantileEncoder(self.bins if stack.shared else 0),
            width=self.width,
            heads=TwoHeadLoss(self.softmax and loss == "auto" and stack.shared and stack.arms > 1),
            loss=None if loss == "auto" else loss,
            trainer=AveragingTrainer(training, masks, self.averaging, arms),
            streaks=Streaks() if follows and not is_current else None,
            drift=Drift() if follows and is_current else None,
            committee=Committee(members) if members else None,
        )

    def make_rule(self) -> ExplorationRule:
        return JitteredUCB(self.alpha) if self._has_committee() else UCB(self.alpha)

    def _members(self) -> Members:
        if self._settings.get("edition") == 1 and self._is_late("edition"):
            return Members(is_first_edition=True)
        names = Members._fields[1:]
        return Members(False, *(not self._is_late(n) or self._settings[n] for n in names))

    def _has_committee(self) -> bool:
        """A loss, or a subclass's rule, is written for the network's predictions."""
        is_wanted = self._late_setting("committee") is True
        if is_wanted and has_replaced(self, ("scores", "distribution", "draw")):
            warnings.warn(
                f"{type(self).__name__} overrides scores, distribution or draw, so it plays without"
                " AutoBandit's committee. Pass committee=False if that is meant. To only watch it,"
                " override act or diagnostics instead",
                stacklevel=2,
            )
            self.settings["committee"] = is_wanted = False
        return is_wanted and self._settings.get("loss", "auto") == "auto"

    def _with_defaults(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Take more training steps on a narrow context, where they are cheap."""
        is_free = self._declarations["training"].default is _TRAINING and not any(
            key.partition(".")[0] == "training" for key in given
        )
        tokens = sum(np.sum(given.get(name) or 0) for name in ("context_tokens", "item_tokens"))
        if is_free and given.get("committee", True) and self.stack.dim - tokens <= _NARROW:
            return {**given, "training": _NARROW_TRAINING}
        return given
