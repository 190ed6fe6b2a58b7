"""`replay`: a policy run against recorded labels."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
import pandas as pd

from crowdjax.active import costs as terms
from crowdjax.active import fits
from crowdjax.active.policies import named as policies
from crowdjax.active.policies.named import Policy
from crowdjax.active.replay.buying import Buy, Record, Run
from crowdjax.active.replay.market import Market, Tally, market
from crowdjax.active.replay.outcome import Replay, tabulate
from crowdjax.active.scores.base import Sizes
from crowdjax.active.scores.cautious import Cautious
from crowdjax.active.scores.derived import Information, derive
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import Options, check_whole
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

_REFITS = 1000  # at most, by default
_MODEL_REFITS = 20


def replay(
    data: Annotations | Source,
    policy: str | Policy = "auto",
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
        policy: a name, or a policy from `crowdjax.active`.
        truth: known truths by task. Without them, the consensus of all the labels stands in.
        budget: how many labels a run may buy beyond `start`; or how much money, given `costs`.
        runs: how many, each with random choices of its own.
        start: labels to begin with: so many at random for each task, or a frame of task and worker.
        batch: labels bought between refits. By default 1 for each 1,000 recorded.
        costs, max_per_worker: as for `Campaign`.
        model: for the policy `information`, for Kara's, and for the stand-in for `truth`.
        threshold: for numbers, make the error the share of tasks on the wrong side of this.

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("one-coin", n_tasks=40, n_workers=8, labels_per_task=6)
        >>> cj.replay(crowd.data, "fixed-k", truth=crowd.truth).stops.labels.tolist()
        [200]
    """
    for name, value in (("runs", runs), ("batch", batch), ("max_per_worker", max_per_worker)):
        check_whole(name, 1 if value is None and name != "runs" else value, 1)
    options = Options(seed=seed, progress=progress)
    rules, chosen = policies.policy(policy), catalogue.resolve(model)
    if not isinstance(data, Annotations):
        data = read(expecting(rules.score._kind or (chosen.kind if chosen else None), data))
    informed = rules.score if isinstance(rules.score, Information) else None
    if informed:
        chosen = chosen or choose(data).model
        data = recoding.as_kind(data, chosen.kind, chosen.name)
    rules, data = (replace(rules, score=Cautious()) if informed else rules).bind(data, chosen)
    rules = rules if costs is not None else rules._unpriced()
    data = _one_label_a_pair(recoding.with_rival_class(data))
    offers = _offers(data, costs, max_per_worker)
    money = math.inf if budget is None else terms.check_amount("budget", budget)
    most = int(min(data.n_labels, money if costs is None else math.inf))
    cut = _threshold(data, threshold)
    answers = _answers(data, fit(data, model, seed=seed) if truth is None else None, truth)
    labels = fits.labels_for(rules.score, data)
    record = Record(offers, labels, data.time, answers, None, most, cut, rules._dialled())
    record = _as_classes(record, data) if rules.score._kind == "categorical" else record
    firsts = [_first_rows(data, start, np.random.default_rng([seed, run])) for run in range(runs)]
    state = _begin(rules, data, record, firsts, math.inf if costs is None else money, seed)
    with jax.enable_x64(True):
        if informed:
            step = Buy(rules, batch or -(-most // _MODEL_REFITS) or 1)
            return _informed(step, informed, chosen, data, record, state, options)
        step = Buy(rules, batch or -(-data.n_labels // _REFITS))
        return tabulate(data, record, _runs_of(_drive(step, data, record, state, options)))


def _threshold(data: Annotations, threshold: Any) -> float:
    if threshold is None:
        return math.nan
    if data.kind == "categorical":
        raise DataError("threshold is for numbers, and this policy reads the labels as classes.")
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise DataError(f"threshold must be a number, not {threshold!r}.")
    return float(threshold)


def _as_classes(record: Record, data: Annotations) -> Record:
    """Ordinal levels that a score takes as classes are still measured as numbers."""
    if data.kind != "ordinal" or data.classes is None:
        return record
    return record._replace(label=data.label, levels=recoding.level_numbers(data.classes))


def _one_label_a_pair(data: Annotations) -> Annotations:
    """Sorted by task, as the market is."""
    _, rows = np.unique(terms.pair_keys(data.task, data.worker), return_index=True)
    if repeated := data.n_labels - len(rows):
        notice(f"A pair is bought once, so the replay leaves out {count(repeated, 'repeat')}.")
    return recoding.take(data, rows)


def _offers(data: Annotations, costs: Any, cap: int | None) -> Market:
    prices = 1.0 if costs is None else terms.read_costs(costs)
    if not isinstance(prices, terms.Prices):
        cost = np.full(data.n_labels, prices)
    elif prices.task is None:
        cost = terms.spread_over(prices, data.workers, np.nan)[data.worker]
    else:
        task, worker = (
            prices.task.positions_in(data.tasks),
            prices.worker.positions_in(data.workers),
        )
        by_pair = pd.Series(prices.values, terms.pair_keys(task, worker)).groupby(level=0).last()
        cost = by_pair.reindex(terms.pair_keys(data.task, data.worker)).to_numpy()
    if (unpriced := np.isnan(cost)).any():
        workers = listing(data.workers[np.unique(data.worker[unpriced])])
        raise DataError(f"costs has no price for labels of {workers}. Price every recorded label.")
    return market((data.task, data.worker, cost), data.n_tasks, np.ones(data.n_workers), cap)


def _answers(data: Annotations, whole: Any, truth: Keyed | None) -> np.ndarray:
    """Task by attribute: numbers, or class indices with -1 for a class that nobody chose."""
    if truth is None and data.kind != "categorical":
        return np.array(whole.tasks["consensus"], float).reshape(data.n_tasks, -1)
    wider, known = read_truths(whole.tasks["consensus"] if truth is None else truth, data, "truth")
    if wider.classes is not None and data.classes is not None:
        values = cells.positions_in(data.classes, wider.classes, cells.class_key)
        values = recoding.level_numbers(data.classes) if data.kind == "ordinal" else values
        known = np.append(values, np.nan)[np.nan_to_num(known, nan=-1).astype(int)]
    return known.reshape(data.n_tasks, -1)


def _first_rows(data: Annotations, start: Any, random: np.random.Generator) -> np.ndarray:
    if start is None or isinstance(start, Integral):
        check_whole("start", start or 0, 0)
        order = random.permutation(data.n_labels)
        return order[pd.Series(order).groupby(data.task[order]).cumcount() < (start or 0)]
    task, worker = terms.read_pairs(start, "start")
    wanted = terms.pair_keys(task.positions_in(data.tasks), worker.positions_in(data.workers))
    rows = pd.Index(terms.pair_keys(data.task, data.worker)).get_indexer(pd.unique(wanted))
    if absent := int((rows < 0).sum()):
        raise DataError(f"start has {count(absent, 'pair')} with no recorded label. Remove them.")
    return np.asarray(rows)


def _begin(
    rules: Policy, data: Annotations, record: Record, firsts: list[Any], money: float, seed: int
) -> Run:
    slots = max(min(len(firsts[0]) + record.most, data.n_labels), 1)
    sizes = Sizes(data.n_tasks, data.n_workers, slots, fits.width_for(rules.score, data))
    runs = []
    for run, rows in enumerate(firsts):
        by_task = 1.0 * np.bincount(data.task[rows], minlength=data.n_tasks)
        by_worker = 1.0 * np.bincount(data.worker[rows], minlength=data.n_workers)
        unbought = np.bincount(rows, minlength=data.n_labels) == 0
        runs.append(
            Run(
                rules.score._start(sizes),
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


def _stacked(runs: list[Run]) -> Run:
    stacked: Run = jax.tree.map(lambda *leaves: np.stack(leaves), *runs)
    return stacked


def _runs_of(runs: Run) -> list[Run]:
    return [jax.tree.map(lambda leaf, i=i: leaf[i], runs) for i in range(len(runs.n))]


def _drive(step: Buy, data: Annotations, record: Record, runs: Run, options: Options) -> Run:
    """Without a scale, units come from the first labels bought, just as in a campaign."""
    state = runs, 0
    while record.label.ndim == 2:
        runs = _standardised(step.policy, data, to_host(state[0]))
        state = runs, state[1]
        if fits.has_scale(data) or ((runs.n >= fits.LABELS_FOR_UNITS) | (runs.reason >= 0)).all():
            break
        state = repeat(step, record, state, 1, None)[0]
    state, _ = iterate(step, record, state, options, cap=data.n_labels + 2, tolerance=0.5)
    finished: Run = to_host(state[0])
    return finished


def _standardised(rules: Policy, data: Annotations, runs: Run) -> Run:
    for index, (rows, n) in enumerate(zip(runs.bought, runs.n, strict=True)):
        first = recoding.take(data, rows[: min(n, max(fits.LABELS_FOR_UNITS, runs.n_start[index]))])
        runs.centre[index], runs.step[index], _ = fits.units(first, rules.score.observed_range)
    return runs


def _informed(
    step: Buy,
    score: Information,
    model: Any,
    data: Annotations,
    record: Record,
    runs: Run,
    options: Options,
) -> Replay:
    """A program sees exact shapes, so the host refits it between compiled steps."""
    finished, sizes = [], Sizes(data.n_tasks, data.n_workers, 0, 0)
    for run in _runs_of(runs):
        turn = 0
        while run.reason < 0:
            now, shown = step, record
            if run.n:
                fitted = fits.provisional(
                    recoding.take(data, run.bought[: run.n]), model, options.seed
                )
                derived, belief = derive(score, fitted, sizes, options.seed)
                now = Buy(replace(step.policy, score=derived), step.batch, refit=False)
                run = run._replace(belief=belief, centre=0 * run.centre, step=run.step**0)
                shown = _as_classes(record, data) if derived._kind == "categorical" else record
            (after, turn), _ = repeat(now, shown, (_stacked([run]), turn), 1, None)
            (run,) = _runs_of(to_host(after))
        finished.append(run)
    return tabulate(data, shown, finished)
