"""Label Studio. Each of its formats becomes a row for each annotation, and is then decoded alike.

A control's results are a list of values such as `{"rating": 4}`. CSV and JSON-MIN drop the list
around choices and text, and have a single choice or text bare.
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from crowdjax.errors import DataError, count, notice
from crowdjax.io import cells, names
from crowdjax.io.platforms import answers, regions
from crowdjax.io.platforms.base import TRUE, Numbered, Platform, differing, marked, used_columns
from crowdjax.io.platforms.questions import Control, Drawing, Export, Question, Region
from crowdjax.io.tables import Table

_LISTS = ("annotations", "completions")  # the second is its name before version 1.0
_CONTROLS = {
    "choices": Control.CHOICE,
    "rating": Control.LEVEL,
    "number": Control.NUMBER,
    "text": Control.TEXT,
    "taxonomy": Control.CHOICE,
    "selected": Control.PAIR,
    "datetime": Control.CHOICE,
}
_DETAILS = (
    "id|annotator|annotation_id|(crea|upda)ted_at|lead_time|agreement|history|was_cancelled"
    "|ground_truth"
)
_REGION = frozenset({"start", "x", "points", "rle", "sequence", "ranges"})
_SIZE, _BOX = ("original_height", "original_width"), ("x", "y", "width", "height")
_SIDES = (("1", "2"), ("0", "1"), ("a", "b"), ("left", "right"))


class LabelStudioJson(Platform):
    """The full export: a record for each task, which holds its annotations."""

    title = "a Label Studio export"
    task, worker, marks, answer = "id", "completed_by", ("was_cancelled",), r"result\..*"
    unwanted: tuple[tuple[str, str, str], ...] = (
        ("was_cancelled", TRUE, "cancelled"),
        ("last_action", "rejected", "rejected"),
    )
    answer_id = "annotation_id"

    def owns(self, record: Any) -> bool:
        keys = [key for key in _LISTS if isinstance(record, dict) and key in record]
        if not keys or not isinstance(given := record[keys[0]], list):
            return False
        return "data" in record or any(isinstance(one, dict) and "result" in one for one in given)

    def flatten(self, records: Iterable[Numbered], name: str) -> Iterator[Numbered]:
        """Each annotation, numbered by its task. Predictions and drafts are not labels."""
        n_results = n_unlabelled = 0
        for number, task in records:
            try:
                given = task.get(_LISTS[0]) or task.get(_LISTS[1]) or []
                rows = [_row(task, annotation) for annotation in given]
            except (AttributeError, KeyError, TypeError):
                raise DataError(
                    f"{name}, row {number} is not a Label Studio task with annotations and their "
                    "results. Export the project again as JSON."
                ) from None
            n_results += sum(len(row["result"]) for row in rows)
            n_unlabelled += not rows
            yield from ((number, row) for row in rows)
        if not n_results:
            raise DataError(f"{name} has no answers. Export it once some are annotated.")
        _tell_of_unlabelled(n_unlabelled)

    def export(self, table: Table, task: Hashable) -> Export:
        table = self.prepare(table)
        results = used_columns(table, self.answer)
        return _decoded(self, table, results, used_columns(table, r"data\..*"))


class LabelStudioCsv(LabelStudioJson):
    """The CSV, TSV and JSON-MIN exports, which have the task's inputs beside the answers."""

    worker, marks, answer = "annotator", ("annotation_id",), rf"(?!({_DETAILS})$).*"

    def owns(self, record: Any) -> bool:
        return isinstance(record, dict) and self.recognises(set(record))

    def flatten(self, records: Iterable[Numbered], name: str) -> Iterator[Numbered]:
        """Several choices go in a list, so that they stay in the column of the single ones."""
        for number, record in records:
            own = record.items() if isinstance(record, dict) else ()
            listed = {key: [value] for key, value in own if isinstance(value, dict) and _key(value)}
            yield number, record | listed if listed else record

    def export(self, table: Table, task: Hashable) -> Export:
        own = ("annotation_id", self.worker)
        empty = cells.is_blank(table.column(own[0])) & cells.is_blank(table.column(own[1]))
        _tell_of_unlabelled(int((empty & ~cells.is_blank(table.column(self.task))).sum()))
        table = self.prepare(table.keep(~empty))
        columns = used_columns(table, self.answer)
        varied = differing(table, columns, task or self.task)
        results = [name for name in columns if name in varied or _has_results(table, name)]
        inputs = [name for name in columns if name not in results]
        if not results:  # nobody disagrees, but a choice recurs where an input does not
            n_tasks = table.column(task or self.task).nunique()
            results = [
                name for name in columns if table.frame[name].astype(str).nunique() < n_tasks
            ]
        return _decoded(self, table, results or columns, inputs)


def _tell_of_unlabelled(n: int) -> None:
    if n:
        notice(f"Left out {count(n, 'task')} that nobody annotated.")


