"""The error to expect at each number of labels a task.

Up to the pilot's own number it is measured: some of the pilot's tasks lose labels at random, and
the model is fitted again. The other tasks keep theirs, so the workers stay about as well known as
they will be in a larger job.

Beyond that it is extrapolated. With k labels, the noise of a consensus has a variance of A + B / k,
where A is the error that the crowd shares. For numbers that variance is the squared error, but for
a constant. For classes it is that of a Normal margin, of mean 1, whose sign is right or wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from crowdjax import metrics
from crowdjax.core.problem import Problem
from crowdjax.core.solution import Result
from crowdjax.errors import DataError
from crowdjax.results.estimates.error import is_share

_DEPTHS = 5  # numbers of labels at which the error is measured
_TRIALS = 600  # thinned tasks at each, if that takes no more fits than follow
_FITS, _SLOW_FITS = 40, 6


@dataclass(frozen=True, eq=False)
class Forecast:
    """The variance above, as a function of 1 / k.

    Attributes:
        inverse: rising values of 1 / k, from 0. The second is the pilot's own.
        noise: the variance at each.
        chance: for classes, the error of a guess; otherwise None.
        spread: for numbers, the variance of the consensus over the tasks.
    """

    inverse: np.ndarray
    noise: np.ndarray
    chance: float | None
    spread: float

    @property
    def pilot(self) -> float:
        """The harmonic mean of the pilot's labels a task."""
        return float(1 / self.inverse[1])

    def error(self, labels: np.ndarray | float) -> np.ndarray:
        """As `Fit.expected_error`, at these numbers of labels a task."""
        noise = np.interp(1 / np.asarray(labels), self.inverse, self.noise).clip(1e-300)
        return np.asarray(
            noise**0.5 if self.chance is None else 2 * self.chance * ndtr(-(noise**-0.5))
        )

    def explained(self, labels: np.ndarray) -> np.ndarray:
        """The variance of the truth that the consensus explains, as a multiple of the pilot's."""
        error, own = self.error(labels), self.error(self.pilot)
        if self.chance is not None:
            return np.asarray(((self.chance - error) / (self.chance - own)) ** 2)
        added = np.pi / 2 * (error**2 - own**2)
        return np.asarray(self.spread / (self.spread + added).clip(self.spread / 10))


def forecasts(
    result: Result,
    blind: Result,
    errors: Sequence[float],
    refit: Callable[[Problem], Result],
    seed: int,
) -> list[Forecast]:
    """Measure the curve, and draw it through each of several errors that the pilot may have.

    Args:
        result: the pilot, whose posterior stands for the truth.
        blind: the pilot without its gold.
        errors: such as its expected error, and the ends of that one's interval.
        refit: fits the same model to another problem.
        seed: for the choice of labels.
    """
    counts = np.bincount(result.data.task, minlength=result.data.n_tasks)
    if (depth := np.median(counts[counts > 0])) < 2:
        raise DataError(
            "A pilot needs two labels or more on most of its tasks, to show what another is worth."
        )
    depths = np.unique(np.geomspace(1, max(0.7 * depth, 1), _DEPTHS).round()).astype(int)
    excess = _excess(result, blind, refit, counts, depths, np.random.default_rng(seed))
    inverse = np.array(
        [np.mean(1 / counts[counts > 0].clip(max=k)) for k in (counts.max(), *depths[::-1])]
    )
    excess = np.maximum.accumulate(np.r_[0, excess[::-1]])
    if not is_share(result):
        spread = float(np.nanvar(_consensus(blind), axis=0).sum() or 1)
        return [_extended(inverse, error**2 + excess**2, None, spread) for error in errors]
    chance, believed = 1 - 1 / result.data.n_classes, _losses(blind, result, blind).mean()
    # Where gold finds more error than the posterior does, there is less left to lose.
    curves = (e + excess * max(chance - e, 0) / max(chance - believed, chance / 2) for e in errors)
    noises = (ndtri((curve / chance).clip(1e-6, 0.99) / 2) ** -2 for curve in curves)
    return [_extended(inverse, noise, chance, 0.0) for noise in noises]


def _extended(
    inverse: np.ndarray, noise: np.ndarray, chance: float | None, spread: float
) -> Forecast:
    """To endless labels. One or two cannot outvote each other, so the slope leaves those out."""
    near = slice(1, max(len(noise) // 2, 1) + 1)
    run = inverse[near] - inverse[0]
    slope = run @ (noise[near] - noise[0]) / (run @ run)
    shared = max(noise[0] - slope * inverse[0], 0.0)
    return Forecast(np.r_[0, inverse], np.r_[shared, noise], chance, spread)


def _excess(
    result: Result,
    blind: Result,
    refit: Callable[[Problem], Result],
    counts: np.ndarray,
    depths: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """By depth, the mean loss of a task with only that many labels, less its loss with all."""
    problem, n = blind.problem, len(depths)
    most = _SLOW_FITS if result.parts[0].posterior.draws else _FITS
    # Half of the tasks are thinned. They are dealt in order of their counts, so that every fit has
    # as many labels, and shares compiled code.
    dealt, whole = np.arange(len(counts)) % (2 * n), _losses(blind, result, blind)
    task, found = pd.Series(result.data.task), []
    for _ in range(int(np.clip(np.ceil(_TRIALS * 2 * n / len(counts)), 1, most))):
        slot = np.empty_like(dealt)
        slot[np.lexsort((random.random(len(counts)), counts))] = dealt
        shuffled = task.sample(frac=1, random_state=random)
        rank = shuffled.groupby(shuffled).cumcount().sort_index().to_numpy()
        kept = rank < np.r_[depths, np.full(n, counts.max())][slot[task]]
        rows = np.r_[kept, np.ones(problem.data.n_labels - len(kept), bool)]  # and a prior's
        thinned = refit(replace(problem, data=problem.data.take(rows), n_labels=int(kept.sum())))
        found.append(pd.Series(_losses(thinned, result, blind) - whole, slot))
    means = pd.concat(found).groupby(level=0).mean().reindex(range(n))
    return np.asarray(means.bfill().fillna(0))


def _losses(thinned: Result, result: Result, blind: Result) -> np.ndarray:
    """By task: the probability that a class is wrong, or how far a number has moved."""
    if not is_share(result):
        return np.asarray(np.linalg.norm(_consensus(thinned) - _consensus(blind), axis=1))
    chosen = metrics.likeliest(thinned.probabilities)
    return np.asarray(1 - (chosen * result.probabilities).sum(axis=1) / chosen.sum(axis=1))


def _consensus(result: Result) -> np.ndarray:
    return result.tasks["consensus"].to_numpy(float).reshape(result.data.n_tasks, -1)
