"""From a file or a table to `Annotations`."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from crowdjax.core.annotations import LENGTH, Annotations, Kind
from crowdjax.core.protocols.kind import Cells, Encoded, LabelKind, Layout, Outside, find_kind
from crowdjax.errors import DataError, listing, notice
from crowdjax.io import cells, guessing, keyed, names, notes, numerals
from crowdjax.io.covariates import read_covariates
from crowdjax.io.layouts import arranging, assembling, exports, missing as absent, recognising
from crowdjax.io.layouts.columns import Long, Request
from crowdjax.io.layouts.recognising import Items
from crowdjax.io.layouts.wide import Wide, from_array
from crowdjax.io.numerals import Decimal
from crowdjax.io.tables import Source, Table, open_table, refuse_encoding
from crowdjax.io.times import read_times

Repeats = Literal["keep", "first", "last"]


class Expected(NamedTuple):
    """For `read`: a source whose kind, unless declared, is a model's own and needs no guessing.

    The covariates in `words` are categories, even if their cells are numbers. `watch` is shown
    which columns were chosen.
    """

    kind: Kind | None
    source: Source | Table
    words: tuple[str, ...] = ()
    watch: Callable[[Long], None] | None = None


expecting = Expected


class _Details(NamedTuple):
    """What is read beside the labels."""

    time: str | None
    groups: Any
    features: Any
    worker_features: Any
    covariates: list[str]

    @property
    def columns(self) -> list[str]:
        """Those that are surely columns of the labels' own table."""
        listed = (one for one in self[2:] if isinstance(one, list))
        return [*([] if self.time is None else [self.time]), *(n for one in listed for n in one)]


