"""Confusion matrices drawn about a pattern that the crowd shares, for classes and for levels.

A worker's few traits and the crowd's give a matrix of habits, and each row of the worker's own
confusion matrix is Dirichlet about that. So a worker with few labels is judged by a handful of
numbers, and one with many by a whole matrix.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.special import expit

from crowdjax.core.annotations import Kind
from crowdjax.core.arrays import Array, Axes, Values
from crowdjax.core.model_data import ModelData, sample, weighing
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import (
    Positive,
    Probability,
)
from crowdjax.models.confusion.program import ClassModel, PrevalencePrior

_SLIP = 0.02  # the share of an ordinal worker's answers that could be any level


def nearness(n_levels: int, noise: float) -> np.ndarray:
    """Level by answer: log probabilities under logistic noise, which grows beyond 5 levels."""
    gap = np.arange(n_levels - 1) + 0.5 - np.arange(n_levels)[:, None]
    below = expit(gap / (noise * max(n_levels / 5, 1)))
    return np.log((1 - _SLIP) * np.diff(below, prepend=0, append=1) + _SLIP / n_levels)


class Trait(NamedTuple):
    """A Normal site. `mean` may name an earlier one."""

    mean: float | str
    sd: float
    shape: tuple[int, ...] = ()
    by_worker: bool = False


@register
@dataclass(frozen=True, kw_only=True)
class Pooled(ClassModel):
    """A confusion matrix for each worker, drawn toward a few traits.

    The log odds of a worker's habits are the crowd's `mixups`, plus the worker's `skill` for the
    right answer, plus their `leaning` toward each answer.

    Args:
        strength: how many labels of each class a worker's habits count for.
        smoothing: a count added to every cell, so that no answer is thought impossible.
        shared_error: the correlation between workers' errors on a task. The model takes them as
            independent, which real ones are not, so the reported probabilities count n like labels
            as n / (1 + (n - 1) shared_error). Gold adjusts it; 0 gives the plain posterior.
        prevalence_prior: as for `OneCoin`.
    """

    strength: Positive = 40.0
    smoothing: Positive = 0.2
    shared_error: Probability = 0.5
    prevalence_prior: PrevalencePrior = "vote"

    name = "pooled"
    default_method = "vb"
    unsuited = ("map",)
    uses: ClassVar[tuple[str, ...]] = ("groups",)
    weighs = "weight"
    axes: ClassVar[Axes] = {
        **ClassModel.axes,
        "mixups": ("class", "answer"),
        "leaning": ("answer",),
    }

    def __call__(self, data: ModelData) -> None:
        traits: Values = {}
        for name, (mean, sd, shape, by_worker) in self.traits(data.n_classes).items():
            prior = dist.Normal(traits[mean] if isinstance(mean, str) else mean, sd)
            plate: Any = data.worker_plate if by_worker else nullcontext()
            with plate:
                traits[name] = sample(name, prior.expand(shape).to_event(len(shape)))
        n_labels = jnp.bincount(data.worker, data.weight, length=data.n_workers)
        with data.worker_plate:
            confusion = sample(
                "confusion", dist.Dirichlet(self.concentrations(traits, n_labels)).to_event(1)
            )
        truth = self._truth(data)
        with data.label_plate, weighing(data):
            sample("label", dist.Categorical(confusion[data.worker, truth[data.task]]), data.label)

    def traits(self, n_classes: int) -> dict[str, Trait]:
        return {
            "usual_skill": self.usual_skill(n_classes),
            "mixups": Trait(0.0, 0.4, (n_classes, n_classes)),
            "skill": Trait("usual_skill", 1.0, by_worker=True),
            "leaning": Trait(0.0, 0.5, (n_classes,), by_worker=True),
        }

    def concentrations(self, traits: Values, n_labels: Array) -> jax.Array:
        """The Dirichlets' concentrations: worker by true class by label."""
        n = len(traits["mixups"])
        own = traits["skill"][:, None, None] * np.eye(n) + traits["leaning"][:, None]
        habits = jax.nn.softmax(self.nearness(n) + traits["mixups"] + own, axis=-1)
        return jnp.asarray(self.habit_strength(n_labels)[:, None, None] * habits + self.smoothing)

    def usual_skill(self, n_classes: int) -> Trait:
        return Trait(1.5 + float(np.log(n_classes - 1)), 0.7)

    def nearness(self, n_classes: int) -> np.ndarray:
        return np.zeros((n_classes, n_classes))

    def habit_strength(self, n_labels: Array) -> Array:
        return self.strength + 0 * n_labels

    def confusion(self, values: Values, n_classes: int) -> np.ndarray:
        return np.asarray(values["confusion"])

    def worker_columns(self, values: Values) -> Values:
        recall = np.diagonal(values["confusion"], axis1=1, axis2=2)
        share = values.get("prevalence", np.full(recall.shape[1], 1 / recall.shape[1]))
        return {"accuracy": recall @ share, "confusion": None, "leaning": None}


@register
@dataclass(frozen=True, kw_only=True)
class Ordinal(Pooled):
    """`Pooled` for ordinal levels: ordered thresholds, so near misses are the likeliest.

    The levels lie side by side on a line. A worker sees the true level through logistic noise, and
    answers the level between whose thresholds that falls. Those log probabilities are added to the
    traits of `Pooled`. A worker's habits count for their own number of labels more than `strength`,
    which keeps the levels from drifting away from what workers mean by them.

    Args:
        noise: the scale of that noise in levels, where there are up to 5; it grows with more.
            The other settings are as for `Pooled`.
    """

    noise: Positive = 0.6
    shared_error: Probability = 0.2

    name = "ordinal"
    kind: ClassVar[Kind] = "ordinal"

    def usual_skill(self, n_classes: int) -> Trait:
        return Trait(0.3, 0.4)

    def nearness(self, n_classes: int) -> np.ndarray:
        return nearness(n_classes, self.noise)

    def habit_strength(self, n_labels: Array) -> Array:
        return self.strength + n_labels
