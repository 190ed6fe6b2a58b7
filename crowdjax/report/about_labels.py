"""The sections on the labels themselves: what was read, and how far the workers agree."""

import numpy as np
import pandas as pd

from crowdjax import metrics
from crowdjax.core.annotations import Annotations, pair_codes
from crowdjax.errors import count
from crowdjax.kinds import recoding
from crowdjax.report.blocks import Block, Points, Section, Table, Tile
from crowdjax.results import views
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief, number, percent

_MOST_NAMED = 12
_SWAYED = "Agreement is far higher by order than by distance, as when a few labels are wild."
_MEASURES = {
    "nominal": "as classes (nominal)",
    "ordinal": "by their order (ordinal)",
    "interval": "by their distance (interval)",
}


def reading(fit: Fit) -> Section:
    data, gold = fit.data, int(views.is_gold(fit).reshape(fit.data.n_tasks, -1).any(axis=1).sum())
    rows = [
        ("Labels used", f"{data.n_labels:,}, {_nature(data)}"),
        ("Tasks", f"{data.n_tasks:,}, {_each(data.task, data.n_tasks)}"),
        ("Workers", f"{data.n_workers:,}, {_each(data.worker, data.n_workers)}"),
        ("Dropped as empty", count(data.n_empty, "label")),
        ("Out of range, so dropped or clipped", count(data.n_outside, "label")),
        ("Known beforehand (gold)", count(gold, "task")),
    ]
    blocks: list[Block] = [Table(["What", "How many"], "ll", rows)]
    if data.notices:
        blocks += ["Notes from reading:", Points(data.notices)]
    name = f"of {count(data.n_tasks, 'task')}, from {count(data.n_workers, 'worker')}"
    tile = Tile(f"{data.n_labels:,}", f"label{'s' * (data.n_labels != 1)} {name}")
    return Section("read", "What was read", tile, blocks)


def _nature(data: Annotations) -> str:
    if data.attributes:
        return f"each with numbers for {_some_of(data.attributes)}"
    if data.classes is not None:
        noun = "ordered levels" if data.kind == "ordinal" else "classes"
        return f"in {len(data.classes):,} {noun}: {_some_of(data.classes)}"
    low, high = (data.label.min(), data.label.max()) if data.scale is None else data.scale
    scale = "" if data.scale is None else "on a scale "
    return f"numbers {scale}from {number(low, 6)} to {number(high, 6)}"


def _some_of(names: tuple[str, ...] | pd.Index) -> str:
    shown = ", ".join(brief(name, 30) for name in names[:_MOST_NAMED])
    return shown + ", …" * (len(names) > _MOST_NAMED)


def _each(codes: np.ndarray, n: int) -> str:
    low, median, high = np.quantile(np.bincount(codes, minlength=n), [0, 0.5, 1], method="lower")
    if low == high:
        return f"with {count(int(low), 'label')} each"
    return f"with {low:,} to {high:,} labels each, and typically {median:,}"


def agreement(fit: Fit) -> Section:
    data = fit.data
    blocks: list[Block] = [
        "Raw agreement is how often two workers give a task exactly the same label. It flatters "
        "where one label is common, and means little for fine measurements. Krippendorff's alpha "
        "allows for chance: 1 is perfect agreement, and 0 is what random labels would give."
    ]
    if data.n_repeated:
        first = np.unique(pair_codes(data.task, data.worker, data.n_workers), return_index=True)[1]
        data = recoding.take(data, first)
        blocks.append("Where a worker labelled a task again, only the first label counts here.")
    found = _alphas(data)
    header = [
        "Attribute" if data.attributes else "Labels compared",
        "Krippendorff's alpha",
        "90% interval",
        "Raw agreement",
        "In words",
    ]
    blocks += [
        Table(header, "lrrrl", [_row(name, result) for name, result in found]),
        "The usual bars, 0.8 and 0.667, are for relying on a single worker's label. A consensus of "
        "several workers can be sound well below them.",
    ]
    if data.kind == "continuous" and not data.attributes:
        by_distance, by_order = (result.alpha for _, result in found)
        blocks += [_SWAYED] * (by_order - by_distance > 0.2)
    alphas = [result.alpha for _, result in found[: len(views.attributes(fit))]]
    ends = sorted(alpha for alpha in alphas if not np.isnan(alpha))
    value = " to ".join(dict.fromkeys(f"{end:z.2f}" for end in ends[:1] + ends[-1:]))
    tile = Tile(value or "Undefined", "agreement beyond chance (Krippendorff's alpha)")
    return Section("agreement", "How far the workers agree", tile, blocks)


def _alphas(data: Annotations) -> list[tuple[str, metrics.Agreement]]:
    """The one that suits the kind comes first."""
    if data.attributes:
        return [
            (brief(name), metrics.krippendorff_alpha(data.task, label, level="interval"))
            for name, label in zip(data.attributes, data.label.T, strict=True)
        ]
    levels: dict[str, list[metrics.Level]] = {
        "categorical": ["nominal"],
        "ordinal": ["ordinal", "nominal"],
        "continuous": ["interval", "ordinal"],  # ranks are not swayed by a wild value
    }
    return [
        (_MEASURES[level], metrics.krippendorff_alpha(data.task, data.label, level=level))
        for level in levels[data.kind]
    ]


def _row(name: str, result: metrics.Agreement) -> list[str]:
    if result.reason:
        return [name, "undefined", "–", percent(result.raw), result.reason]
    interval = "–" if np.isnan(result.lower) else f"{result.lower:z.2f} to {result.upper:z.2f}"
    if result.alpha >= 0.667:
        words = f"one label is {'reliable' if result.alpha >= 0.8 else 'a fair guide'}"
    elif result.alpha <= 0 or result.lower <= 0:
        words = "not clearly better than chance"
    else:
        words = "one label alone is not reliable"
    return [name, f"{result.alpha:z.2f}", interval, percent(result.raw), words]
