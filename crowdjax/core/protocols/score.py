"""`Score`: what a label would be worth, given a `Belief` that a model's algorithm keeps.

Scores and warm starts are pure functions of padded arrays, so the same code runs inside a replay's
compiled loop and behind a live campaign.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, Scalar, Values
from crowdjax.core.information import negative_entropy
from crowdjax.core.protocols.algorithm import Algorithm
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import Extension
from crowdjax.core.protocols.settings import Configured

if TYPE_CHECKING:
    from crowdjax.core.solution import Solution


class Sizes(NamedTuple):
    """Array lengths, padding included. `width` counts the classes or the attributes."""

    n_tasks: int
    n_workers: int
    n_labels: int
    width: int


class Evidence(NamedTuple):
    """The labels so far, in a buffer with spare slots. A warm start sees no others.

    Attributes:
        task: each label's task, shape (n_labels,).
        worker: each label's worker, shape (n_labels,).
        label: class indices, shape (n_labels,); or standardised numbers with NaN where one is
            missing, shape (n_labels, n_attributes).
        weight: 1 for a label and 0 for a spare slot, shape (n_labels,).
        time: each label's time, or None.
        task_labels: how many labels each task has, shape (n_tasks,).
        worker_labels: how many each worker has given, shape (n_workers,).
        gold: each task's known truth or NaN, as labels are: shape (n_tasks,), or with several
            attributes (n_tasks, n_attributes). None if there is no gold.
    """

    task: jax.Array
    worker: jax.Array
    label: jax.Array
    weight: jax.Array
    time: jax.Array | None
    task_labels: jax.Array
    worker_labels: jax.Array
    gold: jax.Array | None = None

    def by_task(self, terms: jax.Array) -> jax.Array:
        """Sum over each task's labels, leaving out spare slots.

        Args:
            terms: shape (n_labels, ...).

        Returns:
            The sums, shape (n_tasks, ...).
        """
        return self._sum(terms, self.task, len(self.task_labels))

    def by_worker(self, terms: jax.Array) -> jax.Array:
        """Sum over each worker's labels, leaving out spare slots.

        Args:
            terms: shape (n_labels, ...).

        Returns:
            The sums, shape (n_workers, ...).
        """
        return self._sum(terms, self.worker, len(self.worker_labels))

    def _sum(self, terms: jax.Array, owner: jax.Array, n: int) -> jax.Array:
        return jax.ops.segment_sum((self.weight * terms.T).T, owner, n, mode="promise_in_bounds")

    def typical(self, of_workers: Array, prior: Scalar) -> jax.Array:
        """Average a value by worker over the labels, as for `Belief.shared["typical"]`.

        Args:
            of_workers: shape (n_workers,) or (n_workers, k).
            prior: the value of one further label, which defines the mean where there are none.

        Returns:
            The mean, shape () or (k,).
        """
        return (self.worker_labels @ of_workers + prior) / (self.worker_labels.sum() + 1)


class Belief(NamedTuple):
    """What a model makes of the labels so far, as dicts of arrays on the model's own scale.

    After a refit, each site of the program is here under its own name, at its posterior mean or
    mode. A `WarmStart` says in its docstring what it keeps. Both keep the entries named below.

    Attributes:
        tasks: a row for each task. For a discrete truth, `probabilities` has shape (n_tasks,
            n_classes). For any other, `consensus` has shape (n_tasks, n_attributes), and
            `precision`, which is 1 over its posterior variance, has shape (n_tasks,).
        workers: a row for each worker. `score` ranks them, best highest. `verdict` is optional:
            1 for a worker shown to be good, -1 for one shown to be bad, and else 0.
        shared: everything else. `typical` is the log odds, or the precision, that a typical label
            adds to its task.
        labels: a row for each label, for a warm start's own use.
    """

    tasks: Values
    workers: Values
    shared: Values
    labels: Values

    @property
    def discrete(self) -> bool:
        """Whether a truth is one of some classes."""
        return "probabilities" in self.tasks

    @property
    def consensus(self) -> Array:
        """The tasks' `probabilities` if they have them, and else their `consensus`."""
        return self.tasks["probabilities" if self.discrete else "consensus"]

    def updated(self, **entries: Values) -> "Belief":
        """Set some entries, as in `belief.updated(workers={"score": score})`.

        Args:
            **entries: for any of `tasks`, `workers`, `shared` and `labels`, new arrays by name.

        Returns:
            A copy, which keeps the other entries.
        """
        return self._replace(**{part: getattr(self, part) | new for part, new in entries.items()})


