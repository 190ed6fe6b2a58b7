"""What the structured kinds share.

Their labels vary too much in size to be rows of an array. Each distinct one is kept once, as JSON,
in `Annotations.answers`, and a label or a truth is a position there. Its *plain* form is that
JSON's value, and its *given* form is what a user sees, which differs only for a mask.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from crowdjax.core import standing
from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.protocols.kind import Cells, Encoded, LabelKind
from crowdjax.core.skill import Skill, of_standing
from crowdjax.core.solution import Result, Solution
from crowdjax.errors import DataError, quote
from crowdjax.io import cells as spelling, lists
from crowdjax.io.platforms.answers import parsed
from crowdjax.wording import brief

ANY = "answer"
"""The kind of a model that needs only a distance, and so fits every structured kind."""

LARGEST = 10**9
"""The largest position or coordinate."""


class Structured(LabelKind):
    """Subclasses write `parse`, `gap` and `measures`. `parse` gives the plain form."""

    blank: ClassVar[Any] = []
    shows = ("confidence", "answers")
    noun: ClassVar[str]
    """What the labels are, to follow their count."""

    def given(self, plain: Any) -> Any:
        """An answer as the user sees it."""
        return plain

    def prepared(self, plain: Any) -> Any:
        """An answer as `gap` and the kind's own model take it."""
        return plain

    def gap(self, a: Any, b: Any) -> float:
        """How far apart two prepared answers are, from 0 to 1."""
        raise NotImplementedError

    def measures(self, truths: list[Any], found: list[Any]) -> Values:
        """The field's usual scores of prepared answers, with the chief one first."""
        raise NotImplementedError

    def details(self, solution: Solution) -> pd.DataFrame:
        """`Fit.details`, with each task's position in a column `task`."""
        assert solution.answers is not None
        return solution.answers.details

    def conflict(self, data: Annotations, gold: np.ndarray | None) -> str | None:
        """Words, if gold or labels that were read apart cannot be of one task."""
        return None

    def stored(self, cell: Any) -> str:
        """A cell as JSON. Raises `ValueError` with words to follow the cell."""
        empty = not cell.strip() if isinstance(cell, str) else lists.is_null(cell)
        return as_json(self.blank if empty else self.parse(cell))

    def encode(self, cells: Cells) -> Encoded:
        found, each = self._encoded(cells), cells.table.frame[cells.labels[0]].tolist()
        has_lists = self.blank != "" and any(map(lists.is_list, each))
        rows = np.arange(len(each)), each
        absent = lists.unanswered(cells.table, rows, has_lists, "the worker found nothing")
        return replace(found, usable=found.usable & ~absent)

    def _encoded(self, cells: Cells) -> Encoded:
        column, label, n = cells.table.frame[cells.labels[0]], [], len(cells.table.frame)
        known: dict[str, int] = {}
        stored = lru_cache(4096)(self.stored)
        for row, cell in enumerate(column.tolist()):
            try:
                text = stored(cell) if isinstance(cell, str) else self.stored(cell)
                label.append(known.setdefault(text, len(known)))
            except ValueError as error:
                if cells.outside != "drop":
                    where = cells.table.locate(column, np.arange(n) == row)
                    raise DataError(f"{where} {error}. Correct it, or remove the row.") from None
                label.append(-1)
        usable, fields = np.array(label) >= 0, {"answers": pd.Index(list(known), dtype=object)}
        return Encoded(np.array(label, np.int32), usable, ~usable, fields=fields)

    def encode_truths(self, cells: Cells, data: Annotations, what: str) -> tuple[Annotations, Any]:
        """A null is not known, and an empty answer is known to be nothing."""
        found = self._encoded(cells)
        data, position = with_answers(data, found.fields["answers"])
        unknown = [lists.is_null(cell) for cell in cells.table.frame[cells.labels[0]].tolist()]
        return data, np.where(unknown, np.nan, position[found.label])

    def decode(self, data: Annotations, values: np.ndarray) -> Any:
        return column_of(self.given(json.loads(text)) for text in texts_of(data, values))

    def frame(self, data: Annotations) -> dict[str, Any]:
        return {"label": self.decode(data, data.label)}

    def unpack(self, texts: Iterable[str]) -> list[Any]:
        """Stored answers, prepared. Equal ones are one object."""
        once = cache(lambda text: self.prepared(json.loads(text)))
        return [once(text) for text in texts]

    def summary(self, answer: Any) -> str:
        """An answer in its given form, in a few words."""
        return brief(answer, 60)

    def spell(self, data: Annotations, label: Any) -> str:
        return self.summary(self.decode(data, np.asarray(label)[None])[0])

    def describe(self, data: Annotations) -> str:
        return self.noun

    def under(self, model_kind: str) -> LabelKind | None:
        return self if model_kind in (self.name, ANY) else None

    def blank_labels(self, data: Annotations, n_classes: int, n_attributes: int) -> Annotations:
        raise self.cannot("simulation")

    def task_columns(self, solution: Solution) -> dict[str, Any]:
        assert solution.answers is not None
        consensus = column_of(self.given(json.loads(text)) for text in solution.answers.consensus)
        return {"consensus": consensus, "confidence": solution.answers.confidence}

    def uncertainty(self, result: Result) -> np.ndarray:
        return np.asarray(1 - result.tasks["confidence"].to_numpy())

    def distance(self, a: Any, b: Any) -> np.ndarray:
        pairs = zip(*(self.unpack(map(self.stored, own)) for own in (a, b)), strict=True)
        return np.array([self.gap(*pair) for pair in pairs], float)

    def score(self, result: Result, data: Annotations, truth: np.ndarray, option: Any) -> Values:
        known, answers = np.flatnonzero(~np.isnan(truth)), result.parts[0].answers
        assert answers is not None
        if words := self.conflict(data, truth):
            raise DataError(words)
        both = map(self.unpack, (texts_of(data, truth[known]), answers.consensus[known]))
        sure = answers.confidence[known].mean()
        return {"n_tasks": len(known), **self.measures(*both), "confidence": sure}

    def _gaps(self, data: Annotations) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """`gap`, between labels by their positions in `answers`."""
        each = self.unpack(texts_of(data, slice(None)))
        gap = cache(lambda a, b: self.gap(each[a], each[b]))
        return lambda a, b: np.fromiter(map(gap, a.tolist(), b.tolist()), float, len(a))

    def _standing(self, data: Annotations) -> standing.Standing:
        return standing.by_distance(data, self._gaps(data))

    def judge_workers(self, result: Result) -> dict[str, np.ndarray]:
        return {"competence": self._standing(result.problem.data).competence}

    def flags(self, result: Result) -> list[str]:
        return self._standing(result.data).reasons(result.data)

    def skill(self, result: Result) -> Skill:
        return of_standing(self._standing(result.data))

    def agreement(self, result: Result) -> np.ndarray:
        answers = result.parts[0].answers
        assert answers is not None
        return 1 - self.gaps_to(result.problem.data, answers.consensus)

    def gaps_to(self, data: Annotations, consensus: pd.Index) -> np.ndarray:
        """Each label's `gap` from its task's consensus, which is given as JSON."""
        data, position = with_answers(data, consensus)
        return self._gaps(data)(data.label, position[data.task])


