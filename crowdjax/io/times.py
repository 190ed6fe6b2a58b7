"""A column of times, as seconds."""

import numpy as np
import pandas as pd

from crowdjax.errors import DataError
from crowdjax.io import cells
from crowdjax.io.tables import Table

_ZONES = {" PST ": " -0800 ", " PDT ": " -0700 ", " GMT ": " +0000 ", " UTC ": " +0000 "}


def read_times(table: Table, name: str, style: str | None = None) -> np.ndarray:
    """Numbers as they are, and dates in ISO's format or a platform's own `style` since 1970."""
    column = table.column(name, "Name a column of numbers or dates as time.")
    if column.dtype.kind == "M":
        seconds = _seconds(column, None)
    else:
        seconds, text = cells.to_numbers(column)
        if text.any():
            codes, found = cells.encode(column, cells.id_key)
            dates = pd.Series(found, dtype=object)
            parsed = _seconds(dates, "ISO8601")
            if style is not None and np.isnan(parsed).any():
                own = _seconds(dates.replace(_ZONES, regex=True), style)
                parsed = np.where(np.isnan(parsed), own, parsed)
            seconds = np.append(parsed, np.nan)[codes]
    if (unusable := ~np.isfinite(seconds)).any():
        where = table.locate(column, unusable)
        raise DataError(f"{where} is not a time. Use numbers, or dates such as 2024-03-01 14:30.")
    return seconds


def _seconds(dates: pd.Series, style: str | None) -> np.ndarray:
    parsed = pd.to_datetime(dates, errors="coerce", utc=True, format=style)
    since = (parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return np.asarray(since.to_numpy(dtype=float, na_value=np.nan))
