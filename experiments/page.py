"""What an experiment writes: a Markdown page, with a CSV for each table and a PNG a figure."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_PANELS_A_ROW = 3


class Page:
    """Each part is on disk, and on standard output, as soon as it is added."""

    def __init__(self, folder: Path, title: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.path, self._parts = folder, folder / "README.md", []
        print()
        self.note(f"# {title}")

    def note(self, text: str) -> None:
        if text not in self._parts:
            self._add(text)

    def table(self, name: str, table: pd.DataFrame, caption: str, digits: int = 2) -> None:
        """Where the caption says that the crowd is simulated, the CSV's name does too."""
        if not table.empty:
            name += "-simulated" * ("simulated" in caption)
            table.to_csv(self.folder / f"{name}.csv")
            self._add(f"{caption}\n\n{_markdown(table, digits)}")

    @contextmanager
    def figure(self, name: str, caption: str, titles: Sequence[str]) -> Iterator[list[Axes]]:
        """A panel for each title."""
        columns = min(len(titles), _PANELS_A_ROW) or 1
        rows = math.ceil(len(titles) / columns) or 1
        figure = Figure((max(4.6 * columns, 6), 3.8 * rows), layout="constrained")
        panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
        yield panels
        for ax, title in zip(panels, titles, strict=True):
            ax.set_title(title)
            ax.spines[["top", "right"]].set_visible(False)
        if panels:
            figure.savefig(self.folder / f"{name}.png", dpi=100)
            self._add(f"{caption}\n\n![{name}]({name}.png)")

    def _add(self, text: str) -> None:
        self._parts.append(text)
        self.path.write_text("\n\n".join(self._parts) + "\n", encoding="utf-8")
        print(text, end="\n\n", flush=True)


def _markdown(table: pd.DataFrame, digits: int) -> str:
    names = [name or "" for name in table.index.names]
    columns = [[name, *map(str, table.index.get_level_values(i))] for i, name in enumerate(names)]
    columns += [[str(name), *_cells(values, digits)] for name, values in table.items()]
    widths = [max(3, *map(len, column)) for column in columns]
    padded = [[c.rjust(w) for c in column] for column, w in zip(columns, widths, strict=True)]
    head, *rows = zip(*padded, strict=True)
    rule = ["-" * (width - 1) + ":" for width in widths]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def _cells(values: pd.Series, digits: int) -> list[str]:
    """Integers, and numbers in the hundreds, get no decimals."""
    if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
        return ["" if pd.isna(value) else str(value) for value in values]
    whole = pd.api.types.is_integer_dtype(values)
    formats = np.where(whole | (values.abs() >= 150), ",.0f", f".{digits}f")
    return ["" if pd.isna(v) else format(v, f) for v, f in zip(values, formats, strict=True)]
