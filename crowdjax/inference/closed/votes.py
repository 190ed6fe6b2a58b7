"""Counting votes."""

from typing import Any

import numpy as np
from scipy.special import logit, softmax

from crowdjax.inference.loop import Run
from crowdjax.inference.options import Options
from crowdjax.inference.posterior import Posterior, discrete_truth, likeliest
from crowdjax.models.contract import ModelData
from crowdjax.models.votes import Majority, Vote, WeightedMajority

_SMALLEST_WEIGHT = 0.01


def tally(data: ModelData, weight: np.ndarray | None = None, each: Any = None) -> np.ndarray:
    """Votes by task and class, each counting for its worker's `weight` or for its own."""
    cell = data.task.astype(np.int64) * data.n_classes + data.label
    each = each if weight is None else weight[data.worker]
    return np.bincount(cell, each, data.n_tasks * data.n_classes).reshape(data.n_tasks, -1)


def shares(data: ModelData, votes: np.ndarray) -> np.ndarray:
    """Votes as probabilities: even where there are none, and certain where there is gold."""
    total = votes.sum(axis=1, keepdims=True)
    share = np.where(total > 0, votes / np.where(total > 0, total, 1), 1 / data.n_classes)
    if data.gold is not None:
        known = ~np.isnan(data.gold)
        share[known] = data.gold[known, None] == np.arange(data.n_classes)
    return share


def winners(data: ModelData, weight: np.ndarray | None = None) -> np.ndarray:
    """Probabilities split evenly among each task's leading classes."""
    return shares(data, likeliest(shares(data, tally(data, weight))))


def fit_vote(model: Vote, data: ModelData, options: Options) -> Posterior:
    n = np.bincount(data.worker, minlength=data.n_workers)

    def agreed(hard: np.ndarray) -> np.ndarray:
        return np.bincount(data.worker, hard[data.task, data.label], data.n_workers)

    def log_odds(accuracy: np.ndarray) -> np.ndarray:
        return np.asarray(logit(accuracy) + np.log(data.n_classes - 1)).clip(_SMALLEST_WEIGHT)

    weight = np.ones(data.n_workers)
    if isinstance(model, WeightedMajority):
        weight = log_odds((agreed(winners(data)) + 2) / (n + 3))
    elif isinstance(model, Majority) and model.weights is not None:
        weight = np.array([value for _, value in model.weights])
    votes, hard = tally(data, weight), winners(data, weight)
    accuracy = np.asarray((agreed(hard).sum() + 2) / (n.sum() + 3))
    values = {
        "accuracy": accuracy,
        "agreement": agreed(hard) / n.clip(1),
        "weight": weight,
        "tied": hard.max(axis=1) < 1,
    }
    # To predict labels, shares will not do: they call a class impossible if nobody chose it.
    belief = softmax(log_odds(accuracy) * votes / (weight.mean() or 1), axis=1)
    return Posterior(
        "standard error",
        Run(),
        values,
        probabilities=shares(data, votes) if model.soft else hard,
        factors=discrete_truth(shares(data, belief)),
    )
