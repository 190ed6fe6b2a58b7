"""The tables of a fit: its tasks, workers, covariances and confusion matrices."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.model_data import TASKS, WORKERS
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.kind import UnsupportedError
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Result, Solution
from crowdjax.core.standing import PRIOR_LABELS
from crowdjax.engines import memory
from crowdjax.errors import DataError
from crowdjax.kinds.judging.classes import crowd_prior, soft_counts
from crowdjax.kinds.judging.shared import drift

_WIDEST_SITE = 16  # larger sites are left to `fit.sites`


def tasks_table(model: Model, problem: Problem, parts: Sequence[Solution]) -> pd.DataFrame:
    """`Fit.tasks`: the kind's columns, `n_labels`, and then the model's own."""
    each = []
    for part in parts:
        columns = part.problem.label_kind.task_columns(part)
        columns["n_labels"] = part.problem.data.task_counts
        each.append(with_sites(columns, model, part, TASKS))
    return by_task(each, problem.own.tasks, problem.data.attributes)


def by_task(
    each: list[dict[str, Any]], tasks: pd.Index, attributes: tuple[str, ...] | None
) -> pd.DataFrame:
    """Each part's columns as one table, with a row for each task and for each of any attributes."""
    if not attributes:
        return pd.DataFrame({name: v[: len(tasks)] for name, v in each[0].items()}, tasks)
    joined = {name: np.column_stack([own[name][: len(tasks)] for own in each]) for name in each[0]}
    shape = len(tasks), len(attributes)
    index = pd.MultiIndex.from_product([tasks, attributes], names=["task", "attribute"])
    return pd.DataFrame({n: np.broadcast_to(v, shape).ravel() for n, v in joined.items()}, index)


def workers_table(model: Model, result: Result) -> pd.DataFrame:
    """`Fit.workers`: `n_labels`, what the kind can judge, and then the model's own columns."""
    problem, data = result.problem, result.problem.data
    columns = {"n_labels": np.bincount(data.worker[: problem.n_labels], minlength=data.n_workers)}
    with suppress(UnsupportedError):
        columns |= result.kind.judge_workers(result)
        if data.time is not None:
            columns |= drift(data, result.kind.agreement(result))
    if len(result.parts) == 1:
        columns = with_sites(columns, model, result.parts[0], WORKERS)
    else:
        for attribute, part in zip(data.attributes or (), result.parts, strict=True):
            own = with_sites({}, model, part, WORKERS)
            columns |= {f"{name}[{attribute}]": column for name, column in own.items()}
    return pd.DataFrame(columns).iloc[: problem.n_workers].set_axis(problem.own.workers)


def with_sites(columns: dict[str, Any], model: Model, part: Solution, plate: str) -> dict[str, Any]:
    """Add the model's own sites in that plate; a small array gives a column for each element."""
    values = part.posterior.values
    own = dict(model.worker_columns(values) if plate == WORKERS else model.task_columns(values))
    answers = ("truth", "consensus") if part.problem.label_kind.consensus_site else ("truth",)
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
        **dict.fromkeys(["class", "answer"], data.classes),
        **dict.fromkeys(["attribute", "attribute_2"], data.attributes),
        "term": (*(data.attributes or ()), "intercept"),
        "feature": None if data.features is None else data.features.columns,
    }
    own = data.attributes and site in ("truth", "consensus", "label")
    names = ("attribute",) if own else model and model.axes.get(site)
    ticks = {}
    for i, size in enumerate(shape):
        name = names[i] if names else f"{site}_dim_{i}"
        given = known.get(name)
        ticks[name] = list(given) if given is not None and len(given) == size else range(size)
    return ticks


def covariance_table(result: Result) -> pd.DataFrame:
    """`Fit.covariance`."""
    problem, tasks, spread = result.problem, result.tasks, result.parts[0].posterior.spread
    if not (attributes := problem.data.attributes) or problem.units is None or spread is None:
        raise DataError("Only labels with several attributes have a covariance; see tasks.sd.")
    if spread.covariance is None:
        variances = tasks["sd"].to_numpy().reshape(problem.n_tasks, -1, 1) ** 2
        matrices = variances * np.eye(len(attributes))
    else:
        matrices = spread.covariance[: problem.n_tasks] * np.outer(*[problem.units.step] * 2)
    return pd.DataFrame(matrices.reshape(len(tasks), -1), tasks.index, list(attributes))


def of_classes(result: Result) -> tuple[np.ndarray, pd.Index]:
    """The probabilities of every task of the problem, and the classes; or else a refusal."""
    probabilities, data = result.parts[0].probabilities, result.problem.data
    if probabilities is None or data.classes is None or data.label.ndim > 1:
        raise UnsupportedError(
            "This needs a model of classes: no other has confusion matrices or a prevalence."
        )
    return probabilities, data.classes


def confusion_table(model: Model | None, result: Result) -> pd.DataFrame:
    """`Fit.confusion`: the model's own matrices, or else counts against the consensus."""
    (probabilities, classes), data, part = of_classes(result), result.problem.data, result.parts[0]
    if (size := 32 * data.n_workers * len(classes) ** 2) > memory.available():
        raise DataError(
            f"Confusion matrices for {len(classes):,} classes and {data.n_workers:,} workers need "
            f"about {size / 1e9:.0f} GB. fit.workers has each worker's summary."
        )
    matrices = None if model is None else model.confusion(part.posterior.values, len(classes))
    if matrices is None:
        counts = soft_counts(data, data.label, probabilities, data.task)
        counts += crowd_prior(counts) / PRIOR_LABELS
        matrices = counts / counts.sum(axis=-1, keepdims=True)
    workers = part.problem.own.workers
    index = pd.MultiIndex.from_product([workers, classes], names=["worker", "truth"])
    rows = matrices[: len(workers)].reshape(-1, len(classes))
    return pd.DataFrame(rows, index, classes.rename("label"))
