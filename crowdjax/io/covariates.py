"""Columns that give a number or a category for each label."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from crowdjax.errors import DataError
from crowdjax.io import cells
from crowdjax.io.guessing import finite_numbers
from crowdjax.io.tables import Table


def read_covariates(table: Table, names: Sequence[str], words: Sequence[str] = ()) -> pd.DataFrame:
    """A column of floats or of categories for each name, with a row for each of the table's.

    Those in `words` are known to be categories, even if these cells are all numbers.
    """
    columns = {str(name): table.column(name, "Check the spelling.") for name in names}
    return pd.DataFrame({name: _covariate(table, c, name in words) for name, c in columns.items()})


def _covariate(table: Table, column: pd.Series, words: bool) -> np.ndarray | pd.Categorical:
    if column.dtype.kind == "M":
        raise DataError(f"The covariate {column.name!r} holds dates. Read it as the time.")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    values = _categories(column) if words or _is_category(column) else finite_numbers(table, column)
    if (empty := np.asarray(pd.isna(values))).any():
        raise DataError(f"{table.locate(column, empty)} is empty. Fill in every covariate.")
    return values


def _is_category(column: pd.Series) -> bool:
    """Whether most cells are words. Among numbers, a stray word is an error and no category."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind in "biuf":
        return False
    codes, found = cells.encode(column, cells.id_key)
    numeric = pd.Series(found.map(str), dtype=str).str.match(r"\s*[-+−]?[.,]?\d").to_numpy()
    return bool(2 * np.count_nonzero(numeric[codes[codes >= 0]]) < np.count_nonzero(codes >= 0))


def _categories(column: pd.Series) -> pd.Categorical:
    """Declared categories keep their order. Others are sorted, so that row order plays no part."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(
            column.cat.codes, pd.Index(column.cat.categories.map(cells.id_key), dtype=str)
        )
    codes, found = cells.encode(column, cells.name_key)
    names = pd.Index(found.map(cells.id_key), dtype=str)
    in_order = sorted(names, key=cells.loose_key)
    return pd.Categorical.from_codes(codes, names).reorder_categories(in_order)
