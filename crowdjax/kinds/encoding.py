"""Cells as positions in a list of classes or levels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.protocols.kind import Cells, Encoded
from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells, numerals
from crowdjax.io.tables import Table
from crowdjax.wording import brief

# With more classes than this, of which over half stand only once, a column is taken for free text.
_MOST_UNCHECKED_CLASSES, _FREE_TEXT = 1000, 0.5
_MOST_FILLED_LEVELS = 101  # as many as a rating from 0 to 100 has


def respelled(given: Cells, wanted: bool = True) -> tuple[Table, pd.Series]:
    """The table and its label column, with labels such as 1,5 or 45% as numbers if wanted."""
    table, name = given.table, given.labels[0]
    if not given.respelled and (wanted or given.decimal):
        table = numerals.respelled(table, name, given.decimal)
    return table, table.frame[name]


def encode_classes(given: Cells, *, ordered: bool, own: pd.Index | None = None) -> Encoded:
    """Positions in `own`, or in the declared classes, or else in those found; -1 where unusable."""
    declared = _declared_classes(given) if own is None else own
    numeric = ordered if declared is None else cells.class_numbers(declared) is not None
    table, column = respelled(given, numeric)
    codes, found = table.factors(column)
    if declared is None:
        _refuse_free_text(table, column, codes, found)
        key = cells.loose_key if ordered else cells.class_name
        classes = _natural_classes(table, column, _usual_spellings(codes, found, key), ordered)
    else:
        classes = declared
    position = cells.class_positions(classes, found)
    _tell_of_merges(found, position, classes)
    blank = np.array([cells.means_no_number(cell) for cell in found], dtype=bool) & (position < 0)
    empty = np.append(blank, True)[codes]
    values = np.append(position, -1).astype(np.int32)[codes]
    unknown = (values < 0) & ~empty
    can_clip = ordered and classes.dtype.kind in "iuf"
    if given.outside == "clip" and can_clip:
        numbers = table.numbers(column)[0]
        values[numbers < classes.min()] = classes.argmin()
        values[numbers > classes.max()] = classes.argmax()
    if given.outside != "drop" and (refused := (values < 0) & ~empty).any():
        remedies = "'drop' or 'clip'" if can_clip and given.outside == "error" else "'drop'"
        raise DataError(
            f"{table.locate(column, refused)} is not one of {listing(classes, 12)}. Declare it, "
            f"or set outside (--outside) to {remedies}."
        )
    fixed = declared is not None or isinstance(column.dtype, pd.CategoricalDtype)
    if not fixed and (doubtful := [value for value in classes if cells.means_no_number(value)]):
        notice(
            f"Kept {listing(doubtful)} as a class. If it means that there is no label, declare the "
            "real classes with classes (--class)."
        )
    fields = {"classes": classes, "classes_declared": fixed}
    return Encoded(values, values >= 0, unknown, fields=fields)


def known_classes(given: Cells, classes: Any) -> np.ndarray:
    """Truths as positions in the labels' classes, NaN where there is none."""
    found = encode_classes(replace(given, outside="drop"), ordered=False, own=classes)
    if np.any(found.outside):
        where = given.table.locate(given.table.frame[given.labels[0]], found.outside)
        raise DataError(f"{where} is not one of the levels {listing(classes, 12)}.")
    return np.where(found.usable, found.label, np.nan)


def _refuse_free_text(table: Table, column: pd.Series, codes: np.ndarray, found: pd.Index) -> None:
    """Classes are what workers agree on, so most of them are given more than once."""
    if len(found) <= _MOST_UNCHECKED_CLASSES or isinstance(column.dtype, pd.CategoricalDtype):
        return
    if (once := int((np.bincount(codes[codes >= 0]) == 1).sum())) > _FREE_TEXT * len(found):
        raise DataError(
            f"{table.name}, column {quote(column.name)}: {once:,} of its {len(found):,} different "
            "values stand only once, so it looks like free text and not classes. Name the right "
            f"column with label (--label). To use over {_MOST_UNCHECKED_CLASSES:,} such classes, "
            "declare them in classes. For spans, boxes or text, set kind (--kind) to that."
        )


def _usual_spellings(codes: np.ndarray, found: pd.Index, key: cells.Key) -> pd.Index:
    """One cell for each class: the commonest of those that differ only in case or spaces."""
    if found.dtype.kind in "iufbM":
        return found
    exact, spellings = cells.merge(found, cells.class_key)
    if len({key(cell) for cell in spellings}) == len(spellings):
        return spellings
    counts = np.bincount(np.append(exact, -1)[codes] + 1, minlength=len(spellings) + 1)[1:]
    ranks = [(n, cells.class_key(cell)) for n, cell in zip(counts, spellings, strict=True)]
    commonest = sorted(range(len(ranks)), key=ranks.__getitem__, reverse=True)
    return cells.merge(spellings[commonest], key)[1]


def _tell_of_merges(found: pd.Index, position: np.ndarray, classes: pd.Index) -> None:
    kept = classes.tolist()
    merged = [
        f"{quote(cell)} into {quote(kept[at])}"
        for cell, at in zip(found.tolist(), position, strict=True)
        if at >= 0 and isinstance(kept[at], str) and cell != kept[at]
        if isinstance(cells.class_value(cell), str)
    ]
    if merged:
        notice(
            f"Merged {count(len(merged), 'spelling')} of classes that differ only in case, width "
            f"or spaces: {', '.join(merged[:6])}{', ...' * (len(merged) > 6)}."
        )


def _natural_classes(table: Table, column: pd.Series, found: pd.Index, ordered: bool) -> pd.Index:
    """The classes in an order that does not depend on the order of the rows."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = cells.encode(pd.Series(column.dtype.categories), cells.class_name)[1]
        if not ordered or column.dtype.ordered:
            return categories
    if found.dtype.kind == "b":
        return pd.Index([False, True])
    filled = [cell for cell in found if not cells.means_no_number(cell)]
    if values := cells.class_numbers(filled):
        if ordered:
            return filled_levels(sorted(values))
        text = table.typed and found.inferred_type == "string"  # text by choice
        text = text and (column.dtype != object or pd.api.types.infer_dtype(column) == "string")
        return cells.as_index(map(str, sorted(values)) if text else sorted(values))
    if ordered and filled:
        raise DataError(
            f"{table.name}, column {quote(column.name)}: the order of the levels {listing(found)} "
            "is not known. List them from lowest to highest in classes (--class)."
        )
    spelled = [cell if isinstance(cell, str) else str(cells.class_value(cell)) for cell in found]
    as_text = any(isinstance(cell, str) for cell in found)
    return cells.as_index(sorted(spelled if as_text else found, key=cells.class_key))


def filled_levels(seen: list[Any]) -> pd.Index:
    """Ordinal levels, with the whole numbers that nobody chose filled in between."""
    if all(isinstance(value, int) for value in seen) and seen[-1] - seen[0] < _MOST_FILLED_LEVELS:
        return cells.as_index(range(seen[0], seen[-1] + 1))
    return cells.as_index(seen)


def _declared_classes(given: Cells) -> pd.Index | None:
    """The declared classes, or the whole-number levels of an ordinal scale."""
    if (classes := given.classes) is None:
        if given.scale is None:
            return None
        scale = given.scale[0]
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


def some_of(names: Any, most: int = 12) -> str:
    """The first few classes or attributes, for the report."""
    return ", ".join(brief(name, 30) for name in names[:most]) + ", …" * (len(names) > most)
