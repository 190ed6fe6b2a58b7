"""`fit.confusion` and `fit.prevalence`."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from crowdjax.core.posterior import TAILS
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.engines.runtime import memory
from crowdjax.errors import DataError
from crowdjax.results import confusion


def _probabilities(part: Solution) -> tuple[np.ndarray, pd.Index]:
    if part.probabilities is None or part.problem.data.classes is None:
        raise DataError("Only a model of classes has confusion matrices and a prevalence.")
    return part.probabilities, part.problem.data.classes


def confusion_table(model: Model | None, part: Solution) -> pd.DataFrame:
    (probabilities, classes), data = _probabilities(part), part.problem.data
    if (size := 32 * data.n_workers * len(classes) ** 2) > memory.available():
        raise DataError(
            f"Confusion matrices for {len(classes):,} classes and {data.n_workers:,} workers need "
            f"about {size / 1e9:.0f} GB. fit.workers has each worker's summary."
        )
    matrices = None if model is None else model.confusion(part.posterior.values, len(classes))
    if matrices is None:
        counts = confusion.soft_counts(data, data.label, probabilities, data.task)
        counts += confusion.crowd_prior(counts) / confusion.PRIOR_LABELS
        matrices = counts / counts.sum(axis=-1, keepdims=True)
    workers = part.problem.own.workers
    index = pd.MultiIndex.from_product([workers, classes], names=["worker", "truth"])
    rows = matrices[: len(workers)].reshape(-1, len(classes))
    return pd.DataFrame(rows, index, classes.rename("label"))


def prevalence_table(part: Solution) -> pd.DataFrame:
    probabilities, classes = _probabilities(part)
    draws = part.posterior.draws.get("prevalence")
    only_own = len(probabilities) == part.problem.n_tasks
    if only_own and draws is not None and draws.shape[2:] == (len(classes),):
        share, ends = draws.mean(axis=(0, 1)), np.quantile(draws, TAILS, axis=(0, 1))
    else:
        share, ends = _from_probabilities(probabilities[: part.problem.n_tasks])
    columns = {"prevalence": share, "lower": ends[0], "upper": ends[1]}
    return pd.DataFrame(columns, index=classes.rename("class"))


def _from_probabilities(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Jeffreys' interval, with the tasks counted for less as far as their classes are in doubt."""
    n, share = len(probabilities), probabilities.mean(axis=0)
    smoothed = (n * share + 0.5) / (n + 1)
    doubt = (probabilities * (1 - probabilities)).sum(axis=0) / (smoothed * (1 - smoothed))
    worth = (n - doubt).clip(0)
    lower, upper = betaincinv(worth * share + 0.5, worth * (1 - share) + 0.5, np.c_[list(TAILS)])
    return share, np.stack([np.minimum(lower, share), np.maximum(upper, share)])
