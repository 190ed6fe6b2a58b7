"""`fit.tasks`, `fit.workers` and `fit.probabilities`."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax import metrics
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import TASKS, WORKERS
from crowdjax.core.posterior import TAILS, likeliest
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.errors import DataError
from crowdjax.results import competence, confusion, drift

_WIDEST_SITE = 16  # larger sites are left to `fit.sites`


def tasks_table(model: Model, problem: Problem, parts: Sequence[Solution]) -> pd.DataFrame:
    columns = [_task_columns(model, part) for part in parts]
    tasks, attributes = problem.own.tasks, problem.data.attributes
    if not attributes:
        return pd.DataFrame({name: v[: len(tasks)] for name, v in columns[0].items()}, index=tasks)
    index = pd.MultiIndex.from_product([tasks, attributes], names=["task", "attribute"])
    shape = (problem.data.n_tasks, len(attributes))
    joined = {
        name: np.broadcast_to(np.column_stack([c[name] for c in columns]), shape)
        for name in columns[0]
    }
    return pd.DataFrame({name: v[: len(tasks)].ravel() for name, v in joined.items()}, index=index)


def _task_columns(model: Model, part: Solution) -> dict[str, Any]:
    problem, data = part.problem, part.problem.data
    columns = _class_columns(part) if problem.kind == "categorical" else _number_columns(part)
    given = ~np.isnan(data.label.reshape(data.n_labels, -1))
    counts = [np.bincount(data.task[rows], minlength=data.n_tasks) for rows in given.T]
    columns["n_labels"] = np.stack(counts, axis=-1).reshape(data.n_tasks, *data.label.shape[1:])
    if part.posterior.interval_kind == "standard error" and "sd" in columns:
        unknown = (columns["n_labels"] == 0) & ~problem.is_gold  # a baseline has no prior to give
        columns["consensus"] = np.where(unknown, np.nan, columns["consensus"])
    return with_sites(columns, model, part, TASKS)


def _class_columns(part: Solution) -> dict[str, Any]:
    probabilities, classes = part.probabilities, part.problem.data.classes
    assert probabilities is not None
    assert classes is not None
    consensus = classes.take(likeliest(probabilities).argmax(axis=1)).array
    columns = {"consensus": consensus, "confidence": probabilities.max(axis=1)}
    return columns if part.problem.levels is None else columns | {"level": consensus}


def _number_columns(part: Solution) -> dict[str, Any]:
    problem, consensus, levels = part.problem, part.consensus, part.problem.levels
    spread, probabilities = part.posterior.spread, part.posterior.probabilities
    if part.estimates is not None:
        _, sd, *ends = part.estimates
    elif spread is None:
        assert probabilities is not None
        assert levels is not None
        sd = np.sqrt((probabilities * (levels - consensus[:, None]) ** 2).sum(axis=1))
        ends = [levels[(probabilities.cumsum(axis=1) >= tail).argmax(axis=1)] for tail in TAILS]
        if "consensus" in part.posterior.values:  # it may lie between levels
            ends = [np.minimum(ends[0], consensus), np.maximum(ends[1], consensus)]
    else:
        sd = part.sd_in_units(part.posterior.reported, spread.sd)
        ends = list(np.sort([part.in_units(spread.lower), part.in_units(spread.upper)], axis=0))
    lower, upper = (np.where(problem.is_gold, consensus, end) for end in ends)
    columns = {"consensus": consensus, "sd": sd * ~problem.is_gold, "lower": lower, "upper": upper}
    if levels is None or problem.data.classes is None:
        return columns
    nearest = np.searchsorted(levels, metrics.quantise(consensus, levels))
    chosen = nearest if probabilities is None else likeliest(probabilities).argmax(axis=1)
    return columns | {"level": problem.data.classes.take(chosen).array}


def workers_table(model: Model, problem: Problem, parts: Sequence[Solution]) -> pd.DataFrame:
    data = problem.data
    columns: dict[str, Any] = {
        "n_labels": np.bincount(data.worker[: problem.n_labels], minlength=data.n_workers)
    }
    columns |= _judgement(problem, parts)
    if data.time is not None:
        columns |= drift.judge(data, _agreement(problem, parts))
    if len(parts) == 1:
        columns = with_sites(columns, model, parts[0], WORKERS)
    else:
        for attribute, part in zip(data.attributes or (), parts, strict=True):
            own = with_sites({}, model, part, WORKERS)
            columns |= {f"{name}[{attribute}]": column for name, column in own.items()}
    return pd.DataFrame(columns).iloc[: problem.n_workers].set_axis(problem.own.workers)


def _agreement(problem: Problem, parts: Sequence[Solution]) -> np.ndarray:
    data, probabilities = problem.data, parts[0].probabilities
    if problem.kind == "categorical" and probabilities is not None:
        return drift.class_agreement(data, probabilities)
    consensus = np.column_stack([part.consensus for part in parts])
    return drift.number_agreement(data, problem.numbers(data.label), consensus)


def _judgement(problem: Problem, parts: Sequence[Solution]) -> dict[str, Any]:
    data, probabilities = problem.data, parts[0].probabilities
    if problem.kind == "categorical" and probabilities is not None:
        return confusion.judge(data, probabilities, problem.is_gold)._asdict()
    consensus = np.column_stack([part.consensus for part in parts])
    singles = (
        [problem.attribute(i) for i in range(consensus.shape[1])] if data.attributes else [problem]
    )
    bits = [
        competence.numeric_competence(
            replace(single.data, label=single.numbers(single.data.label)), column, single.is_gold
        )
        for single, column in zip(singles, consensus.T, strict=True)
    ]
    return {"competence": np.sum(bits, axis=0)}


def with_sites(columns: dict[str, Any], model: Model, part: Solution, plate: str) -> dict[str, Any]:
    """Add the model's own sites in that plate; a small array gives a column for each element."""
    values = part.posterior.values
    derived = model.worker_columns(values) if plate == WORKERS else model.task_columns(values)
    own: Values = dict(derived)
    answers = ("truth",) if part.problem.kind == "categorical" else ("truth", "consensus")
    for site in part.sites:
        if site.plate == plate and site.name in values and site.name not in answers:
            own.setdefault(site.name, np.moveaxis(values[site.name], site.axis, 0))
    added = {}
    for name, value in own.items():
        if value is None or value[0].size > _WIDEST_SITE:
            continue
        ticks = axis_ticks(model, part.problem, name, value.shape[1:]).values()
        keys = itertools.product(*(map(str, tick) for tick in ticks))
        for key, column in zip(keys, value.reshape(len(value), -1).T, strict=True):
            title = f"{name}[{','.join(key)}]" if key else name
            added[f"{title}_site" if title in columns else title] = column
    return columns | added


