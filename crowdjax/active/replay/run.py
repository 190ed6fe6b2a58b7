"""`replay`: a policy run against recorded labels."""

import math
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
import pandas as pd

from crowdjax.active import beliefs
from crowdjax.active.costs import (
    Prices,
    check_amount,
    pair_keys,
    read_costs,
    read_pairs,
    spread_over,
)
from crowdjax.active.policies import named
from crowdjax.active.policies.market import Market, Tally, market
from crowdjax.active.policies.named import Policy
from crowdjax.active.replay.buying import Buy, Record, RunState
from crowdjax.active.replay.outcome import Replay, tabulate
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import Options, check_whole
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.score import Score, Sizes, WarmStart
from crowdjax.engines.runtime.loop import iterate, repeat, to_host
from crowdjax.errors import DataError, count, listing, notice
from crowdjax.fitting.choosing import choose
from crowdjax.fitting.consensus import fit
from crowdjax.io import cells
from crowdjax.io.keyed import Keyed
from crowdjax.io.reading import expecting, read
from crowdjax.io.tables import Source
from crowdjax.kinds import recoding
from crowdjax.kinds.truths import read_truths
from crowdjax.models import catalogue
from crowdjax.models.catalogue import ModelLike

# By default a run refreshes its belief at most this often: enough for a smooth curve. A whole refit
# costs far more than a warm start's sweeps, so there are fewer of those.
_REFITS, _MODEL_REFITS = 1000, 20


def replay(
    data: Annotations | Source,
    policy: str | Policy | Score = "auto",
    *,
    truth: Keyed | None = None,
    budget: float | None = None,
    runs: int = 1,
    seed: int = 0,
    start: Any = None,
    batch: int | None = None,
    costs: Any = None,
    max_per_worker: int | None = None,
    model: ModelLike = "auto",
    threshold: float | None = None,
    progress: bool = True,
) -> Replay:
    """Let a policy buy recorded labels, and measure its error against the labels spent.

    Only recorded pairs are on offer, and the policy sees a label only once it has bought it.

    Args:
        data: what `read` returned, or a path or DataFrame for it to read.
        policy: a name, a policy from `crowdjax.active`, or a `Score`.
        truth: known truths by task. Without them, the consensus of all the labels stands in.
        budget: how many labels a run may buy beyond `start`; or how much money, given `costs`.
        runs: how many, each with random choices of its own.
        seed: for those choices.
        start: labels to begin with: so many at random for each task, or a frame of task and worker.
        batch: labels bought between refits. By default 1 for each 1,000 recorded, or a 20th of
            the budget if the model has no warm start.
        costs: as for `Campaign`.
        max_per_worker: as for `Campaign`.
        model: for the policies `auto` and `information`, for Kara's, and for the stand-in for
            `truth`.
        threshold: for numbers, make the error the share of tasks on the wrong side of this.
        progress: whether a long replay shows a bar when standard error is a terminal.

    Returns:
        Each run's purchases and errors.

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("one-coin", n_tasks=40, n_workers=8, labels_per_task=6)
        >>> cj.replay(crowd.data, "fixed-k", truth=crowd.truth).stops.labels.tolist()
        [200]
    """
    for name, value in (("runs", runs), ("batch", batch), ("max_per_worker", max_per_worker)):
        check_whole(name, 1 if value is None and name != "runs" else value, 1)
    options = Options(seed=seed, progress=progress)
    rules, chosen = named.policy(policy), catalogue.resolve(model)
    if not isinstance(data, Annotations):
        data = read(expecting(rules.score.kind or (chosen.kind if chosen else None), data))
    bound = beliefs.bind(rules, data.kind, chosen, attributes=bool(data.attributes))
    chosen = bound.model or choose(data).model
    bound = bound._replace(
        model=chosen, policy=bound.policy.unpriced() if costs is None else bound.policy
    )
    data = _one_label_a_pair(recoding.with_rival_class(bound.labels(data)))
    first, algorithm = bound.before_labels(data.kind)
    offers = _offers(data, costs, max_per_worker)
    money = math.inf if budget is None else check_amount("budget", budget)
    most = int(min(data.n_labels, money if costs is None else math.inf))
    answers = _answers(data, fit(data, model, seed=seed) if truth is None else None, truth)
    cut = _threshold(data, threshold)
    levels = data.label_kind.levels(data)
    labels = beliefs.label_array(algorithm.model, data)
    record = Record(offers, labels, data.time, answers, levels, most, cut, first.traced())
    firsts = [_first_rows(data, start, np.random.default_rng([seed, run])) for run in range(runs)]
    state = _begin(algorithm, data, record, firsts, math.inf if costs is None else money, seed)
    with jax.enable_x64(True):
        usual = data.n_labels / _REFITS if bound.algorithm else most / _MODEL_REFITS
        step = Buy(first, batch or math.ceil(usual) or 1, algorithm)
        if bound.algorithm and _measured_as_usual(data):
            return tabulate(
                data, record, _runs_of(_drive(step, algorithm.model, data, record, state, options))
            )
        state = _standardised(algorithm.model, data, state)
        return tabulate(data, record, _step_by_step(step, bound, data, record, state, seed))


