"""The figures of `Fit.score` for numbers and for classes. `crowdjax.metrics` has the measures."""

from typing import Any

import numpy as np
import pandas as pd

from crowdjax import metrics
from crowdjax.kinds import recoding

Scores = dict[str, float]


def of_numbers(truth: np.ndarray, tasks: pd.DataFrame, threshold: float | None) -> Scores:
    """Score rows of the task table against truths, which are NaN where there is none."""
    tasks, truth = tasks[~np.isnan(truth)], truth[~np.isnan(truth)]
    if not len(truth):
        return {"n_tasks": 0}
    consensus, lower, upper = (tasks[name].to_numpy() for name in ("consensus", "lower", "upper"))
    covered = ((lower <= truth) & (truth <= upper))[~np.isnan(lower)]
    scores = {
        "n_tasks": len(truth),
        "mae": metrics.mae(truth, consensus),
        "rmse": metrics.rmse(truth, consensus),
        "coverage": covered.mean() if len(covered) else np.nan,
    }
    if threshold is None:
        return scores
    real, called = truth > threshold, consensus > threshold
    return scores | _agreement(real, called) | _binary_scores(real, called, consensus)


def of_classes(
    truth: np.ndarray, probabilities: np.ndarray, classes: pd.Index, positive: Any
) -> Scores:
    """Score probabilities, task by class, against each task's true position in `classes`."""
    chosen = metrics.likeliest(probabilities).argmax(axis=1)
    at_truth = probabilities[np.arange(len(truth)), truth]
    scores = {"n_tasks": float(len(truth))} | _agreement(truth, chosen)
    scores["log_loss"] = -np.log(at_truth.clip(1e-15)).mean()
    scores["confidence"] = probabilities.max(axis=1).mean()
    if positive is None and len(classes) != 2:
        return scores
    index = recoding.positive_class(classes, positive)
    return scores | _binary_scores(truth == index, chosen == index, probabilities[:, index])


def _agreement(truth: np.ndarray, estimate: np.ndarray) -> Scores:
    return {
        "accuracy": metrics.accuracy(truth, estimate),
        "baseline_accuracy": np.bincount(truth).max() / len(truth),
        "mcc": metrics.mcc(truth, estimate),
    }


def _binary_scores(real: np.ndarray, called: np.ndarray, rank: np.ndarray) -> Scores:
    return {
        "sensitivity": metrics.sensitivity(real, called),
        "specificity": metrics.specificity(real, called),
        "auc": metrics.auc(real, rank),
    }
