"""A fit's labels, consensus and known truths, lined up for flags, plots and the report."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.errors import DataError, listing
from crowdjax.io.keyed import Keyed
from crowdjax.kinds import recoding
from crowdjax.kinds.truths import between_levels, read_truths
from crowdjax.results.fitted import Fit


class Numbers(NamedTuple):
    """One attribute of a fit to numbers or levels.

    Attributes:
        data: its labels as numbers in the user's units, with none missing.
        tasks: by task: `consensus`, `sd`, `lower`, `upper`, `n_labels` and whether it is `gold`.
    """

    attribute: str | None
    data: Annotations
    tasks: pd.DataFrame


class Truths(NamedTuple):
    """Known truths, read once.

    Attributes:
        table: by task, in the user's spelling, with a column for each attribute or one, `truth`.
        notices: what reading them did on the user's behalf.
    """

    table: pd.DataFrame
    notices: tuple[str, ...]


def is_gold(fit: Fit) -> np.ndarray:
    """For each row of `fit.tasks`."""
    return fit._problem.is_gold[: fit.data.n_tasks].ravel()


def numbers(fit: Fit, attribute: str | None = None) -> Numbers:
    """A model of classes that was fitted to levels gives the expected level, and no interval."""
    data, tasks = fit.data, fit._tasks.assign(gold=is_gold(fit))
    if data.kind == "categorical":
        raise DataError("This needs numbers or ordinal levels, and the labels are classes.")
    _check_attribute(data, attribute)
    if data.attributes:
        i = data.attributes.index(str(attribute))
        tasks = tasks.iloc[i :: len(data.attributes)].set_axis(data.tasks)
        single = replace(data, label=data.label[:, i], attributes=None, scale=None)
        data = recoding.take(single, ~np.isnan(single.label))
    elif (levels := fit._problem.levels) is not None:
        data = replace(data, label=levels[data.label])
        if "sd" not in tasks:
            expected = np.asarray(fit._probabilities) @ levels
            tasks = tasks.assign(consensus=expected, sd=np.nan, lower=np.nan, upper=np.nan)
    return Numbers(attribute, data, tasks)


def _check_attribute(data: Annotations, attribute: str | None) -> None:
    if attribute not in (data.attributes or [None]):
        choices = f"one of {listing(data.attributes)}" if data.attributes else "left out"
        raise DataError(f"For this fit, attribute must be {choices}.")


def attributes(fit: Fit) -> list[str | None]:
    """What `numbers` can be asked for."""
    return list(fit.data.attributes or [None])


def read_known(data: Annotations, truth: Keyed, *, classes: bool) -> Truths:
    """With `classes`, a truth cannot lie between two numbered levels."""
    seen = data if classes else between_levels(data)
    wider, values = read_truths(truth, replace(seen, notices=()), "truth")
    names = list(data.attributes or ["truth"])
    table = pd.DataFrame(values, data.tasks.rename("task"), names).dropna(how="all")
    if wider.classes is not None:
        table = table.assign(truth=wider.classes[table["truth"].astype(int)])
    return Truths(table, wider.notices)


def of_classes(fit: Fit) -> bool:
    """Whether the consensus is a class, as it is for levels under a model of classes."""
    return fit._problem.kind == "categorical"


def against(
    fit: Fit, truth: Keyed, attribute: str | None = None, *, classes: bool = False
) -> pd.DataFrame:
    """The tasks that can be scored, with a column `truth`: as numbers, or else as `classes`."""
    data = fit.data
    _check_attribute(data, attribute)
    tasks = fit._tasks.assign(gold=is_gold(fit)) if classes else numbers(fit, attribute).tasks
    known = read_known(data, truth, classes=data.kind == "categorical")
    column = known.table[attribute or "truth"]
    if not classes and data.classes is not None and recoding.own_numbers(data.classes) is None:
        column = pd.Series(data.classes.get_indexer(column), column.index)
    rows = tasks.iloc[data.tasks.get_indexer(column.index)].assign(truth=column.array)
    return rows[~rows["gold"]].dropna(subset=["truth", "consensus"])