def _measured_as_usual(data: Annotations) -> bool:
    """Whether labels are classes or numbers on a line, whose errors compiled code can measure."""
    return data.classes is not None or "threshold" in data.label_kind.options


def _threshold(data: Annotations, threshold: object) -> float:
    if threshold is None:
        return math.nan
    if "threshold" not in data.label_kind.options:
        raise DataError(
            f"threshold is for numbers, and this policy reads the labels as {data.kind}."
        )
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise DataError(f"threshold must be a number, not {threshold!r}.")
    return float(threshold)


def _one_label_a_pair(data: Annotations) -> Annotations:
    """Sorted by task, as the market is."""
    _, rows = np.unique(pair_keys(data.task, data.worker), return_index=True)
    if repeated := data.n_labels - len(rows):
        notice(f"A pair is bought once, so the replay leaves out {count(repeated, 'repeat')}.")
    return data.take(rows)


def _offers(data: Annotations, costs: Any, cap: int | None) -> Market:
    prices = 1.0 if costs is None else read_costs(costs)
    if not isinstance(prices, Prices):
        cost = np.full(data.n_labels, prices)
    elif prices.task is None:
        cost = spread_over(prices, data.workers, np.nan)[data.worker]
    else:
        task, worker = (
            prices.task.positions_in(data.tasks),
            prices.worker.positions_in(data.workers),
        )
        by_pair = pd.Series(prices.values, pair_keys(task, worker)).groupby(level=0).last()
        cost = by_pair.reindex(pair_keys(data.task, data.worker)).to_numpy()
    if (unpriced := np.isnan(cost)).any():
        workers = listing(data.workers[np.unique(data.worker[unpriced])])
        raise DataError(f"costs has no price for labels of {workers}. Price every recorded label.")
    return market((data.task, data.worker, cost), data.n_tasks, np.ones(data.n_workers), cap)


def _answers(data: Annotations, whole: Any, truth: Keyed | None) -> np.ndarray:
    """Numbers, task by attribute; or a class index for each task, -1 if nobody chose that class."""
    if data.label.ndim > 1 and not data.attributes:
        raise data.label_kind.cannot("replays, which measure one number or class for each task")
    levels = data.label_kind.levels(data)
    numeric = data.classes is None or levels is not None
    if truth is None and numeric:
        return np.array(whole.tasks["consensus"], float).reshape(data.n_tasks, -1)
    wider, known = read_truths(whole.tasks["consensus"] if truth is None else truth, data, "truth")
    if wider.classes is not None and data.classes is not None:
        own = cells.positions_in(data.classes, wider.classes, cells.class_key)
        known = np.append(levels if numeric else own, np.nan)[
            np.nan_to_num(known, nan=-1).astype(int)
        ]
    return known.reshape(data.n_tasks, -1) if numeric else known


def _first_rows(data: Annotations, start: Any, random: np.random.Generator) -> np.ndarray:
    if start is None or isinstance(start, Integral):
        check_whole("start", start or 0, 0)
        order = random.permutation(data.n_labels)
        return order[pd.Series(order).groupby(data.task[order]).cumcount() < (start or 0)]
    task, worker = read_pairs(start, "start")
    wanted = pair_keys(task.positions_in(data.tasks), worker.positions_in(data.workers))
    rows = pd.Index(pair_keys(data.task, data.worker)).get_indexer(pd.unique(wanted))
    if absent := int((rows < 0).sum()):
        raise DataError(f"start has {count(absent, 'pair')} with no recorded label. Remove them.")
    return np.asarray(rows)


