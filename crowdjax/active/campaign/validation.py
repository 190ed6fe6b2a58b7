"""From a campaign's lists, terms and gold to events in its state, or else to a refusal."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.active import costs
from crowdjax.active.campaign.labelset import check_gold
from crowdjax.active.campaign.state import ANYONE, CampaignState
from crowdjax.active.costs import IdList, Ids, Prices, id_column, pair_keys
from crowdjax.core.annotations import Annotations, Kind
from crowdjax.core.options import check_whole
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.model import Model
from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells, keyed, notes
from crowdjax.io.guessing import finite_numbers, implied_kind
from crowdjax.io.keyed import Keyed
from crowdjax.io.lists import is_null
from crowdjax.io.reading import read
from crowdjax.io.tables import Source, open_table
from crowdjax.kinds.structured.base import Structured
from crowdjax.results.estimates.table import check_share


def checked_settings(**given: Any) -> dict[str, object]:
    """Those of `Campaign`'s numbers that were given, by their names in the state."""
    settings: dict[str, object] = {}
    for name, value in ((name, value) for name, value in given.items() if value is not None):
        if name in ("max_per_worker", "min_batch", "top", "set_size"):
            check_whole(name, value, 1)
            settings["cap" if name == "max_per_worker" else name] = int(value)
            continue
        if name == "ban_below":
            check_share(name, value)
        if not costs.check_amount(name, value) and name != "budget":
            raise DataError(f"{name} must be above 0.")
        settings[name] = float(value)
    return settings


def enrol(state: CampaignState, role: str, ids: Ids, *, activate: bool = False) -> np.ndarray:
    """Each row's position, with unknown ids joining. `activate` opens all but the removed."""
    roster = state.roster(role)
    if len(new := ids.distinct[roster.positions(ids.distinct) < 0]):
        state.record("join", role=role, ids=[cells.for_json(one) for one in new.tolist()])
    known = roster.positions(ids.distinct)
    if activate and len(idle := known[~roster.active[known] & ~roster.removed[known]]):
        state.record("activate", role=role, positions=idle, active=True)
    return known[ids.codes]


def known_positions(state: CampaignState, role: str, ids: Ids) -> np.ndarray:
    """Each row's position, or `ANYONE` for a blank. An unknown id is refused."""
    known = state.roster(role).positions(ids.distinct)
    if (unknown := known < 0).any():
        raise DataError(
            f"The campaign has no {role} {listing(ids.distinct[unknown])}. Check the spelling, or "
            f"let it join with add({role}s=...), or campaign add --{role}s."
        )
    return np.append(known, ANYONE)[ids.codes]


def add(
    state: CampaignState, lists: dict[str, IdList | None], available: Source | None, readmit: bool
) -> None:
    """Take any lists of ids, by role, and any pairs. `readmit` undoes a removal of those listed."""
    for role, ids in lists.items():
        if ids is not None:
            where = enrol(state, role, costs.read_ids(ids, role), activate=True)
            if readmit and len(removed := where[state.roster(role).removed[where]]):
                state.record("activate", role=role, positions=removed, active=True)
    if available is not None:
        if not state.settings["restricted"]:
            raise DataError("Every pair of this campaign is open, so it takes no available pairs.")
        pairs = zip(("task", "worker"), costs.read_pairs(available, "available"), strict=True)
        task, worker = (enrol(state, r, ids, activate=lists[r] is None) for r, ids in pairs)
        if (new := ~np.isin(pair_keys(task, worker), state.offered)).any():
            state.record("offer", task=task[new], worker=worker[new])


def set_terms(state: CampaignState, given: costs.Costs | None, acceptance: Keyed | None) -> None:
    """Take any costs, and any chances of acceptance."""
    if given is not None:
        _price(state, costs.read_costs(given))
    if acceptance is not None:
        chances = costs.read_acceptance(acceptance)
        state.record("accept", worker=enrol(state, "worker", chances.worker), chance=chances.values)


