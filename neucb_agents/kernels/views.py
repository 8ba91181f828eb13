"""What compiled code takes: NumPy views of an agent's parts, nested as the agent nests them.

A view holds the counters as they were when a plan was made, and scratch arrays for one thread. A
torch definition gets the part itself, which has the same fields as tensors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from torch import Tensor

Array = Any
"""A tensor or its NumPy view, with a leading replica axis."""

Backward = Callable[[Tensor], Tensor]
"""A backward pass: it maps a weight for each output to Σ weight·∇output, ``(R, p)``."""


class Network(Protocol):
    """See ``networks.base.Network``."""

    theta: Tensor

    def forward(self, x: Tensor) -> Tensor: ...
    def hidden(self, x: Tensor) -> Tensor: ...
    def embed(self, rows: Tensor, arms: Tensor) -> Tensor: ...
    def gradient(self, rows: Tensor, arms: Tensor) -> Tensor: ...
    def gradients(self, x: Tensor) -> Tensor: ...
    def window_sums(self, x: Tensor, window: int, count: int) -> Tensor: ...
    def contract(self, x: Tensor, vector: Tensor, squared: bool) -> Tensor: ...


class Draws(NamedTuple):
    """Random numbers made in advance, of which the next is ``block[:, first]``."""

    block: Array
    first: int


class Choices(NamedTuple):
    block: Array  # (R, n, 1) uniform draws
    failed: Array


class Layers(NamedTuple):
    """A fully connected network. Each layer's weights are a row for each of its inputs."""

    theta: Array
    failed: Array
    widths: Array  # (R, hidden layers), the same for every replica
    groups: int  # blocks of the first layer: K for the disjoint encoding, else 1
    inputs: int  # rows in a block, with the bias
    heads: int  # rows of the last layer: K for a shared trunk, else 1
    activation: int  # its place in ACTIVATIONS
    scale: float


ACTIVATIONS = ("relu", "leaky_relu", "tanh", "softplus", "gelu")


class Pointwise(NamedTuple):
    """The square loss of the played arm's output, or the logistic loss."""

    logistic: bool


class TwoHeads(NamedTuple):
    """AutoBandit's loss. The first ``first_head`` outputs are one head, and the rest a softmax."""

    first_head: int
    standard: Array  # the rewards' mean and deviation
    binary: Array
    exclusive: Array
    credit: Array
    ends: Array  # the target that counts as 0, and its distance from the one that counts as 1


Loss = Pointwise | TwoHeads


class RewardsSeen(NamedTuple):
    """The last four are the same arrays as in ``TwoHeads``."""

    extremes: Array  # (R, 2): the least and the greatest target
    moments: Array  # (R, 3): their count, mean and sum of squared deviations
    ends: Array
    standard: Array
    binary: Array
    exclusive: Array


class Experts(NamedTuple):
    """M Bayesian linear models, each G times: for each arm, or once. The intercept comes first."""

    weights: Array  # (R, M, G, p)
    covariance: Array  # (R, M, G, p, b): each row has the b columns of its diagonal block
    errors: Array  # (R, M, G, 2): the sum of squared standardised errors, and their count
    centre: Array  # (R, d)
    gain: Array
    prior: Array  # (R, M, G, 2, p): its means and variances
    scales: Array  # (R, M): the first prior's deviation for each slope


class Votes(NamedTuple):
    """A committee's votes. In AutoBandit's, the linear models come first and the network last."""

    logits: Array  # (R, members)
    tallies: Array  # (R, 4): the rounds, and the sums of squared gains, gaps and errors
    first_logits: Array
    rate: float


class Moments(NamedTuple):
    """Adam's ``(R, 2, p)`` running means of the gradient and its square, and its step count."""

    moments: Array
    steps: Array


class Samples(NamedTuple):
    """A ring of past rounds. ``stored`` is how many each replica has ever stored."""

    rows: Array
    arms: Array
    targets: Array
    stored: Array


class Dropout(NamedTuple):
    """A mask is a window of a pool, since fresh numbers for every unit cost more than the step.

    The hidden layer has dropout only in the replicas that are ``active``.
    """

    input_pool: Array
    hidden_pool: Array
    active: Array


class RidgeFactor(NamedTuple):
    """G models, 1 or one for each arm. ``root`` is a lower-triangular T with Z⁻¹ = TᵀT."""

    root: Array  # (R, G, p, p) float64
    weights: Array  # (R, G, p) float64
    log_det: Array


