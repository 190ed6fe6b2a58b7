"""The sections on the tasks as a whole: the error to expect, and the estimates by group."""

from functools import partial

import numpy as np
import pandas as pd

from crowdjax import plot
from crowdjax.plot.canvas import MOST_BARS
from crowdjax.report.blocks import Block, Gallery, Grid, Section, Tile, picture
from crowdjax.results.estimates.error import is_share, spell
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief, number

_MOST_ROWS, _MOST_PLOTS = 200, 6


def expected_error(fit: Fit) -> Section:
    error, result = fit.expected_error, fit.contents.result
    what = "of tasks are expected to be wrong" if is_share(result) else "expected mean error"
    basis = "judging from gold" if error.n_gold else "unchecked by gold"
    tile = Tile(spell(error, result), f"{what}, {basis}")
    return Section("expected", "The error to expect", tile, [error.sentence])


def estimates(table: pd.DataFrame) -> Section:
    """From what `Fit.estimate` returns."""
    names, shown = [str(name) for name in table.index.names], table.head(_MOST_ROWS)
    ids = shown.index.to_frame().map(brief).to_numpy().tolist()
    narrowest = (shown["upper"] - shown["lower"]).where(lambda width: width > 0).min()
    spelled = shown[["estimate", "lower", "upper"]].map(
        "{:.1%}".format if "class" in names else partial(_figure, width=narrowest)
    )
    rows = [
        [*own, middle, f"{lower} to {upper}", f"{n:,}", f"{n_gold:,}"]
        for own, (middle, lower, upper), (n, n_gold) in zip(
            ids, spelled.to_numpy(), shown[["n_tasks", "n_gold"]].to_numpy(), strict=True
        )
    ]
    header = [*map(str.capitalize, names), "Share" if "class" in names else "Estimate"]
    header += [f"{100 * table.attrs['level']:g}% interval", "Tasks", "Gold"]
    parts = {"Each group, from the highest down.": table}
    if names[1:] and len(table.index.unique(0)) > 1:
        each = table.index.unique(1)
        each = each[1:] if names[1] == "class" and len(each) == 2 else each[:_MOST_PLOTS]
        parts = {
            f"Each group, for the {names[1]} {brief(k, 30)}.": table.xs(k, level=1) for k in each
        }
    elif names[1:]:
        parts = {f"Each {names[1]}, from the highest down.": table}
    pictures = [
        picture(caption, plot.forest, own, wide=len(parts) == 1, height=_height(own))
        for caption, own in parts.items()
    ]
    blocks: list[Block] = [*table.attrs["notes"], Gallery(pictures)]
    if len(shown) < len(table):
        blocks.append(f"The first {len(shown):,} rows of {len(table):,}:")
    blocks.append(Grid(header, "l" * len(names) + "rrrr", rows))
    return Section("estimates", "Estimates by group", None, blocks)


def _figure(value: float, width: float) -> str:
    """To as many places as the narrowest interval warrants."""
    if np.isinf(value):
        return "∞" if value > 0 else "-∞"
    if not (abs(value) < 1e12 and 1e-6 < width < np.inf):
        return number(value, 4)
    return f"{value:z,.{max(0, 1 - int(np.floor(np.log10(width))))}f}"


def _height(table: pd.DataFrame) -> float:
    return 1 + 0.24 * min(len(table), MOST_BARS)
