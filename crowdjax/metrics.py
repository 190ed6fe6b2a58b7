"""The measures that the papers use, on plain arrays. `Fit.score` applies them by task id.

A measure that is undefined, such as sensitivity where no truth is positive, is NaN.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from crowdjax.errors import DataError, listing

if TYPE_CHECKING:
    import jax

__all__ = [
    "Agreement",
    "accuracy",
    "auc",
    "cumulative_match",
    "krippendorff_alpha",
    "mae",
    "mcc",
    "quantise",
    "rmse",
    "sensitivity",
    "specificity",
]

Level = Literal["nominal", "ordinal", "interval"]
_Array = TypeVar("_Array", np.ndarray, "jax.Array")

# Differences below this are rounding error: float64 keeps 16 digits, and a long sum loses a few.
_ROUNDING = 1e-10


def _pair(truth: ArrayLike, estimate: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    axes = [v.axes for v in (truth, estimate) if isinstance(v, pd.Series | pd.DataFrame)]
    if len(axes) == 2 and not all(a.equals(b) for a, b in zip(*axes, strict=False)):
        raise DataError("The two tables have different indexes. Align them, or use fit.score.")
    truth, estimate = np.asarray(truth), np.asarray(estimate)
    if truth.shape != estimate.shape or not truth.size:
        raise DataError(
            f"truth and estimate need one shape, not empty; got {truth.shape} and {estimate.shape}."
        )
    return truth, estimate


def _errors(truth: ArrayLike, estimate: ArrayLike) -> np.ndarray:
    """Absolute errors; Euclidean distances if there is a column for each attribute."""
    truth, estimate = _pair(truth, estimate)
    gap = (estimate.astype(float) - truth.astype(float)).reshape(len(truth), -1)
    return np.asarray(np.linalg.norm(gap, axis=1))


def mae(truth: ArrayLike, estimate: ArrayLike) -> float:
    """Mean absolute error.

    Args:
        truth: the true values, shape (n_tasks,) or (n_tasks, n_attributes).
        estimate: the estimates, in the same shape and order.

    Returns:
        The mean of `abs(estimate - truth)`. For attributes, the mean Euclidean distance.
    """
    return float(_errors(truth, estimate).mean())


def rmse(truth: ArrayLike, estimate: ArrayLike) -> float:
    """Root mean square error.

    Args:
        truth: the true values, shape (n_tasks,) or (n_tasks, n_attributes).
        estimate: the estimates, in the same shape and order.

    Returns:
        The root of the mean squared error, or of the mean squared Euclidean distance.
    """
    return float(np.sqrt(np.mean(_errors(truth, estimate) ** 2)))


def cumulative_match(
    truth: ArrayLike, estimate: ArrayLike, at: ArrayLike | None = None
) -> pd.Series:
    """The cumulative match curve: the share of tasks whose error is at most a given size.

    Args:
        truth: the true values, shape (n_tasks,) or (n_tasks, n_attributes).
        estimate: the estimates, in the same shape and order.
        at: the sizes of error, shape (n_points,). By default, every error that occurs.

    Returns:
        The shares, indexed by `error`, shape (n_points,).

    Example:
        >>> cumulative_match([0, 0, 0, 0], [1, -2, 2, 5], at=[2]).item()
        0.75
    """
    errors = np.sort(_errors(truth, estimate))
    points = np.unique(errors) if at is None else np.atleast_1d(np.asarray(at, dtype=float))
    share = np.searchsorted(errors, points, side="right") / len(errors)
    return pd.Series(share, index=pd.Index(points, name="error"), name="share")


def accuracy(truth: ArrayLike, estimate: ArrayLike) -> float:
    """The share of exact matches.

    Args:
        truth: the true classes, shape (n_tasks,).
        estimate: the chosen classes, in the same shape and order.

    Returns:
        A number from 0 to 1.
    """
    truth, estimate = _pair(truth, estimate)
    return float(np.mean(truth == estimate))


def likeliest(probabilities: _Array) -> _Array:
    """Which classes share each task's top probability, shape (n_tasks, n_classes)."""
    return probabilities >= probabilities.max(axis=1, keepdims=True) - _ROUNDING


def hits(probabilities: _Array, is_true: _Array) -> _Array:
    """Each task's chance of being right if its likeliest class is chosen, with ties drawn by lot.

    It takes NumPy or JAX arrays, and can be traced. Its mean is the accuracy.

    Args:
        probabilities: shape (n_tasks, n_classes).
        is_true: which class is each task's truth, as booleans of the same shape.

    Returns:
        A number from 0 to 1 for each task, shape (n_tasks,).
    """
    leading = likeliest(probabilities)
    return (leading & is_true).sum(axis=1) / leading.sum(axis=1)


def _recall(truth: ArrayLike, estimate: ArrayLike, side: bool) -> float:
    truth, estimate = _pair(truth, estimate)
    cases = _binary(estimate)[_binary(truth) == side]
    return float(np.mean(cases == side)) if len(cases) else np.nan


