"""Cohen's kappa, Fleiss' kappa and the intraclass correlation."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import fdtri

from crowdjax.errors import DataError
from crowdjax.metrics.alpha import jackknife, label_numbers, pairable

_MOST_LEVELS = 2000  # weights are a table of level by level


class Coefficient(float):
    """A measure of agreement: 1 if it is perfect, 0 for what chance gives, NaN if undefined.

    It is a float, and has these attributes too.

    Attributes:
        lower, upper: a 90% interval, for other tasks like these. NaN if the tasks are too few.
        n_tasks: how many tasks were counted.
    """

    lower: float
    upper: float
    n_tasks: int

    def __new__(
        cls, value: float, lower: float = np.nan, upper: float = np.nan, n_tasks: int = 0
    ) -> Self:
        self = super().__new__(cls, value)
        self.lower, self.upper, self.n_tasks = float(lower), float(upper), n_tasks
        return self


def cohen_kappa(
    a: ArrayLike, b: ArrayLike, *, weights: Literal["linear", "quadratic"] | None = None
) -> Coefficient:
    """Cohen's kappa between two workers. Its interval is a jackknife over tasks, as alpha's is.

    Args:
        a, b: each one's labels of the same tasks, shape (n_tasks,). Two Series are matched by their
            index. A task that lacks either label is left out.
        weights: for weighted kappa, whether a disagreement counts by its size or by its square.
            Labels must then be numbers, or an ordered Categorical.

    Returns:
        Kappa, with its interval.

    Example:
        >>> round(cohen_kappa(list("aabb"), list("abbb")), 2)
        0.5
    """
    if weights not in (None, "linear", "quadratic"):
        raise DataError(f"weights must be 'linear', 'quadratic' or None, not {weights!r}.")
    if isinstance(a, pd.Series) and isinstance(b, pd.Series) and not a.index.equals(b.index):
        if not (a.index.is_unique and b.index.is_unique):
            raise DataError("A task stands twice in a Series. Keep one label for each.")
        a, b = a.align(b, join="inner")
    if np.ndim(a) != 1 or np.shape(a) != np.shape(b):
        raise DataError(
            f"a and b need one label for each task; got {np.shape(a)} and {np.shape(b)}."
        )
    both = pd.concat([pd.Series(a), pd.Series(b)], ignore_index=True)
    pairs = label_numbers(both, "ordinal" if weights else "nominal").reshape(2, -1)
    values, codes = np.unique(pairs[:, ~np.isnan(pairs).any(axis=0)], return_inverse=True)
    first, second = codes.reshape(2, -1)
    rows, columns = (np.bincount(own, minlength=len(values)) for own in (first, second))
    n = len(first)
    if weights is None:
        gaps, from_first, from_second = 1.0 * (first != second), n - columns, n - rows
    elif len(values) > _MOST_LEVELS:
        raise DataError(
            f"Weighted kappa takes up to {_MOST_LEVELS:,} levels. Use intraclass_correlation."
        )
    else:
        table = np.abs(values[:, None] - values) ** (1 if weights == "linear" else 2)
        gaps, from_first, from_second = table[first, second], table @ columns, table @ rows
    chance = float(rows @ from_first)  # the disagreement of every pair of a label from each
    without = chance - from_first[first] - from_second[second] + gaps
    return _kappa(gaps, chance / max(n, 1) ** 2, without / max(n - 1, 1) ** 2)


def fleiss_kappa(task: ArrayLike, label: ArrayLike) -> Coefficient:
    """Fleiss' kappa among any workers. Its interval is a jackknife over tasks, as alpha's is.

    Tasks may have different numbers of labels, and each then counts alike. One with a single label
    is left out.

    Args:
        task: each label's task id, shape (n_labels,).
        label: the classes, shape (n_labels,). Empty ones are left out.

    Returns:
        Kappa, with its interval.
    """
    unit, value = pairable(task, label, "nominal")
    if not len(unit):
        return Coefficient(np.nan)
    size = np.bincount(unit)
    shares = csr_array((1 / size[unit], (unit, value.astype(int))))
    alike, total, n = (shares * shares).sum(axis=1), shares.sum(axis=0), len(size)
    without = (total @ total - 2 * shares @ total + alike) / max(n - 1, 1) ** 2
    return _kappa((1 - alike) * size / (size - 1), 1 - total @ total / n**2, 1 - without)


def _kappa(disagreement: np.ndarray, chance: float, without: np.ndarray) -> Coefficient:
    """From each task's disagreement, and that by chance: with all tasks, and without each."""
    n = len(disagreement)
    if not n or chance < 1e-12:
        return Coefficient(np.nan, n_tasks=n)
    ratio, ends = disagreement.mean() / chance, (np.nan, np.nan)
    if n > 2 and without.min() > 1e-9 * chance:
        ends = jackknife(ratio, (disagreement.sum() - disagreement) / (n - 1) / without)
    return Coefficient(1 - ratio, *ends, n)


