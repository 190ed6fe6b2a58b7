"""Ridge regression, with the penalty that best predicts each row from the others."""

from typing import NamedTuple

import numpy as np

from crowdjax import pooling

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
    n, middle = pooling.total(len(target)), float(pooling.mean(target))
    centre = pooling.mean(features)
    # Stacked, the processes' triangular factors have the singular values of all their rows.
    triangle = pooling.joined(np.asarray(np.linalg.qr(features - centre, mode="r")))
    _, size, right = np.linalg.svd(triangle, full_matrices=False)
    turned = (features - centre) @ right.T
    along, squares = pooling.total(turned.T @ (target - middle)), turned**2

    def errors(penalty: float) -> np.ndarray:
        inverse = 1 / (size**2 + n * penalty)
        leverage = (1 / n + squares @ inverse).clip(max=1 - 1e-9)
        return np.asarray((target - middle - turned @ (inverse * along)) / (1 - leverage))

    penalty = min(_PENALTIES, key=lambda penalty: float(pooling.mean(errors(penalty) ** 2)))
    weights = right.T @ (along / (size**2 + n * penalty))
    after, before = (float(pooling.mean(errors(p) ** 2)) + 1e-18 for p in (penalty, np.inf))
    return Ridge(
        middle - centre @ weights, weights, target - errors(penalty), after, middle, before
    )