def _binary(values: np.ndarray) -> np.ndarray:
    if not np.isin(values, (0, 1)).all():
        raise DataError("This measure needs booleans, or 0 and 1. Compare with the positive class.")
    return values.astype(bool)


def sensitivity(truth: ArrayLike, estimate: ArrayLike) -> float:
    """The true positive rate: the share of positive tasks that are called positive.

    Args:
        truth: whether each task is positive, as booleans or 0 and 1, shape (n_tasks,).
        estimate: whether each task was called positive, likewise.

    Returns:
        A number from 0 to 1, or NaN if no task is positive.
    """
    return _recall(truth, estimate, True)


def specificity(truth: ArrayLike, estimate: ArrayLike) -> float:
    """The true negative rate: the share of negative tasks that are called negative.

    Args:
        truth: whether each task is positive, as booleans or 0 and 1, shape (n_tasks,).
        estimate: whether each task was called positive, likewise.

    Returns:
        A number from 0 to 1, or NaN if no task is negative.
    """
    return _recall(truth, estimate, False)


def mcc(truth: ArrayLike, estimate: ArrayLike) -> float:
    """Matthews' correlation coefficient, for any number of classes.

    Args:
        truth: the true classes, shape (n_tasks,).
        estimate: the chosen classes, in the same shape and order.

    Returns:
        A number from -1 to 1. It is 0 if either side has one class alone.
    """
    truth, estimate = _pair(truth, estimate)
    codes, classes = pd.factorize(np.concatenate([truth, estimate]))
    true, given = (np.bincount(c, minlength=len(classes)) / len(c) for c in np.split(codes, 2))
    spread = np.sqrt((1 - true @ true) * (1 - given @ given))
    return float((np.mean(truth == estimate) - true @ given) / spread) if spread else 0.0


def auc(truth: ArrayLike, score: ArrayLike) -> float:
    """The area under the ROC curve.

    Args:
        truth: whether each task is positive, as booleans or 0 and 1, shape (n_tasks,).
        score: a number for each task that is higher where it is more likely positive.

    Returns:
        The chance that a positive task scores above a negative one, with ties counting half.
        NaN unless there are tasks of both sorts.
    """
    truth, score = _pair(truth, score)
    positive = _binary(truth)
    n, others = int(positive.sum()), int((~positive).sum())
    ranks = pd.Series(score).rank().to_numpy()
    return float((ranks[positive].sum() - n * (n + 1) / 2) / (n * others)) if n * others else np.nan


def quantise(values: ArrayLike, levels: ArrayLike) -> np.ndarray:
    """Round each value to the nearest level, or to the lower one where two are as near.

    Args:
        values: numbers of any shape. NaN stays NaN.
        levels: the numbers to round to, in any order, shape (n_levels,).

    Returns:
        The levels, in the shape of `values`.

    Example:
        >>> quantise([0.2, 2.5, 9.0], levels=[1, 2, 3])
        array([1, 2, 3])
    """
    steps = np.unique(levels)
    if not len(steps) or steps.dtype.kind not in "iuf":
        raise DataError(f"levels must be one or more numbers, not {levels!r}.")
    nearest = np.asarray(steps[np.searchsorted((steps[1:] + steps[:-1]) / 2, values)])
    return np.where(np.isnan(values), np.nan, nearest) if np.isnan(values).any() else nearest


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
    unit, value = _pairable(task, label, level)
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
        lower, upper = _jackknife(ratio, (n - size - 1) * (share.sum() - share) / without)
    return Agreement(1 - ratio, lower, upper, raw, len(size), n)


def _pairable(task: ArrayLike, label: ArrayLike, level: Level) -> tuple[np.ndarray, np.ndarray]:
    """The tasks, counted from 0, and the labels as numbers, where a task has several."""
    if np.ndim(task) != 1 or np.shape(task) != np.shape(label):
        raise DataError(
            f"task and label need one entry for each label; got {np.shape(task)} and "
            f"{np.shape(label)}. Take several attributes one at a time."
        )
    unit, value = pd.factorize(pd.Series(task))[0], _label_numbers(pd.Series(label), level)
    unit, value = unit[~np.isnan(value)], value[~np.isnan(value)]
    if (unit < 0).any():
        raise DataError("A label has no task. Give it one, or leave it out.")
    shared = np.bincount(unit)[unit] > 1
    return pd.factorize(unit[shared])[0], value[shared]


def _label_numbers(label: pd.Series, level: Level) -> np.ndarray:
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


def _jackknife(ratio: float, without_each: np.ndarray) -> tuple[float, float]:
    """Alpha's interval, from its ratio of disagreements with all tasks and without each."""
    if ratio < 1e-12:  # perfect agreement but for rounding, which has no logarithm
        return 1.0, 1.0
    degrees = len(without_each) - 1
    half_width = stdtrit(degrees, 0.95) * np.sqrt(degrees * without_each.var()) / ratio
    # The cap of 50 only stops an overflow: ratio * exp(50) is far past 2, where alpha is -1.
    lower, upper = 1 - ratio * np.exp([min(half_width, 50), -half_width])
    return max(-1.0, float(lower)), float(upper)
