"""The exports of crowd platforms and survey tools: which columns matter, and which rows do not."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.errors import DataError, count
from crowdjax.io import cells, names
from crowdjax.io.formats import label_studio
from crowdjax.io.notes import note
from crowdjax.io.tables import Table

Answers = Callable[[Table, Any], list[Any]]


@dataclass(frozen=True)
class Platform:
    """One layout, known by its task, worker and `marks` columns.

    Attributes:
        task: None where each answer's column is a task, as in a survey.
        answers: given the table and its task column, the columns that may hold the labels.
        unwanted: for a column, what to call the rows that are left out, and a pattern for its cell.
        attributes: whether several answers are one label's attributes, and not rivals.
        dates: the format of its times, unless that is ISO's.
    """

    title: str
    task: str | None
    worker: str
    answers: Answers
    marks: tuple[str, ...] = ()
    unwanted: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    attributes: bool = False
    dates: str | None = None


def _starting(prefix: str) -> Answers:
    def answers(table: Table, task: Any) -> list[Any]:
        columns = table.frame.columns
        return _used(table, [c for c in columns if str(c).lower().startswith(prefix.lower())])

    return answers


def _varying(own: str) -> Answers:
    """Where answers and inputs are named alike, only an answer differs within a task."""

    def answers(table: Table, task: Any) -> list[Any]:
        columns = _used(table, [c for c in table.frame if not re.fullmatch(own, str(c), re.I)])
        tasks, ids = cells.factorize(table.frame[task])

        def varies(name: Any) -> bool:
            codes = cells.factorize(table.frame[name].astype(str))[0]
            one_of_each = np.zeros(len(ids) + 1, dtype=codes.dtype)
            one_of_each[tasks] = codes
            return bool((one_of_each[tasks] != codes).any())

        return list(filter(varies, columns)) or columns

    return answers


def _used(table: Table, columns: Sequence[Any]) -> list[Any]:
    return [name for name in columns if not cells.is_blank(table.column(name, "")).all()]


def _kara_answers(table: Table, task: Any) -> list[Any]:
    rest = [c for c in table.frame if names.plain(c) not in ("sampleid", "annotatorid")]
    return [c for c in rest if names.plain(c) in ("age", "tilt", "pan")]


_SURVEY_DETAILS = re.compile(
    "|startdate|enddate|status|ipaddress|progress|duration(inseconds)?|finished|recordeddate"
    "|respon(se|dent)id|responseset|recipient.*|external(data)?reference|location.*|userlanguage"
    "|distributionchannel|collectorid|emailaddress|(first|last)name|customdata\\d*|qrecaptcha.*"
    "|.*(firstclick|lastclick|pagesubmit|clickcount|topics)"
)


def _questions(table: Table, task: Any) -> list[Any]:
    asked = (c for c in table.frame if not _SURVEY_DETAILS.fullmatch(names.plain(c)))
    return _used(table, [c for c in asked if not re.search(r"_DO(_|$)|_TEXT$", str(c))])


_TRUE = r"true|1(\.0)?|yes"
_NOT_A_PERSON = r"(1|2|8|9|12|17)(\.0)?|.*(preview|test|spam).*"
_PLATFORMS = (
    Platform(
        "an MTurk batch",
        "HITId",
        "WorkerId",
        _starting("Answer."),
        unwanted={"AssignmentStatus": ("rejected", "rejected"), "Reject": ("rejected", ".+")},
        dates="%a %b %d %H:%M:%S %z %Y",
    ),
    Platform(
        "a CrowdFlower or Appen report",
        "_unit_id",
        "_worker_id",
        _varying(r"_.*|orig_.*|.*_gold(_reason)?"),
        unwanted={"_tainted": ("tainted", _TRUE)},
        dates="%m/%d/%Y %H:%M:%S",
    ),
    Platform(
        "a Label Studio export",
        "id",
        "completed_by",
        _starting(label_studio.ANSWER),
        marks=("was_cancelled",),
        unwanted={"was_cancelled": ("cancelled", _TRUE), "last_action": ("rejected", "rejected")},
    ),
    Platform(
        "a Label Studio export",
        "id",
        "annotator",
        _varying(r"id|annotator|annotation_id|(crea|upda)ted_at|lead_time|agreement|was_cancelled"),
        marks=("annotation_id",),
        unwanted={"was_cancelled": ("cancelled", _TRUE)},
    ),
    Platform(
        "a Toloka export",
        "ASSIGNMENT:task_id",
        "ASSIGNMENT:worker_id",
        _starting("OUTPUT:"),
        unwanted={"ASSIGNMENT:status": ("rejected or expired", "rejected|expired|skipped")},
    ),
    Platform("one of Snow's files", "orig_id", "!amt_worker_ids", _starting("response")),
    Platform("one of Kara's files", "SampleID", "AnnotatorID", _kara_answers, ("Age",)),
    Platform(
        "one of Kara's files", "SampleID", "AnnotatorID", _kara_answers, ("Tilt", "Pan"), {}, True
    ),
    Platform(
        "a Qualtrics survey",
        None,
        "ResponseId",
        _questions,
        marks=("StartDate",),
        unwanted={"Status": ("preview, test or spam", _NOT_A_PERSON)},
    ),
    Platform("a SurveyMonkey survey", None, "Respondent ID", _questions, ("Collector ID",)),
)


def recognise(columns: Iterable[Any]) -> Platform | None:
    """The platform whose export has these columns."""
    present = {str(column).strip().casefold() for column in columns}
    if any(name.startswith("input:") for name in present):
        present.add("assignment:task_id")  # `prepared` makes it from the inputs
    for platform in _PLATFORMS:
        needed = filter(None, (platform.task, platform.worker, *platform.marks))
        if all(name.casefold() in present for name in needed):
            return platform
    return None


def prepared(table: Table, platform: Platform) -> Table:
    """The table without further header rows, and without the rows that the platform disowns."""
    if platform.task is None:
        table = _without_more_headers(table, platform.worker)
    elif not names.matching(table.frame.columns, platform.task):
        inputs = [table.frame[name].astype(str) for name in _starting("INPUT:")(table, None)]
        table = table.having(platform.task, [" | ".join(row) for row in zip(*inputs, strict=True)])
    dropped: dict[str, int] = {}
    for name, (adjective, pattern) in platform.unwanted.items():
        if names.matching(table.frame.columns, name):
            unwanted = _says(table.column(name, ""), pattern)
            dropped[adjective] = dropped.get(adjective, 0) + int(unwanted.sum())
            table = table.keep(~unwanted)
    told = [count(n, f"{adjective} row") for adjective, n in dropped.items() if n]
    if told and table.frame.empty:
        raise DataError(f"{table.name} has no labels but {' and '.join(told)}.")
    for rows in told:
        note(f"Left out {rows}.")
    return table


def _says(column: pd.Series, pattern: str) -> np.ndarray:
    codes, found = cells.factorize(column)
    said = [bool(re.fullmatch(pattern, str(cell).strip(), re.I | re.S)) for cell in found]
    return np.append(np.array(said, dtype=bool), False)[codes]


def _without_more_headers(table: Table, worker: str) -> Table:
    """Under a survey's header stand the questions' wording and their import ids."""
    top = table.frame.head(2)
    start = next((c for c in top if names.plain(c) == "startdate"), None)
    if start is None or top.empty:
        return table
    n_more = 0
    for date, who in zip(top[start], table.column(worker, "").head(2), strict=True):
        undated = pd.isna(date) or date == ""
        wording = "ImportId" in str(date) or not re.search(r"\d", str(date))
        if not (pd.isna(who) or who == "" if undated else wording):
            break
        n_more += 1
    if not n_more:
        return table
    note(f"Left out {count(n_more, 'more header row')} of {table.name}.")
    frame = table.frame.iloc[n_more:].set_axis(_full_names(top), axis=1)
    return Table(frame, table.name, False, table.expected, table.separator)


def _full_names(top: pd.DataFrame) -> list[Any]:
    """A grid of questions has its title once, and under that the name of each row."""
    given = ["" if re.fullmatch(r"Unnamed: \d+", str(name)) else name for name in top.columns]
    full, title = [], ""
    for name, after, below in zip(given, [*given[1:], None], top.iloc[0], strict=True):
        title = name or title
        full.append(f"{title} - {below}" if "" in (name, after) else name)
    return full