def _price(state: CampaignState, prices: float | Prices) -> None:
    if not state.priced and (state.spent or state.pending) and "budget" in state.settings:
        raise DataError("This campaign has spent a budget in labels, so it cannot take costs now.")
    if not isinstance(prices, Prices):
        return state.record("settings", cost=prices)
    task = None if prices.task is None else enrol(state, "task", prices.task)
    worker = enrol(state, "worker", prices.worker)
    state.record("price", task=task, worker=worker, cost=prices.values)


def check_prices(state: CampaignState) -> None:
    """Once there are costs, refuse a campaign that could ask a worker who has none."""
    if not state.priced or "cost" in state.settings or not state.settings["chooses"]:
        return
    unpriced = state.workers.active.copy()
    unpriced[list(state.worker_costs)] = unpriced[state.pair_costs.index & 0xFFFFFFFF] = False
    if unpriced.any():
        names = listing(state.workers.ids[i] for i in np.flatnonzero(unpriced))
        raise DataError(
            f"costs has no price for {names}. Give every worker one, as add(costs=...)."
        )


def declare(state: CampaignState, **declared: object) -> None:
    """The kind, scale, classes or attributes, which cannot change once they are set."""
    for name, value in declared.items():
        if value is not None and state.settings.get(name, value) != value:
            raise DataError(f"This campaign has the {name} {state.settings[name]}, not {value}.")
    if new := {n: v for n, v in declared.items() if v is not None and n not in state.settings}:
        state.record("settings", **new)


def declare_labels(state: CampaignState, kind: Kind | None, scale: Any, classes: Any) -> None:
    """Check a declaration by reading one label under it."""
    if scale is None and classes is None:
        return declare(state, kind=kind and find_kind(kind).name)
    attributes = [str(name) for name in scale] if isinstance(scale, dict) else []
    try:
        ends = np.asarray(list(scale.values()) if attributes else scale, float)
    except (TypeError, ValueError):
        ends = np.zeros(1)
    names = [f"label {i}" for i in range(len(ends) if ends.ndim == 2 else 1)]
    classes = list(classes) if np.iterable(classes) and not isinstance(classes, str) else classes
    first = classes[0] if isinstance(classes, list) and classes else np.nan_to_num(ends.flat[:1])[0]
    values = ends[:, 0] if ends.ndim == 2 else [first]
    trial = pd.DataFrame([[0, 0, *values]], columns=["task", "worker", *names])
    with notes.muted():
        read(trial, label=names, kind=kind, scale=ends if attributes else scale, classes=classes)
    if ends.ndim == 2 and (ends == ends[0]).all():
        ends = ends[0]
    declare(state, kind=kind or implied_kind(scale, classes))
    declare(state, scale=None if scale is None else ends.tolist())
    declare(state, classes=None if classes is None else [cells.for_json(one) for one in classes])
    declare(state, attributes=attributes if len(attributes) > 1 else None)


def declare_covariates(state: CampaignState, names: str | Iterable[str] | None) -> None:
    """The columns that come with every answer."""
    wanted = sorted([names] if isinstance(names, str) else map(str, names or ())) or None
    if wanted and state.n_labels and "covariates" not in state.settings:
        raise DataError(f"The campaign's labels so far lack the covariates {listing(wanted)}.")
    declare(state, covariates=wanted)


def set_worker_features(state: CampaignState, source: Keyed | None) -> None:
    """Take a table of numbers by worker. It may name workers who have yet to join."""
    if source is not None:
        known = next(iter(state.workers.features.values()), {})
        table = keyed.read_features(source, "worker", names=list(known), role="worker")
        _describe(state, "worker", table)


def _describe(state: CampaignState, role: str, table: pd.DataFrame) -> None:
    where, names = enrol(state, role, Ids.of(table.index)), list(table.columns)
    state.record("describe", role=role, positions=where, values=table.to_numpy(), names=names)


