"""What a column of cells holds: the guess at its kind, and its numbers or its times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Kind
from crowdjax.errors import DataError, notice
from crowdjax.io import cells, numerals
from crowdjax.io.tables import Table

MOST_GUESSED_CLASSES = 11  # as many as a rating from 0 to 10 has
_HEAD = 10_000  # cells in which a fraction settles the guess, with no count of distinct values
_LARGEST = 1e150  # squares of anything larger overflow
_ZONES = {" PST ": " -0800 ", " PDT ": " -0700 ", " GMT ": " +0000 ", " UTC ": " +0000 "}


def implied_kind(scale: Any, classes: Any, n_columns: int = 1) -> Kind | None:
    """The kind that `read`'s other arguments imply, if any."""
    if classes is not None:
        return "categorical"
    return "continuous" if scale is not None or n_columns > 1 else None


def guess_kind(table: Table, column: pd.Series) -> Kind:
    """The kind, with a notice if another was nearly as likely."""
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return "categorical"
    numbers, text = table.numbers(column)
    head = numbers[:_HEAD]
    if not text.any() and (head > np.floor(head)).any():
        return "continuous"
    found = pd.unique(cells.to_numbers(pd.Series(table.factors(column)[1]))[0])
    distinct = found[~np.isnan(found)]
    whole = bool((distinct == np.floor(distinct)).all())
    few = len(distinct) <= MOST_GUESSED_CLASSES
    if text.any():
        mostly_numbers = np.count_nonzero(~np.isnan(numbers)) > np.count_nonzero(text)
        if mostly_numbers and not (whole and few):
            raise not_a_number(table.locate(column, text))
        if len(distinct):
            where = table.locate(column, text)
            notice(f"{where} is not a number, so the labels were read as classes.")
        return "categorical"
    if not whole or not len(distinct):
        return "continuous"
    kind: Kind = "categorical" if few else "continuous"
    notice(
        f"The labels are whole numbers with {len(distinct):,} distinct values, so they were read "
        f"as {kind}. Set kind (--kind) to continuous, ordinal or categorical to choose."
    )
    return kind


def not_a_number(cell: str) -> DataError:
    return DataError(
        f"{cell} is not a number. Correct or empty the cell; if the labels are classes, "
        "set kind to categorical and use a model for classes."
    )


def finite_numbers(table: Table, column: pd.Series) -> np.ndarray:
    """The column as floats with NaN for empty cells, refusing text and infinities."""
    numbers, text = table.numbers(column)
    if text.any():
        alone = numerals.respelled(replace(table, frame=column.to_frame()), column.name, None)
        numbers, text = alone.numbers(alone.frame[column.name])
    if text.any():
        raise DataError(f"{table.locate(column, text)} is not a number. Correct or empty the cell.")
    if (huge := (numbers > _LARGEST) | (numbers < -_LARGEST)).any():
        raise DataError(f"{table.locate(column, huge)} is too large. Correct or empty the cell.")
    return numbers


def declared_scale(scale: Any, names: Sequence[Any]) -> np.ndarray | None:
    """The ends of each label column's scale, from one pair or from a pair for each."""
    if scale is None:
        return None
    try:
        pairs = [scale[name] for name in names] if isinstance(scale, dict) else scale
        ends = np.broadcast_to(np.asarray(pairs, dtype=float), (len(names), 2))
    except (KeyError, TypeError, ValueError):
        ends = np.full((1, 2), np.nan)
    if not ((np.abs(ends) <= _LARGEST).all() and (ends[:, 0] < ends[:, 1]).all()):
        raise DataError(
            "scale must be the lowest and the highest possible label, such as (0, 100), or such "
            f"a pair for each label column; got {scale!r}."
        )
    return ends.copy()


def read_times(table: Table, name: str, style: str | None = None) -> np.ndarray:
    """Numbers as they are, and dates in ISO's format or a platform's own `style` since 1970."""
    column = table.column(name, "Name a column of numbers or dates as time.")
    if column.dtype.kind == "M":
        seconds = _seconds(column, None)
    else:
        seconds, text = cells.to_numbers(column)
        if text.any():
            codes, found = cells.encode(column, cells.id_key)
            dates = pd.Series(found, dtype=object)
            parsed = _seconds(dates, "ISO8601")
            if style is not None and np.isnan(parsed).any():
                own = _seconds(dates.replace(_ZONES, regex=True), style)
                parsed = np.where(np.isnan(parsed), own, parsed)
            seconds = np.append(parsed, np.nan)[codes]
    if (unusable := ~np.isfinite(seconds)).any():
        where = table.locate(column, unusable)
        raise DataError(f"{where} is not a time. Use numbers, or dates such as 2024-03-01 14:30.")
    return seconds


def _seconds(dates: pd.Series, style: str | None) -> np.ndarray:
    parsed = pd.to_datetime(dates, errors="coerce", utc=True, format=style)
    since = (parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return np.asarray(since.to_numpy(dtype=float, na_value=np.nan))
