"""Choice rules, which pick a task and then its worker, and the stopping rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from crowdjax.active.policies.market import Market, Tally, best, gains
from crowdjax.core.arrays import Array, Values
from crowdjax.core.protocols.score import Belief, Score
from crowdjax.core.protocols.settings import Configured, Constraint, Count, NonNegative, Probability
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.errors import ModelError

_FREE = 1e-9  # what a label that costs nothing is divided by
# A new worker counts as having given this many labels. At 0 they would get one request a batch, and
# with many they would get as much of it as one who is known.
_PRIOR_LABELS = 2

OwnScore = Callable[[Values], Array]
"""A user's score: from a dict of arrays by task or by worker, to one array as long."""


class View(NamedTuple):
    """What a rule looks at. `reward` is by pair, and `priority` by task."""

    belief: Belief
    market: Market
    tally: Tally
    reward: jax.Array | None = None
    priority: jax.Array | None = None


@dataclass(frozen=True)
class ChoiceRule(Configured):
    """The second part of a policy. Higher values go first, and ties are broken at random.

    Attributes:
        traced: settings that a replay passes to its compiled step as values, unless they are 0 or
            None, so that changing them does not compile it again.
    """

    traced: ClassVar[tuple[str, ...]] = ()

    def admits(self, belief: Belief) -> jax.Array:
        """Screen the workers.

        Args:
            belief: what the model makes of the labels so far.

        Returns:
            Which may be asked, a mask of shape (n_workers,).
        """
        return jnp.ones(len(belief.workers["score"]), bool)

    def need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        """Rank the tasks before any worker is considered.

        Args:
            belief: what the model makes of the labels so far.
            quality: `Score.quality` of each task, shape (n_tasks,).
            n_labels: how many labels each has, shape (n_tasks,).

        Returns:
            Each task's priority, shape (n_tasks,).
        """
        return -quality

    def appraise(self, score: Score, view: View, usable: jax.Array) -> View:
        """Work out, once for each batch, what the rule goes by.

        Args:
            score: the policy's.
            view: with `need` as its `priority`.
            usable: the pairs that can be asked, a mask of shape (n_pairs,).

        Returns:
            The view, with any `reward` by pair and new `priority` by task.
        """
        return view

    def rank_tasks(self, view: View, prng: SplitMix) -> jax.Array:
        """Rank the tasks for one request.

        Args:
            view: with the batch's earlier requests pending.
            prng: the same that `rank_workers` gets for this request.

        Returns:
            The preference for each task, shape (n_tasks,).
        """
        return jnp.asarray(view.priority)

    def rank_workers(self, view: View, pairs: Array, usable: Array, prng: SplitMix) -> jax.Array:
        """Rank the chosen task's workers.

        Args:
            view: with the batch's earlier requests pending.
            pairs: positions in the market, shape (width,).
            usable: which of them are the task's and can be asked, shape (width,).
            prng: the same that `rank_tasks` got.

        Returns:
            The preference for each pair, shape (width,).
        """
        return jnp.zeros(len(pairs))

    def owed(self, view: View, usable: jax.Array, prng: SplitMix) -> jax.Array | None:
        """Name a pair that goes before any other.

        Args:
            view: with the batch's earlier requests pending.
            usable: the pairs that can be asked, a mask of shape (n_pairs,).
            prng: to break ties.

        Returns:
            Its position in the market, or -1; None if the rule never owes one.
        """
        return None


def _scaled(value: jax.Array, factor: Array) -> jax.Array:
    """A factor under 1 always makes a value worse, even a negative one."""
    return jnp.where(value > 0, value * factor, value / factor)


def _verdicts(belief: Belief) -> jax.Array:
    return jnp.asarray(belief.workers.get("verdict", 0 * belief.workers["score"]))


