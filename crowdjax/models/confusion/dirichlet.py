"""The update of a Dirichlet or Beta parameter, under EM and under variational Bayes.

The two differ only in which log probabilities go to the E-step, and in what the prior adds to the
objective. Rows lie along the last axis.
"""

import math
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from crowdjax.core.arrays import Array
from crowdjax.engines.runtime.rows import settle

_SHIFT = 8  # from here, the first term that the series below leave out is under 4e-13
_FLOOR = 1e-12  # keeps the log of an unsmoothed empty cell finite


class Update(NamedTuple):
    """The log probabilities, and each row's term of the objective."""

    logs: Array
    term: Array


def update(prior: Array, counts: jax.Array, variational: bool) -> Update:
    """Update Dirichlets from their counts.

    Args:
        prior: the concentrations, which broadcast against `counts`.
        counts: expected counts, shape (..., n_outcomes).
        variational: whether to do VB, or else EM.

    Returns:
        Under EM, the log of the mode and the prior's log density there. Under VB, E[log p] and
        minus the KL divergence from the prior. The shapes are (..., n_outcomes) and (...).
    """
    total = prior + counts
    if variational:
        mass = total.sum(axis=-1, keepdims=True)
        logs = settle(digamma(total) - settle(digamma(mass)))
        term = (log_gamma(total) - counts * logs).sum(axis=-1) - log_gamma(mass[..., 0])
        return Update(logs, term - log_beta(prior))
    logs = settle(jnp.log(estimate(total, variational)))
    return Update(logs, ((prior - 1) * logs).sum(axis=-1) - log_beta(prior))


def estimate(concentration: Array, variational: bool) -> Array:
    """The mean under VB, and the mode under EM."""
    mass = concentration if variational else (concentration - 1).clip(_FLOOR)
    return mass / mass.sum(axis=-1, keepdims=True)


def log_beta(concentration: Array) -> Array:
    """The log of a Dirichlet's normalising constant."""
    function = special.gammaln if isinstance(concentration, np.ndarray) else log_gamma
    return function(concentration).sum(axis=-1) - function(concentration.sum(axis=-1))


# JAX's own two functions also serve negative numbers, which makes them most of a sweep's cost.
# These take x > 0 up by recurrence to where the asymptotic series is good to about 1e-12.


@jax.jit
def log_gamma(x: jax.Array) -> jax.Array:
    """log Γ(x) for x > 0, by Stirling's series."""
    z = x + _SHIFT
    series = _polynomial([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], z**-2)
    rising = math.prod(x + k for k in range(_SHIFT))
    return (z - 0.5) * jnp.log(z) - z + math.log(2 * math.pi) / 2 + series / z - jnp.log(rising)


@jax.jit
def digamma(x: jax.Array) -> jax.Array:
    """ψ(x) for x > 0, by the derivative of Stirling's series."""
    z = x + _SHIFT
    series = _polynomial([1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12], z**-2)
    return jnp.log(z) - 0.5 / z - series / z**2 - sum(1 / (x + k) for k in range(_SHIFT))


def _polynomial(coefficients: list[float], x: jax.Array) -> Array:
    return reduce(lambda total, c: total * x + c, coefficients[1:], coefficients[0] + 0 * x)
