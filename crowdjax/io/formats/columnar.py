"""Arrow tables and Parquet. Text stays in Arrow's memory, and never becomes Python objects."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io.cells import is_text, pc
from crowdjax.io.formats import limits
from crowdjax.io.formats.streams import PARQUET, File
from crowdjax.io.tables import Table

OPTIONS = ()
SUFFIXES = (".parquet", ".parq", ".pq")
_HIVE_KEY = re.compile(r"([^/=]*)=([^/]*)/")  # a folder named key=value


def to_frame(header: Sequence[str], columns: Sequence[Any], first: int) -> pd.DataFrame:
    """A frame over the columns' own memory, with rows numbered from `first`."""
    arrays = (
        pd.arrays.ArrowExtensionArray(c) if isinstance(c, pa.ChunkedArray) else c for c in columns
    )
    frame = pd.DataFrame(dict(enumerate(arrays)), copy=False)
    frame.columns = pd.Index(header, dtype=object)
    frame.index = pd.RangeIndex(first, first + len(frame))
    return frame


def check_lengths(table: pa.Table, name: str, first: int) -> None:
    """Refuse a cell that is too long. The table's first row has the number `first`."""
    for column in table.columns:
        coded = pa.types.is_dictionary(column.type)
        texts = [chunk.dictionary if coded else chunk for chunk in column.chunks]
        large = (t for t in texts if is_text(t.type) and t.nbytes > limits.CELL_BYTES)
        if any(pc.max(pc.binary_length(text)).as_py() > limits.CELL_BYTES for text in large):
            if coded:
                raise limits.long_cell(name)
            long = pc.greater(pc.binary_length(column), limits.CELL_BYTES)
            raise limits.long_cell(f"{name}, row {first + pc.index(long, True).as_py()}")


def from_stream(source: object) -> pd.DataFrame:
    """A frame of any table with Arrow's stream interface."""
    try:
        return _from_arrow(source if isinstance(source, pa.Table) else pa.table(source))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"Cannot take {type(source).__name__} as a table: {error}") from None


def _from_arrow(table: pa.Table, first: int = 0, packed: Sequence[str] = ()) -> pd.DataFrame:
    """A frame of an Arrow table. Dictionaries are categoricals, unless named as merely `packed`."""
    for _ in range(limits.NESTING):
        if not any(pa.types.is_struct(kind) for kind in table.schema.types):
            break
        table = table.flatten()
    header = [re.sub(r"^__index_level_\d+__$", "", name).strip() for name in table.column_names]
    named = zip(table.column_names, table.columns, strict=True)
    return to_frame(header, [c if name in packed else _column(c) for name, c in named], first)


def _column(column: pa.ChunkedArray) -> Any:
    kind = column.type
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_decimal(kind):
        return column.cast(pa.string() if kind.scale == 0 else pa.float64())
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    if is_text(kind) or pa.types.is_integer(kind) or pa.types.is_float64(kind):
        return column
    return column.to_pandas().array


def recognises(file: File) -> bool:
    """Whether it is Parquet, or a folder."""
    return file.path is not None or file.content.startswith(PARQUET)


def read(file: File) -> Table:
    """A Parquet file, or a folder of parts as one table."""
    import pyarrow.parquet as pq

    name, whole = file.name, file.path or pa.py_buffer(file.content)
    parts = parts_of(file.path, name) if file.path and file.path.is_dir() else [(whole, {})]
    if share := file.share:
        first, last = (len(parts) * (share.rank + i) // share.n_processes for i in (0, 1))
        parts = parts[first:last]
    try:
        details = [pq.read_metadata(part) for part, _ in parts]
        schemas = [detail.schema.to_arrow_schema() for detail in details]
        header = _common_header(zip(schemas, (keys for _, keys in parts), strict=True), name)
        wanted = (file.needed and file.needed(header)) or header
        limits.check_shape(name, sum(detail.num_rows for detail in details), len(wanted))
        limits.check_bytes(name, sum(_bytes(d, wanted) for d in details), limits.PARQUET_BYTES)
        packed = [f.name for schema in schemas for f in schema if is_text(f.type)]
        tables = [_part(pq.ParquetFile(p, read_dictionary=packed), k, wanted) for p, k in parts]
        table = pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {name} as Parquet ({quote(error, 160)}).") from None
    check_lengths(table, name, 1)
    frame = _from_arrow(table, 1, [*packed, *parts[0][1]])
    return Table(_with_index(frame, schemas[0], len(parts)), name)


def parts_of(folder: Path, name: str) -> list[tuple[Any, dict[str, str]]]:
    """The files in their natural order, each with what its folders' names (key=value) say."""
    found = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    shown = [p for p in found if not any(s[0] in "._" and "=" not in s for s in p.parts)]
    parts = [path for path in shown if path.suffix.lower() in SUFFIXES]
    if not parts:
        raise DataError(f"{name} is a folder with no Parquet file in it. Name a file instead.")
    if others := sorted(set(shown) - set(parts)):
        notice(
            f"Left out {count(len(others), 'file')} in {name}, not Parquet: {listing(others, 3)}."
        )
    parts.sort(key=natural)
    return [(folder / part, dict(_HIVE_KEY.findall(part.as_posix()))) for part in parts]


def natural(path: PurePath) -> str:
    """A key that sorts part-2 before part-10."""
    return re.sub(r"\d+", lambda n: n[0].zfill(20), str(path))


def _common_header(parts: Iterable[tuple[pa.Schema, dict[str, str]]], name: str) -> list[str]:
    headers = [s.names + [k for k in own if k not in s.names] for s, own in parts]
    for header in headers:
        if set(header) != set(headers[0]):
            raise DataError(
                f"The parts of {name} have different columns: {listing(headers[0])} in one and "
                f"{listing(header)} in another. Keep only the labels' parts in the folder."
            )
    return headers[0]


def _bytes(detail: Any, wanted: list[str]) -> int:
    groups = (detail.row_group(i) for i in range(detail.num_row_groups))
    chunks = (group.column(i) for group in groups for i in range(group.num_columns))
    names = set(wanted)
    return sum(c.total_uncompressed_size for c in chunks if c.path_in_schema in names)


def _part(file: Any, keys: dict[str, str], wanted: list[str]) -> pa.Table:
    with file:
        own = set(file.schema_arrow.names)
        table = file.read([name for name in wanted if name in own])
    for key in (name for name in wanted if name not in own):
        value = None if keys[key] == "__HIVE_DEFAULT_PARTITION__" else unquote(keys[key])
        cells = pa.repeat(pa.scalar(value, pa.string()), table.num_rows)
        table = table.append_column(key, cells.dictionary_encode())
    return table


def _with_index(frame: pd.DataFrame, schema: pa.Schema, n_parts: int) -> pd.DataFrame:
    """Put an index that pandas saved in front, where a CSV file has it."""
    for index in reversed((schema.pandas_metadata or {}).get("index_columns", [])):
        if isinstance(index, str):
            title = "" if index.startswith("__index_level_") else index
            if list(frame.columns).count(title) == 1:
                frame.insert(0, title, frame.pop(title))
        elif index["name"] is not None and index["name"] not in frame and n_parts == 1:
            ids = pd.RangeIndex(index["start"], index["stop"], index["step"])
            if len(ids) == len(frame):
                frame.insert(0, index["name"], ids.to_numpy())
    return frame
