"""From a `Problem` to the arrays that a model is given."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdjax.core.model_data import ModelData
from crowdjax.core.problem import Problem

_SMALLEST_PILE, _SHARE_IN_PILE = 5, 0.02
_MOST_SORTED = 50_000


def model_data(problem: Problem) -> ModelData:
    data = problem.data
    label = problem.for_model(data.label)
    observed = ~np.isnan(label) if data.attributes else None
    group, groups = (None, ()) if data.groups is None else pd.factorize(data.groups)
    given = ModelData(
        task=data.task,
        worker=data.worker,
        label=label if observed is None else np.where(observed, label, 0.0),
        observed=observed,
        features=None if data.features is None else standardise_features(data.features, problem),
        time=None
        if data.time is None
        else (data.time - data.time.min()) / (np.ptp(data.time) or 1),
        group=group,
        gold=None if problem.gold is None else problem.for_model(problem.gold),
        n_tasks=data.n_tasks,
        n_workers=data.n_workers,
        n_classes=0 if data.classes is None or problem.kind == "continuous" else len(data.classes),
        n_attributes=len(data.attributes) if data.attributes else 1,
        n_groups=len(groups),
        resolution=None if problem.units is None or data.attributes else _resolution(label),
        bounds=_bounds(problem, label),
    )
    grouped, ordered = len(groups) not in (0, data.n_workers), data.kind != "categorical"
    if data.n_labels and (grouped or data.n_repeated):
        from crowdjax.kinds import label_weights as shared  # SciPy's statistics are slow to import

        given = replace(given, weight=shared.label_weights(given, ordered) if grouped else None)
        worth = shared.label_worths(given, ordered) if data.n_repeated else given.weight
        given = replace(given, worth=worth)
    if (aside := problem.off_the_log_scale).any():
        return replace(given, worth=~aside * (1.0 if given.worth is None else given.worth))
    return given


def _resolution(label: np.ndarray) -> np.ndarray:
    """A low quantile of the gaps between values: the step if they are rounded, and else tiny."""
    gaps = np.diff(np.unique(label[:: len(label) // _MOST_SORTED + 1].round(12)))
    return np.asarray(min(np.quantile(gaps, 0.1, method="lower"), 3.0) if len(gaps) else 0.0)


def _bounds(problem: Problem, label: np.ndarray) -> np.ndarray | None:
    """The declared scale, or else an extreme at which labels pile up."""
    data, levels = problem.data, problem.levels
    if problem.units is None or data.attributes or not data.n_labels:
        return None
    label = label[~problem.off_the_log_scale]
    low, high = label.min(initial=np.inf), label.max(initial=-np.inf)
    if (declared := data.scale if levels is None else levels[[0, -1]]) is not None:
        ends = problem.units.standardise(declared)
        return ends if ends[0] <= low and high <= ends[1] else None  # simulations are not clipped
    piles = np.array([np.count_nonzero(label == end) for end in (low, high)])
    piled = piles >= max(_SMALLEST_PILE, _SHARE_IN_PILE * len(label))
    if not piled.any() or piles.sum() >= len(label):
        return None
    return np.where(piled, [low, high], [-np.inf, np.inf])


def standardise_features(features: pd.DataFrame, problem: Problem) -> np.ndarray:
    """Centre and scale by the features of the problem's own tasks."""
    assert problem.data.features is not None
    fitted = problem.data.features.to_numpy()
    sd = np.where(np.ptp(fitted, axis=0) > 0, fitted.std(axis=0), np.inf)
    return np.asarray((features.to_numpy() - fitted.mean(axis=0)) / sd)
