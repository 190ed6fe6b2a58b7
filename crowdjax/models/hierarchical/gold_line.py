"""Gold against the consensus: a line that is believed only as far as the gold supports it.

    truth = consensus + offset + tilt × (consensus - middle) + the task's own error + an unseen one

A few gold tasks make least squares worse than no correction. So the offset and the tilt have Normal
priors about 0, and the result is averaged over the widths of those priors and of the unseen error.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, stdtrit

from crowdjax import pooling
from crowdjax.core.posterior import TAILS

# Widths, in sds of the consensus, each with its prior probability.
_OFFSETS = {0.03: 0.45, 0.3: 0.45, 3.0: 0.1}
_TILTS = {0.03: 0.45, 0.25: 0.5, 2.0: 0.05}
# The sd of the error that the crowd shares, in the same unit: a grid of 10 points a decade, under a
# log-normal prior whose 90% range is 0.04 to 2.2.
_UNSEEN = np.geomspace(0.01, 10, 31)
_USUAL_UNSEEN, _UNSEEN_LOG_SD = 0.3, 1.2
_WILD = 6.0  # typical residuals, beyond which a gold task is not allowed to pull further


class Correction(NamedTuple):
    consensus: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    middle: float
    offset: float
    scale: float
    freedom: float


def correct(
    consensus: np.ndarray, sd: np.ndarray, gold: np.ndarray, known: np.ndarray
) -> Correction:
    low, middle, high = pooling.quantile(consensus, [0.1, 0.5, 0.9])
    unit = max((high - low) / 2.56, pooling.median(sd), 1e-9)
    design = np.column_stack([np.ones_like(consensus), (consensus - middle) / unit])
    own, gap = (sd / unit) ** 2, pooling.joined((gold - consensus)[known] / unit)
    typical = np.median(gap)
    reach = _WILD * max(1.48 * np.median(np.abs(gap - typical)), _USUAL_UNSEEN)
    gap = gap.clip(typical - reach, typical + reach)
    line, covariance, unseen = _average(
        pooling.joined(design[known]), gap, pooling.joined(own[known])
    )
    variance = own + unseen + ((design @ covariance) * design).sum(axis=1)
    corrected, sd = consensus + unit * (design @ line), unit * np.sqrt(variance)
    freedom = len(gap) + 3  # the unseen error's size is in doubt, which thickens the tails
    lower, upper = corrected + stdtrit(freedom, TAILS)[:, None] * sd * np.sqrt(1 - 2 / freedom)
    return Correction(corrected, sd, lower, upper, middle, unit * line[0], 1 + line[1], freedom)


def _average(
    design: np.ndarray, gap: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The posterior mean and covariance of offset and tilt, and the mean unseen variance."""
    found = []
    for offset, tilt, unseen in itertools.product(_OFFSETS, _TILTS, _UNSEEN):
        noise, prior = own + unseen**2, np.array([offset, tilt]) ** 2
        covariance = np.linalg.inv(np.diag(1 / prior) + design.T / noise @ design)
        pull = design.T @ (gap / noise)
        line = covariance @ pull
        evidence = line @ pull - gap @ (gap / noise) - np.log(noise).sum()
        evidence += np.log(np.linalg.det(covariance) / prior.prod())
        evidence -= (np.log(unseen / _USUAL_UNSEEN) / _UNSEEN_LOG_SD) ** 2
        evidence = evidence / 2 + np.log(_OFFSETS[offset] * _TILTS[tilt])
        found.append((evidence, line, covariance + np.outer(line, line), unseen**2))
    evidences, *moments = (np.array(column) for column in zip(*found, strict=True))
    line, square, unseen = (np.tensordot(softmax(evidences), moment, 1) for moment in moments)
    return line, square - np.outer(line, line), float(unseen)
