"""The mean and the median, with standard errors."""

import numpy as np
from scipy.special import stdtrit

from crowdjax.inference.loop import Run
from crowdjax.inference.options import Options
from crowdjax.inference.posterior import TAILS, Posterior, Spread, normal_truth
from crowdjax.inference.rows import stable_order
from crowdjax.models.baselines import Average, Median
from crowdjax.models.contract import ModelData

_SMALLEST_NOISE = 1e-6


def task_means(data: ModelData) -> np.ndarray:
    """The mean of each task's labels, attribute by attribute; 0 where there is none."""
    labels = data.label.reshape(data.n_labels, -1).T
    given = np.ones_like(labels) if data.observed is None else data.observed.T
    means = [
        np.bincount(data.task, y, data.n_tasks) / np.bincount(data.task, n, data.n_tasks).clip(1)
        for y, n in zip(labels, given, strict=True)
    ]
    return np.stack(means, axis=-1).reshape(data.n_tasks, *data.label.shape[1:])


def middle_labels(data: ModelData) -> np.ndarray:
    """Each task's lower and upper median; 0 where there is no label."""
    by_label = np.argsort(data.label)
    order = by_label[stable_order(data.task[by_label], data.n_tasks)]
    ordered, n = np.append(data.label[order], 0.0), np.bincount(data.task, minlength=data.n_tasks)
    return np.where(n > 0, ordered[np.cumsum(n) - n + np.stack([n - 1, n]) // 2], 0.0)


def fit_average(model: Average, data: ModelData, options: Options) -> Posterior:
    n = np.bincount(data.task, minlength=data.n_tasks)
    truth = mean = task_means(data)
    squares = np.bincount(data.task, (data.label - mean[data.task]) ** 2, data.n_tasks)
    freedom = np.where(n > 1, n - 1, np.nan)
    spare_labels = max(np.nansum(freedom), 1)
    noise = np.sqrt(squares.sum() / spare_labels)
    inflation = np.ones(data.n_tasks)
    if isinstance(model, Median):
        truth = middle_labels(data).mean(axis=0)
        noise = np.abs(data.label - truth[data.task]).sum() / spare_labels
        inflation[n > 2] = np.sqrt(np.pi / 2)  # the median of two labels is their mean
    error = inflation * np.sqrt(squares / freedom / n.clip(1))
    pooled_error = inflation * noise / np.sqrt(n.clip(1))
    if data.gold is not None:
        known = ~np.isnan(data.gold)
        truth = np.where(known, data.gold, truth)
        error[known], pooled_error[known], freedom[known] = 0, 0, 1
    reach = error * stdtrit(freedom, TAILS[1])
    return Posterior(
        "standard error",
        Run(),
        {"truth": truth, "noise": np.asarray(max(noise, _SMALLEST_NOISE))},
        Spread(error, truth - reach, truth + reach),
        factors=normal_truth(truth, pooled_error),
    )
