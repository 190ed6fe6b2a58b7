"""Each worker's skill as a posterior on a grid, under a prior that the whole crowd teaches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from crowdjax.core.standing import (
    GUESSING,
    NEARLY_GUESSING,
    NOISY,
    POOR,
    TOO_FEW,
    UNDECIDED,
    UNSKILLED,
    Standing,
)

GRID = np.r_[-0.9, -0.6, -0.3, np.linspace(0, 0.95, 20), 0.99]
"""Skills: 0 is guessing, 1 is perfect, and under 0 is answering in reverse."""

# Before any worker is seen: 3% in reverse, 10% guessing, and the rest mostly on the better side.
_BETTER = np.minimum(GRID[4:], 0.6)
_PRIOR = np.r_[0.01, 0.01, 0.01, 0.1, 0.87 * _BETTER / _BETTER.sum()]
_PRIOR_WORKERS, _ROUNDS = 10.0, 20
_GUESSING = 3  # its position in the grid

STANDARD = 0.6
"""The default standard, as a share of the median skill."""
FALSE_FLAGS = 0.05
"""The default share of flagged workers who are expected to meet the standard after all."""
_LIKELY = 0.7  # nobody is flagged on less, however many sure flags would leave room for it
_FEWEST = 5  # labels that can be checked


@dataclass(frozen=True, eq=False)
class Skill:
    """The evidence on each worker.

    Attributes:
        likelihood: worker by `GRID`, in logs.
        n: by worker, how many of their labels could be checked.
        measure: worker by `GRID`, each skill in the terms in which users set a standard.
        name: what that measure is called.
    """

    likelihood: np.ndarray
    n: np.ndarray
    measure: np.ndarray
    name: str

    @cached_property
    def crowd(self) -> np.ndarray:
        """The share of workers at each skill, by EM."""
        crowd, seen = _PRIOR, self.likelihood[self.n > 0]
        for _ in range(_ROUNDS):
            counts = softmax(seen + np.log(crowd), axis=1).sum(axis=0) + _PRIOR_WORKERS * _PRIOR
            crowd = counts / counts.sum()
        return np.asarray(crowd)

    @cached_property
    def posterior(self) -> np.ndarray:
        """Worker by `GRID`."""
        return np.asarray(softmax(self.likelihood + np.log(self.crowd), axis=1))

    @property
    def median(self) -> float:
        """The median skill of those who do better than guess."""
        able = self.posterior[self.n > 0].sum(axis=0)[_GUESSING + 1 :] + _PRIOR[_GUESSING + 1 :]
        return float(np.interp(0.5, (able.cumsum() - able / 2) / able.sum(), GRID[_GUESSING + 1 :]))

    @property
    def beats_guessing(self) -> np.ndarray:
        """By worker, the log Bayes factor against a skill of 0."""
        return np.asarray(np.log(self.crowd[_GUESSING] / self.posterior[:, _GUESSING].clip(1e-300)))

    @cached_property
    def estimate(self) -> np.ndarray:
        """By worker, the posterior mean of the measure."""
        return np.asarray((self.posterior * self.measure).sum(axis=1))

    def p_below(self, standard: float | None = None) -> np.ndarray:
        """By worker, the probability of being under a standard in the measure, or the default one.

        Where a class is rare, one who never names it has no skill and yet may be right more often
        than most. So to be under the default standard is also to be in the lowest quarter by the
        measure.
        """
        if standard is None:
            under = np.minimum(_under(GRID, STANDARD * self.median), self._under_most)
        else:
            under = _under(self.measure, standard)
        return np.asarray((self.posterior * under).sum(axis=1).clip(max=1))

    @property
    def _under_most(self) -> np.ndarray:
        """Worker by `GRID`. The quartile is of those who do not guess, however many do."""
        able = (self.n >= _FEWEST) & (self.posterior[:, : _GUESSING + 1].sum(axis=1) < 0.5)
        return _under(
            self.measure, float(np.quantile(self.estimate[able], 0.25)) if able.any() else 1.0
        )

    def flagged(
        self, standard: float | None = None, false_flags: float = FALSE_FLAGS
    ) -> np.ndarray:
        """The most workers among whom the expected share of false flags is within the limit."""
        p = self.p_below(standard) * (self.n >= _FEWEST)
        doubts = np.sort(1 - p[p >= _LIKELY])
        allowed = doubts[doubts.cumsum() <= false_flags * np.arange(1, len(doubts) + 1)]
        return np.asarray(1 - p <= allowed.max(initial=-1))

    def revised(self, reasons: list[str], of_classes: bool) -> list[str]:
        """A kind's reasons, with one for each worker who is `flagged`.

        A verdict on skill, or for classes any fault, stands only if the worker is flagged, or is
        very probably in the lowest quarter.
        """
        words, flagged = np.array(reasons, object), self.flagged()
        cleared = (self.p_below() < 0.1) & (self.beats_guessing > 1) & (self.n >= _FEWEST)
        plain = np.isin(words, ["", *UNDECIDED, *UNSKILLED])
        doubted = (self.posterior * self._under_most).sum(axis=1) < 0.9
        excused = doubted & (np.isin(words, UNSKILLED) | (~plain & of_classes))
        words[excused & ~flagged] = ""
        words[cleared & (words == TOO_FEW)] = ""
        weak = self.posterior @ GRID < POOR * self.median
        verdict = np.where(
            weak, np.where(self.beats_guessing < 3, GUESSING, NEARLY_GUESSING), NOISY
        )
        return list(
            np.where(flagged & plain & ~np.isin(words, UNSKILLED), verdict.astype(object), words)
        )


def _under(values: np.ndarray, standard: float) -> np.ndarray:
    """How much of each point of the grid is under the standard. A point stands for a cell."""
    return np.asarray(
        ((standard - values) / np.gradient(values, axis=-1).clip(1e-9) + 0.5).clip(0, 1)
    )


def of_standing(standing: Standing) -> Skill:
    """From an agreement that is Normal about the skill."""
    _, _, usual, above, below = standing
    errors = above[:, None] - (above + below)[:, None] * GRID / np.reshape(usual, (-1, 1))
    return Skill(-(errors**2) / 2 * (standing.n > 2)[:, None], standing.n, GRID, "agreement")
