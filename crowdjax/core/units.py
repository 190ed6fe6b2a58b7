"""The map between the user's units and the scale that models see."""

from typing import NamedTuple

import numpy as np

from crowdjax import pooling

HALF_RANGE = 3.0
"""A declared scale is mapped to [-HALF_RANGE, HALF_RANGE]."""

_MAD_TO_SD = 1.4826  # 1 / Φ⁻¹(3/4), for a Normal
_LARGEST_LOG = 345.0  # e^345 is about 1e150, whose square a float64 still holds


class Units(NamedTuple):
    """label = centre + step * standardised; one value, or one for each attribute.

    With a `shift`, that is log(label + shift) instead.
    """

    centre: np.ndarray
    step: np.ndarray
    shift: np.ndarray | None = None

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Values in the user's units as a model sees them. Any attributes are on the last axis."""
        if self.shift is not None:
            values = np.log(np.maximum(values + self.shift, np.finfo(float).tiny))
        return np.asarray((values - self.centre) / self.step)

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Standardised values in the user's units: the inverse of `standardise`."""
        linear = np.asarray(self.centre + self.step * values)
        if self.shift is None:
            return linear
        return np.asarray(np.exp(linear.clip(max=_LARGEST_LOG)) - self.shift).clip(0)

    def slope(self, values: np.ndarray) -> np.ndarray:
        """The user's units to one standardised unit, at these standardised values."""
        return self.step if self.shift is None else self.step * (self.restore(values) + self.shift)

    def attribute(self, index: int) -> "Units":
        """The units of the attribute at this position alone."""
        shift = None if self.shift is None else self.shift[index]
        return Units(self.centre[index], self.step[index], shift)


def range_units(low: np.ndarray, high: np.ndarray) -> Units:
    """Map [low, high] to [-3, 3]."""
    step = (high - low) / (2 * HALF_RANGE)
    return Units(np.asarray((low + high) / 2), np.where(step > 0, step, 1.0))


def robust_units(values: np.ndarray) -> Units:
    """Centre on the median and scale by the median distance from it; NaN is ignored.

    Labels at the median are left out of the second step: where most labels are equal, the usual
    median absolute deviation is zero.
    """
    found = []
    for column in values.reshape(len(values), -1).T:
        centre = pooling.median(column[~np.isnan(column)])
        gaps = np.abs(column - centre)
        gaps = gaps[gaps > 0]
        found.append((centre, _MAD_TO_SD * pooling.median(gaps) if pooling.anywhere(gaps) else 1.0))
    return Units(*(np.reshape(part, values.shape[1:]) for part in zip(*found, strict=True)))


def log_units(values: np.ndarray) -> Units:
    """Robust units for the logs. Where there are zeros, half the smallest other value is added."""
    smallest = pooling.ends(np.where(values > 0, values, np.inf))[0]
    zeros = pooling.total((values == 0).sum(axis=0))
    shift = np.where(zeros, np.where(smallest < np.inf, smallest, 1) / 2, 0.0)
    return robust_units(np.log(values + shift))._replace(shift=shift)
