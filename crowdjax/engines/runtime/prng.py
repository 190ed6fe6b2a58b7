"""Counter-based SplitMix64 PRNG that XLA can fuse."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array

# 2^64 over the golden ratio. This and the multipliers below define SplitMix64.
_STRIDE = 0x9E3779B97F4A7C15


class SplitMix(NamedTuple):
    """Uniform numbers by SplitMix64, keyed by position.

    Unlike those of `jax.random`, they fuse into the code that uses them, and do not change with
    padding. The state may be a NumPy or a JAX integer.
    """

    state: Array | np.uint64

    def split(self, index: Array | int) -> "SplitMix":
        if isinstance(index, int):
            x = self.state + np.uint64((index + 1) * _STRIDE % 2**64)
        else:
            x = self.state + (index.astype(np.uint64) + np.uint64(1)) * np.uint64(_STRIDE)
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return SplitMix(x ^ (x >> np.uint64(31)))

    def uniform(self, index: Array | int) -> Any:
        return (self.split(index).state >> np.uint64(11)).astype(np.int64) / 2.0**53

    def uniforms(self, shape: tuple[int, ...]) -> jax.Array:
        """Strictly between 0 and 1."""
        drawn = self.uniform(jnp.arange(math.prod(shape)).reshape(shape))
        return jnp.maximum(drawn, 2.0**-53)

    def normals(self, shape: tuple[int, ...]) -> jax.Array:
        return math.sqrt(2) * jax.lax.erf_inv(2 * self.uniforms(shape) - 1)
