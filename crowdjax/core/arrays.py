"""The names of array types. Shapes are stated where an array is declared or returned."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import jax

    Array: TypeAlias = jax.Array | np.ndarray
    """An array that is NumPy's on the host and JAX's inside compiled code."""
else:
    Array = np.ndarray  # reading labels must not import JAX

Scalar: TypeAlias = Array | float
"""A number, which is a 0-dimensional array inside compiled code."""

PyTree: TypeAlias = Any
"""Arrays nested in tuples, dicts and named tuples, as `jax.tree` handles them."""

Values: TypeAlias = dict[str, Any]
"""An array for each site of a program, by name."""

Axes: TypeAlias = Mapping[str, tuple[str, ...]]
"""By site, a name for each axis after the plate's."""
