"""The default for numbers: tasks as fixed effects, crossed with workers as random effects.

    label = centre + scale × (truth - centre) + bias + noise / sqrt(precision × ease)

Nothing is assumed of the truths, so a worker is judged only against other labels of the same tasks,
whoever was given which. The spreads of bias, of scale and of ease are all learned. Where the
labels show no differences they shrink to nothing, and the answer is the mean.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.ops import segment_sum
from numpyro.distributions import constraints

from crowdjax.core.arrays import Array, PyTree, Scalar, Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import (
    Constraint,
    Positive,
    Share,
)
from crowdjax.core.solution import Solution
from crowdjax.kinds.inputs import model_data
from crowdjax.models.crossed import ridge

# A worker is honest, adverse or a spammer. An honest one's two sds are learned; here they are NaN.
SCALE_MEANS = np.array([1.0, -1.0, 0.0])
SCALE_SDS = np.array([np.nan, 0.2, 0.01])
BIAS_SDS = np.array([np.nan, 1.0, 1.0])

MOST_SCALE_SD = 0.21
"""Well beyond this an honest worker's scale could be 0, and the kinds of worker would blur."""

WILD_SHARE, WILD_SCALE = 1e-4, 3.0
"""A wild label ignores its task: it is Cauchy about the centre. So few are expected that only a
label about 7 sds out is taken for one, which spares the long tail of honest, skewed answers."""

LEAST_EASE_LIKENESS, EASE_LIKENESS_PRIOR = 1.1, dist.LogNormal(math.log(8.0), 1.5)
"""A task's ease is Gamma(k, k), where k is their sum. Above 1, the noise has a finite variance."""

NOISE_SHAPE = 1.5
"""The usual variance of the noise is Gamma at this shape, and a rate of 1."""

_PILE = 1 / 3  # of the labels
_AT_END = 0.01  # or a task whose labels are all 0 would be reported well above 0
_LEAST_ROUNDING = 1e-14  # a variance, at which float64 still keeps the sums apart


def centre_of(
    data: ModelData, weight: Array, total: Callable[[PyTree], PyTree] = lambda sums: sums
) -> Array:
    """The point about which workers' scales turn: the mean label, or an end where labels pile up.

    Workers who differ in scale still agree that nothing is 0, so their lines must meet there.
    `total` adds sums over shards.
    """
    xp = weight.__array_namespace__()
    low, high = (-np.inf, np.inf) if data.bounds is None else data.bounds
    terms = data.label.clip(-3, 3), data.label <= low, data.label >= high
    sums = total(xp.stack([*(weight @ term for term in terms), weight.sum()]))
    mean, at_low, at_high = sums[:3] / (sums[3] + 1e-12)
    end = xp.where(at_low >= at_high, low, high)
    return xp.where(xp.maximum(at_low, at_high) > _PILE, end, mean)


def rounding(label: Array, resolution: Scalar | None, bounds: Array | None) -> Any:
    """By label, the variance of its rounding. One at the floor or the ceiling is nearly exact."""
    variance = (0.0 if resolution is None else resolution) ** 2 / 12
    if bounds is not None:
        at_end = (label <= bounds[0]) | (label >= bounds[1])
        variance = jnp.where(at_end, _AT_END * variance, variance)
    return variance + _LEAST_ROUNDING


def log_tame_peak(freedom: float) -> float:
    """The log density of a label that is not wild, at a precision of 1 and with no error."""
    constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    return constant + math.log1p(-WILD_SHARE) - math.log(freedom * math.pi) / 2


def wild_density(centred: Array) -> Array:
    """The density of a wild label, at this distance from the centre."""
    return WILD_SHARE * WILD_SCALE / math.pi / (WILD_SCALE**2 + centred**2)


class Noise(dist.Distribution):
    """Student's t, or rarely a wild value.

    `rounding` is added to every squared error, so that labels which agree exactly cannot have an
    infinite density.
    """

    support = constraints.real
    pytree_data_fields = ("mean_label", "precision", "rounding", "centre")
    pytree_aux_fields = ("freedom",)

    def __init__(
        self, freedom: float, mean: Array, precision: Array, rounding: Scalar, centre: Scalar
    ) -> None:
        self.freedom, self.mean_label, self.precision = freedom, mean, precision
        self.rounding, self.centre = rounding, centre
        super().__init__(jnp.shape(mean))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        keys, shape = jax.random.split(key, 3), sample_shape + self.batch_shape
        tame = self.mean_label + jax.random.t(keys[0], self.freedom, shape) * self.precision**-0.5
        wild = self.centre + WILD_SCALE * jax.random.cauchy(keys[1], shape)
        return jnp.where(jax.random.bernoulli(keys[2], WILD_SHARE, shape), wild, tame)

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        squares = self.precision * ((value - self.mean_label) ** 2 + self.rounding)
        tame = log_tame_peak(self.freedom) + jnp.log(self.precision) / 2
        tame -= (self.freedom + 1) / 2 * jnp.log(1 + squares / self.freedom)
        return jnp.logaddexp(tame, jnp.log(wild_density(value - self.centre)))