class WarmStart(Algorithm):
    """An algorithm that can carry a `Belief` forward as labels arrive, inside compiled code.

    List "warm_start" in `supports`. A model with no such algorithm is refitted instead.

    Attributes:
        sweeps: how many sweeps follow each purchase in a replay. More track the fit more closely,
            and cost time in proportion. A campaign sweeps until the belief stands still.
        several_attributes: whether it takes labels with more than one attribute.
    """

    sweeps: ClassVar[int] = 3
    several_attributes: ClassVar[bool] = False

    def prior_belief(self, sizes: Sizes, /) -> Belief:
        """The belief before any label.

        Args:
            sizes: the lengths that its arrays must have.

        Returns:
            A belief in NumPy arrays. Every later one has the same entries and shapes.
        """
        raise NotImplementedError

    def restart(self, belief: Belief, workers: Array, /) -> Belief:
        """Before the sweeps, reset whatever should not carry over. By default nothing.

        Args:
            belief: from the earlier labels.
            workers: those with new labels, a mask of shape (n_workers,).

        Returns:
            The belief to sweep from.
        """
        return belief

    def sweep(self, belief: Belief, evidence: Evidence, /) -> Belief:
        """One round of the model's updates, in JAX.

        Args:
            belief: the last one.
            evidence: all the labels so far.

        Returns:
            The next belief, of the same shapes.
        """
        raise NotImplementedError

    def summarise(self, belief: Belief, evidence: Evidence, /) -> Belief:
        """After the sweeps, work out what only a policy needs, such as each worker's `score`.

        Args:
            belief: from the last sweep.
            evidence: all the labels so far.

        Returns:
            The belief that scores read, of the same shapes.
        """
        return belief

    def absorb(
        self, belief: Belief, task: np.ndarray, worker: np.ndarray, label: np.ndarray, /
    ) -> Belief | None:
        """Take in a few new labels without a sweep over the old, so that a large campaign is quick.

        It runs in NumPy, and may be approximate, as sweeps follow once the labels have grown by 1%.

        Args:
            belief: from the earlier labels. Do not change its arrays.
            task, worker, label: of the new labels, as in `Evidence`.

        Returns:
            The next belief; or None, which is the default, to have it swept instead.
        """
        return None


@dataclass(frozen=True)
class Score(Configured, Extension):
    """What a label from one worker on one task would be worth. It is the first part of a policy.

    Subclass it as a frozen dataclass whose fields are its settings, and write `gain`. Once it is
    registered, its `name` is a policy, and a campaign's file can hold it.

    Attributes:
        models: the models whose belief it reads. The first is used unless the campaign has one of
            the others. Under the policy `auto`, a model is scored by the first registered score
            that lists it. A score that lists none reads a refit of the campaign's model.
        cost: about how many numbers `gain` holds at once. Dearer pairs are scored fewer at a time.
        tests_workers: whether `gain` counts what a label tells of its worker. Only then can a label
            of a gold task be worth its price.

    Example:
        >>> import crowdjax as cj
        >>> from dataclasses import dataclass
        >>> @cj.register
        ... @dataclass(frozen=True)
        ... class Disputed(Score):
        ...     name = "disputed"
        ...     models = (cj.models.OneCoin,)
        ...
        ...     def gain(self, belief, task, worker):
        ...         wrong = 1 - belief.tasks["probabilities"][task].max()
        ...         return wrong * belief.workers["accuracy"][worker]
        >>> len(cj.Campaign(range(5), ["ann", "bo"], classes=[0, 1], policy="disputed").ask(3))
        3
    """

    models: ClassVar[tuple[type[Model], ...]] = ()
    cost: ClassVar[int] = 1
    tests_workers: ClassVar[bool] = False
    _built_in = ("crowdjax.active",)

    def gain(self, belief: Belief, task: jax.Array, worker: jax.Array, /) -> jax.Array:
        """What one label is expected to be worth, in JAX. The built-in scores give bits.

        Args:
            belief: what the model makes of the labels so far.
            task: one index into the arrays of `belief.tasks`.
            worker: one index into the arrays of `belief.workers`.

        Returns:
            One number. Higher is better.
        """
        raise NotImplementedError

    def quality(self, belief: Belief, task: jax.Array, pending: jax.Array, /) -> jax.Array:
        """How well a task would be known if `pending` typical labels agreed with its consensus.

        Args:
            belief: what the model makes of the labels so far.
            task: one index into the arrays of `belief.tasks`.
            pending: how many of its labels are on their way.

        Returns:
            One number, for the stopping rule: a negative entropy in bits for a discrete truth,
            and else a precision.
        """
        support: jax.Array = pending * belief.shared["typical"]
        if not belief.discrete:
            return jnp.add(belief.tasks["precision"][task], support)
        probabilities = belief.tasks["probabilities"][task]
        top = jnp.arange(len(probabilities)) == probabilities.argmax()
        mass = probabilities * jnp.where(top, 1, jnp.exp(-support))
        return jnp.asarray(negative_entropy(mass / mass.sum()))

    @property
    def kind(self) -> str | None:
        """The kind of label that it takes, or None if it takes several."""
        kinds = {model.kind for model in self.models}
        return kinds.pop() if len(kinds) == 1 else None

    def bind(self, kind: str, model: Model | None, /) -> tuple["Score", Model | None]:
        """Choose whose belief to read.

        Args:
            kind: the name of the labels' kind.
            model: the campaign's or the replay's, or None for `auto`.

        Returns:
            The score to use, and the model.
        """
        suits = not self.models or isinstance(model, self.models)
        return self, model if suits else self.models[0]()

    def after_refit(
        self, belief: Belief, model: Model, solutions: tuple["Solution", ...], seed: int, /
    ) -> Belief:
        """Add to a refit's belief anything more that `gain` needs of the posterior, such as draws.

        Args:
            belief: the posterior's summaries.
            model: the model that was fitted.
            solutions: one fitted program, or one for each attribute.
            seed: for any draws.

        Returns:
            The belief that `gain` reads.
        """
        return belief