def intraclass_correlation(
    task: ArrayLike,
    label: ArrayLike,
    *,
    worker: ArrayLike | None = None,
    consistency: bool = False,
    average: bool = False,
) -> Coefficient:
    """The share of the labels' variance that is due to the tasks, with its F interval.

    In Shrout and Fleiss's terms it is ICC(1,1); with `worker`, ICC(2,1); and with `consistency`
    too, ICC(3,1). The intervals assume Normal errors.

    Args:
        task: each label's task id, shape (n_labels,).
        label: the numbers, shape (n_labels,). Empty ones are left out, as are tasks with only one.
        worker: each label's worker id. Every worker must then have labelled every task once.
        consistency: whether to forgive a worker who is always higher or lower by the same amount.
        average: whether it is for the mean of a task's labels, ICC(·,k), and not for one.

    Returns:
        The correlation, with its interval.
    """
    if consistency and worker is None:
        raise DataError("consistency needs to know who gave each label. Give worker.")
    unit, value = pairable(task, label, "interval")
    size = np.bincount(unit)
    if (n := len(size)) < 2 or not np.ptp(value):
        return Coefficient(np.nan, n_tasks=n)
    value = (value - value.mean()) / np.ptp(value)
    means, k = np.bincount(unit, value) / size, (len(unit) - size @ size / len(unit)) / (n - 1)
    between, within = size @ means**2 / (n - 1), value - means[unit]
    freedom: float = len(unit) - n
    of_workers = 0.0
    if worker is not None:
        who = _crossed(task, label, worker, unit)
        biases: Any = np.bincount(who, value) / n
        within, freedom = within - biases[who], freedom - len(biases) + 1
        of_workers = n * biases @ biases / (len(biases) - 1)
    error = max(within @ within / freedom, 1e-100)
    shared = 0.0 if consistency or worker is None else (of_workers - error) / n

    def correlation(tasks: np.ndarray | float) -> np.ndarray:
        return np.asarray((tasks - error) / (tasks + (k - 1) * error + k * shared))

    if shared:  # Satterthwaite's degrees of freedom, as in Shrout and Fleiss
        r = float(correlation(between))
        a, b = k * r * of_workers, (n * (1 + (k - 1) * r) - k * r) * error
        freedom = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / freedom)
    found = correlation(between / np.r_[1, fdtri(n - 1, freedom, [0.95, 0.05])])
    if average:
        found = k * found / (1 + (k - 1) * found).clip(1e-100)
    return Coefficient(found[0], found[1], found[2], n)


def _crossed(task: ArrayLike, label: ArrayLike, worker: ArrayLike, unit: np.ndarray) -> np.ndarray:
    """The workers of the labels that count, from 0. They must make a full table with the tasks."""
    if np.shape(worker) != np.shape(task):
        raise DataError(f"worker needs one entry for each label; got {np.shape(worker)}.")
    filled = ~np.isnan(label_numbers(pd.Series(label), "interval"))
    who = pd.factorize(pd.Series(worker)[filled], use_na_sentinel=False)[0]
    full = len(who) == len(unit) == (who.max() + 1) * (unit.max() + 1)
    if not full or len(np.unique(unit * (who.max() + 1) + who)) < len(who):
        raise DataError(
            "With worker, every worker must have labelled every task once. Leave it out for the "
            "one-way correlation, which takes any design."
        )
    return np.asarray(who)
