"""From cells that list tags, or from a column for each tag, to a row of ticks for each label."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.protocols.kind import Cells, Encoded
from crowdjax.errors import DataError, listing, notice
from crowdjax.io import cells as spelling, lists
from crowdjax.io.tables import Table
from crowdjax.kinds import doubts, encoding

_MOST_CELLS = 200_000_000  # labels times tags
_FLAGS = {"1": 1, "yes": 1, "y": 1, "x": 1, "0": 0, "no": 0, "n": 0}


def listed(given: Cells) -> tuple[np.ndarray, list[list[Any] | None]]:
    """Each row's position among the distinct answers; and their tags, or None for no answer."""
    table, column = given.table, given.table.frame[given.labels[0]]
    codes, cells = found = lists.distinct_cells(column)
    parse = partial(lists.names_in, separator=_separator(cells))
    answers: list[Any] = lists.parse_each(table, column, found, parse)
    absent = lists.unanswered(table, found, any(map(lists.is_list, cells)), "no tag applies")
    return codes, [None if gone else own for own, gone in zip(answers, absent, strict=True)]


def _separator(cells: list[Any]) -> str | None:
    """A bar or a line break; or a semicolon or a comma, if it joins names that also stand alone."""
    if mark := lists.separator_of([c.strip() for c in cells if isinstance(c, str)], "|\n"):
        return mark
    text = {spelling.loose_key(cell) for cell in cells if isinstance(cell, str)} - {""}
    for mark in ";,":
        joined = [cell for cell in text if mark in cell and not lists.is_list(cell)]
        if any(text & {part.strip() for part in cell.split(mark)} for cell in joined):
            return mark
        if joined:
            notice(f"Took {listing(sorted(joined), 3)} as single tags. Join several tags with |.")
    return None


def from_lists(given: Cells) -> Encoded:
    """The tags are spelled, merged, sorted and declared just as classes are."""
    (codes, answers), column = listed(given), given.table.frame[given.labels[0]]
    owner = np.repeat(np.arange(len(answers)), [len(own or ()) for own in answers])
    first = column.index[np.unique(codes, return_index=True)[1]]
    tags = pd.Series(
        [tag for own in answers for tag in own or ()], first[owner], object, column.name
    )
    table = Table(tags.to_frame(), given.table.name, given.table.typed, stacked=given.table.stacked)
    if tags.empty and given.classes is None:
        found = Encoded(owner, owner >= 0, np.zeros(0, bool), fields={"classes": pd.Index([])})
    else:
        alone = replace(given, table=table, respelled=True)
        one = isinstance(given.classes, list | tuple) and len(given.classes) == 1  # unlike classes
        own = spelling.as_index(given.classes or ()) if one else None
        found = encoding.encode_classes(alone, ordered=False, own=own)
        if given.classes is None:
            doubts.tell_of_strays(doubts.place(given), found.fields["classes"])
    n_tags = len(found.fields["classes"])
    if len(codes) * n_tags > _MOST_CELLS:
        raise DataError(
            f"{given.table.name} has {len(codes):,} labels and {n_tags:,} tags, which is over the "
            f"limit of {_MOST_CELLS:,} for their product. Declare the tags that matter in classes, "
            "and set outside (--outside) to 'drop'."
        )
    ticks = np.zeros((len(answers), n_tags), np.int8)
    ticks[owner[found.usable], found.label[found.usable]] = 1
    outside = np.bincount(owner, found.outside, len(answers)).astype(int)
    usable = np.array([own is not None for own in answers])
    return Encoded(ticks[codes], usable[codes], outside[codes], fields=found.fields)


def from_columns(given: Cells) -> Encoded:
    """A column of 0 and 1, or of no and yes, for each tag. An empty cell is no tick."""
    if given.classes is not None:
        raise DataError("With a column for each tag, the columns are the tags. Leave out classes.")
    ticks = []
    for column in (given.table.frame[name] for name in given.labels):
        codes, found = spelling.encode(column, spelling.loose_key)
        own = _FLAGS | {spelling.loose_key(column.name): 1}
        flags = np.array([*(own.get(spelling.loose_key(cell), -1) for cell in found), 0])[codes]
        if (flags < 0).any():
            raise DataError(f"{given.table.locate(column, flags < 0)} is not 0 or 1, or no or yes.")
        ticks.append(flags)
    fields = {"classes": spelling.as_index(given.labels), "classes_declared": True}
    return Encoded(
        np.stack(ticks, axis=1).astype(np.int8), np.ones(len(codes), bool), fields=fields
    )
