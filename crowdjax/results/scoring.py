"""A fit against known truths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from crowdjax import metrics
from crowdjax.core.posterior import likeliest
from crowdjax.core.problem import Problem
from crowdjax.errors import DataError
from crowdjax.io import cells, keyed
from crowdjax.kinds import recoding
from crowdjax.kinds.truths import between_levels, read_truths

Scores = dict[str, float]


def score(
    problem: Problem,
    tasks: pd.DataFrame,
    probabilities: pd.DataFrame | None,
    source: keyed.Keyed,
    threshold: float | None,
    positive: Any,
) -> pd.Series:
    data, as_classes = problem.data, problem.kind == "categorical"
    if as_classes and threshold is not None:
        raise DataError("threshold is for numbers. For classes, name the positive one instead.")
    if not as_classes and positive is not None:
        raise DataError("positive is for classes. For numbers, give a threshold instead.")
    data = data if as_classes else between_levels(data)
    widened, truth = read_truths(source, data, "truth")
    if data.classes is not None and not as_classes:
        truth = problem.numbers(truth)
    truth = np.where(problem.is_gold, np.nan, truth)[: problem.n_tasks]
    if not as_classes:  # a baseline has no answer for an attribute that nobody labelled
        truth[tasks["consensus"].isna().to_numpy().reshape(truth.shape)] = np.nan
    if np.isnan(truth).all():
        raise DataError("There is nothing to score: every task with a truth was given as gold.")
    if as_classes:
        assert probabilities is not None
        known = ~np.isnan(truth)
        # A class that only the truth has was given no probability.
        columns = cells.positions_in(probabilities.columns, widened.classes, cells.class_key)
        padded = np.pad(probabilities.to_numpy(), ((0, 0), (0, 1)))[:, columns]
        table = pd.DataFrame(padded[known], columns=widened.classes)
        scores = _class_scores(truth[known].astype(int), table, positive)
    elif data.attributes:
        scores = _attribute_scores(truth, tasks, data.attributes, threshold)
    else:
        scores = _number_scores(truth, tasks, threshold) | _level_scores(truth, tasks, problem)
    return pd.Series(scores, name="score", dtype=float)


def _number_scores(truth: np.ndarray, tasks: pd.DataFrame, threshold: float | None) -> Scores:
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


def _level_scores(truth: np.ndarray, tasks: pd.DataFrame, problem: Problem) -> Scores:
    if (levels := problem.levels) is None or problem.data.classes is None:
        return {}
    known = ~np.isnan(truth)
    level = levels[problem.data.classes.get_indexer(pd.Index(tasks["level"]))][known]
    return {
        "level_mae": metrics.mae(truth[known], level),
        "level_accuracy": metrics.accuracy(metrics.quantise(truth[known], levels), level),
    }


def _attribute_scores(
    truth: np.ndarray, tasks: pd.DataFrame, attributes: Sequence[str], threshold: float | None
) -> Scores:
    whole = ~np.isnan(truth).any(axis=1)
    scores: Scores = {"n_tasks": whole.sum()}
    if whole.any():
        pair = truth[whole], tasks["consensus"].to_numpy().reshape(truth.shape)[whole]
        scores |= {"mae": metrics.mae(*pair), "rmse": metrics.rmse(*pair)}
    scores["coverage"] = _number_scores(truth.ravel(), tasks, None)["coverage"]
    for i, attribute in enumerate(attributes):
        own = _number_scores(truth[:, i], tasks.iloc[i :: len(attributes)], threshold)
        scores |= {f"{name}[{attribute}]": value for name, value in own.items()}
    return scores


def _class_scores(truth: np.ndarray, table: pd.DataFrame, positive: Any) -> Scores:
    probabilities, classes = table.to_numpy(), table.columns
    chosen = likeliest(probabilities).argmax(axis=1)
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
