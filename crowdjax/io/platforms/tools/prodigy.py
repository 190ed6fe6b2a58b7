"""Prodigy. Every row has the button that was pressed in `answer`: accept, reject or ignore.

That button is the verdict of a binary task, whose question is in `label`. A task with `options`
has the ids of those that were chosen in `accept`.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from crowdjax.errors import notice
from crowdjax.io import cells, names
from crowdjax.io.platforms import answers, regions
from crowdjax.io.platforms.base import FILE, Platform, leave_out, marked
from crowdjax.io.platforms.questions import Control, Drawing, Export, Question, Region
from crowdjax.io.tables import Table

_WORKERS = ("_annotator_id", "_session_id")


class Prodigy(Platform):
    """A data set as `db-out` writes it."""

    title = "a Prodigy data set"
    task, worker, marks = "_task_hash", _WORKERS[0], ("_input_hash", "answer")

    def recognises(self, columns: set[str]) -> bool:
        return super().recognises(columns | {self.worker})

    def export(self, table: Table, task: Hashable) -> Export:
        ignored, rejected = (marked(table, "answer", button) for button in ("ignore", "reject"))
        table = leave_out(table, [(ignored, "ignored"), (rejected & _is_choice(table), "rejected")])
        choice = _is_choice(table)
        drawn = marked(table, "_view_id", ".*manual|relations")
        drawn |= marked(table, "_view_id", "blocks") & _has(table, "spans")
        typed = _has(table, "user_input") | marked(table, "_view_id", "text_input")
        binary = ~(choice | drawn | typed)
        decoded, questions = _choices(table, choice)
        if binary.any():
            questions["answer"] = Question()
            decoded["answer"] = [
                a if b else None for a, b in zip(_cells(table, "answer"), binary, strict=True)
            ]
        if _has(table, "user_input").any():
            questions["user_input"] = Question(Control.TEXT)
        if not _decides(_cells(table, self.task), _cells(table, "label")):
            questions["label"] = Question()  # a recipe of the user's own put its answer there
        task, worker, more = _ids(table, binary)
        table = answers.with_columns(table, decoded | more)
        marks: dict[Hashable, Drawing] = {"spans": _drawing(table, drawn)} if drawn.any() else {}
        return Export(table, task, worker, questions, unread=list(marks), drawn=marks)


def _drawing(table: Table, drawn: np.ndarray) -> Drawing:
    """Spans count characters. In an image, a rectangle is a box and other shapes are masks."""

    def region(size: tuple[Any, Any], mark: dict[str, Any]) -> Region | None:
        if "points" not in mark and "x" not in mark:
            return regions.span(mark["start"], mark["end"], mark.get("label"))
        if mark.get("type", "rect") != "rect":
            return regions.polygon(mark["points"], size, mark.get("label"))
        if "points" in mark:
            return regions.around(mark["points"], mark.get("label"))
        return regions.box(mark["x"], mark["y"], mark["width"], mark["height"], mark.get("label"))

    sizes = zip(_cells(table, "height"), _cells(table, "width"), strict=True)
    each = zip(
        drawn & marked(table, "answer", "accept"), _cells(table, "spans"), sizes, strict=True
    )
    return Drawing(
        [
            regions.regions_in(_listed(marks), partial(region, size)) if row else None
            for row, marks, size in each
        ]
    )


def _cells(table: Table, name: str) -> list[Any]:
    if not names.matching(table.frame.columns, name):
        return [None] * len(table.frame)
    return answers.filled(table.column(name))


def _has(table: Table, name: str) -> np.ndarray:
    return np.array([cell is not None for cell in _cells(table, name)], bool)


def _is_choice(table: Table) -> np.ndarray:
    return np.asarray(_has(table, "options") | _has(table, "accept"))


def _listed(cell: Any) -> list[Any]:
    found = answers.parsed(cell)
    return found if isinstance(found, list) else [] if found is None else [found]


def _choices(table: Table, rows: np.ndarray) -> tuple[dict[Any, Any], dict[Hashable, Question]]:
    """The question `accept`; or one for each list of options, if an input was shown several."""
    offered = [
        answers.ticks(cells.loose_key(_id_of(one)) for one in _listed(cell))
        for cell in _cells(table, "options")
    ]
    inputs = [one for one, own in zip(_cells(table, "_input_hash"), rows, strict=True) if own]
    apart = not _decides(inputs, [own for own, row in zip(offered, rows, strict=True) if row])
    keys = ["accept" + f".{'/'.join(own)}" * apart for own in offered]
    chosen = [answers.ticks(_listed(cell)) for cell in _cells(table, "accept")]
    multiple = marked(table, "config.choice_style", "multiple")
    decoded, questions = {}, dict[Hashable, Question]()
    for key in dict.fromkeys(key for key, row in zip(keys, rows, strict=True) if row):
        asked = rows & (np.array(keys, object) == key)
        given = [own if row else None for own, row in zip(chosen, asked, strict=True)]
        decoded[key], several = answers.settled(given, bool((multiple & asked).any()))
        questions[key] = Question(Control.TICKS if several else Control.CHOICE)
    return decoded, questions


def _id_of(option: Any) -> Any:
    return option.get("id") if isinstance(option, dict) else option


def _decides(keys: Sequence[Any], values: Sequence[Any]) -> bool:
    """Whether each key goes with one value."""
    return len({*zip(map(str, keys), map(str, values), strict=True)}) == len({*map(str, keys)})


def _ids(table: Table, binary: np.ndarray) -> tuple[str, str, dict[str, list[Any]]]:
    """The columns of tasks and workers, and those of them that are new.

    A task is an input and what is asked of it. It goes by the user's own `id` where that says as
    much. The task hash will not do for choices, as it changes with the order of the options.
    """
    inputs, labels, hashes = (_cells(table, n) for n in ("_input_hash", "label", "_task_hash"))
    own, more = _cells(table, "id"), dict[str, list[Any]]()
    task = (
        "id"
        if None not in own and _decides(own, inputs) and _decides(inputs, own)
        else "_input_hash"
    )
    ids = [cells.id_key(one or "") for one in _cells(table, task)]
    if not _decides(ids, labels) and _decides(hashes, labels):
        ids = [f"{one}/{label}" if label else one for one, label in zip(ids, labels, strict=True)]
        more[task := f"{task}/label"] = ids
    if not _decides(*(np.array(column, object)[binary].tolist() for column in (ids, hashes))):
        task = "_task_hash"
    people = zip(*(_cells(table, name) for name in (*_WORKERS, FILE)), strict=True)
    workers = [next((one for one in row if one is not None), None) for row in people]
    if None in workers and not names.candidates(table.frame.columns, "worker"):
        notice(f"Rows of {table.name} that name no annotator or session count as one worker's.")
        workers = ["anyone" if one is None else one for one in workers]
    return task, _WORKERS[0], more | ({_WORKERS[0]: workers} if any(workers) else {})
