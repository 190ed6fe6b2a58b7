"""The mean and the median, with standard errors."""

import numpy as np
from scipy.special import stdtrit

from crowdjax.core.posterior import TAILS, Posterior, Run, Spread, normal_truth
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.engines.tallies import middle_labels, task_means
from crowdjax.models.baselines.program import Mean, Median

# Keeps the program's density finite where all labels agree.
_SMALLEST_NOISE = 1e-6


@register
class Averaging(Algorithm):
    """Each task by itself, in one pass."""

    name = "map"
    models = (Mean, Median)

    def finish(self, job: Job, start: Start, state: None, run: Run) -> Posterior:
        """Each task's estimate, with Student's interval from its own labels; shape (n_tasks,).

        Draws use the noise pooled over all tasks, which a task with one label also has.
        """
        data = job.data
        n = np.bincount(data.task, minlength=data.n_tasks)
        truth = mean = task_means(data)
        squares = np.bincount(data.task, (data.label - mean[data.task]) ** 2, data.n_tasks)
        freedom = np.where(n > 1, n - 1, np.nan)
        spare_labels = max(np.nansum(freedom), 1)
        noise = np.sqrt(squares.sum() / spare_labels)
        inflation = np.ones(data.n_tasks)
        if isinstance(self.model, Median):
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
        values = {"truth": truth, "noise": np.asarray(max(noise, _SMALLEST_NOISE))}
        spread = Spread(error, truth - reach, truth + reach)
        factors = normal_truth(truth, pooled_error)
        return Posterior("standard error", run, values, spread, factors=factors)
