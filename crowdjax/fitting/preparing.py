"""From labels, gold and an earlier fit to the `Problem` that a model is fitted to."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crowdjax import pooling
from crowdjax.core.annotations import Annotations
from crowdjax.core.problem import Problem, pose
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.errors import DataError, ModelError, count, listing, notice
from crowdjax.fitting.aligning import align_gold
from crowdjax.io import cells
from crowdjax.io.keyed import Keyed
from crowdjax.kinds import history, inputs, recoding
from crowdjax.kinds.truths import with_file_gold


class Encoded(NamedTuple):
    """Gold that has been read already, as `Problem.gold` has it."""

    values: np.ndarray | None


def prepare(
    data: Annotations,
    model: Model,
    gold: Keyed | Encoded | None,
    prior: Problem | None = None,
    same_tasks: bool | None = None,
) -> Problem:
    """Recode the labels for the model, read the gold, and add the labels of an earlier fit."""
    data, known = recoding.as_kind(data, model.kind, model.name), None
    if isinstance(gold, Encoded):
        known = gold.values
    else:
        data, known = align_gold(with_file_gold(data, gold))
    own: dict[str, Any] = {n: getattr(data, n) for n in ("n_tasks", "n_workers", "n_labels")}
    notes: list[str] = []
    if prior is not None:
        (data, known), notes = history.pool((data, known), (prior.data, prior.gold), same_tasks)
        data, known = align_gold((data, known))
    elif same_tasks is not None:
        raise DataError("same_tasks is about the task ids of an earlier fit. Give that as prior.")
    data = recoding.with_rival_class(data)
    default = by_name(Model).get(data.label_kind.default_model or "")
    usual = ("features", "groups") if default is None else default.uses
    for name in ("features", "groups", "covariates", "worker_features"):
        if getattr(data, name) is not None and name not in model.uses:
            other = "the default does" if name in usual else "a model of your own can"
            notes.append(f"{model.name} does not use the {name}; {other}.")
    for note in notes:
        notice(note)
    if data.time is not None and "time" not in model.uses:
        notes.append(
            f"Times show which workers drifted, but {model.name} does not weigh labels by them"
            + ("." if default else "; hierarchical-drift and one-coin-drift do.")
        )
    own["notes"] = tuple(notes)
    if pooling.several() and data.features is not None:
        own["feature_moments"] = inputs.moments(data.features)
    if model.binary and data.classes is not None and data.n_classes != 2:
        raise ModelError(
            f"{model.name} is for two classes, but there are {len(data.classes)}: "
            f"{listing(data.classes)}. Use dawid-skene or one-coin."
        )
    if model.log_scale:
        _check_logs(data, known, model)
    return replace(pose(data, model.kind, known, model.observed_range, model.log_scale), **own)


def without_workers(
    data: Annotations, exclude: Iterable[Hashable], prior: Problem | None
) -> tuple[Annotations, list[Any], tuple[str, ...]]:
    """The other workers' labels, the ids as a saved fit keeps them, and a note."""
    ids = [exclude] if isinstance(exclude, str) or not np.iterable(exclude) else list(exclude)
    at = cells.positions_in(data.workers, ids, cells.id_key)
    if unknown := [one for one, position in zip(ids, at, strict=True) if position < 0]:
        raise DataError(f"exclude names {listing(unknown)}, who gave no label. Check the spelling.")
    if (
        prior is not None
        and np.isin(
            prior.data.worker, cells.positions_in(prior.data.workers, ids, cells.id_key)
        ).any()
    ):
        raise DataError("The prior has labels from workers in exclude. Fit it again without them.")
    if (gone := np.isin(data.worker, at)).all():
        raise DataError("exclude leaves no label to fit.")
    data = data.take(~gone)
    bare = int(np.count_nonzero(np.bincount(data.task, minlength=data.n_tasks) == 0))
    left = f", which leaves {count(bare, 'task')} with none" * (
        bare > 0 and data.label_kind.by_task
    )
    note = f"Left out {count(int(gone.sum()), 'label')} from {listing(ids)}{left}."
    return data, [cells.for_json(one) for one in ids], (note,) * bool(ids)


def _check_logs(data: Annotations, gold: np.ndarray | None, model: Model) -> None:
    numbers = data.label if (levels := data.label_kind.levels(data)) is None else levels[data.label]
    none_left = not (numbers >= 0).any(axis=0).all()
    refused = none_left or (model.weighs != "worth" and (numbers < 0).any())
    if refused or (gold is not None and (gold < 0).any()):
        raise DataError("A log scale needs labels and gold of 0 or more, and some are negative.")
