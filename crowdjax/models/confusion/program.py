"""Models for classes in which a worker is a confusion matrix, or a special case of one."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr

from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Axes, Scalar, Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Gather, Model, alone
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Constraint, NonNegative, Positive, PositivePair
from crowdjax.errors import ModelError

Whole = Annotated[int, Constraint(lambda n: isinstance(n, int) and n > 0, "a whole number above 0")]
PrevalencePrior = float | tuple[float, ...] | Literal["vote"] | None


@dataclass(frozen=True, kw_only=True)
class ClassModel(Model):
    """A task's class is drawn from the prevalence, which is learned or held even."""

    prevalence_prior: PrevalencePrior = 1.0

    kind = "categorical"
    axes: ClassVar[Axes] = {"prevalence": ("class",), "confusion": ("class", "answer")}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prevalence_prior not in (None, "vote"):
            size, wanted = np.size(self.prevalence_prior), "above 0, 'vote' or None"
            Constraint(lambda x: 0 < x < np.inf, wanted, size).check(self, "prevalence_prior")

    def bind(self, data: Annotations, gather: Gather = alone) -> Self:
        if self.prevalence_prior != "vote" or data.classes is None:
            return self
        share = 1 / np.bincount(data.task)[data.task]
        totals = np.sum(gather(np.bincount(data.label, share, len(data.classes)).tolist()), axis=0)
        return replace(self, prevalence_prior=tuple((1 + totals).round(6).tolist()))

    def prevalence_concentration(self, n_classes: int) -> np.ndarray | None:
        """The Dirichlet prior on the prevalence.

        Args:
            n_classes: how many classes there are.

        Returns:
            Its concentrations, shape (n_classes,); or None if the prevalence is held even.
        """
        prior = 1.0 if self.prevalence_prior == "vote" else self.prevalence_prior  # no labels yet
        if isinstance(prior, tuple) and len(prior) != n_classes:
            raise ModelError(f"prevalence_prior has {len(prior)} values for {n_classes} classes.")
        return None if prior is None else np.full(n_classes, prior, dtype=float)

    def _truth(self, data: ModelData) -> jax.Array:
        prevalence = jnp.full(data.n_classes, 1 / data.n_classes)
        if (prior := self.prevalence_concentration(data.n_classes)) is not None:
            prevalence = sample("prevalence", dist.Dirichlet(jnp.asarray(prior)))
        with data.task_plate:
            return sample("truth", dist.Categorical(prevalence))


def right_or_any_other(data: ModelData, truth: jax.Array, log_odds: Scalar) -> dist.Distribution:
    """A label that is its task's truth at these odds, and otherwise any other class evenly."""
    lead = jnp.asarray(log_odds + np.log(data.n_classes - 1))[..., None]
    return dist.Categorical(logits=lead * jax.nn.one_hot(truth[data.task], data.n_classes))


def probit(z: jax.Array) -> dist.Distribution:
    """1 with probability Φ(z), by way of logs, which keep the tails."""
    return dist.Bernoulli(logits=log_ndtr(z) - log_ndtr(-z))


@register
@dataclass(frozen=True, kw_only=True)
class OneCoin(ClassModel):
    """A worker is right with probability θ, and otherwise gives any other class evenly.

    The variational model of Raykar and Agrawal (AISTATS 2014), for any number of classes.

    Args:
        accuracy_prior: θ ~ Beta(a, b).
        prevalence_prior: the concentration of a Dirichlet on the prevalence: one number, one for
            each class, or "vote" for 1 plus each class's total share of the tasks' votes. None
            holds the classes equally likely, as the paper does.
    """

    accuracy_prior: PositivePair = (2.0, 1.0)
    prevalence_prior: PrevalencePrior = None

    name = "one-coin"
    default_method = "vb"

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            accuracy = sample("accuracy", dist.Beta(*self.accuracy_prior))
        truth, log_odds = self._truth(data), jax.scipy.special.logit(accuracy)
        with data.label_plate:
            sample("label", right_or_any_other(data, truth, log_odds[data.worker]), obs=data.label)

    def confusion(self, values: Values, n_classes: int) -> np.ndarray:
        accuracy = values["accuracy"][:, None, None]
        return np.where(np.eye(n_classes), accuracy, (1 - accuracy) / (n_classes - 1))


@register
@dataclass(frozen=True, kw_only=True)
class TwoCoin(ClassModel):
    """A worker has a sensitivity and a specificity (Raykar et al., JMLR 2010), fitted by EM.

    The positive class is the second of the two. The flat default priors give maximum likelihood.

    Args:
        sensitivity_prior, specificity_prior: the parameters of a Beta for each.
        prevalence_prior: as for `OneCoin`.
    """

    sensitivity_prior: PositivePair = (1.0, 1.0)
    specificity_prior: PositivePair = (1.0, 1.0)

    name = "two-coin"
    binary = True

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            sensitivity = sample("sensitivity", dist.Beta(*self.sensitivity_prior))
            specificity = sample("specificity", dist.Beta(*self.specificity_prior))
        positive = self._truth(data)[data.task] == 1
        with data.label_plate:
            yes = jnp.where(positive, sensitivity[data.worker], 1 - specificity[data.worker])
            sample("label", dist.Bernoulli(yes), obs=data.label)

    def confusion_prior(self, n_classes: int) -> np.ndarray:
        """The Dirichlet prior on each row of a worker's confusion matrix.

        Args:
            n_classes: how many classes there are.

        Returns:
            Its concentrations, truth by label, shape (n_classes, n_classes).
        """
        return np.array([self.specificity_prior, self.sensitivity_prior[::-1]], dtype=float)

    def confusion(self, values: Values, n_classes: int) -> np.ndarray:
        right = np.stack([values["specificity"], values["sensitivity"]], axis=1)[..., None]
        return np.where(np.eye(2), right, 1 - right)