@dataclass(frozen=True)
class BestPair(ChoiceRule):
    """The pair with the highest reward: its gain for its cost, times the chance of acceptance.

    Within a batch a worker's reward falls with their pending requests, and the faster the fewer
    labels they have given.

    Args:
        epsilon: the chance of a random pair instead.
        cost_weight: the bits that one unit of money is worth. The reward is then the gain less
            the cost, as Raykar and Agrawal have it. With None it is the gain over the cost.
    """

    epsilon: Probability = 0.1
    cost_weight: NonNegative | None = None

    traced = ("epsilon", "cost_weight")

    def appraise(self, score: Score, view: View, usable: jax.Array) -> View:
        market = view.market
        gain = jnp.nan_to_num(gains(score, view.belief, market.task, market.worker))
        if self.cost_weight is None:
            net = gain / market.cost.clip(_FREE)
        else:
            net = gain - self.cost_weight * market.cost
        reward = _scaled(net, market.acceptance[market.worker])
        offered = jnp.where(usable, reward, -jnp.inf)
        priority = jax.ops.segment_max(offered, market.task, len(market.first))
        return view._replace(reward=reward, priority=priority)

    def rank_tasks(self, view: View, prng: SplitMix) -> jax.Array:
        return jnp.where(prng.uniform(0) < self.epsilon, 0, jnp.asarray(view.priority))

    def rank_workers(self, view: View, pairs: Array, usable: Array, prng: SplitMix) -> jax.Array:
        worker = view.market.worker[pairs]
        known = view.tally.worker_labels[worker] + _PRIOR_LABELS
        share = known / (known + view.tally.worker_pending[worker])
        reward = _scaled(jnp.asarray(view.reward)[pairs], share)
        return jnp.where(prng.uniform(0) < self.epsilon, 0, reward)


@dataclass(frozen=True)
class WorstTask(ChoiceRule):
    """The task with the lowest score, unlabelled ones first; then its best known worker.

    A worker's score is multiplied by N^(-suppression J / K), for their N of the K labels that J
    workers have given, and by their chance of acceptance over their cost.

    Args:
        worker_score: `best` for the score's own, `random`, `least-loaded` for 1 / N, or a function.
        task_score: a function in place of the score's own.
        suppression: φ, which keeps early workers from dominating.
        exploration: the chance of trying a new worker, who also gets a task that has a label.
            At 0 a new worker is asked only where no known one can be.

    A function takes a dict of JAX arrays, by task or by worker, and returns one array. It has
    `score`, `n_labels`, `position`, and the score's own estimates, such as `consensus` or `bias`.
    """

    worker_score: str | OwnScore = "best"
    task_score: OwnScore | None = None
    suppression: NonNegative = 0.0
    exploration: Probability = 0.0

    traced = ("suppression", "exploration")

    def __post_init__(self) -> None:
        super().__post_init__()
        named = ("best", "random", "least-loaded")
        if not callable(self.worker_score) and self.worker_score not in named:
            raise ModelError(f"worker_score must be {', '.join(named)} or a function.")
        if not (self.task_score is None or callable(self.task_score)):
            raise ModelError("task_score must be a function of a dict of arrays by task.")

    @property
    def _explores(self) -> bool:
        return isinstance(self.exploration, jax.Array) or self.exploration > 0

    def need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        if self.task_score is not None:
            known = belief.tasks | {"score": quality, "consensus": belief.consensus}
            return -_own_score(self.task_score, known, n_labels)
        return -quality

    def rank_tasks(self, view: View, prng: SplitMix) -> jax.Array:
        first = (view.tally.task_labels == 0) & (self.task_score is None)
        return jnp.where(first, 1e300, jnp.asarray(view.priority))

    def rank_workers(self, view: View, pairs: Array, usable: Array, prng: SplitMix) -> jax.Array:
        if self.worker_score == "random" and not self._explores:
            return jnp.zeros(len(pairs))
        market, load = view.market, view.tally.worker_load
        worker, power = market.worker[pairs], (load > 0).sum() / load.sum().clip(1)
        factor = load[worker].clip(1) ** (-self.suppression * power)
        factor *= market.acceptance[worker] / market.cost[pairs].clip(_FREE)
        value = _scaled(self._worker_values(view)[worker], factor.clip(1e-100))
        new = load[worker] == 0
        explore = (prng.uniform(0) < self.exploration) & (new & usable).any()
        return jnp.where(explore, new, jnp.where(new, -1e300, value))

    def _worker_values(self, view: View) -> jax.Array:
        load = view.tally.worker_load
        if callable(self.worker_score):
            return _own_score(self.worker_score, view.belief.workers, load)
        named = {"best": view.belief.workers["score"], "least-loaded": 1 / load.clip(1)}
        return jnp.asarray(named.get(self.worker_score, 0 * load))

    def owed(self, view: View, usable: jax.Array, prng: SplitMix) -> jax.Array | None:
        if not self._explores:
            return None
        market, tally = view.market, view.tally
        owed = usable & (tally.worker_load == 1)[market.worker] & (tally.task_load > 0)[market.task]
        return jnp.where(owed.any(), best(-tally.task_pending[market.task], owed, prng), -1)


