"""From a `Problem` to the arrays that a model is given."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax import pooling
from crowdjax.core.model_data import ModelData
from crowdjax.core.problem import Problem
from crowdjax.kinds.label_weights import label_weights, label_worths


def model_data(problem: Problem) -> ModelData:
    """The one argument of a model, in NumPy arrays."""
    data, kind, time = problem.data, problem.label_kind, problem.data.time
    label, traits = problem.for_model(data.label), data.worker_features
    observed = ~np.isnan(label) if label.ndim > 1 else None
    group, groups = (None, ()) if data.groups is None else pd.factorize(data.groups)
    given = ModelData(
        task=data.task,
        worker=data.worker,
        label=label if observed is None else np.where(observed, label, 0),
        observed=observed,
        extra=dict(data.extra),
        features=None if data.features is None else standardise_features(data.features, problem),
        time=None if time is None else _from_0_to_1(time),
        group=group,
        gold=_gold(problem),
        n_tasks=data.n_tasks,
        n_workers=data.n_workers,
        n_groups=len(groups),
        worker_features=None if traits is None else _standardise(traits, moments(traits)),
        **_covariate_fields(data.covariates),
        **kind.model_fields(problem, label),
    )
    if pooling.total(data.n_labels) and kind.by_task and len(groups) not in (0, data.n_workers):
        weight = label_weights(given, data.label_kind)
        given = replace(given, weight=weight, worth=weight)
    if pooling.anywhere(data.n_repeated):
        given = replace(given, worth=label_worths(given, data.label_kind, data._repeats > 0))
    if pooling.anywhere(aside := problem.off_the_log_scale):
        return replace(given, worth=~aside * (1.0 if given.worth is None else given.worth))
    return given


def _gold(problem: Problem) -> np.ndarray | None:
    """A model of levels or of classes is given the nearest level."""
    if (gold := problem.gold) is None:
        return None
    whole = problem.units is None and problem.levels is not None
    return problem.for_model(gold.round() if whole else gold)


def _covariate_fields(table: pd.DataFrame | None) -> dict[str, Any]:
    arrays, counts = {}, []
    for name, column in () if table is None else table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            arrays[name] = column.cat.codes.to_numpy(np.int32)
            counts.append((name, len(column.cat.categories)))
        else:
            arrays[name] = column.to_numpy(float)
    return {"covariates": arrays, "category_counts": tuple(counts)}


def _from_0_to_1(time: np.ndarray) -> np.ndarray:
    first, last = pooling.ends(time)
    return np.asarray((time - first) / (last - first or 1))


def standardise_features(features: pd.DataFrame, problem: Problem) -> np.ndarray:
    """Centre and scale by the features of the tasks that were fitted."""
    assert problem.data.features is not None
    known = problem.feature_moments
    return _standardise(features, moments(problem.data.features) if known is None else known)


def moments(table: pd.DataFrame) -> np.ndarray:
    """Each column's mean and sd over all processes. A constant column has an infinite sd."""
    mean, (low, high) = pooling.mean(values := table.to_numpy()), pooling.ends(values)
    return np.stack([mean, np.where(low < high, pooling.mean((values - mean) ** 2) ** 0.5, np.inf)])


def _standardise(features: pd.DataFrame, moments: np.ndarray) -> np.ndarray:
    return np.asarray((features.to_numpy() - moments[0]) / moments[1])
