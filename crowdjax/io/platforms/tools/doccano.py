"""doccano. It exports a file for each member of a project, which has every example."""

from collections.abc import Hashable
from itertools import compress
from typing import Any

import numpy as np

from crowdjax.errors import DataError, notice
from crowdjax.io import names
from crowdjax.io.platforms import answers, regions
from crowdjax.io.platforms.base import FILE, Platform, leave_out, marked, used_columns
from crowdjax.io.platforms.questions import Control, Drawing, Export, Question, Region
from crowdjax.io.tables import Table


class Doccano(Platform):
    """The folder or archive. An empty list of classes is an example that was not labelled."""

    title = "a doccano export"
    task, worker, answer = "id", FILE, "label|cats|entities|bbox"

    def recognises(self, columns: set[str]) -> bool:
        asks = columns.intersection(self.answer.split("|"))
        return (
            super().recognises(columns) and bool(asks) and not names.candidates(columns, "worker")
        )

    def export(self, table: Table, task: Hashable) -> Export:
        if marked(table, FILE, "all").all():
            raise DataError(
                f"{table.name} is of a project that shares its annotations, so it does not say who "
                "gave each label. Turn that setting off, and export the project again."
            )
        decoded, questions, drawn = {}, dict[Hashable, Question](), dict[Hashable, Any]()
        answered = np.zeros(len(table.frame), bool)
        for name in used_columns(table, self.answer):
            given = [_listed(cell) for cell in answers.filled(table.frame[name])]
            answered |= np.array([bool(own) for own in given])
            if any(map(answers.is_nested, given)):
                drawn[name] = [regions.regions_in(own, _region) for own in given]
            elif any(given):
                decoded[name], several = answers.settled([answers.ticks(o) or None for o in given])
                questions[name] = Question(Control.TICKS if several else Control.CHOICE)
        if drawn and not questions and not answered.all():
            notice(
                f"Took each empty list in {table.name} as an answer of nothing. If members have "
                "not seen every example, export only those that they have approved."
            )
            answered[:] = True
        table = leave_out(answers.with_columns(table, decoded), [(~answered, "unlabelled")])
        drawn = {name: Drawing(list(compress(rows, answered))) for name, rows in drawn.items()}
        return Export(table, self.task, self.worker, questions, unread=list(drawn), drawn=drawn)


def _region(mark: Any) -> Region | None:
    if isinstance(mark, list):
        return regions.span(*mark)
    if "start_offset" in mark:
        return regions.span(mark["start_offset"], mark["end_offset"], mark["label"])
    return regions.box(mark["x"], mark["y"], mark["width"], mark["height"], mark["label"])


def _listed(cell: Any) -> list[Any]:
    """CSV joins the labels by #. One that ends so, as C# does, is left whole."""
    if isinstance(found := answers.parsed(cell), list):
        return found
    parts = cell.split("#") if isinstance(cell, str) else []
    return parts if parts and all(parts) else [] if cell is None else [cell]