def read(
    source: Source | Table | Expected,
    *,
    task: str | None = None,
    worker: str | None = None,
    label: str | Sequence[str] | None = None,
    items: str | Sequence[str] | None = None,
    kind: Kind | None = None,
    scale: Any = None,
    classes: Sequence[Any] | None = None,
    time: str | None = None,
    groups: keyed.Keyed | None = None,
    features: keyed.Keyed | list[str] | None = None,
    worker_features: keyed.Keyed | list[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    outside: Outside = "error",
    repeats: Repeats = "keep",
    wide: Wide | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
    missing: Any = None,
    file_gold: bool = True,
    length: keyed.Keyed | None = None,
) -> Annotations:
    """Read labels from a file, a platform's export or a table in memory.

    Args:
        source: a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, perhaps gzipped; a folder of
            Parquet parts; an export's folder or zip archive; `-` for standard input; an open file;
            a pandas or Arrow table; or a task-by-worker array with NaN where there is no label.
        task, worker, label: the columns, where their names do not say. A list for `label` reads
            several numeric attributes at once.
        items: for comparisons, the two columns of items. For rankings, the column or columns of
            the items that were shown, or `all` if each ranking is the first few of all items.
        kind: `continuous`, `ordinal`, `categorical`, `comparison`, `ranking`, `tags`, `spans`,
            `boxes`, `text`, `mask`, `answer`, or the name of a registered `LabelKind`. `scale`
            implies the first and `classes` the third. Otherwise it is guessed, and the guess gives
            way to a model's own kind.
        scale: the lowest and highest possible label; for several attributes, one pair for all or
            a list or dict with a pair for each.
        classes: every possible class, or the ordinal levels from lowest to highest.
        time: a column of numbers or ISO dates.
        groups: each worker's group: a column of `source`, or a Series, dict or file by worker.
        features: numbers that describe each task: a list of columns of `source`, or a DataFrame
            or file by task.
        worker_features: numbers that describe each worker, given as `features` are.
        covariates: columns with a number or a category for each label, such as the seconds that it
            took. A column is categories if it is mostly words, or has pandas' category type.
        outside: what to do with a label outside `scale` or `classes`: `error`, `drop` or `clip`.
            `drop` also drops faulty comparisons, rankings, spans, boxes and masks.
        repeats: where a worker labelled a task more than once, `keep` all, the `first` or the
            `last`: by `time` if there is one, or else by row.
        wide: `workers` if there is a column for each worker, or `tasks` if there is one for each
            task. `label` then picks those columns, by a list or a pattern such as `Q*`.
        sheet: the sheet of a workbook.
        decimal: the labels' decimal mark, `.` or `,`, where the numbers do not show it.
        encoding: the encoding of a text file, such as `cp1251`. By default it is detected among
            UTF-8, UTF-16, UTF-32 and Windows-1252.
        missing: a value, or a list of them, that means there is no label, such as -1.
        file_gold: whether to keep the gold that a platform's export holds, for a fit to use.
        length: for spans, each text's length: a Series, dict or file by task. Without it, a text
            ends at its last span.

    Returns:
        The labels, checked and encoded.

    Raises:
        DataError: naming the file, row, column and remedy.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"task": ["a", "a"], "worker": ["x", "y"], "label": [20, 30]})
        >>> read(frame, scale=(0, 100))
        <Annotations: 2 continuous labels, 1 task, 2 workers>
    """
    _choose("outside", outside, get_args(Outside))
    _choose("repeats", repeats, get_args(Repeats))
    _choose("wide", wide, get_args(Wide), optional=True)
    _choose("decimal", decimal, get_args(Decimal), optional=True)
    several = isinstance(label, list | tuple | pd.Index | range | np.ndarray)
    named = None if label is None else list(label) if several else [label]
    covariates = [covariates] if isinstance(covariates, str) else covariates
    covariates = () if covariates is None else covariates
    details = _Details(time, groups, features, worker_features, [*covariates])
    expected, source, words, watch = (
        source if isinstance(source, Expected) else Expected(None, source)
    )
    known = kind or expected or (source.expected if isinstance(source, Table) else None)
    own = LabelKind() if known is None else find_kind(known)
    shown: Items = [items] if isinstance(items, str) else None if items is None else list(items)
    no_label = absent.listed(missing)
    with notes.gathering() as notices:
        request = Request(task, worker, named, wide, [*details.columns, *own.columns], no_label)
        file = {"sheet": sheet, "encoding": encoding, "of_items": not own.by_task}
        table, request = exports.opened(*_open(source, request, groups, shown, **file), known)
        if not own.by_task:
            request, shown, _ = exports.of_items(request, shown, asked=True)
        elif known is None and all(one is None for one in (task, request.wide, scale, classes)):
            by_task = repeats != "keep" or isinstance(features, list)
            request, shown, kind = _evident(table, request, shown, by_task)
            known, own = kind, own if kind is None else find_kind(kind)
        if not own.by_task and (wide or task or repeats != "keep" or isinstance(features, list)):
            raise own.cannot("task column, and so no task, wide, repeats or columns of features")
        long, layout = _arranged(table, request, own, shown)
        del table, request
        if watch is not None:
            watch(long)
        declared = kind or guessing.implied_kind(scale, classes, len(long.labels))
        known = declared or known or exports.kind_of(long)
        if known is not None and find_kind(known).blank is None:
            long = exports.without_ticks(long)
        ends = guessing.declared_scale(scale, long.labels)
        given = Cells(long.table, long.labels, ends, classes, outside, decimal)
        given = replace(given, columns=layout.columns, about=layout.about)
        with ThreadPoolExecutor(2) as pool:  # Arrow hashes the ids while the labels are parsed
            hashed = pool.map(cells.encode, assembling.id_columns(long), [cells.id_key] * 2)
            labels = _encode(given, kind, known)
        ids = list(hashed)
        kept = assembling.usable_rows(long, labels, ids)
        n_usable = int(np.count_nonzero(kept))
        if repeats != "keep":
            kept[kept] = ~assembling.repeated(long, ids, kept, time, repeats)
        data = _with_lengths(assembling.assembled(long, ids, labels, kept), long, length)
        if len(odd := assembling.at_odds(long, data, kept, outside)):
            kept[odd], n_usable = False, n_usable - len(odd)
            labels = replace(labels, outside=labels.outside + np.bincount(odd, None, len(kept)))
            data = _with_lengths(assembling.assembled(long, ids, labels, kept), long, length)
        if long.gold:
            data = replace(data, gold=exports.gold_of(long, data, file_gold))
        if details.covariates or any(detail is not None for detail in details[:-1]):
            long = replace(long, table=long.table.keep(kept))
            data = _with_details(data, long, details, words)
        del long, given, labels, ids  # the cells may be most of the memory in use
        pa.default_memory_pool().release_unused()
        assembling.give_notices(data, outside, repeats, n_usable - data.n_labels)
        if missing is None:
            absent.tell_of_minus_one(data)
    return replace(data, notices=tuple(notices))


def _open(
    source: Any, request: Request, groups: Any, items: Items, **file: Any
) -> tuple[Table, Request]:
    """The source as a table, and the request with any column of groups."""

    def with_groups(header: Iterable[Any]) -> Request:
        is_column = isinstance(groups, str) and names.matching(header, groups)
        return replace(request, others=[*request.others, groups]) if is_column else request

    def needed(header: list[str]) -> list[str] | None:
        own = items or any(recognising.claims(pd.DataFrame(columns=header), request, None))
        return None if own or file_of_items else with_groups(header).needed(header)

    file_of_items = file.pop("of_items")
    if isinstance(source, Table):
        table = source
    elif hasattr(source, "__array_namespace__") or isinstance(source, np.ndarray):
        refuse_encoding(file["encoding"], "An array")
        table, request = from_array(source), replace(request, wide=request.wide or "workers")
    else:
        table = open_table(source, hints=[*request.names, *(items or ())], needed=needed, **file)
    return table, with_groups(table.frame.columns)


def _evident(
    table: Table, request: Request, items: Items, by_task: bool
) -> tuple[Request, Items, Kind | None]:
    """The kind with columns of its own that an export's control, or else the header, shows."""
    if not by_task and (found := exports.of_items(request, items, asked=False))[2]:
        sides = f" of {listing(found[1] or ())}. To read it by task, set kind to categorical"
        notice(f"Read each answer in {table.name} as a {found[2]}{sides * bool(found[1])}.")
        return found
    return request, items, recognising.evident_kind(table, request, items)


def _arranged(table: Table, request: Request, kind: LabelKind, items: Items) -> tuple[Long, Layout]:
    """The table as a long one, with none but the columns that are needed."""
    layout = kind.layout(table.frame, None if request.labels is None else [*request.labels], items)
    request = replace(request, labels=layout.labels, others=[*request.others, *layout.columns])
    if not kind.by_task:
        table, request = recognising.without_tasks(table, request)
    long = arranging.arrange(table, request)
    if len(long.labels) > 1 and {"task", "worker"} & set(long.labels):
        raise DataError("An attribute cannot be called 'task' or 'worker'. Rename that column.")
    others = [long.table.column(name, "Check the spelling.").name for name in request.others]
    needed = list(dict.fromkeys([long.task, long.worker, *long.labels, *others, *long.gold]))
    table = replace(long.table, frame=long.table.frame[needed])
    if request.missing:
        table = absent.without(table, long.task, long.labels, request.missing)
    export = long.export and replace(long.export, table=table)  # the other columns may be large
    return replace(long, table=table, export=export), layout


def _choose(name: str, value: str | None, choices: Sequence[str], optional: bool = False) -> None:
    if value not in choices and not (optional and value is None):
        raise DataError(f"{name} must be one of {listing(choices)}, not {value!r}.")


def _encode(given: Cells, kind: Kind | None, expected: Kind | None) -> Encoded:
    """The labels, by the kind that is declared, or else expected, or else guessed."""
    if given.scale is not None and given.classes is not None:
        raise DataError("Give either scale or classes, not both.")
    given = replace(given, table=replace(given.table))  # so that what it remembers goes with it
    declared = kind or guessing.implied_kind(given.scale, given.classes, len(given.labels))
    if declared is None and expected is None:
        expected = guessing.guess_tags(given.table, given.table.frame[given.labels[0]])
    if (name := declared or expected) is None:
        table = numerals.respelled(given.table, given.labels[0], given.decimal, guessing=True)
        given = replace(given, table=table, respelled=True)
        name = guessing.guess_kind(table, table.frame[given.labels[0]])
    own = find_kind(name)
    if any(vars(given)[one] is not None for one in {"scale", "classes"} - {*own.options}):
        raise DataError(f"scale goes with numbers and classes with classes, but kind is {name}.")
    labels = (own.several() if given.labels[1:] else own).encode(given)
    if (labels.items is None) != own.by_task:
        raise DataError(f"The kind {name} must encode items if, and only if, it is not by_task.")
    fields = {"kind": name, "guessed": declared is None, **labels.fields}
    if declared is None and "classes" in fields and labels.label.ndim == 1:
        text = given.table.numbers(column := given.table.frame[given.labels[0]])[1]
        fields["first_text"] = given.table.locate(column, text) if text.any() else None
    return replace(labels, fields=fields)


def _with_lengths(data: Annotations, long: Long, length: keyed.Keyed | None) -> Annotations:
    if length is None:
        return data
    if LENGTH not in data.label_kind.options:
        raise DataError(f"length is for spans, but kind is {data.kind}.")
    lengths = keyed.read_lengths(length, long.task, data.tasks)
    return replace(data, extra={**data.extra, LENGTH: lengths[data.task]})


def _with_details(
    data: Annotations, long: Long, details: _Details, words: Sequence[str]
) -> Annotations:
    table, (time, groups, features, traits, covariates) = long.table, details

    def by_id(id_name: Any, role: str, wanted: list[Any]) -> pd.DataFrame:
        """Columns of the labels' own table, as a table keyed by task or worker."""
        columns = {name: table.column(name, "Check the spelling.") for name in wanted}
        frame = pd.DataFrame({role: table.frame[id_name]} | columns)
        return frame if table.stacked is None else frame.droplevel(1)

    if isinstance(groups, str) and names.matching(table.frame.columns, groups):
        groups = by_id(long.worker, "worker", [groups])
    if isinstance(features, list):
        features = by_id(long.task, "task", features)
    groups = None if groups is None else keyed.read_groups(groups, long.worker, data.workers)
    features = None if features is None else keyed.read_features(features, long.task, data.tasks)
    times = None if time is None else read_times(table, time, long.dates)
    if traits is not None:
        traits = by_id(long.worker, "worker", traits) if isinstance(traits, list) else traits
        traits = keyed.read_features(traits, long.worker, data.workers, role="worker")
    if covariates:
        if any(names.matching(long.labels, name) for name in covariates):
            raise DataError("A label cannot be its own covariate. Name other columns.")
        data = replace(data, covariates=read_covariates(table, covariates, words))
    return replace(data, time=times, groups=groups, features=features, worker_features=traits)
