"""AutoBandit's model where contexts also have tokens."""

import weakref

import numpy as np
import torch
from torch import Tensor

from neucb_agents.algorithms.auto.model import AutoModel
from neucb_agents.algorithms.auto.votes import Votes
from neucb_agents.kernels import views
from neucb_agents.kernels.loop import tokens as compiled
from neucb_agents.kernels.loop.calls import calls_for
from neucb_agents.kernels.numba.pointers import box
from neucb_agents.loops.model_calls import CompiledModel
from neucb_agents.models import RewardModel, TokenModel
from neucb_agents.parts import COMPILED, Plan, saved
from neucb_agents.uncertainty import Belief


class TokensOverDense(RewardModel, asks_for=COMPILED):
    """A ``TokenModel`` corrects the model of the dense features, and votes weigh the two.

    The dense model's prediction is one of the token model's features. So the two add up where both
    matter, and where tokens say nothing the dense model has the votes.
    """

    dense: AutoModel = saved("dense")
    tokens: TokenModel = saved("tokens")
    votes: Votes = saved("votes")

    def __init__(self, dense: AutoModel, tokens: TokenModel) -> None:
        self.dense, self.tokens = dense, tokens

    def build(self) -> None:
        stack, self.__compiled_model = self.stack, CompiledModel()
        self.dense.attach(stack.derive(dim=stack.dense_dim, context_tokens=(), item_tokens=()))
        self.tokens.attach(stack)
        self.votes = Votes([0, 0]).attach(stack)

    def predict(self, x: Tensor) -> Tensor:
        return self.belief(x, False).means

    def belief(self, x: Tensor, joint: bool) -> Belief:
        if self.__compiled_model.takes(self, x):
            return Belief(*self.__compiled_model.read(x, views.BELIEF))
        dense = self.dense.belief(self._dense_part(x), False)
        own = self.tokens._belief_given(x, self._as_feature(dense.means))
        share, rest = self.votes.shares().T[..., None, None]
        variance = share * (compiled.TOKEN_DOUBT * own.spread) ** 2 + rest * dense.spread**2
        return Belief(share * own.means + rest * dense.means, variance.sqrt())

    def learn(self, x: Tensor, arm: Tensor, target: Tensor) -> None:
        if self.__compiled_model.takes(self, x, to_learn=True):
            return self.__compiled_model.learn(x, arm, target)
        dense = self.dense.predict(self._dense_part(x))
        feature = self._as_feature(dense)
        both = self.tokens._belief_given(x, feature).means, dense
        self.votes.learn(torch.cat([means[:, 0].gather(1, arm) for means in both], 1), target)
        self.tokens._learn_given(x, feature, arm, target)
        since, place = self.dense.since, arm.clamp_max(self.dense.since.shape[1] - 1)
        before = since.gather(1, place)
        self.dense.learn(self._dense_part(x), arm, target)
        self.votes.restart(has_changed := since.gather(1, place) != before)
        self.votes.logits[:, :1] += compiled.AFTER_A_CHANGE * has_changed

    def _can_forget(self) -> bool:
        return True

    def _forget(self, keep: float) -> None:
        for part in (self.dense, self.tokens, self.votes):
            part._forget(keep)

    def _dense_part(self, x: Tensor) -> Tensor:
        return x[..., : self.stack.dense_dim].contiguous()

    def _as_feature(self, means: Tensor) -> Tensor:
        """Put predictions on the scale of the token model's scores, and centre them."""
        centre, unit = self.tokens._scale()
        logits = means.logit(compiled.LEAST_PROBABILITY) - centre.logit(compiled.LEAST_PROBABILITY)
        binary = self.tokens.binary[:, None, None]
        feature = torch.where(binary, compiled.LOGIT_TO_PROBIT * logits, (means - centre) / unit)
        return feature[..., None]

    def _plan(self, plan: Plan) -> None:
        plan.include(self.dense, self.tokens, self.votes)

    def _compiled(self) -> views.TokensOverDense:
        stack, dense = self.stack, box(self.dense._compiled())
        # Numba is slow to type a view that holds a box, so one of its arrays keeps the box alive.
        weakref.finalize(feature := np.zeros(1), id, dense)
        return views.TokensOverDense(
            self.tokens._compiled(),
            calls_for(dense, stack.numpy_dtype),
            self.votes.arrays,
            self.dense.since.numpy(),
            rows=np.zeros((1 if stack.shared else stack.arms, stack.dense_dim), stack.numpy_dtype),
            means=np.zeros(stack.arms),
            deviations=np.zeros(stack.arms),
            feature=feature,
            shares=np.zeros(2),
            predictions=np.zeros(2),
        )