def axis_ticks(
    model: Model | None, problem: Problem, site: str, shape: tuple[int, ...]
) -> dict[str, Any]:
    """A name and coordinates for each axis of one task's or worker's value of a site."""
    data = problem.data
    known: dict[str, Any] = {
        "class": data.classes,
        "answer": data.classes,
        "attribute": data.attributes,
        "attribute_2": data.attributes,
        "term": (*(data.attributes or ()), "intercept"),
        "feature": None if data.features is None else data.features.columns,
    }
    own = site in ("truth", "consensus", "label")
    names = ("attribute",) if own else model and model.axes.get(site)
    ticks = {}
    for i, size in enumerate(shape):
        name = names[i] if names else f"{site}_dim_{i}"
        given = known.get(name)
        ticks[name] = list(given) if given is not None and len(given) == size else range(size)
    return ticks


def covariance_table(
    problem: Problem, parts: Sequence[Solution], tasks: pd.DataFrame
) -> pd.DataFrame:
    attributes, spread = problem.data.attributes, parts[0].posterior.spread
    if not attributes or problem.units is None or spread is None:
        raise DataError("Only labels with several attributes have a covariance; see tasks.sd.")
    if spread.covariance is None:
        rows = tasks["sd"].to_numpy()[:, None] ** 2 * np.tile(
            np.eye(len(attributes)), (problem.n_tasks, 1)
        )
    else:
        step = problem.units.step
        rows = (spread.covariance[: problem.n_tasks] * np.outer(step, step)).reshape(len(tasks), -1)
    return pd.DataFrame(rows, tasks.index, list(attributes))


def probabilities_table(part: Solution) -> pd.DataFrame | None:
    problem, probabilities = part.problem, part.probabilities
    if probabilities is None or problem.data.classes is None:
        return None
    classes = problem.data.classes.rename("class")
    return pd.DataFrame(probabilities[: problem.n_tasks], problem.own.tasks, classes)