@register
@dataclass(frozen=True, kw_only=True)
class DawidSkene(ClassModel):
    """A worker has a whole confusion matrix (Dawid and Skene, Applied Statistics 1979).

    Each row has the prior Dirichlet(1 + pseudo-counts), so EM adds just those counts. The paper
    has none: `DawidSkene(smoothing=0)`.

    Args:
        smoothing: the pseudo-count of each wrong answer.
        trust: how many times larger the right answer's pseudo-count is. It is what makes a new
            worker's first label count.
        prevalence_prior: as for `OneCoin`.
    """

    smoothing: NonNegative = 0.1
    trust: NonNegative = 10.0

    name = "dawid-skene"

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            # In JAX, so that tracing a model too large for memory allocates nothing.
            prior = jnp.where(jnp.eye(data.n_classes), *self._row_prior())
            confusion = sample("confusion", dist.Dirichlet(prior).to_event(1))
        truth = self._truth(data)
        with data.label_plate:
            sample("label", dist.Categorical(confusion[data.worker, truth[data.task]]), data.label)

    def _row_prior(self) -> tuple[float, float]:
        return 1.0 + self.smoothing * self.trust, 1.0 + self.smoothing

    def confusion_prior(self, n_classes: int) -> np.ndarray:
        """The Dirichlet prior on each row of a worker's confusion matrix.

        Args:
            n_classes: how many classes there are.

        Returns:
            Its concentrations, truth by label, shape (n_classes, n_classes).
        """
        return np.where(np.eye(n_classes), *self._row_prior())

    def confusion(self, values: Values, n_classes: int) -> np.ndarray:
        return np.asarray(values["confusion"])


@register
@dataclass(frozen=True, kw_only=True)
class EBCC(ClassModel):
    """Enhanced Bayesian classifier combination (Li, Rubinstein and Cohn, ICML 2019).

    Each class has subtypes, and a worker has a confusion row for each. Workers who stumble on the
    same subtype err together, so their agreement counts for less. Subtypes have no fixed order, so
    their own draws do not agree between chains; the classes' do.

    Args:
        n_subtypes: how many each class has.
        subtype_prior: the concentration of the Dirichlet on a class's mix of subtypes.
        row_prior: a confusion row's concentration on the right answer, and on each wrong one.
        n_starts: `vb` reports the best bound of this many random starts.
        prevalence_prior: as for `OneCoin`.
    """

    n_subtypes: Whole = 10
    subtype_prior: Positive = 0.1
    row_prior: PositivePair = (4.0, 1.0)
    n_starts: Whole = 5
    prevalence_prior: PrevalencePrior = "vote"

    name = "ebcc"
    default_method = "vb"
    unsuited = ("map",)
    axes: ClassVar[Axes] = {
        "prevalence": ("class",),
        "mix": ("class", "subtype_index"),
        "confusion": ("class", "subtype_index", "answer"),
    }

    def __call__(self, data: ModelData) -> None:
        even = jnp.full((data.n_classes, self.n_subtypes), float(self.subtype_prior))
        mix = sample("mix", dist.Dirichlet(even).to_event(1))
        with data.worker_plate:
            right, wrong = map(float, self.row_prior)
            rows = jnp.where(jnp.eye(data.n_classes), right, wrong)
            prior = jnp.repeat(rows[:, None], self.n_subtypes, axis=1)
            confusion = sample("confusion", dist.Dirichlet(prior).to_event(2))
        truth = self._truth(data)
        with data.task_plate:
            subtype = sample("subtype", dist.Categorical(mix[truth]))
        with data.label_plate:
            row = confusion[data.worker, truth[data.task], subtype[data.task]]
            sample("label", dist.Categorical(row), obs=data.label)

    def confusion_prior(self, n_classes: int) -> np.ndarray:
        """The Dirichlet prior on each row of a worker's confusion matrix.

        Args:
            n_classes: how many classes there are.

        Returns:
            Its concentrations, truth by label, shape (n_classes, n_classes).
        """
        return np.where(np.eye(n_classes), *map(float, self.row_prior))

    def confusion(self, values: Values, n_classes: int) -> np.ndarray:
        return np.asarray(np.einsum("cm,wcma->wca", values["mix"], values["confusion"]))

    def task_columns(self, values: Values) -> Values:
        return {"subtype": None}  # the mean of an arbitrary index says nothing
