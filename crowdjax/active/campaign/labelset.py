"""A campaign's labels and gold, encoded as models take them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.active.campaign.state import CampaignState
from crowdjax.active.policies.named import has_classes
from crowdjax.core.annotations import ITEMS, Annotations, Kind
from crowdjax.core.protocols.kind import Cells, padded
from crowdjax.errors import DataError, listing, quote
from crowdjax.io import cells, notes
from crowdjax.io.covariates import read_covariates
from crowdjax.io.reading import read
from crowdjax.io.tables import Table


def read_labels(
    state: CampaignState, table: Table, names: list[Any], time: str | None, *, checked: bool
) -> Annotations:
    """As `read`, but an attribute may have no label yet.

    Numbers that are `checked` are not held to the scale again: simulated ones may lie outside it.
    """
    kind, scale, classes = (state.settings.get(name) for name in ("kind", "scale", "classes"))
    ends = np.broadcast_to(scale or 0.0, (len(names), 2)).astype(float)
    unused = [name for name in names if len(names) > 1 and table.frame[name].isna().all()]
    filled = table.frame.assign(**{name: ends[names.index(name), 0] for name in unused})
    table, spared = replace(table, frame=filled), checked and scale and not has_classes(str(kind))
    with notes.muted():  # what it says of a whole set, such as unconnected workers, is normal early
        bounds = None if spared else scale
        data = read(table, label=names, time=time, kind=kind, scale=bounds, classes=classes)
    if unused:
        data = replace(data, label=np.where(np.isin(names, unused), np.nan, data.label))
    return replace(data, scale=ends if len(names) > 1 else ends[0]) if spared else data


def _frame(state: CampaignState, given: list[Any], index: Any = None) -> pd.DataFrame:
    """Labels or gold as the state has them, in a column for each attribute."""
    names = state.settings.get("attributes")
    return (
        pd.DataFrame(given, index, names, float) if names else pd.DataFrame({"label": given}, index)
    )


def _encoded(state: CampaignState, expected: Kind | None, start: int) -> Annotations:
    """The labels from that position on. Only the labels themselves are as the state has them."""
    frame = _frame(state, state.labels["label"][start:])
    ids = {role: state.labels[role][start:] for role in ("task", "worker")}
    table = Table(frame.assign(**ids), "The campaign's labels", expected=expected)
    return read_labels(state, table, list(frame.columns), None, checked=True)


def _placed(state: CampaignState, data: Annotations) -> Annotations:
    ids: dict[str, Any] = {"tasks": state.tasks.index, "workers": state.workers.index}
    return replace(data, task=state.labels["task"], worker=state.labels["worker"], **ids)


def _of_items(state: CampaignState) -> Annotations:
    given, items = state.labels["label"], state.items_of(state.labels["task"]).astype(np.int32)
    extra = {name: np.array([own[name] for own in given]) for name in given[0] if name != "label"}
    label = [np.asarray(own["label"]) for own in given]
    ids = state.tasks.index, state.workers.index, state.settings["kind"]
    encoded = padded(label) if label[0].ndim else np.array(label)
    return Annotations(
        items[:, 0],
        state.labels["worker"],
        encoded,
        *ids,
        extra=extra | {ITEMS: items},
        task_column="item",
    )


def annotations(state: CampaignState, expected: Kind | None) -> Annotations:
    """All the labels, with every task and worker of the state, in its order."""
    data = _of_items(state) if state.of_items else _placed(state, _encoded(state, expected, 0))
    time, tasks = (
        pd.Series(state.labels["time"], dtype=float).ffill().bfill().to_numpy(),
        data.tasks,
    )
    if (rows := state.tasks.features) and len(rows) == len(tasks):
        data = replace(data, features=pd.DataFrame([rows[i] for i in range(len(tasks))], tasks))
    if rows := state.workers.features:
        if lacking := [state.workers.ids[j] for j in np.unique(data.worker) if j not in rows]:
            raise DataError(
                f"The workers {listing(lacking)} have no features, and others do. Give theirs "
                "first, as add(worker_features=...)."
            )
        traits = pd.DataFrame.from_dict(rows, orient="index").reindex(range(data.n_workers))
        # Until a worker has features or labels, they are taken to be average.
        data = replace(data, worker_features=traits.fillna(traits.mean()).set_axis(data.workers))
    if known := state.covariates:
        words = [name for name, values in known.items() if isinstance(values[0], str)]
        table = Table(pd.DataFrame(known), "The campaign's covariates")
        data = replace(data, covariates=read_covariates(table, list(known), words))
    if named := state.workers.groups:
        each = [named.get(j, f"worker {quote(one)} alone") for j, one in enumerate(data.workers)]
        data = replace(data, groups=pd.Series(each, data.workers, name="group"))
    return data if np.isnan(time).any() else replace(data, time=np.array(time))


def extended(state: CampaignState, old: Annotations) -> Annotations | None:
    """`annotations`, from those of the first labels; or None if it must read them all again."""
    start, described = (
        old.n_labels,
        (state.tasks.features, state.workers.features, state.workers.groups),
    )
    varied = old.answers is not None or (old.label.ndim > 1 and old.n_classes)
    if any((*described, state.covariates, old.extra, varied)):
        return None
    if start == state.n_labels:
        return _placed(state, old)
    new, times = _encoded(state, old.kind, start), state.labels["time"][start:]
    label, time = new.label, old.time
    if old.classes is not None:
        label = cells.positions_in(old.classes, new.classes, cells.class_key).astype(np.int32)[
            label
        ]
    if label.shape[1:] != old.label.shape[1:] or (old.classes is not None and label.min() < 0):
        return None
    if time is not None:
        time = np.append(time, pd.Series([time[-1], *times], dtype=float).ffill()[1:])
    elif any(own is not None for own in times):
        return None
    return _placed(state, replace(old, label=np.concatenate([old.label, label]), time=time))


def with_gold(state: CampaignState, data: Annotations) -> tuple[Annotations, np.ndarray | None]:
    """The labels, with any classes that only the gold has; and the gold, as `Problem` has it."""
    if not state.gold:
        return data, None
    frame = _frame(state, list(state.gold.values()), [state.tasks.ids[i] for i in state.gold])
    given = Cells(Table(frame, "The gold"), list(frame.columns))
    with notes.muted():  # early on, many classes have yet to be chosen
        data, values = data.label_kind.encode_truths(given, data, "gold")
    gold = np.full((len(state.tasks), *values.shape[1:]), np.nan)
    gold[list(state.gold)] = values
    return data, gold


def check_gold(state: CampaignState) -> None:
    """Before any label, hold the gold to the declared classes or scale."""
    settings, names = state.settings, state.settings.get("attributes", ["label"])
    if "classes" not in settings and "scale" not in settings:
        return
    ends = np.broadcast_to(settings.get("scale", 0), (len(names), 2))
    first = settings["classes"][:1] if "classes" in settings else ends[:, 0]
    trial = pd.DataFrame([[0, 0, *first]], columns=["task", "worker", *names])
    with_gold(state, read_labels(state, Table(trial, "A label"), names, None, checked=False))
