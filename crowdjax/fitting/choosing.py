"""What `auto` stands for, from the labels alone."""

from typing import NamedTuple

import numpy as np

from crowdjax import models
from crowdjax.data.annotations import Annotations
from crowdjax.inference import engines
from crowdjax.inference.closed.baselines import middle_labels
from crowdjax.models.contract import Model, ModelData
from crowdjax.models.multivariate import MOST_ATTRIBUTES

_MOST_LEVELS = 15
_MOST_CELLS = 5_000_000  # of all workers' confusion matrices
_FEWEST_DISAGREEMENTS = 20
_MOST_JUDGED = 100_000  # tasks that the choice of a log scale looks at


class Choice(NamedTuple):
    model: Model
    reason: str


def choose(data: Annotations, method: str = "auto") -> Choice:
    """The best model that `method` can fit."""
    candidates = _candidates(data)
    able = (c for c in candidates if method in engines.methods_of(c.model))
    model, reason = next(able, candidates[0])
    if model is not candidates[0].model:
        reason = f"because {candidates[0].model.name} has no method {method}"
    return Choice(model, f"auto chose {model.name}, {reason}.")


def _candidates(data: Annotations) -> list[Choice]:
    n_classes = 0 if data.classes is None else len(data.classes)
    affordable = data.n_workers * n_classes**2 <= _MOST_CELLS
    if data.features is not None:
        learner = models.Classifier() if data.kind == "categorical" else models.Regressor()
        return [Choice(learner, "because the tasks have features")]
    if data.kind == "categorical":
        if not affordable:
            return [Choice(models.OneCoin(), "because there are too many classes for matrices")]
        return [Choice(models.Pooled(), "for classes"), Choice(models.DawidSkene(), "")]
    joint = data.attributes and len(data.attributes) <= MOST_ATTRIBUTES
    other = Choice(models.Multivariate() if joint else models.MCBS(), "")
    if data.kind == "ordinal":
        if 1 < n_classes <= _MOST_LEVELS and affordable:
            return [Choice(models.Ordinal(), "for ordered levels"), other]
        return [Choice(models.HierarchicalSpammer(), "taking the levels as numbers"), other]
    columns = data.label.reshape(data.n_labels, data.label[:1].size or 1).T
    if data.scale is None and all(_errs_in_proportion(data, column) for column in columns):
        reason = "on a log scale, because workers disagree in proportion to the size of the labels"
        return [Choice(models.HierarchicalSpammer(log=True), reason), other]
    reason = "for each attribute in turn" if data.attributes else "for numbers"
    return [Choice(models.HierarchicalSpammer(), reason), other]


def _errs_in_proportion(data: Annotations, label: np.ndarray) -> bool:
    """Whether labels are positive, span a wide range, and scatter in proportion to their size."""
    if not len(label) or np.nanmin(label) < 0 or np.mean(label == 0) > 0.1:
        return False
    kept = (label > 0) & (data.task < _MOST_JUDGED)
    task, label = data.task[kept], label[kept]
    middle = middle_labels(ModelData(task, None, label, n_tasks=data.n_tasks))
    size, gap = np.log(middle[:, task]).mean(axis=0), np.abs(label - middle[0, task])
    size, gap = size[gap > 0], np.log(gap[gap > 0])
    if len(gap) < _FEWEST_DISAGREEMENTS:
        return False
    low, high = np.quantile(size, [0.2, 0.8])
    rise = np.median(gap[size >= high]) - np.median(gap[size <= low])
    run = np.median(size[size >= high]) - np.median(size[size <= low])
    return bool(run > np.log(4) and rise > 0.65 * run)
