"""Strength shared between groups: the Fay-Herriot model, with a heavy tail.

    direct estimate ~ Normal(bias, its variance)
    bias            ~ Normal(a + b × the crowd's mean, τ²), or now and then far wider

The bias is the group's truth less its mean prediction. a and b are integrated out in closed form,
and τ on a grid. A group's prior comes from the other groups alone, so that one which the judges
treat differently falls in the wide part and keeps its own estimate.
"""

from itertools import product

import numpy as np
from scipy.special import ndtr, softmax

from crowdjax.results.estimates.intervals import Intervals, solve

# In residual sds: the grid of τ, the scale of its half-Cauchy prior, and the sd of the wide part.
_TAU, _USUAL_TAU, _WIDE = np.geomspace(0.01, 30, 30), 1.0, 1.0
_APART = 0.1  # the prior probability of the wide part
_SLOPE_SD, _FLAT = 1.0, 1e6


def share(
    direct: np.ndarray,
    variance: np.ndarray,
    crowd: np.ndarray,
    members: np.ndarray,
    level: float,
) -> Intervals:
    """The posterior of groups' biases, or of the differences within pairs of them.

    Args:
        direct, variance: by group, in residual sds. The variance is infinite with no gold.
        crowd: by group, the crowd's mean in the same unit.
        members: a row for each answer, with one group's position or with two.
        level: of the intervals.
    """
    seen = np.isfinite(variance)
    centre, variance = direct[seen].mean(), variance.clip(1e-12, _FLAT)
    y = np.where(seen, direct - centre, 0.0)
    rows = np.column_stack([np.ones(len(y)), crowd - crowd[seen].mean(), y])
    weight = 1 / (variance + _TAU[:, None] ** 2)

    def others(terms: np.ndarray) -> np.ndarray:
        """τ by answer: the sum over the groups that are not its members."""
        return np.asarray(terms.sum(axis=1, keepdims=True) - terms[:, members].sum(axis=2))

    sums = others(np.einsum("tg,ga,gb->tgab", weight, rows, rows))
    doubt = np.linalg.inv(sums[..., :2, :2] + np.diag([100 / _FLAT, _SLOPE_SD**-2]))
    line = np.einsum("tpab,tpb->tpa", doubt, sums[..., :2, 2])
    evidence = others(np.log(weight)) + np.linalg.slogdet(doubt)[1]
    evidence += (line * sums[..., :2, 2]).sum(axis=-1) - sums[..., 2, 2]
    evidence = evidence / 2 + np.log(_TAU / (_USUAL_TAU**2 + _TAU**2))[:, None]

    x, eye = rows[members, :2], np.eye(members.shape[1])
    signs, prior = np.array([1.0, -1.0])[: len(eye)], np.einsum("psa,tpa->tps", x, line)
    usual = x @ doubt @ x.mT + _TAU[:, None, None, None] ** 2 * eye
    parts = []
    for apart in map(np.array, product((0, 1), repeat=len(eye))):
        covariance, miss = usual + np.diag(apart * _WIDE**2), y[members] - prior
        inverse = np.linalg.inv(covariance + variance[members][..., None] * eye)
        pull, reach = np.einsum("tpab,tpb->tpa", inverse, miss), covariance @ signs
        fit = (np.linalg.slogdet(inverse)[1] - (miss * pull).sum(axis=-1)) / 2
        spread = reach @ signs - np.einsum("tpa,tpab,tpb->tp", reach, inverse, reach)
        chance = evidence + fit + np.log(np.where(apart, _APART, 1 - _APART)).sum()
        parts.append((chance, prior @ signs + (reach * pull).sum(axis=-1), spread.clip(1e-24)))
    chance, mean, spread = (np.concatenate(column) for column in zip(*parts, strict=True))
    return np.asarray(
        _summary(softmax(chance, axis=0), mean, spread**0.5, level) + centre * signs.sum()
    )


def _summary(chance: np.ndarray, mean: np.ndarray, sd: np.ndarray, level: float) -> Intervals:
    """The median and the central interval of a mixture of Normals, which lies on the first axis."""
    tails = np.array([[0.5], [(1 - level) / 2], [(1 + level) / 2]])
    centre = (chance * mean).sum(axis=0)
    reach = np.sqrt(
        (chance * (sd**2 + (mean - centre) ** 2)).sum(axis=0) / tails.min()
    )  # Chebyshev

    def beyond(point: np.ndarray) -> np.ndarray:
        return np.asarray((chance * ndtr((point[:, None] - mean) / sd)).sum(axis=1) > tails)

    return solve(beyond, centre - reach + 0 * tails, centre + reach + 0 * tails)