class Diagonal(NamedTuple):
    """Z's diagonal in float64, and its inverse in the working precision."""

    total: Array
    inverse: Array


class DiagonalFit(NamedTuple):
    """A ``Diagonal``, with the weights of a regression."""

    total: Array
    inverse: Array
    weights: Array
    log_det: Array


class QuantileCode(NamedTuple):
    scale: Array
    columns: Array  # (R, C)
    edges: Array  # (R, C, bins + 1)


class RecentRewards(NamedTuple):
    recent: Array  # (R, 1, K)
    lead: Array  # (R, 1, 1)


class Drift(NamedTuple):
    """See ``algorithms.auto.drift``."""

    weights: Array  # (R, K, 1 + d)
    level: Array  # (R, d)
    variance: Array  # (R, d)
    lead: Array  # (R,)
    asked: Array  # (R, d)
    features: Array  # a scratch array


PREDICTIONS, LOG_PREDICTIONS, BELIEF, BELIEF_MEANS = range(4)
"""What ``read`` can give: ``predict``, ``log_predict``, ``belief``, or a belief's means alone."""


class Tape(NamedTuple):
    """What one pass through a network records. See ``numba.layers``."""

    places: Array
    index: Array
    numbers: Array


class Batch(NamedTuple):
    """Scratch arrays for one step on stored samples."""

    contexts: Array
    played: Array
    targets: Array
    gradient: Array


class OnlineTraining(NamedTuple):
    rate: Array
    normalized: bool
    norms: Array  # the sum and count of past ‖∇f‖², then of their logarithms
    rounds: int
    falls: bool  # whether the rate falls as 1/t
    start: Array
    radii: Array  # with no columns, if nothing is projected


class ReplayTraining(NamedTuple):
    rate: Array
    decay: Array
    samples: Samples
    optimizer: Moments
    picks: Draws  # whose block is (R, n, steps, draws for a sample, batch)
    rounds: int
    interval: int
    fading: float  # a sample is drawn as often as exp(−fading·age)
    dropout: Dropout | None
    batch: Batch
    since: Array = None  # (R, G), if any: an arm's rounds before this one are not drawn


class AveragedTraining(NamedTuple):
    replay: ReplayTraining
    average: Layers
    averaging: Array
    full_decay: Array
    decay_factor: Array
    capacity: int


Training = OnlineTraining | ReplayTraining | AveragedTraining


class Regression(NamedTuple):
    """Ridge regression, with scratch arrays for each arm's features and for a joint draw."""

    factor: RidgeFactor
    features: Array
    variances: Array
    whitened: Array
    lower: Array


class DiagonalConfidence(NamedTuple):
    diagonal: Diagonal
    unit: Array


class ExactConfidence(NamedTuple):
    regression: Regression
    unit: Array


class LastLayerConfidence(NamedTuple):
    frozen: Layers
    regression: Regression
    samples: Samples
    stores: bool  # whether the samples are its own to add to


class Neural(NamedTuple):
    net: Layers
    tape: Tape
    loss: Loss
    trainer: Training
    uncertainty: DiagonalConfidence | ExactConfidence | LastLayerConfidence | None


class FrozenExact(NamedTuple):
    net: Layers
    tape: Tape
    regression: Regression


class FrozenDiagonal(NamedTuple):
    net: Layers
    tape: Tape
    fit: DiagonalFit


class ExploitExplore(NamedTuple):
    """EENet's three networks. If it has no decider, the explorer fills that field."""

    exploiter: Neural
    explorer: Neural
    decider: Neural
    decides: bool
    is_optimistic: bool
    updates: int
    pooled: Array  # (K, pooled size)
    pairs: Array  # (K, 2)
    sums: Array


class ExpertScratch(NamedTuple):
    features: Array
    direction: Array  # of a step
    predictions: Array  # of each expert, and last of the network


class LastLayerExpert(NamedTuple):
    """A regression on some units of a frozen hidden layer."""

    layer: Array  # (R, inputs + 1, units), with the bias last
    regression: Experts
    scratch: ExpertScratch
    units: Array  # scratch


class Alarm(NamedTuple):
    """Tests for change in G + 1 rows, for all arms and then for each, and C groups of contexts."""

    sums: Array  # (R, G + 1, bets, C)
    starts: Array  # the round in which each sum last left 0
    usual: Array  # (R, G + 1, 2, C): the count and the sum of the shortfalls
    noise: Array  # (R, G, 2): the mean square error, and over how many rounds
    since: Array  # (R, G): the round of each arm's last change
    paused: Array
    members: Array  # this and the next are scratch arrays
    raised: Array


