"""What `auto` stands for, from the labels and their gold."""

from typing import NamedTuple

import numpy as np

from crowdjax import models, pooling
from crowdjax.core.annotations import Annotations
from crowdjax.core.model_data import ModelData
from crowdjax.core.protocols.kind import LabelKind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import registered
from crowdjax.engines import dispatch
from crowdjax.engines.tallies import middle_labels
from crowdjax.errors import ModelError
from crowdjax.models.multivariate.program import MOST_ATTRIBUTES

_MOST_LEVELS = 15  # a judgement: more levels cost more to sum over, and are more like numbers
_MOST_CLASSES = 1000  # the crowd's mix-ups are class by class
_MANY_CLASSES = 20  # SVI and NUTS sum over both an opinion and a truth
# Labels times classes. Up to the first `caseload` takes seconds; beyond the second, gigabytes.
_CHEAP, _DEAR = 1_000_000, 20_000_000
_FEWEST_DISAGREEMENTS = 20  # with fewer, a 5% quantile would rest on under one label
_MOST_JUDGED = 100_000  # tasks that the choice of a log scale looks at, to bound its time


class Candidate(NamedTuple):
    """A model, and why it suits the labels."""

    model: Model
    reason: str


def choose(data: Annotations, method: str = "auto", gold: np.ndarray | None = None) -> Candidate:
    """The best model for some labels.

    Args:
        data: the labels.
        method: one that the model must offer, if any candidate does.
        gold: as `Problem.gold` has it.

    Returns:
        The model, and a sentence for `Fit.notes`.
    """
    candidates = _candidates(data, method)
    if data.kind == "ordinal" and gold is not None and pooling.anywhere(gold % 1 > 0):
        reason = "taking the levels as numbers, because the gold lies between them"
        candidates.insert(0, Candidate(models.Crossed(), reason))
    able = (c for c in candidates if method in dispatch.methods_of(c.model))
    model, reason = next(able, candidates[0])
    if model is not candidates[0].model:
        reason = f"because {candidates[0].model.name} has no method {method}"
    return Candidate(model, f"auto chose {model.name}, {reason}.")


def _candidates(data: Annotations, method: str) -> list[Candidate]:
    if data.kind not in ("continuous", "ordinal", "categorical"):
        return _for_another_kind(data.label_kind)
    n_classes = data.n_classes
    learner = models.Classifier() if data.kind == "categorical" else models.Regressor()
    others = [] if data.features is None else [Candidate(learner, "")]
    if data.kind == "categorical":
        if n_classes > _MOST_CLASSES:
            reason = f"because there are over {_MOST_CLASSES:,} classes"
            return [Candidate(models.OneCoin(), reason)]
        if n_classes > _MANY_CLASSES and method in ("svi", "nuts"):
            reason = f"because caseload is too slow by {method} on so many classes"
            return [Candidate(learner if others else models.Pooled(), reason)]
        return [_for_classes(data, n_classes), *others, Candidate(models.DawidSkene(), "")]
    joint = data.attributes and len(data.attributes) <= MOST_ATTRIBUTES
    others.append(Candidate(models.Multivariate() if joint else models.MCBS(), ""))
    if data.kind == "ordinal":
        # Features predict a level best as a number.
        if 1 < n_classes <= _MOST_LEVELS and data.features is None:
            return [Candidate(models.CaseloadOrdinal(), "for ordered levels"), *others]
        return [Candidate(models.Crossed(), "taking the levels as numbers"), *others]
    columns = data.by_attribute.values()
    if data.scale is None and all(_errs_in_proportion(data, column) for column in columns):
        reason = "on a log scale, because workers disagree in proportion to the size of the labels"
        return [Candidate(models.Crossed(log=True), reason), *others]
    reason = "for each attribute in turn" if data.attributes else "for numbers"
    return [Candidate(models.Crossed(), reason), *others]


def _for_another_kind(kind: LabelKind) -> list[Candidate]:
    suited = [own for own in registered(Model) if kind.under(own.kind)]
    suited.sort(key=lambda own: (own.name != kind.default_model, own.kind != kind.name))
    if not suited or kind.default_model not in (None, suited[0].name):
        raise ModelError(
            f"No model {kind.default_model or 'at all'} is registered for {kind.name} labels. "
            "Register one with cj.register, or give fit a model."
        )
    return [Candidate(own(), f"for {kind.name} labels") for own in suited]


def _for_classes(data: Annotations, n_classes: int) -> Candidate:
    n_labels = int(pooling.total(data.n_labels))
    work, traits = n_labels * n_classes, 3 * data.n_workers * n_classes
    if work > _DEAR or (work > _CHEAP and (n_classes > _MANY_CLASSES or traits > n_labels)):
        reason = "because traits for each worker and class would cost much at this size"
        return Candidate(models.CaseloadLean(), reason)
    # With two classes, a worker's other traits already make a whole confusion matrix.
    if work > _CHEAP and n_classes > 2 and data.n_workers * n_classes**2 <= n_labels:
        reason = "because workers have enough labels to show confusions of their own"
        return Candidate(models.CaseloadFull(), reason)
    return Candidate(models.Caseload(), "for classes")


def _errs_in_proportion(data: Annotations, label: np.ndarray) -> bool:
    """Whether labels are positive, span a wide range, and are as often double as half the truth.

    Noise that grows with the truth needs no log, as each task has its own. The log is for noise
    that multiplies; where noise adds, the geometric mean falls short of the truth.
    """
    # One negative value is a code, such as -1 for "don't know". Several are measurements.
    low, high = pooling.ends(label[label < 0])
    if not pooling.total(len(label)) or low < high or pooling.mean(label <= 0) > 0.1:
        return False
    kept = (label > 0) & (data.task < _MOST_JUDGED - (first := pooling.before(data.n_tasks)))
    task, label = pooling.joined(first + data.task[kept]), pooling.joined(label[kept])
    n_tasks = min(int(pooling.total(data.n_tasks)), _MOST_JUDGED)
    middle = np.log(middle_labels(ModelData(task, None, label, n_tasks=n_tasks))[:, task])
    size, ratio = middle.mean(axis=0), np.log(label) - middle.mean(axis=0)
    differs = (middle[0] != np.log(label)) | (middle[0] != middle[1])
    size, ratio = size[differs], ratio[differs].clip(-50, 50)
    if len(ratio) < _FEWEST_DISAGREEMENTS:
        return False
    gap = size + np.log(np.abs(np.expm1(ratio)) + 1e-300)
    low, high = np.quantile(size, [0.2, 0.8])
    rise = np.median(gap[size >= high]) - np.median(gap[size <= low])
    run = np.median(size[size >= high]) - np.median(size[size <= low])
    if run <= np.log(4) or rise <= 0.65 * run:
        return False
    # The tails balance in logs for log-normal noise, and as they are for Normal noise. Gamma noise
    # balances at the power 1/3, so a power of 1/4 tells the first from both.
    below, above = np.quantile(ratio, [0.05, 0.95])
    return bool(np.expm1(above / 4) >= -np.expm1(below / 4))
