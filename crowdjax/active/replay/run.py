"""`replay`: a policy run against recorded labels."""

import math
from dataclasses import replace
from numbers import Integral, Real

import jax
import numpy as np
import pandas as pd

from crowdjax.active import beliefs
from crowdjax.active.costs import Costs, check_amount, pair_costs, pair_keys, read_pairs
from crowdjax.active.policies import named
from crowdjax.active.policies.market import market
from crowdjax.active.policies.named import Policy
from crowdjax.active.replay.buying import Record
from crowdjax.active.replay.driving import Replayer, is_known
from crowdjax.active.replay.outcome import NO_TRUTH, Replay, tabulate
from crowdjax.active.replay.refitting import Refitter
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import Options, check_whole
from crowdjax.core.protocols.score import Score
from crowdjax.errors import DataError, count, notice
from crowdjax.fitting.choosing import choose
from crowdjax.fitting.consensus import fit
from crowdjax.io import cells
from crowdjax.io.keyed import Keyed
from crowdjax.io.reading import Expected, read
from crowdjax.io.tables import Source
from crowdjax.kinds import history, recoding
from crowdjax.kinds.truths import ALL_GOLD, read_truths, with_file_gold
from crowdjax.models import catalogue
from crowdjax.models.catalogue import ModelLike


def replay(
    data: Annotations | Source,
    policy: str | Policy | Score = "auto",
    *,
    truth: Keyed | None = None,
    gold: Keyed | None = None,
    budget: float | None = None,
    runs: int = 1,
    seed: int = 0,
    start: int | Source | None = None,
    batch: int | None = None,
    costs: Costs | None = None,
    max_per_worker: int | None = None,
    model: ModelLike = "auto",
    threshold: float | None = None,
    top: int | None = None,
    progress: bool = True,
) -> Replay:
    """Let a policy buy recorded labels, and measure its error against the labels spent.

    Only recorded pairs are on offer, and the policy sees a label only once it has bought it.

    Args:
        data: what `read` returned, or a path or DataFrame for it to read.
        policy: a name, a policy from `crowdjax.active`, or a `Score`.
        truth: known truths by task. Without them, the consensus of all the labels stands in, so the
            result measures disagreement with that and not error.
        gold: truths that the policy may know, as for `Campaign`. Those tasks are not scored.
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
        top: for items, find this many of the best, and make the error the share of those found
            that do not belong there. Otherwise it is the share of pairs in the wrong order.
        progress: whether a long replay shows a bar when standard error is a terminal.

    Returns:
        Each run's purchases and errors.

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("one-coin", n_tasks=40, n_workers=8, labels_per_task=6)
        >>> cj.replay(crowd.data, "fixed-k", truth=crowd.truth).stops.labels.tolist()
        [200]
    """
    for name, value in (
        ("runs", runs),
        ("batch", batch),
        ("max_per_worker", max_per_worker),
        ("top", top),
    ):
        check_whole(name, 1 if value is None and name != "runs" else value, 1)
    options = Options(seed=seed, progress=progress)
    rules, chosen = named.policy(policy), catalogue.resolve(model)
    if not isinstance(data, Annotations):
        data = read(Expected(rules.score.kind or (chosen.kind if chosen else None), data))
    if top is not None and "ranks" not in data.label_kind.shows:
        raise DataError(f"top is for comparisons and rankings, and these labels are {data.kind}.")
    if {"ranks", "lists", "answers"} & {*data.label_kind.shows}:
        _threshold(data, threshold)
        money = None if budget is None else check_amount("budget", budget)
        terms = Refitter(data, rules, chosen, None, money, costs, max_per_worker, top)
        return _refitted(terms, truth, gold, start, runs, batch, seed)
    bound = beliefs.bind(rules, data.kind, chosen, attributes=bool(data.attributes))
    rules, chosen = bound.policy, bound.model or choose(data).model
    bound = beliefs.Bound(rules.unpriced() if costs is None else rules, chosen, bound.algorithm)
    data, known = with_file_gold(bound.labels(data), gold)
    data = _one_label_a_pair(recoding.with_rival_class(data) if known is None else data)
    answers = _answers(data, truth, model, seed)
    if known is not None:
        answers[is_known(known)] = np.nan
        if np.isnan(answers).all():
            raise DataError(ALL_GOLD)
    if truth is None:
        notice(NO_TRUTH)
    money = math.inf if budget is None else check_amount("budget", budget)
    most, money = (money, math.inf) if costs is None else (math.inf, money)
    pairs = data.task, data.worker, pair_costs(data, 1.0 if costs is None else costs)
    record = Record(
        market(pairs, data.n_tasks, np.ones(data.n_workers), max_per_worker or math.inf),
        beliefs.label_array(chosen, data),
        data.time,
        answers,
        data.label_kind.levels(data),
        int(min(data.n_labels, most)),
        _threshold(data, threshold),
        bound.policy.traced(),
        bound.known(data, known)[1],
    )
    starts = [_first_rows(data, start, [seed, run]) for run in range(runs)]
    with jax.enable_x64(True):
        last = Replayer(bound, data, record, options, known).run(starts, money, batch)
    return tabulate(data, record, last, truth is not None)


