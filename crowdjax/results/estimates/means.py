"""Prediction-powered inference for the mean of one outcome in each group."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from crowdjax.results.estimates import intervals, regression, sharing
from crowdjax.results.estimates.design import Design
from crowdjax.results.estimates.intervals import Intervals

FEWEST_SHARING = 4
"""Groups with gold. A line and the spread about it use up three."""

_POOL_WORTH = 20  # gold tasks that the pooled variance counts for, beside a group's own


class Outcome(NamedTuple):
    """A number for each task whose mean is wanted: a truth, or whether it is in a class.

    Attributes:
        truth: by gold task.
        predictors: predictor by task, made without that gold. The first is the crowd's answer.
        bounds: the least and the most that a truth can be, which may be infinite.
        indicator: whether it says yes or no, and so may be wholly wrong on any task.
    """

    truth: np.ndarray
    predictors: np.ndarray
    bounds: tuple[float, float] = (0.0, 1.0)
    indicator: bool = True


class Terms(NamedTuple):
    """What an interval is to promise: `Fit.estimate`'s `level`, `holds` and `generalise`."""

    level: float = 0.9
    each: bool = False
    generalise: bool = False

    @property
    def z(self) -> float:
        return float(ndtri((1 + self.level) / 2))

    def t(self, freedom: np.ndarray | int) -> np.ndarray:
        return np.asarray(stdtrit(np.maximum(freedom, 1), (1 + self.level) / 2))

    def shares(self, design: Design) -> bool:
        """Whether groups with gold borrow from each other."""
        return not self.each and int(np.count_nonzero(design.n_gold)) >= FEWEST_SHARING


