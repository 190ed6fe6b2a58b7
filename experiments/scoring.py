"""Accuracy as the published benchmarks count it."""

import pandas as pd

import crowdjax as cj


def accuracy(fit: cj.Fit, truth: pd.Series) -> float:
    """Ties are split evenly, and a task with no label is a tie among all classes."""
    return accuracy_of(fit.probabilities, truth)


def accuracy_of(probabilities: pd.DataFrame, truth: pd.Series) -> float:
    table = probabilities.reindex(truth.index).fillna(0)
    is_true = truth.to_numpy()[:, None] == table.columns.to_numpy()
    return float(cj.metrics.hits(table.to_numpy(), is_true).mean())