class Committee(NamedTuple):
    """The parts that it lacks are empty."""

    is_first_edition: bool
    last_layer: LastLayerExpert
    alarm: Alarm
    experts: Experts
    seen: RewardsSeen
    votes: Votes
    scratch: ExpertScratch
    shares: Array  # each member's, of the votes
    noises: Array  # each expert's pooled variance


class Auto(NamedTuple):
    """AutoBandit's model. The parts that it lacks are empty, so that it compiles only once."""

    code: QuantileCode
    regressor: Neural
    average: Layers
    heads: TwoHeads
    novelty: Array
    streaks: RecentRewards
    follows_streaks: bool
    drift: Drift
    committee: Committee
    has_committee: bool
    stored: Array  # the replay's count of rounds
    encoded: Array  # this and the rest are scratch arrays
    outputs: Array
    by_head: Array
    predictions: Array


class ModelCalls(NamedTuple):
    """The addresses of a model's compiled ``read`` and ``learn``, and of its view."""

    read: int
    learn: int
    data: int


class TokenSide(NamedTuple):
    """The context's or the item's tokens. All but ``fields`` are scratch, with a constant first."""

    fields: Array  # each column's field, counted from 1
    keys: Array
    values: Array
    columns: Array  # where each token that is present was found


class Tokens(NamedTuple):
    evidence: Array  # (R, slots, 2): each weight's precision, and that times its mean
    variances: Array  # (R, groups): the prior's
    energies: Array  # (R, groups): the sums of squared gradients that set their steps
    moments: Array  # (R, 4): the targets' count, mean and squared deviations, and the errors'
    binary: Array
    context: TokenSide
    item: TokenSide
    shape: tuple[int, int]  # how many fields each side has, with its constant
    shared: bool
    arm_token: Array  # this and the rest are scratch arrays
    slots: Array
    values: Array
    groups: Array
    weight_means: Array
    weight_variances: Array
    sums: Array


class TokensOverDense(NamedTuple):
    """A model of tokens, and a model of the other features that it calls by address."""

    tokens: Tokens
    dense: ModelCalls
    votes: Votes
    since: Array  # the dense model's, which its alarm moves
    rows: Array  # this and the rest are scratch arrays
    means: Array
    deviations: Array
    feature: Array
    shares: Array
    predictions: Array


Model = (
    Tokens
    | TokensOverDense
    | Regression
    | Neural
    | FrozenExact
    | FrozenDiagonal
    | ExploitExplore
    | Auto
    | None
)


class EpsilonGreedy(NamedTuple):
    epsilon: Array  # (R, 1, 1), like every float setting


class UCB(NamedTuple):
    alpha: Array


class GrowingUCB(NamedTuple):
    nu: Array
    log_det: Array
    delta: Array
    regularization: Array
    norm_bound: Array


class Thompson(NamedTuple):
    """Each arm's draw is its mean + ν·deviation·(``shift`` + ``scale``·z)."""

    nu: Array
    noise: Draws  # whose block is (R, n·K)
    shift: float
    scale: float


class JointThompson(NamedTuple):
    """The arms share one ``regression``, so their errors are drawn together."""

    nu: Array
    noise: Draws
    draws_per_choice: int
    regression: Regression


class InverseGap(NamedTuple):
    gamma: Array
    grows: bool  # whether γ grows as the root of the rounds
    updates: int
    is_relative: bool
    has_logits: bool


Rule = EpsilonGreedy | UCB | GrowingUCB | Thompson | JointThompson | InverseGap


class RuleScratch(NamedTuple):
    """Arrays with a number for each arm."""

    means: Array
    deviations: Array
    scores: Array
    probabilities: Array


class Learner(NamedTuple):
    model: ModelCalls
    rule: Rule
    choices: Draws
    failed: Array
    zero: Array  # (R,) rewards whose target is 0
    span: float
    floor: Array  # the share of choices that are uniform
    offsets: Array  # (R, K): what a rule adds to each arm's expected reward, at most 0
    scratch: RuleScratch


class Block(NamedTuple):
    """B rounds to act in, to learn from, or both."""

    x: Array  # (R, B, A, d)
    masks: Array  # (R, B or 1, K)
    arms: Array  # (R, B)
    rewards: Array  # (R, B)
    propensities: Array  # (R, B)
    table: Array  # (n, R, K): what each arm pays in the last n rounds
    ready: Array  # (B,): how many rounds are learnt from before acting in each
    is_logged: Array  # (1,): whether anyone will read the propensities