def describe(state: CampaignState, data: Annotations, *, enrolling: bool = True) -> None:
    """Take the features and the groups, and any tasks and workers that have no label."""
    for role, ids in (("task", data.tasks), ("worker", data.workers)):
        if enrolling and not state.settings[f"{role}s_listed"]:
            enrol(state, role, Ids.of(ids), activate=True)
    for role, table in (("task", data.features), ("worker", data.worker_features)):
        if table is not None:
            _describe(state, role, table)
    if data.groups is not None:
        where = enrol(state, "worker", Ids.of(data.workers))
        state.record("describe", role="worker", positions=where, values=data.groups.tolist())


def set_gold(state: CampaignState, source: Keyed | None) -> None:
    """Take known truths. A new one replaces an old one, and a task that is unknown joins."""
    if source is None:
        return
    table, ids = keyed.open_keyed(source, "gold", ("task",), state.settings.get("attributes", 1))
    if "attributes" in state.settings:
        numbers = np.column_stack([finite_numbers(table, c) for _, c in table.frame.items()])
        if (partly := np.isnan(numbers).any(axis=1) & ~np.isnan(numbers).all(axis=1)).any():
            raise DataError(
                f"The gold of {listing(ids[partly], 3)} lacks an attribute. Fill it in."
            )
        values = [None if np.isnan(row[0]) else row.tolist() for row in numbers]
    else:
        values = [_gold_cell(state, cell) for cell in table.frame.iloc[:, 0]]
    ids, values = ids[[v is not None for v in values]], [v for v in values if v is not None]
    if (strangers := ids[state.tasks.positions(ids) < 0]).size and state.settings["tasks_listed"]:
        notice(f"Added {count(len(strangers), 'gold task')} to the list: {listing(strangers, 3)}.")
    where = enrol(state, "task", Ids.of(ids), activate=True).tolist()
    if new := {
        i: value for i, value in zip(where, values, strict=True) if state.gold.get(i) != value
    }:
        state.record("gold", task=list(new), label=list(new.values()))
        check_gold(state)


def _gold_cell(state: CampaignState, cell: Any) -> Any:
    if isinstance(own := find_kind(state.settings.get("kind", Model.kind)), Structured):
        try:
            return None if is_null(cell) else json.loads(own.stored(cell))
        except ValueError as error:
            raise DataError(f"The gold {quote(cell)} {error}.") from None
    if isinstance(cell, list):
        return cell
    if isinstance(cell, tuple | set | np.ndarray):
        return [cells.for_json(one) for one in cell]
    kind = state.settings.get("kind")
    if isinstance(cell, str) and not cell and kind and find_kind(kind).blank is not None:
        return []
    blank = cells.means_no_number(cell) and cell not in state.settings.get("classes", ())
    return None if blank or pd.isna(cell) else cells.for_json(cell)


def set_columns(state: CampaignState, source: Keyed | None) -> None:
    """Take text by task, for requests to carry."""
    if source is None:
        return
    table, ids = keyed.open_keyed(source, "task_columns", ("task",), None)
    where, frame = known_positions(state, "task", Ids.of(ids)).tolist(), table.frame
    values = {
        str(name): ["" if pd.isna(c) is True else str(c) for c in frame[name]] for name in frame
    }
    if any(
        list(map(state.columns.get(name, {}).get, where)) != own for name, own in values.items()
    ):
        state.record("columns", task=where, values=values)


def cancel(state: CampaignState, source: Source | None, closed: bool) -> None:
    """The requests in a frame, or all of them. One that is not pending is passed over."""
    if source is None:
        task, worker = state.pending_pairs
    else:
        table = open_table(source, "the requests")
        if table.frame.empty:
            return
        task = known_positions(state, "task", id_column(table, "task"))
        worker = np.full(len(task), ANYONE)
        if "worker" in table.frame.columns:
            worker = known_positions(state, "worker", id_column(table, "worker", blanks=True))
    if len(task):
        state.record("cancel", task=task, worker=worker, closed=closed)
