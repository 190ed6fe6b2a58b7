"""Gold regressed on the crowd within groups, with each gold task left out of its own prediction.

The first predictor is the crowd's own answer, and its slope has a prior about 1. The others, such
as each judge's departure from that answer, have slopes about 0. The result is averaged over the
width of their prior, and even that average leaves the task out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from crowdjax.results.estimates.design import Design

# Ridge penalties, as numbers of gold tasks: on the first slope, and on the others together. Each of
# the latter has a prior probability.
_FIRST = 3.0
_OTHERS = {1e6: 0.4, 30.0: 0.3, 10.0: 0.15, 3.0: 0.08, 1.0: 0.04, 0.1: 0.02, 0.001: 0.01}


class Adjusted(NamedTuple):
    """What the crowd explains.

    Attributes:
        values: by gold task, its truth less how far its prediction is from its group's mean one.
            Whatever the slopes, their mean is unbiased for the group's.
        predicted: by task.
    """

    values: np.ndarray
    predicted: np.ndarray


def adjust(
    truth: np.ndarray, predictors: np.ndarray, unit: float, least: float, design: Design
) -> Adjusted:
    """Take out of each gold task's truth what the crowd explains of it.

    Args:
        truth: by gold task.
        predictors: predictor by task, all in the truth's units.
        unit: the variance that one task's worth of penalty stands for.
        least: what is added to a sum of squared residuals, so that a perfect fit is not believed.
        design: the groups and the gold.
    """
    at, n = design.gold_group, design.n_gold[design.gold_group]
    own = predictors[:, design.known]
    rows = np.vstack([own, truth - own[0]])
    rows -= np.stack([design.gold_sum(row) for row in rows])[:, at] / n
    x, y = rows[:-1].T, rows[-1]
    # Leaving a task out also moves its group's mean, which this factor allows for.
    stretch, freedom = n / (n - 1).clip(1), len(y) - np.count_nonzero(design.n_gold)
    away = (own - np.stack([design.mean(row) for row in predictors])[:, at]).T
    fits = []
    for others, prior in list(_OTHERS.items())[: None if len(own) > 1 else 1]:
        penalty = unit * np.r_[_FIRST, np.full(len(own) - 1, others * (len(own) - 1))]
        inverse = np.linalg.inv(precision := x.T @ x + np.diag(penalty))
        slope, pull = inverse @ (x.T @ y), x @ inverse
        kept, miss = (1 - stretch * (pull * x).sum(axis=1)).clip(1e-12), y - x @ slope
        squares = y @ miss - np.append(stretch * miss**2 / kept, 0)
        volume = np.linalg.slogdet(precision / penalty)[1] + np.log(np.append(kept, 1))
        evidence = -(volume + max(freedom - 1, 0) * np.log(squares.clip(0) + least)) / 2
        without = away @ slope - (away * pull).sum(axis=1) * stretch * miss / kept
        fits.append((evidence + np.log(prior), without, slope))
    evidences, explained, slopes = (np.array(column) for column in zip(*fits, strict=True))
    chance = softmax(evidences, axis=0)  # without each gold task in turn, and then with all
    values = truth - away[:, 0] - (chance[:, :-1] * explained).sum(axis=0)
    return Adjusted(values, predictors[0] + chance[:, -1] @ slopes @ predictors)
