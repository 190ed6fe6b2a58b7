"""Ridge regression, with the penalty that best predicts each row from the others."""

from typing import NamedTuple

import numpy as np

_PENALTIES = np.geomspace(1e6, 1e-6, 37)  # for each row, on standardised features


class Ridge(NamedTuple):
    """A fitted line.

    Attributes:
        held_out: each row's prediction, had it been left out.
        variance: the mean squared error of those.
        intercept_before, variance_before: the same two with no features.
    """

    intercept: float
    weights: np.ndarray
    held_out: np.ndarray
    variance: float
    intercept_before: float
    variance_before: float

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self.intercept + features @ self.weights)


def regress(features: np.ndarray, target: np.ndarray) -> Ridge:
    """`features` is row by feature, and `target` has a number for each row."""
    n, middle, centre = len(target), float(target.mean()), features.mean(axis=0)
    left, size, right = np.linalg.svd(features - centre, full_matrices=False)
    along, squares = left.T @ (target - middle), left**2

    def errors(penalty: float) -> np.ndarray:
        kept = size**2 / (size**2 + n * penalty)
        leverage = (1 / n + squares @ kept).clip(max=1 - 1e-9)
        return np.asarray((target - middle - left @ (kept * along)) / (1 - leverage))

    penalty = min(_PENALTIES, key=lambda penalty: float((errors(penalty) ** 2).sum()))
    weights = right.T @ (size / (size**2 + n * penalty) * along)
    after, before = (float(np.mean(errors(p) ** 2)) + 1e-18 for p in (penalty, np.inf))
    return Ridge(
        middle - centre @ weights, weights, target - errors(penalty), after, middle, before
    )
