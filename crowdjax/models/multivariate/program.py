"""Kara's matrix-normal Wishart model, for labels with several attributes."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from crowdjax.core.arrays import Axes, Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import (
    Constraint,
    Positive,
)
from crowdjax.errors import ModelError

MOST_ATTRIBUTES = 8
"""Every one of the 2^d sign patterns is weighed for every worker."""


@register
@dataclass(frozen=True, kw_only=True)
class Multivariate(Model):
    """A worker maps the truth x linearly to a label, with noise that may be correlated.

    From Kara's thesis (Boğaziçi University, 2018). For d attributes, with χ = (x, 1):

        pattern   ~ even over the 2^d ways to be adverse; M = [diag(±1) | 0]
        precision ~ Wishart(W₀, n₀)                       Λ, d by d
        mapping   ~ MatrixNormal(M, Λ⁻¹, V₀)              Φ, d by d + 1
        label     ~ Normal(Φ χ, Λ⁻¹)

    The thesis leaves x flat; here it has a wide Normal prior, so that it can be simulated. A label
    with some attributes missing has the marginal density of the rest.

    Args:
        mapping_variance: V₀ is this times the identity.
        precision_scale: W₀ is this times the identity.
        extra_freedom: n₀ is d plus this, which must be above -1.
        truth_sd: of each attribute of x, on the standardised scale.
        spammer_prior: the probability that a worker is a spammer, whose labels are Normal(0, Λ⁻¹)
            whatever the truth, and so are disregarded.
    """

    mapping_variance: Positive = 0.01
    precision_scale: Positive = 0.5
    extra_freedom: Annotated[float, Constraint(lambda x: -1 < x < math.inf, "above -1")] = 2.0
    truth_sd: Positive = 3.0
    spammer_prior: Annotated[float, Constraint(lambda x: 0 <= x < 1, "from 0 to under 1")] = 0.0

    name = "multivariate"
    default_method = "vb"
    observed_range = True
    typical_attributes = 2
    axes: ClassVar[Axes] = {
        "adverse": ("attribute",),
        "precision": ("attribute", "attribute_2"),
        "mapping": ("attribute", "term"),
    }

    def __call__(self, data: ModelData) -> None:
        d = data.n_attributes
        signs, chances = self.patterns(d)
        with data.worker_plate:
            pattern = sample("pattern", dist.Categorical(jnp.asarray(chances)))
            sign = jnp.asarray(signs)[pattern]
            numpyro.deterministic("adverse", (sign < 0).astype(int))
            if self.spammer_prior:
                numpyro.deterministic("spammer", (sign[:, 0] == 0).astype(int))
            scale = self.precision_scale * jnp.eye(d)
            covariance = jnp.linalg.inv(
                sample("precision", dist.Wishart(d + self.extra_freedom, scale))
            )
            prior = dist.MatrixNormal(
                sign[..., None] * jnp.eye(d, d + 1),
                jnp.linalg.cholesky(covariance),
                math.sqrt(self.mapping_variance) * jnp.eye(d + 1),
            )
            mapping = sample("mapping", prior)
        with data.task_plate:
            truth = sample("truth", dist.Normal(jnp.zeros(d), self.truth_sd).to_event(1))
        if self.spammer_prior:
            mapping *= jnp.abs(sign[..., None])
        chi = jnp.concatenate([truth, jnp.ones((data.n_tasks, 1))], axis=1)
        mean = (mapping[data.worker] * chi[data.task, None]).sum(axis=-1)
        with data.label_plate:
            sample("label", _of_observed(mean, covariance[data.worker], data.observed), data.label)

    def patterns(self, d: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pattern's signs and prior. Bit a of its number says whether attribute a is adverse.

        The spammer's pattern comes last, with signs of 0.
        """
        if not 2 <= d <= MOST_ATTRIBUTES:
            raise ModelError(
                f"{self.name} takes from 2 to {MOST_ATTRIBUTES} attributes (label columns), not {d}"
                ". A model such as m-cbs takes any number, and fits each in turn."
            )
        signs = 1.0 - 2 * (np.arange(2**d)[:, None] >> np.arange(d) & 1)
        chances = np.full(2**d, (1 - self.spammer_prior) / 2**d)
        if not self.spammer_prior:
            return signs, chances
        return np.vstack([signs, np.zeros(d)]), np.append(chances, self.spammer_prior)

    def flips(self, values: Values) -> np.ndarray:
        """The attributes in which most workers, spammers aside, are adverse."""
        counted = 1 - np.asarray(values.get("spammer", 0))[..., None]
        sign = counted - 2 * values["adverse"]
        weight = (sign * np.diagonal(values["precision"], axis1=-2, axis2=-1)).sum(axis=-2)
        votes = np.sign(sign.round(6)).sum(axis=-2)
        return np.asarray(np.where(votes == 0, weight, votes) < 0)  # precision settles a tie

    def orient(self, values: Values) -> Values:
        flips = self.flips(values)[..., None, :]
        turned = flips * (1 - np.asarray(values.get("spammer", 0))[..., None])
        sign = 1 - 2 * flips
        columns = np.concatenate([sign, np.ones_like(sign[..., :1])], axis=-1)[..., None, :]
        return values | {
            "truth": values["truth"] * sign,
            "mapping": values["mapping"] * columns,
            "adverse": values["adverse"] ^ turned,
            "pattern": values["pattern"] ^ (turned << np.arange(flips.shape[-1])).sum(axis=-1),
        }

    def worker_columns(self, values: Values) -> Values:
        return {
            "adverse": values["adverse"],
            "spammer": values.get("spammer"),
            "precision_det": np.linalg.det(values["precision"]),
            "pattern": None,
        }


def _of_observed(mean: jax.Array, covariance: jax.Array, observed: jax.Array) -> dist.Distribution:
    """A missing attribute reads 0. Give it mean 0 and the variance at which that has density 1."""
    both = observed[:, :, None] & observed[:, None, :]
    idle = jnp.eye(mean.shape[-1]) / (2 * jnp.pi)
    return dist.MultivariateNormal(mean * observed, jnp.where(both, covariance, idle))


@register
@dataclass(frozen=True, kw_only=True)
class MultivariatePublished(Multivariate):
    """`Multivariate` with the thesis's priors: V₀ = 1e-4 I, W₀ = 1e4 I and n₀ = d.

    They let a worker with a few rounded labels seem all but exact, which spoils the ranking by
    determinant and narrows the intervals. They also make the density too stiff for `map`, which
    does not converge, and for the mean-field guide of `svi`, which stalls far from the posterior.
    """

    mapping_variance: float = 1e-4
    precision_scale: float = 1e4
    extra_freedom: float = 0.0

    name = "multivariate-published"
    default_method = "vb"
    unsuited = ("map", "svi")


@register
@dataclass(frozen=True, kw_only=True)
class MultivariateSpammer(Multivariate):
    """`Multivariate`, expecting one worker in ten to be a spammer."""

    spammer_prior: float = 0.1

    name = "multivariate-spammer"
