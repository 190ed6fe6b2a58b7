"""From the answers that a campaign is told to an event in its state, or else to a refusal."""

import json
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.active.campaign.labelset import read_labels
from crowdjax.active.campaign.state import CampaignState
from crowdjax.active.campaign.validation import (
    declare,
    declare_covariates,
    declare_labels,
    enrol,
    known_positions,
)
from crowdjax.active.costs import id_column, pair_keys
from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.protocols.kind import find_kind
from crowdjax.errors import DataError, listing, notice, quote
from crowdjax.io import cells, notes
from crowdjax.io.covariates import read_covariates
from crowdjax.io.names import matching
from crowdjax.io.reading import Expected, read
from crowdjax.io.tables import Table, open_table

_NOT_ATTRIBUTES = ("task", "worker", "score", "time", "cost")


def _adopt(state: CampaignState, data: Annotations) -> pd.DataFrame:
    """Take over how the labels were read, and give them as a frame."""
    if not data.guessed:
        classes = data.classes if data.classes_declared and "scale" not in state.settings else None
        declare_labels(state, data.kind, data.scale, classes)
    declare(state, attributes=list(data.attributes) if data.attributes else None)
    declare_covariates(state, None if data.covariates is None else list(data.covariates))
    return data.to_frame()


def opened(
    state: CampaignState, source: Any, expected: Kind | None, reading: dict[str, Any]
) -> Annotations | Table:
    """A table that has the campaign's own columns; or else what `read` makes of it."""
    if isinstance(source, Annotations):
        if reading:
            raise DataError(
                f"These labels have been read already, so leave out {listing(reading)}."
            )
        return source
    settings, reading = state.settings, dict(reading)
    file = {name: reading.pop(name, None) for name in ("sheet", "encoding")}
    hints = [
        own for role in ("task", "worker", "label") if isinstance(own := reading.get(role), str)
    ]
    table = open_table(source, "labels", hints=hints, **file)
    own, header = {"task", "worker", *settings.get("attributes", ["label"])}, [*table.frame]
    plain = all(matching(header, name) for name in own if name in ("task", "worker"))
    first = not state.n_labels and "kind" not in settings  # whose columns may be attributes
    if table.frame.empty or (
        not reading and plain and (first or all(matching(header, n) for n in own))
    ):
        return table
    known: dict[str, Any] = {
        name: settings.get(name) for name in ("kind", "scale", "classes", "covariates")
    }
    known["label"] = settings.get("attributes")
    with (
        notes.muted() as said
    ):  # what it says of a whole set, such as unconnected workers, is normal
        data = read(Expected(expected, table), **(known | reading))
    for message in said:
        if not message.startswith(("The workers fall into", "The labels are ", "Kept -1 ")):
            notice(message)
    return data


def tell(state: CampaignState, source: Any, expected: Kind | None, *, starting: bool) -> None:
    """Starting labels cost nothing, and may repeat a pair or name tasks that are not on offer."""
    is_read = isinstance(source, Annotations)
    table = _adopt(state, source) if is_read else source
    table = table if isinstance(table, Table) else open_table(table, "labels")
    if table.frame.empty:
        return
    usual = [c for c in table.frame if str(c).lower() in ("label", *_NOT_ATTRIBUTES)]
    table = replace(table, frame=table.frame.rename(columns={c: str(c).lower() for c in usual}))
    names = _label_columns(state, table)
    if not (kind := state.settings.get("kind", expected)) or find_kind(kind).blank is None:
        _refuse_blanks(table, names, state.settings.get("classes", ()))
    time = "time" if "time" in table.frame.columns else None
    checked = is_read and source.scale is not None
    batch = read_labels(state, replace(table, expected=expected), names, time, checked=checked)
    where = {}
    for role in ("task", "worker"):
        ids, listed = id_column(table, role), state.settings[f"{role}s_listed"]
        if listed and not starting:
            where[role] = known_positions(state, role, ids)
        else:
            where[role] = enrol(state, role, ids, activate=not listed)
    values, keys = _values(batch), pair_keys(where["task"], where["worker"])
    if not (new := _news(state, table, keys, values, starting)):
        return
    task, worker, label = where["task"][new], where["worker"][new], [values[row] for row in new]
    promised = {(i, j): cost for i, j, cost, _ in state.pending}
    prices = np.nan_to_num(state.costs(task, worker), nan=state.dearest)
    paid = sum(promised.get((i, j), c) for i, j, c in zip(task, worker, prices, strict=True))
    cost = 0.0 if starting else float(paid)
    times = [None] * len(new) if batch.time is None else batch.time[new]
    more = covariates_of(state, table, new)
    state.record("tell", task=task, worker=worker, label=label, time=times, cost=cost, **more)


