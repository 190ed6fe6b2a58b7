"""Choice rules, which pick a task and then its worker, and the stopping rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from crowdjax.active.replay.market import Market, Tally, best, gains
from crowdjax.active.scores.base import Belief, Part, Score
from crowdjax.core.arrays import Values
from crowdjax.core.protocols.settings import Constraint
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.errors import ModelError

_FREE = 1e-9  # what a label that costs nothing is divided by
_BENEFIT_OF_THE_DOUBT = 2  # in labels


class View(NamedTuple):
    """What a rule looks at. `reward` is by pair, and `priority` by task."""

    belief: Belief
    market: Market
    tally: Tally
    reward: Any = None
    priority: Any = None


@dataclass(frozen=True)
class Choice(Part):
    """The second part of a policy. Higher values go first, and ties are broken at random."""

    def _admits(self, belief: Belief) -> jax.Array:
        """Which workers may be asked."""
        return jnp.ones(len(belief.workers["score"]), bool)

    def _need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        """Each task's priority before any worker is considered."""
        return -quality

    def _appraise(self, score: Score, view: View, usable: jax.Array) -> View:
        """Once for each batch: the view with the pairs' rewards, if the rule goes by them."""
        return view

    def _tasks(self, view: View, prng: SplitMix) -> jax.Array:
        return jnp.asarray(view.priority)

    def _workers(
        self, view: View, pairs: jax.Array, usable: jax.Array, prng: SplitMix
    ) -> jax.Array:
        """The preference among one task's pairs."""
        return jnp.zeros(len(pairs))

    def _owed(self, view: View, usable: jax.Array, prng: SplitMix) -> jax.Array | None:
        """A pair that goes before any other, or -1."""
        return None


def _scaled(value: jax.Array, factor: jax.Array) -> jax.Array:
    """A factor under 1 always makes a value worse, even a negative one."""
    return jnp.where(value > 0, value * factor, value / factor)


def _shown_bad(belief: Belief) -> jax.Array:
    return jnp.asarray(belief.workers.get("verdict", 0 * belief.workers["score"]) < 0)


@dataclass(frozen=True)
class BestPair(Choice):
    """The pair with the highest reward: its gain for its cost, times the chance of acceptance.

    Within a batch a worker's reward falls with their pending requests, and the faster the fewer
    labels they have given.

    Args:
        epsilon: the chance of a random pair instead.
        cost_weight: the bits that one unit of money is worth. The reward is then the gain less
            the cost, as Raykar and Agrawal have it. With None it is the gain over the cost.
    """

    epsilon: float = 0.1
    cost_weight: float | None = None

    _dials = ("epsilon", "cost_weight")

    def __post_init__(self) -> None:
        Constraint(lambda chance: 0 <= chance <= 1, "from 0 to 1").check(self, "epsilon")
        if self.cost_weight is not None:
            Constraint(lambda bits: 0 <= bits < math.inf, "0 or more").check(self, "cost_weight")

    def _appraise(self, score: Score, view: View, usable: jax.Array) -> View:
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

    def _tasks(self, view: View, prng: SplitMix) -> jax.Array:
        return jnp.where(prng.uniform(0) < self.epsilon, 0, view.priority)

    def _workers(
        self, view: View, pairs: jax.Array, usable: jax.Array, prng: SplitMix
    ) -> jax.Array:
        worker = view.market.worker[pairs]
        known = view.tally.worker_labels[worker] + _BENEFIT_OF_THE_DOUBT
        reward = _scaled(view.reward[pairs], known / (known + view.tally.worker_pending[worker]))
        return jnp.where(prng.uniform(0) < self.epsilon, 0, reward)


