"""Intervals that rest on a group's own gold."""

from collections.abc import Callable

import numpy as np

Intervals = np.ndarray
"""The estimate, the lower end and the upper end, on the first axis."""


def solve(
    beyond: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """By bisection, for many problems at once: the point at which `beyond` turns true."""
    for _ in range(32):
        past = beyond(middle := (low + high) / 2)
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return np.asarray((low + high) / 2)


def score_reach(
    residual: np.ndarray, group: np.ndarray, limit: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """By group, how far the score interval of a bounded variable's mean reaches above the estimate.

    A mean d above the estimate is tested with the variance of the likeliest distribution that has
    that mean. This distribution may put mass at the limit, where no value was seen. So a sample
    with no error still allows for rare ones. The interval is Wilson's for a proportion, and
    Tango's for a difference of paired proportions.

    That distribution has masses 1 / (1 + λ(d - residual)), as in empirical likelihood, and the
    score statistic is then nλd. So d is rejected if the likelihood still rises at λ = step / d.

    Args:
        residual: by value, about its group's mean.
        group: by value.
        limit: by group, the largest possible residual.
        step: by group, the squared critical value over the number of values.
    """

    def rejected(d: np.ndarray) -> np.ndarray:
        gap, tilt = d[group] - residual, step / d.clip(1e-300)
        slope = np.bincount(group, gap / (1 + tilt[group] * gap).clip(1e-300), len(d))
        return np.asarray(slope > 0)

    return solve(rejected, limit * step / (1 + step), limit)


def widened(found: Intervals, reach: np.ndarray) -> Intervals:
    """With an independent error, whose own interval would reach this far."""
    below, above = np.hypot(found[1:] - found[0], reach)
    return np.stack([found[0], found[0] - below, found[0] + above])


def difference(a: Intervals, b: Intervals) -> Intervals:
    """Of independent estimates, by the method of variance estimates recovery (MOVER)."""
    below, above = np.hypot(a[1:] - a[0], (b[1:] - b[0])[::-1])
    return np.asarray(a[0] - b[0] + np.stack([0 * a[0], -below, above]))
