"""The sections on the tasks: their consensus, and which need another label."""

import numpy as np
import pandas as pd

from crowdjax import plot
from crowdjax.errors import count
from crowdjax.report.blocks import Block, Cell, Gallery, Section, Table, Tile, picture
from crowdjax.results import views
from crowdjax.results.fitted import Fit
from crowdjax.results.flags import spell
from crowdjax.wording import INTERVALS, brief, number, percent

MOST_ATTRIBUTES = 6
"""How many attributes get figures."""

_MOST_TASKS, _MOST_IN_NEED, _MOST_LABELS, _MOST_CLASSES = 1000, 15, 8, 20
_CONFIDENT = 0.9


def consensus(fit: Fit) -> Section:
    tile, blocks = _of_numbers(fit) if "sd" in fit._tasks else _of_classes(fit)
    shown = np.arange(min(len(fit._tasks), _MOST_TASKS))
    heading = f"The consensus of {count(fit.data.n_tasks, 'task')}"
    if len(shown) < len(fit._tasks):
        heading += f" (the first {len(shown):,} rows; tasks.csv has them all)"
    return Section("consensus", "The consensus", tile, [*blocks, f"{heading}:", _table(fit, shown)])


def _of_numbers(fit: Fit) -> tuple[Tile | None, list[Block]]:
    names, tasks = views.attributes(fit)[:MOST_ATTRIBUTES], fit._tasks[~views.is_gold(fit)]
    caption = "Each task's consensus, in order. A longer bar is less sure."
    pictures = [
        picture(caption, plot.consensus, fit, attribute=name, wide=len(names) == 1)
        for name in names
    ]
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


def _of_classes(fit: Fit) -> tuple[Tile | None, list[Block]]:
    tasks, voted = fit._tasks, fit.interval_kind == "standard error"
    meaning = "its share of the votes." if voted else "the model's probability that it is right."
    chosen = tasks["consensus"].value_counts()
    rows: list[list[str | Cell]] = [
        [brief(name), f"{n:,}", Cell(percent(n / len(tasks)), bar=n / len(tasks))]
        for name, n in chosen.head(_MOST_CLASSES).items()
    ]
    if len(rest := chosen.iloc[_MOST_CLASSES:]):
        share = rest.sum() / len(tasks)
        rows.append([f"{len(rest):,} more", f"{rest.sum():,}", Cell(percent(share), bar=share)])
    pictures = [
        picture("How sure the consensus is, task by task.", plot.consensus, fit),
        picture("Which classes get mixed up. Each row adds up to 100%.", plot.confusion, fit),
    ]
    sure = percent((tasks["confidence"] >= _CONFIDENT).mean())
    return Tile(sure, f"of tasks have a confidence of {percent(_CONFIDENT)} or more"), [
        f"The consensus is each task's likeliest class, and its confidence is {meaning} "
        f"{'' if voted else INTERVALS[fit.interval_kind]} A mistake that the whole crowd shares "
        "cannot be seen from its labels.",
        Gallery(pictures),
        Table(["Consensus", "Tasks", "Share of tasks"], "lrr", rows),
    ]


