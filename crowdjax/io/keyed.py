"""Tables with a row for each task or worker: gold, truth, features and groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells
from crowdjax.io.guessing import finite_numbers
from crowdjax.io.names import candidates, matching, plain
from crowdjax.io.tables import Source, Table, open_table

Keyed: TypeAlias = Source | pd.Series | Mapping[Any, Any]


def open_keyed(
    source: Keyed, what: str, keys: Sequence[Any], values: Sequence[str] | int | None
) -> tuple[Table, pd.Index]:
    """The value columns and each row's id.

    Ids come from the first column that is named in `keys`, whose last is their role; failing that,
    from one with a usual name for the role, or a file's first column or a frame's index. A row
    that stands twice counts once, and an id with two different rows is refused. `values` is the
    names of the columns of values, or how many there should be, if either is known.
    """
    if isinstance(source, Mapping):
        source = pd.Series(list(source.values()), cells.as_index(source), dtype=object)
    if isinstance(source, pd.Series):
        source = source.to_frame(what)
    wanted = list(values) if isinstance(values, Sequence) else []
    n_values = len(values) if isinstance(values, Sequence) else values
    table, key = open_table(source, what, hints=[*keys, *wanted]), keys[-1]
    frame = table.frame
    if frame.columns.empty and not table.typed:
        raise DataError(f"{table.name} has no columns. It needs {key} ids and their values.")
    named = _id_columns(table, keys, n_values)
    if named or not table.typed:
        ids = table.column([*named, *frame.columns][0])
        frame, nameless = frame.drop(columns=ids.name), ids.name == ""
    else:
        ids = pd.Series(frame.index.to_flat_index(), frame.index, name=key)
        nameless = frame.index.name is None and frame.index.dtype.kind == "i"
    if nameless and n_values is None:
        notice(f"{table.name} has no column {key!r}, so its row labels are taken as {key} ids.")
    elif nameless and len(frame.columns) > (n_values or 0):  # they may be mere row numbers
        raise DataError(
            f"{table.name} has no column {key!r}, and one of {listing(frame.columns)} may hold the "
            f"ids. Name that column {key!r}, or leave out the columns that are not values."
        )
    if n_values is not None:  # so that rows need agree in nothing else
        frame = pd.concat(_value_columns(Table(frame, table.name), wanted, what, key), axis=1)
    codes, distinct = cells.encode(ids, cells.id_key)
    rows = frame.set_axis(range(frame.shape[1]), axis=1).assign(id=codes)
    for name in rows.columns[rows.dtypes == np.dtype(object)]:  # a truth may be a list
        rows[name] = rows[name].map(lambda v: v if pd.api.types.is_hashable(v) else repr(v))
    kept = (codes >= 0) & ~rows.duplicated().to_numpy()
    if (twice := pd.Series(codes[kept]).duplicated().to_numpy()).any():
        raise DataError(
            f"{table.locate(ids[kept], twice)} stands twice with different values. Keep one row "
            f"for each {key}."
        )
    found = distinct[codes[kept]].rename(None if table.typed else ids.name)
    return Table(frame[kept], table.name, separator=table.separator), found


def _id_columns(table: Table, keys: Sequence[Any], n_values: int | None) -> list[Any]:
    columns = list(table.frame.columns)
    if named := [column for key in keys for column in matching(columns, key)]:
        return named
    if table.typed and (table.frame.index.name is not None or table.frame.index.dtype.kind != "i"):
        return []
    found = candidates([c for c in columns if plain(c) != "id"], keys[-1])
    if len(columns) <= (n_values or 1) or (not table.typed and columns[0] in found):
        return []
    if len(found) > 1:
        raise DataError(
            f"{table.name} has {len(found)} columns that could be the {keys[-1]}: "
            f"{listing(found)}. Name the right one {keys[-1]!r}."
        )
    if found:
        notice(f"Took the column {quote(found[0])} of {table.name} as the {keys[-1]}.")
    return found


def _value_columns(table: Table, names: Sequence[str], what: str, key: str) -> list[pd.Series]:
    """The columns that are named, or else the one column of values."""
    columns = table.frame.columns
    if (
        key == "worker" and not names
    ):  # the only column, or the one named for what it holds: `group` for groups
        name = columns[0] if len(columns) == 1 else what.removesuffix("s")
        return [table.column(name, "Name the column of values so.")]
    if names:
        return [table.column(name, f"It needs {listing(names)}.").rename(name) for name in names]
    named_so = candidates(columns, "truth") or candidates(columns, "label")
    if len(columns) != 1 and len(named_so) != 1:
        raise DataError(
            f"{table.name} needs task ids and one column of values, but beside the ids it has "
            f"{listing(columns) or 'nothing'}. Name the right column 'truth'."
        )
    if len(columns) > 1:
        notice(f"Took the column {quote(named_so[0])} of {table.name} as the values.")
    return [table.column(named_so[0] if named_so else columns[0])]


def read_features(
    source: Keyed,
    id_column: Any,
    needed: pd.Index | None = None,
    names: Sequence[str] = (),
    role: str = "task",
) -> pd.DataFrame:
    """A complete row of numbers for each task or worker that is `needed`, or in the source."""
    what = "features" if role == "task" else "worker_features"
    table, ids = open_keyed(source, what, (id_column, role), names or None)
    if table.frame.columns.empty:
        raise DataError(f"{table.name} has {role} ids but no column of features.")
    if needed is not None:
        wanted = cells.positions_in(ids, needed, cells.id_key)
        if (absent := wanted < 0).any():
            raise DataError(
                f"{table.name} has no row for {count(int(absent.sum()), role)}: "
                f"{listing(needed[absent])}. Every {role} with a label needs its features."
            )
        table, ids = replace(table, frame=table.frame.iloc[wanted]), needed
    columns = {}
    for name in map(str, table.frame.columns):
        columns[name] = finite_numbers(table, column := table.column(name).rename(name))
        if (empty := np.isnan(columns[name])).any():
            raise DataError(f"{table.locate(column, empty)} is empty. Fill in every feature.")
    return pd.DataFrame(columns, index=ids.rename(role))


def read_lengths(source: Keyed, task_column: Any, tasks: pd.Index) -> np.ndarray:
    """The length of each task's text. A table has them in a column `length`."""
    is_table = not isinstance(source, pd.Series | Mapping)
    table, ids = open_keyed(source, "length", (task_column, "task"), ["length"] if is_table else 1)
    column = table.frame.iloc[:, 0]
    lengths, row = finite_numbers(table, column), cells.positions_in(ids, tasks, cells.id_key)
    if (odd := (lengths < 0) | (lengths % 1 > 0)).any():
        raise DataError(f"{table.locate(column, odd)} is not a length, which is 0, 1, 2...")
    if (absent := np.isnan(found := np.append(lengths, np.nan)[row])).any():
        raise DataError(f"{table.name} has no length for the tasks {listing(tasks[absent])}.")
    return np.asarray(found)


def read_groups(source: Keyed, worker_column: Any, workers: pd.Index) -> pd.Series:
    """Each worker's group, as text. A worker who is not listed is a group of one."""
    table, ids = open_keyed(source, "groups", (worker_column, "worker"), 1)
    codes, titles = cells.encode(table.frame.iloc[:, 0], cells.id_key)
    row = cells.positions_in(ids, workers, cells.id_key)
    if (row < 0).all():
        raise DataError(f"{table.name} names none of the workers ({listing(workers, 3)}).")
    groups = [
        cells.id_key(titles[code]) if code >= 0 else f"worker {quote(worker)} alone"
        for worker, code in zip(workers, np.append(codes, -1)[row], strict=True)
    ]
    return pd.Series(groups, index=workers, name="group")
