"""The sections on the tasks: their consensus, and which need another label."""

from functools import partial

import numpy as np
import pandas as pd

from crowdjax import plot
from crowdjax.core.annotations import Annotations
from crowdjax.core.solution import Result
from crowdjax.errors import count
from crowdjax.kinds.structured.base import Structured
from crowdjax.report import about_items
from crowdjax.report.blocks import Block, Cell, Gallery, Grid, Section, Tile, picture
from crowdjax.results.fitted import Fit
from crowdjax.wording import INTERVALS, brief, number, percent

MOST_ATTRIBUTES = 6
"""How many attributes get figures."""

# Limits that keep the page short and its file small, whatever the size of the data.
_MOST_TASKS, _MOST_IN_NEED, _MOST_LABELS, _MOST_CLASSES = 1000, 15, 8, 20
_CONFIDENT = 0.9


def consensus(fit: Fit) -> Section:
    result = fit.contents.result
    if "ranks" in result.kind.shows:
        return about_items.leaderboard(fit)
    shown = (show(fit, result) for name, show in _SHOWN.items() if name in result.kind.shows)
    tile, blocks = next(shown, (None, []))
    rows = np.arange(min(len(result.tasks), _MOST_TASKS))
    heading = f"The consensus of {count(fit.data.n_tasks, 'task')}"
    if len(rows) < len(result.tasks):
        heading += f" (the first {len(rows):,} rows; tasks.csv has them all)"
    blocks += [f"{heading}:", _table(result, rows)]
    return Section("consensus", "The consensus", tile, blocks)


def _with_intervals(fit: Fit, result: Result) -> tuple[Tile | None, list[Block]]:
    names, tasks = list(fit.data.by_attribute)[:MOST_ATTRIBUTES], result.tasks[~result.is_gold]
    caption = "Each task's consensus, in order. A longer bar is less sure."
    wide = len(names) == 1
    pictures = [picture(caption, plot.consensus, fit, attribute=name, wide=wide) for name in names]
    reach = ((tasks["upper"] - tasks["lower"]) / 2).dropna()
    tile = None
    if len(reach) and not fit.data.attributes:
        tile = Tile(f"± {number(reach.median(), 2)}", "typical uncertainty of a task's consensus")
    return tile, [
        "The consensus is the best estimate of each task's value, and its 90% interval is the "
        f"range that the value probably lies in. {INTERVALS[fit.interval_kind]} A mistake that the "
        "whole crowd shares cannot be seen from its labels.",
        Gallery(pictures),
    ]


def _with_confidence(fit: Fit, result: Result) -> tuple[Tile | None, list[Block]]:
    voted, classes = fit.interval_kind == "standard error", "classes" in result.kind.shows
    meaning = "its share of the votes." if voted else "the model's probability that it is right."
    if "answers" in result.kind.shows:
        meaning = "how like the truth it is expected to be, from 0 to 100%."
    pictures = [picture("How sure the consensus is, task by task.", plot.consensus, fit)]
    if classes:
        caption = "Which classes get mixed up. Each row adds up to 100%."
        pictures.append(picture(caption, plot.confusion, fit))
    sure = percent((result.tasks["confidence"] >= _CONFIDENT).mean())
    return Tile(sure, f"of tasks have a confidence of {percent(_CONFIDENT)} or more"), [
        f"The consensus is each task's likeliest {'class' if classes else 'answer'}, and its "
        f"confidence is {meaning} {'' if voted else INTERVALS[fit.interval_kind]} A mistake that "
        "the whole crowd shares cannot be seen from its labels.",
        Gallery(pictures),
        *([_class_shares(result.tasks["consensus"], "Consensus")] if classes else []),
        *(
            [_class_shares(result.tasks["consensus"], "Tag")]
            if "lists" in result.kind.shows
            else []
        ),
    ]


_SHOWN = {"intervals": _with_intervals, "confidence": _with_confidence}


def _class_shares(consensus: pd.Series, what: str) -> Grid:
    each = consensus.explode().fillna("(none)") if what == "Tag" else consensus
    chosen, total = each.value_counts(), len(consensus)
    counts = [(brief(name), n) for name, n in chosen.head(_MOST_CLASSES).items()]
    if len(rest := chosen.iloc[_MOST_CLASSES:]):
        counts.append((f"{len(rest):,} more", rest.sum()))
    rows = [(name, f"{n:,}", Cell(percent(n / total), bar=n / total)) for name, n in counts]
    return Grid([what, "Tasks", "Share of tasks"], "lrr", rows)


