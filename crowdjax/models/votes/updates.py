"""Counting votes."""

import numpy as np
from scipy.special import logit, softmax

from crowdjax.core.posterior import Posterior, Run, discrete_truth
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.engines.tallies import shares, tally, winners
from crowdjax.models.votes.program import Majority, WeightedMajority

# A worker at or below chance still breaks a tie, and never votes against their own label.
_SMALLEST_WEIGHT = 0.01


@register
class Voting(Algorithm):
    """Counts the votes, in one pass."""

    name = "map"
    models = (Majority, WeightedMajority)

    def finish(self, job: Job, start: Start, state: None, run: Run) -> Posterior:
        """Tally the votes, shape (n_tasks, n_classes), each at its worker's weight.

        A learned weight is log(θ / (1 - θ)) + log(n_classes - 1). The accuracy θ is its mean under
        the one-coin model's prior, Beta(2, 1).
        """
        model, data = self.model, job.data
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
        values = {"accuracy": accuracy, "agreement": agreed(hard) / n.clip(1), "weight": weight}
        values["tied"] = hard.max(axis=1) < 1
        # To predict labels, shares will not do: they call a class impossible if nobody chose it.
        belief = softmax(log_odds(accuracy) * votes / (weight.mean() or 1), axis=1)
        reported = shares(data, votes) if model.soft else hard
        factors = discrete_truth(shares(data, belief))
        return Posterior("standard error", run, values, probabilities=reported, factors=factors)
