"""The factors of the hierarchical models' posterior, and the expectations taken under them."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, Scalar
from crowdjax.engines.runtime.rows import settle
from crowdjax.models.confusion.dirichlet import digamma, log_gamma

_DEEPEST = 25.0  # sds beyond which the Normal tail would underflow


class Gamma(NamedTuple):
    """A Gamma factor for each task or worker."""

    shape: Array
    rate: Array

    @property
    def mean(self) -> Array:
        return self.shape / self.rate

    @property
    def mean_log(self) -> Array:
        return digamma(self.shape) - jnp.log(self.rate)

    def divergence(self, shape: Scalar, rate: Scalar, log_rate: Scalar) -> Array:
        """From a Gamma prior, given the expectations of its rate and of that rate's log."""
        own = self.shape * (jnp.log(self.rate) - 1) - log_gamma(self.shape)
        normaliser = log_gamma(shape) if isinstance(shape, jax.Array) else math.lgamma(shape)
        prior = shape * log_rate - normaliser - rate * self.mean
        return own - prior + (self.shape - shape) * self.mean_log


def beyond(label: Array, side: Array, mean: Array, precision: Array) -> tuple[Array, Array, Array]:
    """The mean, variance and entropy of a Normal cut to one side of a label; else the label."""
    sd = jax.lax.rsqrt(jnp.maximum(precision, 1e-300))
    z = jnp.maximum(side * (mean - label) / sd, -_DEEPEST)
    mass = settle(jax.lax.erfc(-z / math.sqrt(2)) / 2)
    hazard = settle(jnp.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * mass))
    entropy = jnp.log(math.sqrt(2 * math.pi * math.e) * sd * mass) - z * hazard / 2
    variance = sd * sd * (1 - hazard * (hazard + z))
    clipped = side != 0
    value = label + side * sd * (z + hazard)
    return value, jnp.where(clipped, variance, 0.0), jnp.where(clipped, entropy, 0.0)


class Sums(NamedTuple):
    """Weighted sums over each worker's labels y and their truths x."""

    n: Array
    x: Array
    xx: Array
    y: Array
    xy: Array
    yy: Array


class Moments(NamedTuple):
    """Of each worker's bias b and signed slope w: the means, variances and covariance."""

    b: Array
    w: Array
    bb: Array
    ww: Array
    bw: Array

    def squared_error(self, sums: Sums) -> Array:
        """Σ E[(y - b - w x)²] over each worker's labels, (n_workers,)."""
        b, w, bb, ww, bw = self
        fitted = (b * b + bb) * sums.n + 2 * (b * w + bw) * sums.x + (w * w + ww) * sums.xx
        return jnp.maximum(sums.yy - 2 * (b * sums.y + w * sums.xy) + fitted, 0)


class Lines(NamedTuple):
    """Worker by type: its probability, and given it a Normal over the bias b and the scale s."""

    chance: Array
    b: Array
    s: Array
    bb: Array
    ss: Array
    bs: Array

    @classmethod
    def honest(cls, n_workers: int, n_types: int) -> "Lines":
        one = np.ones((n_workers, n_types))
        return cls(one * (np.arange(n_types) == 0), 0 * one, one, 1e-2 * one, 1e-3 * one, 0 * one)

    @classmethod
    def fitted(
        cls,
        sums: Sums,
        precision: Array,
        sign: np.ndarray,
        chance: np.ndarray,
        bias_precision: Scalar,
        scale_sd: float,
    ) -> "Lines":
        """A Bayesian regression for each type, weighed by its evidence."""
        n, x, xx, y, xy, _ = ((precision * part)[:, None] for part in sums)
        n, x, xx = n + bias_precision, sign * x, sign**2 * xx + scale_sd**-2
        xy = sign * xy + scale_sd**-2
        determinant = n * xx - x * x
        bb, ss, bs = xx / determinant, n / determinant, -x / determinant
        b, s = bb * y + bs * xy, bs * y + ss * xy
        evidence = jnp.log(chance) + (b * y + s * xy - jnp.log(determinant)) / 2
        return cls(jax.nn.softmax(evidence, axis=1), b, s, bb, ss, bs)

    def expect(self, values: Scalar) -> Array:
        """The mean over types of values of shape (n_workers, n_types)."""
        return (self.chance * values).sum(axis=1)

    def moments(self, sign: np.ndarray) -> Moments:
        """The moments of the mixture over types, where the slope is the type's `sign` times s."""
        b, w = self.expect(self.b), self.expect(sign * self.s)
        db, dw = self.b - b[:, None], sign * self.s - w[:, None]
        spreads = (self.bb + db * db, sign**2 * self.ss + dw * dw, sign * self.bs + db * dw)
        return Moments(b, w, *map(self.expect, spreads))

    def divergence(self, chance: np.ndarray, bias_precision: Scalar, scale_sd: float) -> Array:
        """KL from the prior, in which types have these chances, (n_workers,)."""
        squares = bias_precision * (self.b**2 + self.bb)
        squares += ((self.s - 1) ** 2 + self.ss) / scale_sd**2
        volume = (self.bb * self.ss - self.bs**2) * bias_precision / scale_sd**2
        types = jnp.log(jnp.maximum(self.chance, 1e-300) / chance)
        return self.expect(types + (squares - jnp.log(volume)) / 2 - 1)

    def shifted(self, by: Array) -> "Lines":
        """b - by × s in place of b."""
        bb = self.bb - 2 * by * self.bs + by**2 * self.ss
        return self._replace(b=self.b - by * self.s, bb=bb, bs=self.bs - by * self.ss)

    def stretched(self, by: Array) -> "Lines":
        """by × s in place of s."""
        return self._replace(s=by * self.s, ss=by**2 * self.ss, bs=by * self.bs)
