"""Quantiles, by inverting the intervals for the share of tasks at or below each threshold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crowdjax.results.estimates import intervals, outcomes
from crowdjax.results.estimates.intervals import Intervals
from crowdjax.results.estimates.means import Means

_POINTS = 60  # thresholds from each of the gold, the predictions, and the range near the answers


@dataclass(frozen=True, eq=False)
class Quantiles:
    """The least value that `share` of each group's truths are at or below.

    Attributes:
        means: of the truths themselves.
        share: from 0 to 1.
        levels: every value that a truth can have, if they are known.
    """

    means: Means
    share: float
    levels: np.ndarray | None

    def by_group(self) -> Intervals:
        return self._found

    def contrast(self, a: int, b: int) -> Intervals:
        return intervals.difference(self._found[:, a], self._found[:, b])

    @cached_property
    def _found(self) -> Intervals:
        means, (low, high) = self.means, self.means.outcome.bounds
        truth, predicted, sd = means.outcome.truth, means.predicted, np.sqrt(means.variance)
        whole = self.levels is not None and bool(np.isin(truth, self.levels).all())
        grid = np.asarray(self.levels) if whole else self._thresholds(sd).clip(low, high)
        each = (replace(means, outcome=outcomes.at_most(q, truth, predicted, sd)) for q in grid)
        # Sorting each curve makes it rise, and brings it no further from the true one.
        curves = np.sort([own.by_group() for own in each], axis=0)
        middle, upper, lower = (curves < self.share - 1e-9).sum(axis=0)
        # Between thresholds nothing is known, so the interval starts at the last that is ruled out.
        padded = np.r_[low, grid, high]
        ends = padded[[middle.clip(max=len(grid) - 1) + 1, lower + whole, upper + 1]]
        return np.asarray(ends)

    def _thresholds(self, sd: float) -> np.ndarray:
        means, steps = self.means, np.linspace(0, 1, _POINTS)
        predicted = means.predicted
        near = [np.quantile(predicted[rows], self.share) for rows in means.design.members]
        around = np.linspace(min(near) - 2 * sd, max(near) + 2 * sd, _POINTS)
        seen = (
            np.quantile(v, steps, method="inverted_cdf") for v in (means.outcome.truth, predicted)
        )
        return np.unique(np.concatenate([around, *seen]))
