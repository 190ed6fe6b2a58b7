"""Raykar et al.'s learning from crowds (JMLR 2010): a predictor learned along with the workers.

Both models take standardised features, and without any they learn only an intercept.
`Fit.predict` applies them to new tasks.
"""

from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from crowdjax.core.arrays import Axes
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import (
    Positive,
)
from crowdjax.models.confusion.program import DawidSkene

# As wide as half the standardised scale; in log odds, it allows a class as rare as 1 in 400.
INTERCEPT_SD = 3.0


def _linear(data: ModelData, weight_sd: float, outputs: tuple[int, ...]) -> jax.Array:
    intercept = sample("intercept", dist.Normal(0.0, INTERCEPT_SD).expand(outputs).to_event())
    if data.features is None:
        return intercept
    prior = dist.Normal(0.0, weight_sd).expand((data.features.shape[1], *outputs))
    return jnp.asarray(intercept + data.features @ sample("weights", prior.to_event()))


@register
@dataclass(frozen=True, kw_only=True)
class Classifier(DawidSkene):
    """`DawidSkene`, with each task's class drawn from softmax(features @ weights + intercept).

    With two classes this is the paper's logistic regression and two-coin workers.

    Args:
        weight_sd: of the Normal prior on each weight.
        smoothing, trust: as for `DawidSkene`.
    """

    weight_sd: Positive = 1.0
    prevalence_prior: None = field(default=None, init=False, repr=False)  # the intercept's job

    name = "classifier"
    uses = ("features",)
    axes: ClassVar[Axes] = {
        "confusion": ("class", "answer"),
        "intercept": ("class",),
        "weights": ("feature", "class"),
    }

    def _truth(self, data: ModelData) -> jax.Array:
        logits = _linear(data, self.weight_sd, (data.n_classes,))
        with data.task_plate:
            return sample("truth", dist.Categorical(logits=logits))


@register
@dataclass(frozen=True, kw_only=True)
class Regressor(Model):
    """truth ~ Normal(features @ weights + intercept, 1/τ), and label ~ Normal(truth, 1/λ).

    In the paper the truth is the regression itself. Here it may stray, by an amount that is
    learned, so poor features do not overrule good labels. `map` is EM with the truths integrated
    out.

    Args:
        weight_sd: of the Normal prior on each weight.
        precision_shape, precision_rate: the Gamma prior on τ and on each worker's λ.
    """

    weight_sd: Positive = 1.0
    precision_shape: Positive = 2.0
    precision_rate: Positive = 0.5

    name = "regressor"
    uses = ("features",)
    axes: ClassVar[Axes] = {"weights": ("feature",)}

    def __call__(self, data: ModelData) -> None:
        expected = _linear(data, self.weight_sd, ())
        truth_precision = sample("truth_precision", self.precision_prior())
        with data.worker_plate:
            noise = 1 / jnp.sqrt(sample("precision", self.precision_prior()))
        with data.task_plate:
            truth = sample("truth", dist.Normal(expected, 1 / jnp.sqrt(truth_precision)))
        with data.label_plate:
            sample("label", dist.Normal(truth[data.task], noise[data.worker]), obs=data.label)

    def precision_prior(self) -> dist.Distribution:
        return dist.Gamma(self.precision_shape, self.precision_rate)
