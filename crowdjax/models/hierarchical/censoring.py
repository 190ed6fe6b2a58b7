"""Student's t between a floor and a ceiling, which take all the mass that lies beyond them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import constraints

from crowdjax.core.arrays import Array


def t_tail(freedom: float, z: jax.Array) -> jax.Array:
    """P(T > z). The nudge keeps the gradient finite at 0."""
    half = jax.scipy.special.betainc(freedom / 2, 0.5, freedom / (freedom + z * z + 1e-14)) / 2
    return jnp.where(z > 0, half, 1 - half)


class ClippedT(dist.Distribution):
    """`bounds` is the floor and the ceiling; either may be infinite."""

    support = constraints.real
    pytree_data_fields = ("free", "bounds")

    def __init__(self, free: dist.StudentT, bounds: Array) -> None:
        self.free, self.bounds = free, bounds
        super().__init__(free.batch_shape)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return jnp.clip(self.free.sample(key, sample_shape), self.bounds[0], self.bounds[1])

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        free: Any = self.free
        side = (value >= self.bounds[1]) * 1.0 - (value <= self.bounds[0])
        beyond = t_tail(free.df, side * (value - free.loc) / free.scale)
        return jnp.where(side == 0, free.log_prob(value), jnp.log(beyond))
