"""Qualtrics and SurveyMonkey, which have a row for each worker and a column for each task."""

import re
from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from crowdjax.errors import count, notice
from crowdjax.io import names
from crowdjax.io.platforms.base import Platform
from crowdjax.io.tables import Table

_SURVEY_DETAILS = re.compile(
    "|startdate|enddate|status|ipaddress|progress|duration(inseconds)?|finished|recordeddate"
    "|respon(se|dent)id|responseset|recipient.*|external(data)?reference|location.*|userlanguage"
    "|distributionchannel|collectorid|emailaddress|(first|last)name|customdata\\d*|qrecaptcha.*"
    "|.*(firstclick|lastclick|pagesubmit|clickcount|topics)"
)


class Qualtrics(Platform):
    """The responses, without the columns of display order and of free text."""

    title = "a Qualtrics survey"
    task, worker, marks = None, "ResponseId", ("StartDate",)
    answer = r"(?!.*(?-i:_DO(_|$)|_TEXT$)).*"
    unwanted: tuple[tuple[str, str, str], ...] = (
        ("Status", r"(1|2|8|9|12|17)(\.0)?|.*(preview|test|spam).*", "preview, test or spam"),
    )

    def prepare(self, table: Table) -> Table:
        return super().prepare(_without_more_headers(table, self.worker))

    def answers(self, table: Table, task: Hashable) -> list[Hashable]:
        asked = [not _SURVEY_DETAILS.fullmatch(names.plain(name)) for name in table.frame]
        return super().answers(replace(table, frame=table.frame.loc[:, asked]), task)


class SurveyMonkey(Qualtrics):
    """The individual responses."""

    title = "a SurveyMonkey survey"
    worker, marks, unwanted = "Respondent ID", ("Collector ID",), ()


def _without_more_headers(table: Table, worker: str) -> Table:
    """Under a survey's header stand the questions' wording and their import ids."""
    top = table.frame.head(2)
    start = next((c for c in top if names.plain(c) == "startdate"), None)
    if start is None:
        return table
    n_more = 0
    for date, who in zip(top[start], table.column(worker).head(2), strict=True):
        undated = pd.isna(date) or date == ""
        wording = "ImportId" in str(date) or not re.search(r"\d", str(date))
        if not (pd.isna(who) or who == "" if undated else wording):
            break
        n_more += 1
    if not n_more:
        return table
    notice(f"Left out {count(n_more, 'more header row')} of {table.name}.")
    frame = table.frame.iloc[n_more:].set_axis(_full_names(top), axis=1)
    return replace(table, frame=frame, typed=False)


def _full_names(top: pd.DataFrame) -> list[Hashable]:
    """A grid of questions has its title once, and under that the name of each row."""
    given = ["" if re.fullmatch(r"Unnamed: \d+", str(name)) else name for name in top.columns]
    full, title = [], ""
    for name, after, below in zip(given, [*given[1:], None], top.iloc[0], strict=True):
        title = name or title
        full.append(f"{title} - {below}" if "" in (name, after) else name)
    return full