def covariates_of(state: CampaignState, table: Table, rows: list[int]) -> dict[str, Any]:
    """Numbers are kept as floats and categories as text, and each covariate stays what it was."""
    if not (names := state.settings.get("covariates")):
        return {}
    words = [name for name, known in state.covariates.items() if isinstance(known[0], str)]
    given = read_covariates(table, names, words).iloc[rows]
    for name in state.covariates.keys() - words:
        if given[name].dtype == "category":
            raise DataError(f"The covariate {name!r} has been numbers so far, and is now words.")
    return {"covariates": {name: column.tolist() for name, column in given.items()}}


def _label_columns(state: CampaignState, table: Table) -> list[Hashable]:
    taken = *_NOT_ATTRIBUTES, *state.settings.get("covariates", ())
    others = [name for name in table.frame.columns if name not in taken]
    if "label" not in others and len(others) > 1 and not state.n_labels:
        declare(state, attributes=state.settings.get("attributes", [str(n) for n in others]))
    names = state.settings.get("attributes", ["label"])
    remedy = f"A campaign is told task, worker and {', '.join(names)}."
    return [table.column(name, remedy).name for name in names]


def _refuse_blanks(table: Table, names: list[Hashable], classes: Iterable[object]) -> None:
    blank = np.ones(len(table.frame), bool)
    for name in names:
        column = table.frame[name]
        if column.dtype == object:  # some kinds of label are lists
            column = column.mask(column.map(pd.api.types.is_list_like), "a list")
        codes, found = cells.encode(column, cells.id_key)
        none = [cells.means_no_number(cell) and cell not in classes for cell in found]
        blank &= np.array([*none, True])[codes]
    if blank.any():
        raise DataError(
            f"{table.locate(table.frame[names[0]], blank)} has no label. Leave the row out, or "
            "cancel its request."
        )


def _values(batch: Annotations) -> list[object]:
    """Each label as JSON, in the form that its kind reads."""
    if batch.answers is not None:
        return [json.loads(text) for text in batch.answers[batch.label]]
    if batch.attributes:
        return list(np.where(np.isnan(batch.label), np.array(None), batch.label).tolist())
    labels = batch.to_frame()["label"].tolist()
    return [label if isinstance(label, list) else cells.for_json(label) for label in labels]


def _news(
    state: CampaignState, table: Table, keys: np.ndarray, values: list[object], starting: bool
) -> list[int]:
    """The rows that are not yet known. Another answer for a known pair is refused."""
    answers: dict[int, list[str]] = {}
    old = pair_keys(state.labels["task"], state.labels["worker"])
    for row in np.flatnonzero(np.isin(old, keys)).tolist():
        answers.setdefault(old[row], []).append(cells.class_key(state.labels["label"][row]))
    new = []
    for row, (key, value) in enumerate(zip(keys.tolist(), values, strict=True)):
        if key not in answers:
            new.append(row)
            if not starting:
                answers[key] = [cells.class_key(value)]
        elif cells.class_key(value) not in answers[key]:
            where = table.locate(table.frame["worker"], np.arange(len(keys)) == row)
            raise DataError(
                f"{where} has already answered {quote(answers[key][0])} for the task "
                f"{quote(table.frame['task'].iloc[row])}, and now {quote(value)}. A campaign takes "
                "one answer for each pair; leave the row out."
            )
    return new
