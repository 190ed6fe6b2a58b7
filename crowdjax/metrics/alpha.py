"""Krippendorff's alpha, and what the other measures of agreement share with it."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from crowdjax.errors import DataError, listing

Level = Literal["nominal", "ordinal", "interval"]


@dataclass(frozen=True)
class Agreement:
    """What `krippendorff_alpha` returns. `float` of it is alpha.

    Attributes:
        alpha: 1 for perfect agreement, 0 for what chance gives; NaN if it is undefined.
        lower: the start of a 90% interval. It is NaN with under three tasks, or if one task holds
            all the variation.
        upper: the end of that interval.
        raw: how often a label equals another of its task, with no allowance for chance.
        n_tasks: how many tasks have two labels or more. No others are counted.
        n_labels: how many labels those tasks have.
        reason: why alpha is undefined, or None.
    """

    alpha: float
    lower: float
    upper: float
    raw: float
    n_tasks: int
    n_labels: int
    reason: str | None = None

    def __float__(self) -> float:
        return self.alpha


def krippendorff_alpha(task: ArrayLike, label: ArrayLike, *, level: Level) -> Agreement:
    """Krippendorff's alpha, 1 - observed disagreement / disagreement expected by chance.

    The interval is a jackknife over tasks, on the scale of log(1 - alpha), so it speaks of other
    tasks labelled by a crowd like this one. Time and memory grow with the number of labels alone.

    Args:
        task: each label's task id, shape (n_labels,).
        label: the labels, shape (n_labels,). Empty ones (NaN, None or "") are left out.
        level: whether labels are `nominal` classes, `ordinal` (numbers or an ordered Categorical,
            of which only the order counts), or `interval` numbers.

    Returns:
        Alpha with its 90% interval, and the counts behind it.

    Example:
        >>> agreement = krippendorff_alpha([1, 1, 2, 2, 3, 3], list("aabbab"), level="nominal")
        >>> round(agreement.alpha, 3), round(agreement.raw, 3)
        (0.444, 0.667)
    """
    if level not in get_args(Level):
        raise DataError(f"level must be one of {listing(get_args(Level))}, not {level!r}.")
    unit, value = pairable(task, label, level)
    if not len(unit):
        return Agreement(np.nan, np.nan, np.nan, np.nan, 0, 0, "no task has two labels")
    size, n = np.bincount(unit).astype(float), len(unit)
    distinct, code, totals = np.unique(value, return_inverse=True, return_counts=True)
    within, overall, without = _unequal_pairs(unit, size, code, totals)
    raw = float(1 - (within / (size - 1)).sum() / n)
    if len(distinct) == 1:
        reason = "every label that can be compared is the same, so chance would agree as well"
        return Agreement(np.nan, np.nan, np.nan, raw, len(size), n, reason)
    if level != "nominal":  # the ordinal distance is the interval distance between midranks
        numbers = distinct if level == "interval" else totals.cumsum() - totals / 2
        within, overall, without = _squared_gaps(unit, size, numbers[code])
    share = within / (size - 1)
    ratio = float((n - 1) * share.sum() / overall)
    lower = upper = np.nan
    # `without` is a difference of sums as large as `overall`, so a true zero comes out near zero.
    if len(size) > 2 and without.min() > 1e-9 * overall:
        lower, upper = jackknife(ratio, (n - size - 1) * (share.sum() - share) / without)
    return Agreement(1 - ratio, lower, upper, raw, len(size), n)


def pairable(task: ArrayLike, label: ArrayLike, level: Level) -> tuple[np.ndarray, np.ndarray]:
    """The tasks, counted from 0, and the labels as numbers, where a task has several."""
    if np.ndim(task) != 1 or np.shape(task) != np.shape(label):
        raise DataError(
            f"task and label need one entry for each label; got {np.shape(task)} and "
            f"{np.shape(label)}. Take several attributes one at a time."
        )
    unit, value = pd.factorize(pd.Series(task))[0], label_numbers(pd.Series(label), level)
    unit, value = unit[~np.isnan(value)], value[~np.isnan(value)]
    if (unit < 0).any():
        raise DataError("A label has no task. Give it one, or leave it out.")
    shared = np.bincount(unit)[unit] > 1
    return pd.factorize(unit[shared])[0], value[shared]


def label_numbers(label: pd.Series, level: Level) -> np.ndarray:
    """Numbers as they are, and classes or words as codes; NaN where a label is empty."""
    ordered = level == "ordinal" and isinstance(label.dtype, pd.CategoricalDtype)
    codes, distinct = pd.factorize(label, sort=ordered and bool(label.cat.ordered))
    values = np.asarray(distinct)
    filled = np.ones(len(values), bool)
    if values.dtype.kind not in "biuf":
        filled = np.array([str(value).strip() != "" for value in values], dtype=bool)
    numbers = np.where(filled, np.arange(len(values)), np.nan)
    if level != "nominal" and not (ordered and label.cat.ordered):
        numbers[filled] = pd.to_numeric(values[filled], errors="coerce")
        if (unusable := filled & ~np.isfinite(numbers)).any():
            raise DataError(
                f"At the {level} level labels must be finite numbers, not "
                f"{listing(values[unusable], 3)}. Levels in words can be an ordered Categorical."
            )
    return np.asarray(np.append(numbers, np.nan)[codes])


# A distance summed over pairs of labels: within each task, over all, and over all but each task.
_Distances = tuple[np.ndarray, float, np.ndarray]


def _unequal_pairs(
    unit: np.ndarray, size: np.ndarray, code: np.ndarray, totals: np.ndarray
) -> _Distances:
    """The nominal distance: how many ordered pairs differ, from counts of each class."""
    cells, counts = np.unique(unit.astype(np.int64) * len(totals) + code, return_counts=True)
    equal = np.bincount(cells // len(totals), counts.astype(float) ** 2)
    all_equal, n = float(totals @ totals), len(unit)
    others_equal = all_equal - 2 * np.bincount(unit, totals[code]) + equal
    return size**2 - equal, n**2 - all_equal, (n - size) ** 2 - others_equal


def _squared_gaps(unit: np.ndarray, size: np.ndarray, value: np.ndarray) -> _Distances:
    """The interval distance: over n values, squared gaps sum to n times their sum of squares."""
    value = value / np.abs(value).max()  # so that no square overflows
    value -= value.mean()
    mean, n, total = np.bincount(unit, value) / size, len(unit), float(value @ value)
    inside = np.bincount(unit, (value - mean[unit]) ** 2)
    return size * inside, n * total, (n - size) * (total - inside) - n * size * mean**2


def jackknife(ratio: float, without_each: np.ndarray) -> tuple[float, float]:
    """The interval of 1 - ratio, from the ratio with all tasks and without each."""
    if ratio < 1e-12:  # perfect agreement but for rounding, which has no logarithm
        return 1.0, 1.0
    degrees = len(without_each) - 1
    half_width = stdtrit(degrees, 0.95) * np.sqrt(degrees * without_each.var()) / ratio
    # The cap of 50 only stops an overflow: ratio * exp(50) is far past 2, where alpha is -1.
    lower, upper = 1 - ratio * np.exp([min(half_width, 50), -half_width])
    return max(-1.0, float(lower)), float(upper)
