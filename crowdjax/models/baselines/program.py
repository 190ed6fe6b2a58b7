"""The mean and the median, as the models under which they are the best estimates.

Stating them as programs lets them be simulated from, and ranked beside any other model.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpyro.distributions as dist

from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.units import HALF_RANGE


@dataclass(frozen=True, kw_only=True)
class Average(Model):
    """Every worker has the same noise and no bias."""

    unsuited = ("svi", "nuts")
    _noise: ClassVar[type[dist.Normal | dist.Laplace]]

    def __call__(self, data: ModelData) -> None:
        # The estimates ignore these priors; they serve simulation.
        noise = sample("noise", dist.Gamma(4.0, 4.0))
        with data.task_plate:
            truth = sample("truth", dist.Normal(0.0, HALF_RANGE / 2))
        with data.label_plate:
            sample("label", self._noise(truth[data.task], noise), obs=data.label)


@register
@dataclass(frozen=True, kw_only=True)
class Mean(Average):
    """The mean of each task's labels, with its standard error."""

    name = "mean"
    _noise = dist.Normal


@register
@dataclass(frozen=True, kw_only=True)
class Median(Average):
    """The median of each task's labels, with its standard error under Normal noise."""

    name = "median"
    _noise = dist.Laplace
