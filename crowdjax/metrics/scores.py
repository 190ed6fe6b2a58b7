"""Estimates against truths. `Fit.score` applies these by task id."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowdjax.errors import DataError

if TYPE_CHECKING:
    import jax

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
