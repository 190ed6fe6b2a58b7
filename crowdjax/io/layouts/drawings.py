"""An export's regions, as a column of spans, boxes or masks."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from crowdjax.errors import DataError, count, listing, notice
from crowdjax.io.formats.runs import of_pixels
from crowdjax.io.platforms import answers
from crowdjax.io.platforms.questions import KINDS, Control, Drawing, Export, Question, Region
from crowdjax.io.platforms.regions import FAULTS


def with_drawings(export: Export, kind: str | None, named: Sequence[Hashable]) -> Export:
    """The export with what was drawn as its questions, if that was asked for or is all there is."""
    controls = {name: _control(own, kind) for name, own in export.drawn.items()}
    found = {name: control for name, control in controls.items() if control is not None}
    asked = {n: own for n, own in found.items() if KINDS[own] == kind or n in named}
    if not (chosen := asked or ({} if export.questions or kind or named else found)):
        n = sum(len(row or ()) for own in export.drawn.values() for row in own.rows)
        if n and export.questions and not export.unread:  # or else they are side questions
            notice(f"Left out {count(n, 'marked region')}, from {listing(export.drawn)}.")
        return export
    columns, questions = dict[Hashable, list[Any]](), dict[Hashable, Question]()
    for name, control in chosen.items():
        columns[name] = cells = _cells(export, name, control)
        gold, known = f"gold.{name}", export.drawn[name].is_gold
        if known is not None:
            columns[gold] = [cell if own else None for cell, own in zip(cells, known, strict=True)]
        questions[name] = Question(control, gold=None if known is None else gold)
    answered = np.any([[row is not None for row in export.drawn[n].rows] for n in chosen], axis=0)
    if not answered.all():
        notice(f"Left out {count(int((~answered).sum()), 'row')} with no answer of that kind.")
    table = answers.with_columns(export.table, columns).keep(answered)
    return replace(export, table=table, questions=questions, unread=())


def _control(drawing: Drawing, kind: str | None) -> Control | None:
    """That of the kind which was asked for, or else of most of the regions."""
    each = [own.control for row in drawing.rows for own in row or () if own is not None]
    if not any(drawing.rows):  # nobody found anything, as may be so in one batch of a campaign
        each = [own for own in (Control.SPANS, Control.BOXES, Control.MASK) if KINDS[own] == kind]
    return max(
        dict.fromkeys(each), key=lambda own: (KINDS[own] == kind, each.count(own)), default=None
    )


def _cells(export: Export, name: Hashable, control: Control) -> list[Any]:
    rows = [row or [] for row in export.drawn[name].rows]
    kept = [[own for own in row if own is not None and own.control is control] for row in rows]
    if n_other := sum(map(len, rows)) - sum(map(len, kept)):
        notice(
            f"Left out {count(n_other, 'region')} of {listing([name])}, being no {control.value}."
        )
    if control is not Control.MASK:
        return [[[*own.value, own.name] for own in row] for row in kept]
    if len(classes := {str(own.name) for row in kept for own in row}) > 1:
        notice(f"Joined the classes {listing(sorted(classes))} into one mask.")
    return [_mask(row, export, at) for at, row in enumerate(kept)]


def _mask(parts: list[Region], export: Export, at: int) -> Any:
    try:
        return of_pixels(reduce(np.logical_or, (own.value() for own in parts))) if parts else []
    except FAULTS as error:
        where = f"{export.table.name}, row {export.table.frame.index[at]}"
        raise DataError(f"{where} has a mask that cannot be read ({error}).") from None
