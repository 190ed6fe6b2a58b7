"""The answers of Amazon's Crowd HTML Elements, which MTurk and SageMaker share.

A form's answers are flattened into columns `Answer.<name>`. A classifier gives `<name>.label`, or
a list in `<name>.labels`. Radio buttons and checkboxes give true or false in `<name>.<option>`.
"""

import re
from collections.abc import Hashable
from typing import Any

from crowdjax.io import cells
from crowdjax.io.platforms import answers, regions
from crowdjax.io.platforms.base import used_columns
from crowdjax.io.platforms.questions import Control, Drawing, Export, Question, Region
from crowdjax.io.tables import Table

_DRAWN = re.compile(r".*\.(boundingBoxes|entities|labeledImage\.pngImageData)")
_FLAGS = {"true": True, "false": False}
_Groups = dict[str, dict[str, Hashable]]  # by question, the column of each option


def export_of(table: Table, task: Hashable, worker: Hashable, spent: list[Hashable]) -> Export:
    """The questions in the columns `Answer.*`, but for those that are `spent` already."""
    columns = [name for name in used_columns(table, r"Answer\..*") if name not in spent]
    given = {name: [*map(answers.parsed, answers.filled(table.frame[name]))] for name in columns}
    drawn = [
        n
        for n in columns
        if "inputImageProperties" in str(n) or _DRAWN.fullmatch(str(n)) or _any_nested(given[n])
    ]
    unread = list(dict.fromkeys(map(_element, drawn)))
    columns = [name for name in columns if _element(name) not in unread]
    flags = {name: own for name in columns if (own := _as_flags(given[name])) is not None}
    decoded, listed = dict[Hashable, list[Any]](), set[Hashable]()
    for question, options in _groups(flags).items():
        rows = zip(*(flags[name] for name in options.values()), strict=True)
        decoded[question] = [_ticked(list(options), row) for row in rows]
        spent = [*spent, *options.values()]
    for name in (name for name in columns if any(isinstance(one, list) for one in given[name])):
        listed.add(name)
        decoded[name] = [answers.ticks(one) if type(one) is list else one for one in given[name]]
    questions = {name: Question() for name in [*columns, *decoded] if name not in spent}
    for name, values in decoded.items():
        decoded[name], several = answers.settled(values, name in listed)
        questions[name] = Question(Control.TICKS if several else Control.CHOICE)
    marks: dict[Hashable, Drawing] = {
        _element(n): _drawing(given[n]) for n in given if _DRAWN.fullmatch(str(n))
    }
    table = answers.with_columns(table, decoded)
    return Export(table, task, worker, questions, spent, unread, drawn=marks)


def _drawing(given: list[Any]) -> Drawing:
    def region(mark: Any) -> Region | None:
        if isinstance(mark, str):
            return regions.picture(mark)
        if "startOffset" in mark:
            return regions.span(mark["startOffset"], mark["endOffset"], mark.get("label"))
        return regions.box(
            mark["left"], mark["top"], mark["width"], mark["height"], mark.get("label")
        )

    each = ([cell] if isinstance(cell, str) else cell for cell in given)
    return Drawing([None if own is None else regions.regions_in(own, region) for own in each])


def _element(column: Hashable) -> str:
    return ".".join(str(column).split(".")[:2])


def _any_nested(given: list[Any]) -> bool:
    return any(one and answers.is_nested(one) for one in given)  # MTurk writes {} for no text


def _as_flags(given: list[Any]) -> list[bool | None] | None:
    words = [None if one is None else cells.id_key(one).lower() for one in given]
    return [_FLAGS.get(word or "") for word in words] if {*words} <= {*_FLAGS, None} else None


def _groups(flags: dict[Hashable, list[bool | None]]) -> _Groups:
    """The questions that have several options. An option's own name may have dots, as 0.5 does."""
    by_element: _Groups = {}
    for name in flags:
        element = _element(name)
        by_element.setdefault(element, {})[str(name)[len(element) + 1 :]] = name
    groups = {element: own for element, own in by_element.items() if len(own) > 1}
    # A radio group may also give each of its buttons a name of its own, as in Answer.yes.on.
    alone = {
        e.partition(".")[2]: name
        for e, own in by_element.items()
        if e not in groups
        for name in own.values()
    }
    rows = zip(*(flags[name] for name in alone.values()), strict=True)
    dotted = all(name != _element(name) for name in alone.values())
    if len(alone) > 1 and dotted and all(row.count(True) == 1 for row in rows):
        groups["Answer." + "/".join(alone)] = alone
    return groups


def _ticked(options: list[str], row: tuple[bool | None, ...]) -> tuple[str, ...] | None:
    if all(flag is None for flag in row):
        return None
    return answers.ticks(option for option, flag in zip(options, row, strict=True) if flag)
