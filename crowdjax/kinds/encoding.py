"""Decide what kind of labels a column holds, and check them against what was declared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Kind
from crowdjax.errors import DataError, count, listing, quote
from crowdjax.io import cells, numerals
from crowdjax.io.notes import note
from crowdjax.io.tables import Table

Outside = Literal["error", "drop", "clip"]

MOST_GUESSED_CLASSES = 11
_MOST_UNCHECKED_CLASSES, _FREE_TEXT = 1000, 0.5
_MOST_FILLED_LEVELS = 101
_HEAD = 10_000
_LARGEST = 1e150  # squares of anything larger overflow


@dataclass(frozen=True)
class Labels:
    """One column's labels: numbers with NaN, or positions in `classes` with -1, where unusable."""

    values: np.ndarray
    empty: np.ndarray
    n_outside: int = 0
    classes: pd.Index | None = None

    @property
    def usable(self) -> np.ndarray:
        return ~np.isnan(self.values) if self.classes is None else self.values >= 0


def may_be_numbers(kind: Kind | None, classes: pd.Index | None) -> bool:
    """Whether labels such as 1,5 or 45% are to be read as numbers, and not kept as they stand."""
    if classes is None:
        return kind != "categorical"
    return cells.class_numbers(classes) is not None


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
            note(f"{where} is not a number, so the labels were read as classes.")
        return "categorical"
    if not whole or not len(distinct):
        return "continuous"
    kind: Kind = "categorical" if few else "continuous"
    note(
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


def read_numbers(
    table: Table, column: pd.Series, scale: np.ndarray | None, outside: Outside
) -> Labels:
    numbers, text = table.numbers(column)
    if text.any() and np.isnan(numbers).all():  # classes, and not a slip of the hand
        raise not_a_number(table.locate(column, text))
    numbers = finite_numbers(table, column)
    empty = np.isnan(numbers)
    if scale is None:
        return Labels(numbers, empty)
    low, high = scale
    beyond = (numbers < low) | (numbers > high)
    if outside == "error" and beyond.any():
        raise DataError(
            f"{table.locate(column, beyond)} is outside the scale {low:g} to {high:g}. Widen the "
            "scale, or set outside (--outside) to 'drop' or 'clip'."
        )
    numbers = np.where(beyond, np.nan, numbers) if outside == "drop" else numbers.clip(low, high)
    return Labels(numbers, empty, int(beyond.sum()))


def read_classes(
    table: Table, column: pd.Series, kind: Kind, declared: pd.Index | None, outside: Outside
) -> Labels:
    codes, found = table.factors(column)
    if declared is None:
        _refuse_free_text(table, column, codes, found)
        classes = _natural_classes(table, column, _usual_spellings(codes, found), kind)
    else:
        classes = declared
    position = cells.class_positions(classes, found)
    _tell_of_merges(found, position, classes)
    blank = np.array([cells.means_no_number(cell) for cell in found], dtype=bool) & (position < 0)
    empty = np.append(blank, True)[codes]
    values = np.append(position, -1).astype(np.int32)[codes]
    unknown = (values < 0) & ~empty
    can_clip = kind == "ordinal" and classes.dtype.kind in "iuf"
    if outside == "clip" and can_clip:
        numbers = table.numbers(column)[0]
        values[numbers < classes.min()] = classes.argmin()
        values[numbers > classes.max()] = classes.argmax()
    if outside != "drop" and (refused := (values < 0) & ~empty).any():
        remedies = "'drop' or 'clip'" if can_clip and outside == "error" else "'drop'"
        raise DataError(
            f"{table.locate(column, refused)} is not one of {listing(classes, 12)}. Declare it, "
            f"or set outside (--outside) to {remedies}."
        )
    return Labels(values, empty, int(unknown.sum()), classes)


def _refuse_free_text(table: Table, column: pd.Series, codes: np.ndarray, found: pd.Index) -> None:
    """Classes are what workers agree on, so most of them are given more than once."""
    if len(found) <= _MOST_UNCHECKED_CLASSES or isinstance(column.dtype, pd.CategoricalDtype):
        return
    if (once := int((np.bincount(codes[codes >= 0]) == 1).sum())) > _FREE_TEXT * len(found):
        raise DataError(
            f"{table.name}, column {quote(column.name)}: {once:,} of its {len(found):,} different "
            "values stand only once, so it looks like free text and not classes. Name the right "
            f"column with label (--label). To use over {_MOST_UNCHECKED_CLASSES:,} such classes, "
            "declare them in classes."
        )


def _usual_spellings(codes: np.ndarray, found: pd.Index) -> pd.Index:
    """One cell for each class: the commonest of those that differ only in case or spaces."""
    if found.dtype.kind in "iufbM":
        return found
    exact, spellings = cells.merge(found, cells.class_key)
    if len({cells.loose_key(cell) for cell in spellings}) == len(spellings):
        return spellings
    counts = np.bincount(np.append(exact, -1)[codes] + 1, minlength=len(spellings) + 1)[1:]
    ranks = [(n, cells.class_key(cell)) for n, cell in zip(counts, spellings, strict=True)]
    commonest = sorted(range(len(ranks)), key=ranks.__getitem__, reverse=True)
    return cells.merge(spellings[commonest], cells.loose_key)[1]


def _tell_of_merges(found: pd.Index, position: np.ndarray, classes: pd.Index) -> None:
    merged = [
        f"{quote(cell)} into {quote(classes[at])}"
        for cell, at in zip(found.tolist(), position, strict=True)
        if at >= 0
        and isinstance(cell, str)
        and isinstance(classes[at], str)
        and cell != classes[at]
        and isinstance(cells.class_value(cell), str)
    ]
    if merged:
        note(
            f"Merged {count(len(merged), 'spelling')} of classes that differ only in case or "
            f"spaces: {', '.join(merged[:6])}{', ...' * (len(merged) > 6)}."
        )


def _natural_classes(table: Table, column: pd.Series, found: pd.Index, kind: Kind) -> pd.Index:
    """The classes in an order that does not depend on the order of the rows."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = cells.encode(pd.Series(column.dtype.categories), cells.loose_key)[1]
        if kind == "categorical" or column.dtype.ordered:
            return categories
    if found.dtype.kind == "b":
        return pd.Index([False, True])
    filled = [cell for cell in found if not cells.means_no_number(cell)]
    if values := cells.class_numbers(filled):
        if kind == "ordinal":
            return filled_levels(sorted(values))
        if table.typed and found.inferred_type == "string" and _all_text(column):  # text by choice
            return cells.as_index(map(str, sorted(values)))
        return cells.as_index(sorted(values))
    if kind == "ordinal" and filled:
        raise DataError(
            f"{table.name}, column {quote(column.name)}: the order of the levels {listing(found)} "
            "is not known. List them from lowest to highest in classes (--class)."
        )
    spelled = [cell if isinstance(cell, str) else str(cells.class_value(cell)) for cell in found]
    as_text = any(isinstance(cell, str) for cell in found)
    return cells.as_index(sorted(spelled if as_text else found, key=cells.class_key))


def _all_text(column: pd.Series) -> bool:
    return column.dtype != object or pd.api.types.infer_dtype(column) == "string"


def filled_levels(seen: list[Any]) -> pd.Index:
    """Ordinal levels, with the whole numbers that nobody chose filled in between."""
    if all(isinstance(value, int) for value in seen) and seen[-1] - seen[0] < _MOST_FILLED_LEVELS:
        return cells.as_index(range(seen[0], seen[-1] + 1))
    return cells.as_index(seen)


def declared_classes(classes: Sequence[Any] | None, scale: np.ndarray | None) -> pd.Index | None:
    """The declared classes, or the whole-number levels of an ordinal scale."""
    if classes is None:
        if scale is None:
            return None
        if (scale % 1).any() or scale[1] - scale[0] >= _MOST_FILLED_LEVELS:
            raise DataError(
                f"An ordinal scale needs whole-number ends and at most {_MOST_FILLED_LEVELS} "
                "levels. List other levels in classes, or use kind continuous."
            )
        return filled_levels([int(end) for end in scale])
    if isinstance(classes, str) or not np.iterable(classes):
        raise DataError(f"classes must be a list, such as ['cat', 'dog'], not {classes!r}.")
    index = cells.as_index(classes)
    if len({cells.class_key(value) for value in index}) < max(len(index), 2):
        raise DataError(f"classes needs two or more values, all different: got {listing(index)}.")
    return index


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