def _begin(
    algorithm: WarmStart,
    data: Annotations,
    record: Record,
    firsts: list[Any],
    money: float,
    seed: int,
) -> RunState:
    slots = max(min(len(firsts[0]) + record.most, data.n_labels), 1)
    sizes = Sizes(data.n_tasks, data.n_workers, slots, beliefs.width(algorithm.model, data))
    runs, belief = [], algorithm.prior_belief(sizes)
    for run, rows in enumerate(firsts):
        by_task = 1.0 * np.bincount(data.task[rows], minlength=data.n_tasks)
        by_worker = 1.0 * np.bincount(data.worker[rows], minlength=data.n_workers)
        unbought = np.bincount(rows, minlength=data.n_labels) == 0
        runs.append(
            RunState(
                belief,
                belief.consensus if record.truth.ndim == 1 else np.zeros(record.truth.shape),
                Tally(unbought, by_task, 0 * by_task, by_worker, 0 * by_worker, money),
                np.pad(rows, (0, slots - len(rows))),
                len(rows),
                len(rows),
                np.full(slots + 1, np.nan),
                by_worker > 0,
                np.zeros(sizes.width),
                np.ones(sizes.width),
                np.random.SeedSequence([seed, run]).generate_state(1, np.uint64)[0],
                -1,
            )
        )
    return _stacked(runs)


def _stacked(runs: list[RunState]) -> RunState:
    stacked: RunState = jax.tree.map(lambda *leaves: np.stack(leaves), *runs)
    return stacked


def _runs_of(runs: RunState) -> list[RunState]:
    return [jax.tree.map(lambda leaf, i=i: leaf[i], runs) for i in range(len(runs.n))]


def _drive(
    step: Buy, model: Model, data: Annotations, record: Record, runs: RunState, options: Options
) -> RunState:
    """Without a scale, units come from the first labels bought, just as in a campaign."""
    state = runs, 0
    while record.label.ndim == 2:
        runs = _standardised(model, data, to_host(state[0]))
        state = runs, state[1]
        if (
            beliefs.has_scale(data)
            or ((runs.n >= beliefs.LABELS_FOR_UNITS) | (runs.reason >= 0)).all()
        ):
            break
        state = repeat(step, record, state, 1, None)[0]
    state, _ = iterate(step, record, state, options, cap=data.n_labels + 2, tolerance=0.5)
    finished: RunState = to_host(state[0])
    return finished


def _standardised(model: Model, data: Annotations, runs: RunState) -> RunState:
    for index, (rows, n) in enumerate(zip(runs.bought, runs.n, strict=True)):
        first = data.take(rows[: min(n, max(beliefs.LABELS_FOR_UNITS, runs.n_start[index]))])
        if units := beliefs.units(first, model.kind, model.observed_range):
            runs.centre[index], runs.step[index], _ = units
    return runs


def _step_by_step(
    first: Buy, bound: beliefs.Bound, data: Annotations, record: Record, runs: RunState, seed: int
) -> list[RunState]:
    """Between compiled steps, the host refits a model or measures a kind's own `distance`."""
    finished, sizes = [], Sizes(data.n_tasks, data.n_workers, 0, 0)
    for run in _runs_of(runs):
        step, turn = first, 0
        while run.reason < 0:
            if (n := run.n) and bound.algorithm is None:
                bought = data.take(run.bought[: run.n])
                fitted = beliefs.provisional(bought, bound.model, seed, None)
                belief = beliefs.of_fit(bound.policy.score, fitted, sizes, seed)
                consensus = belief.consensus
                if record.truth.ndim == 2:
                    consensus = np.column_stack([own.consensus for own in fitted.contents.parts])
                step = Buy(bound.policy, first.batch, None)
                run = run._replace(belief=belief, consensus=consensus)
            (after, turn), _ = repeat(step, record, (_stacked([run]), turn), 1, None)
            (run,) = _runs_of(to_host(after))
            if not _measured_as_usual(data):
                kind, known = data.label_kind, ~np.isnan(record.truth)
                consensus = np.asarray(kind.decode(data, run.consensus.ravel())).reshape(
                    known.shape
                )
                errors = kind.distance(kind.decode(data, record.truth[known]), consensus[known])
                run.errors[n], run.consensus[:] = np.mean(errors), consensus
        finished.append(run)
    return finished