@dataclass(frozen=True)
class WorstTask(Choice):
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

    worker_score: str | Callable[[Values], Any] = "best"
    task_score: Callable[[Values], Any] | None = None
    suppression: float = 0.0
    exploration: float = 0.0

    _dials = ("suppression", "exploration")

    def __post_init__(self) -> None:
        Constraint(lambda phi: 0 <= phi < math.inf, "0 or more").check(self, "suppression")
        Constraint(lambda chance: 0 <= chance <= 1, "from 0 to 1").check(self, "exploration")
        named = ("best", "random", "least-loaded")
        if not callable(self.worker_score) and self.worker_score not in named:
            raise ModelError(f"worker_score must be {', '.join(named)} or a function.")
        if not (self.task_score is None or callable(self.task_score)):
            raise ModelError("task_score must be a function of a dict of arrays by task.")

    @property
    def _explores(self) -> bool:
        return isinstance(self.exploration, jax.Array) or self.exploration > 0

    def _need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        if self.task_score is not None:
            return -_own_score(self.task_score, belief.tasks | {"score": quality}, n_labels)
        return -quality

    def _tasks(self, view: View, prng: SplitMix) -> jax.Array:
        first = (view.tally.task_labels == 0) & (self.task_score is None)
        return jnp.where(first, 1e300, view.priority)

    def _workers(
        self, view: View, pairs: jax.Array, usable: jax.Array, prng: SplitMix
    ) -> jax.Array:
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

    def _owed(self, view: View, usable: jax.Array, prng: SplitMix) -> jax.Array | None:
        if not self._explores:
            return None
        market, tally = view.market, view.tally
        owed = usable & (tally.worker_load == 1)[market.worker] & (tally.task_load > 0)[market.task]
        return jnp.where(owed.any(), best(-tally.task_pending[market.task], owed, prng), -1)


def _own_score(function: Callable[[Values], Any], known: Values, n_labels: jax.Array) -> jax.Array:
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
class AtRandom(Choice):
    """A random task, and a random worker for it.

    Args:
        screen: leave out workers whom the score has shown to be bad.
    """

    screen: bool = False

    def _admits(self, belief: Belief) -> jax.Array:
        return ~(_shown_bad(belief) & self.screen)

    def _need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        return jnp.zeros(len(quality))


@dataclass(frozen=True)
class InTurn(Choice):
    """One task until it stops, and then the next. Good workers go first, and bad ones never."""

    def _admits(self, belief: Belief) -> jax.Array:
        return ~_shown_bad(belief)

    def _need(self, belief: Belief, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        return 1.0 * n_labels

    def _workers(
        self, view: View, pairs: jax.Array, usable: jax.Array, prng: SplitMix
    ) -> jax.Array:
        workers = view.belief.workers
        return jnp.asarray(workers.get("verdict", 0 * workers["score"])[view.market.worker[pairs]])


@dataclass(frozen=True)
class Stop(Part):
    """The third part of a policy: when a task needs no more labels.

    Args:
        tau: for numbers, the posterior precision that is enough, on the standardised scale.
        delta: for classes, the negative entropy in bits that is enough; just below 0.
        min_labels, max_labels: the fewest labels that can settle a task, and the most it gets.
    """

    tau: float | None = None
    delta: float | None = None
    min_labels: int = 1
    max_labels: int | None = None

    _dials = ("tau", "delta", "min_labels", "max_labels")

    def __post_init__(self) -> None:
        Constraint(lambda n: n >= 1 and n % 1 == 0, "a whole number, 1 or more").check(
            self, "min_labels"
        )
        if self.tau is not None:
            Constraint(lambda tau: tau > 0, "above 0").check(self, "tau")
        if self.delta is not None:
            Constraint(lambda delta: delta < 0, "below 0").check(self, "delta")
        if self.max_labels is not None:
            Constraint(lambda n: n >= 1 and n % 1 == 0, "a whole number above 0").check(
                self, "max_labels"
            )

    def _reached(self, score: Score, quality: jax.Array, n_labels: jax.Array) -> jax.Array:
        enough = self.tau if score._kind == "continuous" else self.delta
        known = (quality >= (math.inf if enough is None else enough)) & (
            n_labels >= self.min_labels
        )
        return known | (n_labels >= (math.inf if self.max_labels is None else self.max_labels))
