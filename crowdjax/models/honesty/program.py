"""A worker either reports the truth with noise, or answers at random."""

import math
from dataclasses import dataclass
from typing import Annotated

import jax.numpy as jnp
import numpyro.distributions as dist

from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Constraint
from crowdjax.core.units import HALF_RANGE

Noise = Annotated[float, Constraint(lambda noise: 0.1 <= noise < math.inf, "0.1 or more")]
"""The sd of an honest label. The grid of truths has steps of 0.125, and cannot resolve less."""

HONESTY_PRIOR = (4.0, 1.0)
"""A judgement: a new worker is trusted four times in five, and five labels weigh as much."""


@register
@dataclass(frozen=True, kw_only=True)
class HonestyMixture(Model):
    """A label is the truth plus Normal noise with its worker's own probability, and else uniform.

    Welinder and Perona, "Online crowdsourcing: rating annotators and obtaining cost-effective
    labels", CVPR Workshops 2010. The score `Honesty` reads this model's belief.

    Args:
        noise: the sd of an honest label, on the scale from -3 to 3.
    """

    noise: Noise = 0.6

    name = "honesty"
    default_method = "em"
    observed_range = True

    def __call__(self, data: ModelData) -> None:
        scale = dist.Uniform(-HALF_RANGE, HALF_RANGE, validate_args=False)
        with data.worker_plate:
            honesty = sample("honesty", dist.Beta(*HONESTY_PRIOR))
        with data.task_plate:
            truth = sample("truth", scale)
        with data.label_plate:
            which = dist.Categorical(jnp.stack([honesty, 1 - honesty], axis=-1)[data.worker])
            answers = [dist.Normal(truth[data.task], self.noise), scale.expand([data.n_labels])]
            either = dist.MixtureGeneral(which, answers, support=dist.constraints.real)
            sample("label", either, obs=data.label)