def _own_score(function: OwnScore, known: Values, n_labels: jax.Array) -> jax.Array:
    given = {name: v[:, 0] if v.shape[1:] == (1,) else v for name, v in known.items()}
    given |= {"n_labels": n_labels, "position": jnp.arange(len(n_labels))}
    try:
        return jnp.broadcast_to(jnp.asarray(function(given), float), n_labels.shape)
    except Exception as error:
        reason = (str(error).strip().splitlines() or [""])[0]
        raise ModelError(
            f"A score function failed: {type(error).__name__}: {reason} It is given JAX arrays "
            f"named {', '.join(given)}, and must return one as long, using jax.numpy."
        ) from error


@dataclass(frozen=True)
class AtRandom(ChoiceRule):
    """A random task, and a random worker for it.

    Args:
        screen: leave out workers whom the score has shown to be bad.
    """

    screen: bool = False

    def admits(self, belief: Belief) -> jax.Array:
        return ~((_verdicts(belief) < 0) & self.screen)

    def need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        return jnp.zeros(len(quality))


@dataclass(frozen=True)
class InTurn(ChoiceRule):
    """One task until it stops, and then the next. Good workers go first, and bad ones never."""

    def admits(self, belief: Belief) -> jax.Array:
        return _verdicts(belief) >= 0

    def need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        return 1.0 * n_labels

    def rank_workers(self, view: View, pairs: Array, usable: Array, prng: SplitMix) -> jax.Array:
        return _verdicts(view.belief)[view.market.worker[pairs]]


@dataclass(frozen=True)
class Stop(Configured):
    """The third part of a policy: when a task needs no more labels.

    Args:
        tau: for numbers, the posterior precision that is enough, on the standardised scale.
        delta: for classes, the negative entropy in bits that is enough; just below 0.
        min_labels, max_labels: the fewest labels that can settle a task, and the most it gets.
    """

    tau: Annotated[float, Constraint(lambda tau: tau > 0, "above 0")] | None = None
    delta: Annotated[float, Constraint(lambda delta: delta < 0, "below 0")] | None = None
    min_labels: Count = 1
    max_labels: Count | None = None

    traced = ("tau", "delta", "min_labels", "max_labels")

    def reached(self, belief: Belief, quality: jax.Array, n_labels: Array) -> jax.Array:
        """Apply the rule.

        Args:
            belief: tells whether truths are classes, and so whether `delta` or `tau` applies.
            quality: `Score.quality` of some tasks, in any shape.
            n_labels: their labels, pending ones included, in the same shape.

        Returns:
            Whether each needs no more.
        """
        enough = self.delta if belief.discrete else self.tau
        known = quality >= (math.inf if enough is None else enough)
        full = n_labels >= (math.inf if self.max_labels is None else self.max_labels)
        return (known & (n_labels >= self.min_labels)) | full
