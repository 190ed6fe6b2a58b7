"""Yes-or-no labels in Kara's model of numbers."""

from dataclasses import dataclass

import numpyro.distributions as dist

from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Positive
from crowdjax.models.confusion.program import probit


@register
@dataclass(frozen=True, kw_only=True)
class MBinary(Model):
    """A task's truth is a degree, and a worker says yes if their m-cbs opinion of it is above 0.

    The worker's scale cancels, which leaves P(yes) = Φ(√λ (x + b)). The consensus is the share of
    the crowd that would give the second of the two levels.

    Args:
        precision_shape, precision_rate: λ ~ Gamma(shape, rate).
        bias_sd: b ~ Normal(0, sd), where the truth x is Normal(0, 1).
    """

    precision_shape: Positive = 2.0
    precision_rate: Positive = 0.9
    bias_sd: Positive = 0.5

    name = "m-binary"
    kind = "ordinal"
    default_method = "svi"
    unsuited = ("map",)
    binary = True

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            precision = sample("precision", dist.Gamma(self.precision_shape, self.precision_rate))
            bias = sample("bias", dist.Normal(0.0, self.bias_sd))
        with data.task_plate:
            truth = sample("truth", dist.Normal(0.0, 1.0))
        with data.label_plate:
            z = (precision**0.5)[data.worker] * (truth[data.task] + bias[data.worker])
            sample("label", probit(z), obs=data.label)