def in_need(fit: Fit) -> Section:
    title, result = f"{fit.data.noun.title()}s that need another label", fit.contents.result
    singles, classes = result.kind.singles(result), "classes" in result.kind.shows
    uncertainty = np.where(result.is_gold, -np.inf, result.kind.uncertainty(result))
    order = np.lexsort((result.tasks["n_labels"], -uncertainty))
    order, width = order[uncertainty[order] > -np.inf], len(singles)
    worst = order[~pd.Index(order // width).duplicated()][:_MOST_IN_NEED]  # a task stands once
    if not len(worst):
        return Section("need", title, None, ["None: every task's answer was given as gold."])
    why = "least evidence for their class" if classes else "widest uncertainty"
    modelled = not classes and result.kind.by_task and fit.interval_kind != "standard error"
    modelled &= not (structured := "answers" in result.kind.shows)
    who = " Uncertainty depends on who labelled a task, and not only on what they said." * modelled
    table = _table(result, worst)
    if result.kind.by_task and not structured:  # which have a section of their own
        given = [_labels_given(singles[i % width].data, i // width) for i in worst]
        rows = [[*row, labels] for row, labels in zip(table.rows, given, strict=True)]
        table = Grid([*table.header, "Labels given"], table.align + "l", rows)
    some = count(len(worst), fit.data.noun)
    text = f"The {some} with the {why}. If you buy more labels, start here."
    return Section("need", title, None, [text + who, table])


def _table(result: Result, positions: np.ndarray) -> Grid:
    tasks, gold, shows = result.tasks.iloc[positions], result.is_gold[positions], result.kind.shows
    noun = result.data.noun.title()
    columns: dict[str, list[str]] = {noun: [brief(t) for t in tasks.index.get_level_values(0)]}
    if attributes := result.data.attributes:
        columns["Attribute"] = [brief(name, 30) for name in tasks.index.get_level_values(1)]
    if "intervals" in shows:
        usual = (tasks["upper"] - tasks["lower"]).groupby(positions % len(attributes or [None]))
        ends = np.c_[tasks[["consensus", "lower", "upper"]], usual.transform("median")]
        values, intervals = zip(*(_with_interval(*row) for row in ends), strict=True)
        columns["Consensus"], columns["90% interval"] = list(values), list(intervals)
    else:
        measured = tasks["consensus"].dtype.kind == "f" and "classes" not in shows
        shown = partial(number, digits=4) if measured else partial(brief, longest=40)
        values = tasks["consensus"].map(_joined) if "lists" in shows else tasks["consensus"]
        if isinstance(kind := result.kind, Structured):
            values, shown = values.map(kind.summary), partial(brief, longest=60)
        columns["Score" if "ranks" in shows else "Consensus"] = list(map(shown, values))
        if "confidence" in shows:
            columns["Confidence"] = [percent(share) for share in tasks["confidence"]]
        elif "sd" in tasks:
            columns["Standard deviation"] = [number(sd, 2) for sd in tasks["sd"]]
    last = list(columns)[-1]
    columns[last] = ["gold" if g else text for g, text in zip(gold, columns[last], strict=True)]
    if "intervals" in shows and "level" in tasks:
        columns["Level"] = [brief(name, 40) for name in tasks["level"]]
    columns["Labels"] = [f"{n:,}" for n in tasks["n_labels"]]
    words = {noun, "Attribute", "Level", *([] if "intervals" in shows else ["Consensus"])}
    align = "".join("l" if name in words else "r" for name in columns)
    return Grid(list(columns), align, list(zip(*columns.values(), strict=True)))


def _joined(tags: list[object]) -> str:
    return " | ".join(map(str, tags)) or "(none)"


def _with_interval(value: float, lower: float, upper: float, width: float) -> tuple[str, str]:
    """To as many places as the usual `width` of an interval warrants."""
    if not (max(abs(lower), abs(upper)) < 1e12 and width > 1e-6):
        interval = "–" if np.isnan(lower) else f"{number(lower, 4)} to {number(upper, 4)}"
        return number(value, 4), interval
    places = max(0, 1 - int(np.floor(np.log10(width / 3))))
    return f"{value:z,.{places}f}", f"{lower:z,.{places}f} to {upper:z,.{places}f}"


def _labels_given(data: Annotations, task: int) -> str:
    """In order where labels lie on a line, and otherwise the commonest first."""
    kind = data.label_kind
    values, times = np.unique(data.label[data.task == task], axis=0, return_counts=True)
    if "scatter" not in kind.shows:
        values, times = values[(order := np.argsort(-times, kind="stable"))], times[order]
    elif len(values) > _MOST_LABELS:
        return f"from {kind.spell(data, values[0])} to {kind.spell(data, values[-1])}"
    shown = [
        kind.spell(data, value) + (f"\u00a0(×{n:,})" if n > 1 else "")
        for value, n in zip(values[:_MOST_LABELS], times, strict=False)
    ]
    return "; ".join(shown) + "; …" * (len(values) > _MOST_LABELS)
