"""Kara's models for continuous labels, and Raykar's as their simplest case.

Kara, Genc, Aran and Akarun, "Modeling annotator behaviors for crowd labeling", Neurocomputing 160
(2015). A label is Normal about a line in the truth x, which is uniform on [-3, 3]:

    model    mean          variance
    raykar   x             1/λ
    m-ah     a x           1/λ
    m-sh     a w x         1/λ
    m-abs    a (w x + b)   1/λ
    m-cbs    a w (x + b)   w²/λ

A worker has a precision λ, a sign a (-1 if adverse), an opinion scale w and a bias b.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from crowdjax.core.arrays import Array, Scalar, Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Finite, Positive
from crowdjax.core.units import HALF_RANGE

SMALLEST_SCALE = 1e-3
"""The likelihood treats a smaller w as this. The paper has no such bound, but without one m-cbs
has neither a mode nor a proper posterior for a worker who always answers the midpoint."""


class Worker(NamedTuple):
    """λ, a, w and b, for every worker."""

    precision: Array
    sign: Scalar = 1.0
    scale: Scalar = 1.0
    bias: Scalar = 0.0

    def bounded(self) -> "Worker":
        """As the likelihood sees them, with w at least `SMALLEST_SCALE`."""
        return self._replace(scale=jnp.maximum(self.scale, SMALLEST_SCALE))


class Line(NamedTuple):
    """label ~ Normal(slope * truth + intercept, 1 / precision), for every worker."""

    slope: Array
    intercept: Array
    precision: Array

    @property
    def information(self) -> Array:
        """The Fisher information of a label about its truth."""
        return self.precision * self.slope**2


@dataclass(frozen=True, kw_only=True)
class KaraModel(Model):
    """The one program behind the five models. Each says which of a, w and b it has.

    Args:
        precision_shape: the shape of λ's Gamma prior.
        precision_rate: its rate.
    """

    precision_shape: Positive = 1.2
    precision_rate: Positive = 0.9

    observed_range = True
    # Whether w and b act on the worker's opinion, noise included, or only on its mean.
    scales_noise: ClassVar[bool] = False

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            worker = Worker(sample("precision", self.precision_prior()))
            if isinstance(self, MAH):
                worker = worker._replace(sign=1 - 2 * sample("adverse", dist.Bernoulli(0.5)))
                numpyro.deterministic("sign", worker.sign)
            if isinstance(self, MSH):
                worker = worker._replace(scale=sample("scale", self.scale_prior())).bounded()
            if isinstance(self, MABS):
                worker = worker._replace(bias=sample("bias", self.bias_prior()))
        with data.task_plate:
            truth = sample("truth", dist.Uniform(-HALF_RANGE, HALF_RANGE))
        slope, intercept, precision = (part[data.worker] for part in self.line(worker))
        with data.label_plate:
            mean = slope * truth[data.task] + intercept
            sample("label", dist.Normal(mean, 1 / jnp.sqrt(precision)), obs=data.label)

    def precision_prior(self) -> dist.Distribution:
        """The prior of each worker's λ."""
        return dist.Gamma(self.precision_shape, self.precision_rate)

    def line(self, worker: Worker) -> Line:
        """The distribution of each worker's labels given the truth.

        Args:
            worker: λ, a, w and b, each of shape (n_workers,) or one number for all.

        Returns:
            The slope, the intercept and the precision, each of shape (n_workers,).
        """
        precision, sign, scale, bias = worker
        gain = scale if self.scales_noise else 1.0
        zero = 0 * precision  # gives the absent parameters a value for each worker
        return Line(zero + sign * scale, zero + sign * gain * bias, precision / gain**2)

    def worker_score(self, worker: Worker) -> Array:
        """S_A: the mass along the worker's line, over the part of the scale that it reaches.

        Args:
            worker: as for `line`.

        Returns:
            The scores, shape (n_workers,). Higher is better.
        """
        slope, intercept, precision = self.line(worker)
        ends = (worker.sign * (slope * end + intercept) for end in (-HALF_RANGE, HALF_RANGE))
        low, high = (end.clip(-HALF_RANGE, HALF_RANGE) for end in ends)
        return (precision * (1 + slope**-2) / (2 * math.pi)) ** 0.5 * (high - low)

    def worker_columns(self, values: Values) -> Values:
        one = np.ones_like(values["precision"])
        sign = np.where(values.get("adverse", 0 * one) > 0.5, -1, 1)
        scale = np.maximum(values.get("scale", one), SMALLEST_SCALE)
        worker = Worker(values["precision"], sign, scale, values.get("bias", 0 * one))
        return worker._asdict() | {"kara_score": self.worker_score(worker)}


@register
@dataclass(frozen=True, kw_only=True)
class Raykar(KaraModel):
    """Raykar et al. (JMLR 2010): y ~ Normal(x, 1/λ), with Kara's prior on λ."""

    name = "raykar"


@register
@dataclass(frozen=True, kw_only=True)
class MAH(KaraModel):
    """Adversary handling: y ~ Normal(a x, 1/λ), with a = ±1 evenly."""

    name = "m-ah"

    def orient(self, values: Values) -> Values:
        """(x, a, b) and (-x, -a, -b) fit equally well: report the one where most have a = +1."""
        sign = 1 - 2 * values["adverse"]
        votes, weight = (np.sum(sign * w, axis=-1, keepdims=True) for w in (1, values["precision"]))
        flip = np.where(votes == 0, weight, votes) < 0  # the more precise half settles a tie
        mirrored = {name: -values[name] for name in values.keys() & {"truth", "sign", "bias"}}
        mirrored["adverse"] = 1 - values["adverse"]
        return values | {name: np.where(flip, new, values[name]) for name, new in mirrored.items()}


@register
@dataclass(frozen=True, kw_only=True)
class MSH(MAH):
    """Scale handling: y ~ Normal(a w x, 1/λ).

    Args:
        scale_strength: β in w ~ Gamma(β + 1, β), whose mode is 1. Kara used 40 for ages and
            40,000 for head poses.
    """

    scale_strength: Positive = 40.0

    name = "m-sh"

    def scale_prior(self) -> dist.Distribution:
        """The prior of each worker's w."""
        return dist.Gamma(self.scale_strength + 1.0, self.scale_strength)


@register
@dataclass(frozen=True, kw_only=True)
class MABS(MSH):
    """Annotation bias sensitive: y ~ Normal(a (w x + b), 1/λ).

    Args:
        bias_mean, bias_sd: b ~ Normal(mean, sd), on the [-3, 3] scale. A mean other than 0 removes
            a bias that the whole crowd shares.
    """

    bias_mean: Finite = 0.0
    bias_sd: Positive = 0.05

    name = "m-abs"

    def bias_prior(self) -> dist.Distribution:
        """The prior of each worker's b."""
        return dist.Normal(self.bias_mean, self.bias_sd)

    def orient(self, values: Values) -> Values:
        return values if self.bias_mean else super().orient(values)


@register
@dataclass(frozen=True, kw_only=True)
class MCBS(MABS):
    """Consensus bias sensitive: y ~ Normal(a w (x + b), w²/λ).

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("m-cbs", n_tasks=50, n_workers=8, labels_per_task=5)
        >>> cj.fit(crowd.data, cj.models.MCBS(bias_sd=0.5)).converged
        True
    """

    name = "m-cbs"
    scales_noise = True


def worker_sites(model: KaraModel) -> list[str]:
    """The fields of `Worker` that are sites of this model."""
    families = {"precision": KaraModel, "sign": MAH, "scale": MSH, "bias": MABS}
    return [name for name, family in families.items() if isinstance(model, family)]