def _refitted(
    terms: Refitter,
    truth: Keyed | None,
    gold: Keyed | None,
    start: int | Source | None,
    runs: int,
    batch: int | None,
    seed: int,
) -> Replay:
    """`replay`, for tags, structured labels and items."""
    data, known, given, own = replace(terms.data, gold=None), None, truth, terms.data.gold
    if data.label_kind.by_task:
        data = _one_label_a_pair(recoding.with_rival_class(data))
    elif not isinstance(start, Integral | None):
        raise DataError("For items, start is a number: about how many labels each begins with.")
    if given is None:
        given = fit(data, terms.model or "auto", seed=seed).tasks["consensus"]
        notice(NO_TRUTH)
    data, answers = read_truths(given, data, "truth")
    wider, known = with_file_gold(replace(data, gold=own), gold)
    if known is not None:
        if wider.classes is not None:
            answers = np.asarray(history.recoded((data, answers), wider.classes)[1])
        data, answers[is_known(known)] = wider, np.nan
    if np.isnan(answers).all():
        raise DataError(ALL_GOLD)
    starts = [_first_rows(data, start, [seed, run]) for run in range(runs)]
    found = replace(terms, data=data, gold=known).run(answers, starts, batch, seed)
    return replace(found, has_truth=truth is not None)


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


def _answers(data: Annotations, truth: Keyed | None, model: ModelLike, seed: int) -> np.ndarray:
    """The truths, or else the model's consensus of all the labels.

    Returns:
        Numbers, task by attribute; or a class index for each task, -1 if nobody chose that class.
    """
    if data.label.ndim > 1 and not data.attributes:
        raise data.label_kind.cannot("replays, which measure one number or class for each task")
    levels = data.label_kind.levels(data)
    numeric = data.classes is None or levels is not None
    given = fit(data, model, seed=seed).tasks["consensus"] if truth is None else truth
    if truth is None and numeric:
        return np.array(given, float).reshape(data.n_tasks, -1)
    wider, known = read_truths(given, data, "truth")
    if wider.classes is not None and data.classes is not None:
        own = cells.positions_in(data.classes, wider.classes, cells.class_key)
        meanings = np.append(own if levels is None else levels, np.nan)
        known = meanings[np.nan_to_num(known, nan=-1).astype(int)]
    return known.reshape(data.n_tasks, -1) if numeric else known


def _first_rows(data: Annotations, start: int | Source | None, seed: list[int]) -> np.ndarray:
    if start is None or isinstance(start, int | Integral):
        check_whole("start", start or 0, 0)
        order = np.random.default_rng(seed).permutation(data.n_labels)
        if not data.label_kind.by_task:
            each = data.n_labels * data.n_tasks / data.task_counts.sum()  # to give each item one
            return order[: round(each * int(start or 0))]
        return order[pd.Series(order).groupby(data.task[order]).cumcount() < (start or 0)]
    task, worker = read_pairs(start, "start")
    wanted = pair_keys(task.positions_in(data.tasks), worker.positions_in(data.workers))
    rows = pd.Index(pair_keys(data.task, data.worker)).get_indexer(pd.unique(wanted))
    if absent := int((rows < 0).sum()):
        raise DataError(f"start has {count(absent, 'pair')} with no recorded label. Remove them.")
    return np.asarray(rows)
