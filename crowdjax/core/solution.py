"""One fitted program with its labels. A fit has one part, or one for each attribute."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crowdjax.core.posterior import Posterior
from crowdjax.core.problem import Problem
from crowdjax.core.program import Site


class Estimates(NamedTuple):
    """By task, in the user's units."""

    consensus: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    """A posterior, and how it is reported.

    Attributes:
        curve: maps a numeric truth behind ordinal labels to their levels; see `level_curve`.
        estimates: what is reported of a numeric truth, where that is not its posterior as it is.
    """

    problem: Problem
    sites: tuple[Site, ...]
    posterior: Posterior
    curve: np.ndarray | None = None
    estimates: Estimates | None = None

    def in_units(self, truth: np.ndarray) -> np.ndarray:
        """Numeric truths in the user's units."""
        if self.curve is not None:
            return np.asarray(np.interp(truth, *self.curve))
        assert self.problem.units is not None
        return self.problem.units.restore(truth)

    def sd_in_units(self, truth: np.ndarray, sd: np.ndarray) -> np.ndarray:
        if self.problem.units is not None:
            return np.asarray(sd * self.problem.units.slope(truth))
        return np.asarray(np.abs(self.in_units(truth + sd) - self.in_units(truth - sd)) / 2)

    @property
    def consensus(self) -> np.ndarray:
        """Every task's numeric consensus, in the user's units. Gold comes back exactly as given."""
        problem, posterior = self.problem, self.posterior
        if posterior.probabilities is not None:
            consensus = posterior.probabilities @ problem.levels
            if "consensus" in posterior.values:
                consensus = problem.numbers(posterior.reported)
        elif self.estimates is not None:
            consensus = self.estimates.consensus
        else:
            consensus = self.in_units(posterior.reported)
        if problem.gold is None:
            return np.asarray(consensus)
        return np.where(problem.is_gold, problem.numbers(problem.gold), consensus)

    @property
    def probabilities(self) -> np.ndarray | None:
        """Task by class. Short of gold a model is never certain, whatever rounding makes of it."""
        probabilities = self.posterior.probabilities
        if probabilities is None or self.posterior.interval_kind == "standard error":
            return probabilities
        doubting = probabilities.clip(np.finfo(float).tiny, 1 - np.finfo(float).eps)
        return np.where(self.problem.is_gold[:, None], probabilities.round(), doubting)