def as_json(plain: Any) -> str:
    """One spelling for each answer. Raises `ValueError` for half of a surrogate pair."""
    text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise ValueError("is not valid Unicode") from None


def column_of(values: Iterable[Any]) -> np.ndarray:
    """A vector whose elements may be lists or arrays."""
    return np.fromiter(values, object)


def texts_of(data: Annotations, values: np.ndarray | slice) -> list[str]:
    """The JSON of these labels or truths."""
    assert data.answers is not None
    return list(data.answers[values if isinstance(values, slice) else values.astype(int)])


def with_answers(data: Annotations, more: pd.Index | None) -> tuple[Annotations, np.ndarray]:
    """The labels with further answers after their own, and where each of those stands."""
    assert data.answers is not None
    assert more is not None
    answers = data.answers.append(more).unique()
    return replace(data, answers=answers), answers.get_indexer(more).astype(np.int32)


def rows_in(cell: Any, n_numbers: int, most: int, form: str) -> list[list[Any]]:
    """A list of rows, each of some numbers and perhaps a class. `form` shows a user one of them."""
    rows = parsed(cell)
    if not isinstance(rows, list):
        raise ValueError(f"is not a list such as [{form}]")
    if len(rows) > most:
        raise ValueError(f"has {len(rows):,} entries, over the limit of {most:,}")
    found = []
    for row in rows:
        row = row.tolist() if isinstance(row, np.ndarray) else row
        if not isinstance(row, list | tuple) or not 0 <= len(row) - n_numbers <= 1:
            raise ValueError(f"has {quote(row, 40)} where {form} should be")
        found.append([*map(_number, row[:n_numbers]), *_class_in(row[n_numbers:])])
    return found


def _number(value: Any) -> int | float:
    try:
        number = np.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = np.nan
    if not abs(number) <= LARGEST:
        raise ValueError(f"has {quote(value, 30)}, which is not a number within {LARGEST:,} of 0")
    return int(number) if number.is_integer() else number


def _class_in(rest: Sequence[Any]) -> list[Any]:
    if not rest or lists.is_null(name := rest[0]) or not str(name).strip():
        return []
    if not isinstance(name := spelling.class_value(name), str | int | float):
        raise ValueError(f"has {quote(name, 30)} where the name of a class should be")
    return [str(rest[0]).strip() if isinstance(name, float) else name]


@lru_cache(4096)
def class_key(*name: Any) -> str:
    """What a span's or a box's class is matched by, in any letter case; empty if it has none."""
    return spelling.class_name(*name) if name else ""


def class_names(answers: Iterable[str], n_numbers: int) -> dict[str, list[Any]]:
    """For each `class_key` in some stored answers, what first followed a row's numbers."""
    names: dict[str, list[Any]] = {}
    for row in (row for text in answers for row in json.loads(text)):
        names.setdefault(class_key(*row[n_numbers:]), row[n_numbers:])
    return names


def f_scores(hits: float, n_true: float, n_found: float) -> Values:
    """With nothing to find and nothing found, each is 1."""
    return {
        "f1": 2 * hits / (n_true + n_found) if n_true + n_found else 1.0,
        "precision": hits / n_found if n_found else 1.0,
        "recall": hits / n_true if n_true else 1.0,
    }
