"""Probabilities that allow for workers erring together."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax, xlogy

from crowdjax.core.model_data import ModelData
from crowdjax.core.posterior import Posterior
from crowdjax.core.protocols.calibrator import Calibrated, Calibrator
from crowdjax.core.protocols.registry import register
from crowdjax.core.solution import Solution
from crowdjax.errors import count
from crowdjax.kinds.inputs import model_data
from crowdjax.models.pooled.program import Pooled

# The grid over which gold's posterior for the correlation is averaged.
_CORRELATIONS = np.linspace(0, 1, 21)
_CORRELATION_SD = 0.2  # of the prior about the model's own setting


@register
@dataclass(frozen=True)
class Tempering(Calibrator):
    """Counts a task's labels for less, as far as their errors are correlated."""

    name = "tempering"
    models = (Pooled,)

    model: Pooled

    def calibrate(self, part: Solution, subject: str, /) -> Calibrated:
        data, posterior = model_data(part.problem), part.posterior
        assert posterior.probabilities is not None
        prior = np.log(posterior.values.get("prevalence", np.ones(data.n_classes)))
        discount = _discount(data, posterior.values["confusion"])
        rho, known, source = self.model.shared_error, part.problem.is_gold, "as is usual"
        if not rho:
            return Calibrated(part)
        if known.any():
            rho = _correlation_from_gold(data, posterior, prior, discount, rho)
            source = f"judging from {count(int(known.sum()), 'gold task')}"
        evidence = np.log(posterior.probabilities.clip(np.finfo(float).tiny)) - prior
        tempered = softmax(prior + evidence * discount.at(rho), axis=1)
        tempered[known] = posterior.probabilities[known]
        note = f"Probabilities allow that workers' errors on a task correlate {rho:.2f}, {source}."
        return Calibrated(replace(part, posterior=posterior.with_probabilities(tempered)), (note,))


class _Discount(NamedTuple):
    """By task: its labels beyond the first, and the least that their evidence may count for."""

    rivals: np.ndarray
    least: np.ndarray

    def at(self, correlation: float) -> np.ndarray:
        return np.asarray(np.maximum(1 / (1 + correlation * self.rivals), self.least))[:, None]


def _discount(data: ModelData, confusion: np.ndarray) -> _Discount:
    """An expert among guessers has nobody to share errors with, so keeps most of their weight."""
    answers = confusion.mean(axis=1, keepdims=True)
    information = xlogy(confusion, confusion / answers).sum(axis=2).mean(axis=1)[data.worker]
    weight = np.ones(data.n_labels) if data.weight is None else data.weight
    n, total = (
        np.bincount(data.task, each, data.n_tasks) for each in (weight, weight * information)
    )
    best = np.zeros(data.n_tasks)
    np.maximum.at(best, data.task, information)
    return _Discount((n - 1).clip(0), (best / total.clip(1e-300)).clip(0, 1) ** 2)


def _correlation_from_gold(
    data: ModelData, posterior: Posterior, prior: np.ndarray, discount: _Discount, usual: float
) -> float:
    known = ~np.isnan(data.gold)
    rows = known[data.task]
    terms = np.log(posterior.values["confusion"][data.worker[rows], :, data.label[rows]])
    evidence = np.zeros((data.n_tasks, data.n_classes))
    np.add.at(
        evidence, data.task[rows], terms * (1 if data.weight is None else data.weight[rows, None])
    )
    evidence, truth = evidence[known], data.gold[known].astype(int)
    each = (log_softmax(prior + evidence * discount.at(r)[known], axis=1) for r in _CORRELATIONS)
    log_posterior = np.array([logs[np.arange(len(truth)), truth].sum() for logs in each])
    log_posterior -= ((_CORRELATIONS - usual) / _CORRELATION_SD) ** 2 / 2
    return float(softmax(log_posterior) @ _CORRELATIONS)
