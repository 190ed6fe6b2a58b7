"""The mean and the median, with standard errors."""

import numpy as np
from scipy.special import stdtrit

from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import TAILS, Posterior, Run, Spread, normal_truth
from crowdjax.engines.tallies import middle_labels, task_means
from crowdjax.models.baselines.program import Average, Median

_SMALLEST_NOISE = 1e-6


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