def _row(task: Any, annotation: Any) -> dict[str, Any]:
    worker, results = annotation.get("completed_by"), dict[str, list[Any]]()
    for result in annotation.get("result") or []:
        value, size = result.get("value") or {}, {k: result[k] for k in _SIZE if k in result}
        value = size | value if _REGION & value.keys() else value
        results.setdefault(result.get("from_name", "relation"), []).append(value)
    details = "ground_truth", "last_action", "created_at", "updated_at", "lead_time"
    return {
        "id": task.get("id"),
        "annotation_id": annotation.get("id"),
        "completed_by": worker.get("id", worker.get("email")) if type(worker) is dict else worker,
        "was_cancelled": bool(annotation.get("was_cancelled") or annotation.get("skipped")),
        **{key: annotation.get(key) for key in details},
        "data": task.get("data"),
        "result": results,
    }


def _key(value: dict[str, Any]) -> str | None:
    """Which control's value this is, if it is about the whole task."""
    key = next((key for key in _CONTROLS if key in value), None)
    is_input = _CONTROLS.get(key or "") is Control.TEXT and not isinstance(value[key or ""], list)
    return None if is_input or _REGION & value.keys() else key


def _values(cell: Any) -> list[Any]:
    """A cell's results: each a control's value, or a bare choice."""
    found = answers.parsed(cell)
    each = [] if cell is None else found if isinstance(found, list) else [found]
    is_bare = isinstance(cell, str) and not any(isinstance(one, dict) for one in each)
    return [cell] if is_bare else each


def _has_results(table: Table, name: Hashable) -> bool:
    values = (one for cell in answers.filled(table.frame[name]) for one in _values(cell))
    return any(type(one) is dict and (_key(one) or _REGION & one.keys()) for one in values)


def _decoded(
    platform: Platform, table: Table, results: list[Hashable], inputs: list[Hashable]
) -> Export:
    decoded, questions, drawn = {}, dict[Hashable, Question](), dict[Hashable, Drawing]()
    is_gold = marked(table, "ground_truth", TRUE)
    for name in results:
        given, keys, marks = [], set[str](), list[Any]()
        for cell in answers.filled(table.frame[name]):
            picked, others = [], []
            for value in _values(cell):
                if not isinstance(value, dict):
                    picked.append(value)
                elif key := _key(value):
                    keys.add(key)
                    picked += _picked(key, value[key])
                else:
                    others.append(value)
            given.append(answers.ticks(picked))
            marks.append(regions.regions_in(others, _region))
        if any(marks):
            drawn[name] = Drawing(marks, is_gold)
        if not any(given):
            continue
        control = _CONTROLS[keys.pop()] if len(keys) == 1 else Control.CHOICE
        if control is Control.TEXT:
            given = [(" | ".join(own),) if own else () for own in given]
        decoded[name], several = answers.settled(given)
        gold = f"gold.{name}"
        decoded[gold] = [a if g else None for a, g in zip(decoded[name], is_gold, strict=True)]
        questions[name] = Question(Control.TICKS if several else control, gold=gold)
    table, unread = answers.with_columns(table, decoded), [] if questions else list(drawn)
    return Export(
        table, platform.task, platform.worker, questions, (), unread, _sides(inputs), drawn
    )


def _region(value: dict[str, Any]) -> Region | None:
    """Places in an image are in per cent of its size. A control's classes are in `...labels`."""
    if any(isinstance(value.get(key), list) for key in _CONTROLS):
        return None  # an answer about a region, which repeats its place
    name = " | ".join(str(one) for key in value if key.endswith("labels") for one in value[key])
    if "start" in value:
        return regions.span(value["start"], value["end"], name)
    height, width = size = [float(value[key]) for key in _SIZE]
    if "rle" in value:
        return regions.brush(value["rle"], size, name)
    if "points" in value:
        return regions.polygon(np.array(value["points"], float) * [width, height] / 100, size, name)
    x, y, across, down = np.array([value[key] for key in _BOX], float) * ([width, height] * 2) / 100
    return regions.around(
        regions.turned(x, y, across, down, float(value.get("rotation") or 0)), name
    )


def _picked(key: str, value: Any) -> list[Any]:
    if key == "selected" and value not in ("left", "right"):
        return []
    each = value if isinstance(value, list) else [value]
    return [" > ".join(map(str, one)) if isinstance(one, list) else one for one in each]


def _sides(inputs: list[Hashable]) -> list[Hashable]:
    """The one pair of inputs that are named like text1 and text2, or left and right."""
    plain = {names.plain(str(name).removeprefix("data.")): name for name in inputs}
    pairs = {
        (plain[name], plain[other])
        for name in plain
        for first, second in _SIDES
        for end in (f"^{first}", f"{first}$")
        if (other := re.sub(end, second, name)) != name and other in plain
    }
    return list(pairs.pop()) if len(pairs) == 1 else []