@register
@dataclass(frozen=True, kw_only=True)
class Crossed(Model):
    """What `auto` uses for numbers. Each task has its own truth and its own size of noise.

    The site `consensus` is the truth, held within the floor and the ceiling. Features and gold are
    set against it after the crowd is fitted, so that they cannot be mistaken for workers' biases.

    Args:
        log: work on the log of the labels, for sizes and prices. Negative labels are set aside.
        freedom: the degrees of freedom of the noise. Fewer discount far labels sooner.
        likeness: k in precision ~ Gamma(k, k × rate), with rate ~ Gamma(k, k). That holds it near
            1, and yet lets many labels prove it far higher or lower.
        adverse_share: the prior probability that a worker answers in reverse.
        spammer_share: the prior probability that a worker's labels ignore the truth.

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("m-cbs", n_tasks=50, n_workers=8, labels_per_task=5)
        >>> cj.fit(crowd.data).model
        'crossed'
    """

    log: bool = False
    freedom: Positive = 14.0
    likeness: Positive = 12.0
    adverse_share: Share = 0.01
    spammer_share: Share = 0.004

    name = "crossed"
    default_method = "vb"
    unsuited = ("map",)
    uses = ("features", "groups")
    weighs = "worth"
    typical_sites: ClassVar[Mapping[str, float]] = {
        "noise_variance": 0.25,
        "bias_sd": 0.35,
        "scale_sd": 0.13,
        "ease_likeness": 8.0,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        wanted = "under 1 less adverse_share"
        Constraint(lambda x: x + self.adverse_share < 1, wanted).check(self, "spammer_share")

    def __call__(self, data: ModelData) -> None:
        weight = jnp.ones(data.n_labels) if data.worth is None else data.worth
        centre = 0.0 if data.label is None else centre_of(data, weight)
        variance = sample("noise_variance", dist.Gamma(NOISE_SHAPE, 1.0))
        bias_sd = sample("bias_sd", dist.HalfNormal(1.0))
        scale_sd = sample("scale_sd", dist.Uniform(0.0, MOST_SCALE_SD))
        k = LEAST_EASE_LIKENESS + sample("ease_likeness", EASE_LIKENESS_PRIOR)
        with data.worker_plate:
            kind = sample("kind", dist.Categorical(jnp.array(self.type_shares())))
            numpyro.deterministic("adverse", 1.0 * (kind == 1))
            numpyro.deterministic("spammer", 1.0 * (kind == 2))
            bias = sample("bias", dist.Normal(0.0, sds(BIAS_SDS, bias_sd)[kind]))
            middle, sd = jnp.array(SCALE_MEANS)[kind], sds(SCALE_SDS, scale_sd)[kind]
            scale = sample("scale", dist.Normal(middle, sd))[data.worker]
            rate = sample("precision_rate", dist.Gamma(self.likeness, self.likeness))
            precision = sample("precision", dist.Gamma(self.likeness, self.likeness * rate))
            precision = precision[data.worker]

        def by_task(values: Array) -> jax.Array:
            return segment_sum(weight * values, data.task, data.n_tasks) + 1e-12

        with data.task_plate:
            truth = sample("truth", _truth_prior(data, by_task))
            ease = sample("ease", dist.Gamma(k, k)) / variance
            ends = (None, None) if data.bounds is None else data.bounds
            numpyro.deterministic("consensus", truth.clip(*ends))
            # Jeffreys' prior. Under a flat one, every task would gain from all scales shrinking.
            numpyro.factor(
                "jeffreys", jnp.log(by_task(precision * scale**2) / by_task(precision)) / 2
            )
        mean = centre + scale * (truth[data.task] - centre) + bias[data.worker]
        rounded = 0.0 if data.label is None else rounding(data.label, data.resolution, data.bounds)
        noise = Noise(self.freedom, mean, precision * ease[data.task], rounded, centre)
        with data.label_plate, numpyro.handlers.scale(scale=weight):
            sample("label", noise, obs=data.label)

    def type_shares(self) -> np.ndarray:
        odd = self.adverse_share, self.spammer_share
        return np.array([1 - sum(odd), *odd])

    @property
    def log_scale(self) -> bool:
        return bool(self.log)

    def predict_moments(self, solution: Solution, features: np.ndarray) -> np.ndarray:
        """Its truths are fixed effects, with no prior to predict from, so this regresses them."""
        data = model_data(solution.problem)
        line = ridge.regress(data.features, solution.posterior.reported)
        mean = line.predict(features).clip(*((None, None) if data.bounds is None else data.bounds))
        return np.stack([mean, mean**2 + line.variance])

    def worker_columns(self, values: Values) -> Values:
        """A worker who never varies has no noise, so precision is that of the truth they imply."""
        return {
            "precision": values["precision"] * values["scale"] ** 2 / values["noise_variance"],
            "sign": np.where(values["adverse"] > 0.5, -1, 1),
            "kind": None,
            "precision_rate": None,
        }

    def task_columns(self, values: Values) -> Values:
        return {"ease": None}


def sds(by_kind: np.ndarray, honest: Scalar) -> jax.Array:
    """An sd for each kind of worker."""
    return jnp.where(np.isnan(by_kind), honest, np.nan_to_num(by_kind))


def _truth_prior(data: ModelData, by_task: Any) -> dist.Distribution:
    """As good as flat about a task's labels. A task without any is like the labels at large."""
    if data.label is None:
        return dist.Normal(0.0, 1.0)
    labelled = by_task(1.0) > 1e-6
    mean = jnp.where(labelled, by_task(data.label) / by_task(1.0), 0.0)
    return dist.Normal(mean, jnp.where(labelled, 100 * (1 + jnp.abs(mean)), 1.0))