def in_need(fit: Fit) -> Section:
    title, tasks = "Tasks that need another label", fit._tasks
    doubt = np.where(views.is_gold(fit), -np.inf, _doubt(fit))
    order = np.lexsort((tasks["n_labels"], -doubt))
    order = order[doubt[order] > -np.inf]
    width = len(views.attributes(fit))
    worst = order[~pd.Index(order // width).duplicated()][:_MOST_IN_NEED]  # a task stands once
    if not len(worst):
        return Section("need", title, None, ["None: every task's answer was given as gold."])
    why = "widest uncertainty" if "sd" in tasks else "least evidence for their class"
    modelled = "sd" in tasks and fit.interval_kind != "standard error"
    who = " Uncertainty depends on who labelled a task, and not only on what they said." * modelled
    table = _table(fit, worst)
    rows = [[*row, _labels_given(fit, i)] for row, i in zip(table.rows, worst, strict=True)]
    blocks: list[Block] = [
        f"The {count(len(worst), 'task')} with the {why}. If you buy more labels, start here.{who}",
        Table([*table.header, "Labels given"], table.align + "l", rows),
    ]
    return Section("need", title, None, blocks)


def _doubt(fit: Fit) -> np.ndarray:
    """For each row of the tasks. Attributes are put on one scale, and no estimate is the worst."""
    tasks = fit._tasks
    if "sd" not in tasks:
        doubt = 1 - tasks["confidence"].to_numpy()
        if fit.interval_kind == "standard error":  # one vote of one is not certainty
            doubt = (doubt * tasks["n_labels"] + 1) / (tasks["n_labels"] + 2)
        return np.asarray(doubt)
    sd = tasks["sd"].to_numpy(float).reshape(fit.data.n_tasks, -1)
    if fit.data.attributes:
        spread = np.nanstd(fit.data.label, axis=0)
        sd = sd / np.where(spread > 0, spread, 1)
    return np.where(np.isnan(sd), np.inf, sd).ravel()


def _table(fit: Fit, positions: np.ndarray) -> Table:
    tasks, gold = fit._tasks.iloc[positions], views.is_gold(fit)[positions]
    columns: dict[str, list[str]] = {"Task": [brief(t) for t in tasks.index.get_level_values(0)]}
    if fit.data.attributes:
        columns["Attribute"] = [brief(name, 30) for name in tasks.index.get_level_values(1)]
    if "sd" in tasks:
        usual = (tasks["upper"] - tasks["lower"]).groupby(positions % len(views.attributes(fit)))
        ends = np.c_[tasks[["consensus", "lower", "upper"]], usual.transform("median")]
        values, intervals = zip(*(_with_interval(*row) for row in ends), strict=True)
        columns["Consensus"], columns["90% interval"] = list(values), list(intervals)
    else:
        columns["Consensus"] = [brief(name, 40) for name in tasks["consensus"]]
        columns["Confidence"] = [percent(share) for share in tasks["confidence"]]
    last = list(columns)[-1]
    columns[last] = ["gold" if g else text for g, text in zip(gold, columns[last], strict=True)]
    if "sd" in tasks and "level" in tasks:
        columns["Level"] = [brief(name, 40) for name in tasks["level"]]
    columns["Labels"] = [f"{n:,}" for n in tasks["n_labels"]]
    words = {"Task", "Attribute", "Level", *([] if "sd" in tasks else ["Consensus"])}
    align = "".join("l" if name in words else "r" for name in columns)
    return Table(list(columns), align, list(zip(*columns.values(), strict=True)))


def _with_interval(value: float, lower: float, upper: float, width: float) -> tuple[str, str]:
    """To as many places as the usual `width` of an interval warrants."""
    if not (max(abs(lower), abs(upper)) < 1e12 and width > 1e-6):
        interval = "–" if np.isnan(lower) else f"{number(lower, 4)} to {number(upper, 4)}"
        return number(value, 4), interval
    places = max(0, 1 - int(np.floor(np.log10(width / 3))))
    return f"{value:z,.{places}f}", f"{lower:z,.{places}f} to {upper:z,.{places}f}"


def _labels_given(fit: Fit, row: int) -> str:
    data = fit.data
    task, attribute = divmod(row, len(views.attributes(fit)))
    given = data.label[data.task == task].reshape(-1, len(views.attributes(fit)))[:, attribute]
    values, times = np.unique(given[~np.isnan(given)], return_counts=True)
    if len(values) > _MOST_LABELS and data.kind != "categorical":
        return f"from {spell(data, values[0])} to {spell(data, values[-1])}"
    if data.kind == "categorical":
        values, times = values[(order := np.argsort(-times, kind="stable"))], times[order]
    shown = [
        spell(data, value) + (f"\u00a0(×{n:,})" if n > 1 else "")
        for value, n in zip(values[:_MOST_LABELS], times, strict=False)
    ]
    return "; ".join(shown) + "; …" * (len(values) > _MOST_LABELS)