@dataclass(frozen=True, eq=False)
class Means:
    """One outcome's means. The design has some gold."""

    outcome: Outcome
    design: Design
    terms: Terms

    def by_group(self) -> Intervals:
        design, groups = self.design, np.arange(self.design.n_groups)
        found = self._alone()
        borrowing = groups[self.terms.shares(design) | (design.n_gold == 0)]
        if len(borrowing) and not self.terms.each:
            found[:, borrowing] = self._shared(borrowing[:, None])
        found = found.clip(*self._possible)
        if self.terms.generalise:
            found = intervals.widened(found, self._sampling).clip(*self.outcome.bounds)
        return found

    def contrast(self, a: int, b: int) -> Intervals:
        own = self.by_group()
        found = intervals.difference(own[:, a], own[:, b])
        if not self.terms.shares(self.design):
            return found
        joint, (least, most) = self._shared(np.array([[a, b]]))[:, 0], self._possible
        joint = joint.clip(least[a] - most[b], most[a] - least[b])
        joint = np.array([found[0], min(joint[1], found[0]), max(joint[2], found[0])])
        return intervals.widened(joint, self.terms.generalise * np.hypot(*self._sampling[[a, b]]))

    @cached_property
    def _adjusted(self) -> regression.Adjusted:
        truth, predictors, _, indicator = self.outcome
        unit = 0.25 if indicator else float(predictors[0].var() or truth.var() or 1)
        return regression.adjust(
            truth, predictors, unit, 1.0 if indicator else 1e-12 * unit, self.design
        )

    @property
    def predicted(self) -> np.ndarray:
        """By task, with the gold's mean."""
        predicted = self._adjusted.predicted
        return np.asarray(predicted + np.mean(self.outcome.truth - predicted[self.design.known]))

    @cached_property
    def _direct(self) -> np.ndarray:
        return self.design.gold_mean(self._adjusted.values)

    @cached_property
    def residuals(self) -> np.ndarray:
        """By gold task, about its group's estimate."""
        return np.asarray(self._adjusted.values - self._direct[self.design.gold_group])

    @cached_property
    def residual_variance(self) -> float:
        return float(self.residuals @ self.residuals / max(self.freedom, 1))

    @cached_property
    def freedom(self) -> int:
        return len(self.design.known) - int(np.count_nonzero(self.design.n_gold))

    @cached_property
    def _possible(self) -> np.ndarray:
        """By group, its mean if every other task had the least or the most possible truth."""
        design = self.design
        unseen = design.n_tasks - design.n_gold
        rest = np.where(unseen > 0, np.c_[list(self.outcome.bounds)], 0) * unseen
        return np.asarray((design.gold_sum(self.outcome.truth) + rest) / design.n_tasks)

    @cached_property
    def limits(self) -> np.ndarray:
        """By group, the largest residuals that are allowed for, below and then above.

        A number's are the largest in any group, since with no limit no interval is finite. But as
        far as gold is tied, as at the top of a scale, it is like a class, and may be wholly wrong.
        """
        design, (truth, predictors, bounds, indicator) = self.design, self.outcome
        predicted, n = self._adjusted.predicted, len(truth)
        times = np.unique(truth, return_counts=True)[1]
        tied = 1.0 if indicator or n < 2 else times @ (times - 1) / (n * (n - 1))
        limits = []
        for side, bound in zip((-1, 1), _finite(bounds, truth, predictors[0]), strict=True):
            away = design.largest(-side * predicted) + side * design.mean(predicted)
            whole = side * (bound - np.where(design.n_gold > 0, self._direct, truth.mean())) + away
            limits.append(np.maximum(tied * whole, (side * self.residuals).max()))
        return np.array(limits).clip(0)

    @cached_property
    def variance(self) -> float:
        """Of residuals in all groups. It is at least what leaves room for a rare large one."""
        rare = self.terms.z**2 * np.mean(self.limits.max(axis=0) ** 2) / (self.freedom + 3)
        return float(max(self.residual_variance, rare, 1e-200))

    @cached_property
    def _spread(self) -> tuple[np.ndarray, np.ndarray]:
        """By gold task, what its residual is scaled by in the variance; and the product."""
        design = self.design
        share = (design.n_gold / design.n_tasks)[design.gold_group]
        factor = np.sqrt(design.weight * (1 + design.weight)) * share
        scaled = factor * self.residuals
        return factor, scaled - (design.gold_sum(scaled) / design.n_gold.clip(1))[design.gold_group]

    def _alone(self) -> Intervals:
        """On each side, the longer of the score interval and Student's t interval."""
        design, terms, (factor, scaled) = self.design, self.terms, self._spread
        at, n = design.gold_group, design.n_gold.clip(1)
        widest = np.zeros(design.n_groups)
        np.maximum.at(widest, at, factor)
        reach = np.stack(
            [
                intervals.score_reach(side * scaled, at, limit * widest, terms.z**2 / n)
                for side, limit in zip((-1, 1), self.limits, strict=True)
            ]
        )
        error = np.sqrt(design.gold_sum(scaled**2) / (n * (n - 1).clip(1)))
        reach, unknown = np.maximum(reach, terms.t(n - 1) * error), design.n_gold < 2
        centre = np.where(design.n_gold > 0, self._direct, design.mean(self.predicted))
        # Where that lies outside what is possible, the interval starts from the edge.
        centre, (below, above) = centre.clip(*self._possible), np.where(unknown, np.inf, reach)
        return np.stack([centre, centre - below, centre + above])

    @cached_property
    def _variances(self) -> np.ndarray:
        """By group, that of its own residuals, moderated by that of all."""
        freedom = (self.design.n_gold - 1).clip(0)
        floor = self.variance - self.residual_variance
        own = self.design.gold_sum(self.residuals**2) + floor * freedom
        return np.asarray((own + _POOL_WORTH * self.variance) / (freedom + _POOL_WORTH))

    def _shared(self, members: np.ndarray) -> Intervals:
        design, terms, unit = self.design, self.terms, np.sqrt(self.variance)
        n, base = design.n_gold.clip(1), design.mean(self._adjusted.predicted)
        variance = self._variances * design.gold_sum(self._spread[0] ** 2) / n**2
        variance *= (terms.t(self.freedom) / terms.z / unit) ** 2
        crowd, direct = design.mean(self.outcome.predictors[0]), self._direct - base
        variance = np.where(design.n_gold > 0, variance, np.inf)
        bias = sharing.share(direct / unit, variance, crowd / unit, members, terms.level)
        return np.asarray(base[members] @ np.array([1, -1])[: members.shape[1]] + unit * bias)

    @cached_property
    def _sampling(self) -> np.ndarray:
        """By group, the reach of the interval for its tasks as a sample of others like them."""
        design, predicted = self.design, self._adjusted.predicted
        spread = design.mean((predicted - np.append(design.mean(predicted), 0)[design.group]) ** 2)
        error = np.sqrt((spread + self._variances) / design.n_tasks)
        return np.asarray(self.terms.t(design.n_tasks - 1) * error)


def _finite(bounds: tuple[float, float], *seen: np.ndarray) -> np.ndarray:
    """The bounds, with the extreme that was seen in place of one that is infinite."""
    ends = min(values.min() for values in seen), max(values.max() for values in seen)
    return np.where(np.isfinite(bounds), bounds, ends)
