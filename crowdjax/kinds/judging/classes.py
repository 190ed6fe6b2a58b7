"""Judging classes: each worker's competence and faults, and whether a fit strays from the labels.

Workers are judged against the other workers' consensus, in the same way for every model. The limits
on faults are judgements, which trade missed faults against false flags.
"""

import numpy as np
from scipy.special import expit, gammaln, ndtr, softmax

from crowdjax.core.annotations import Annotations
from crowdjax.core.information import mutual_information
from crowdjax.core.solution import Result, Solution
from crowdjax.core.standing import POOR, PRIOR_LABELS, SURE, Standing, toward_crowd, usual_agreement
from crowdjax.errors import count
from crowdjax.kinds import recoding
from crowdjax.kinds.judging.shared import FEWEST_STRAYS, habits, label_range, others_summer
from crowdjax.metrics import likeliest

# Which bounds the tables at about 1,000 cells a worker, and competence at 5 bits.
_MOST_CLASSES = 32
_ROUNDS = 2  # of Dawid-Skene; a judgement: more cost time, and lean harder on that model
_CASELOAD_TASKS = 10.0  # the crowd's shares of the classes count as this many of a worker's tasks
_GUESSING_ODDS = 1 / 9  # that a worker's labels have nothing to do with the truth, beforehand
# "When a fit strays" in docs/default.md has the evidence for the limits on departure.
_OVERTURNED = 0.05  # of all unanimous tasks; or else half of those of one class


def soft_counts(
    data: Annotations, label: np.ndarray, weights: np.ndarray, task: np.ndarray
) -> np.ndarray:
    """Worker by true class by label, with `weights[task]` as each label's true class."""
    n = weights.shape[1]
    cell = data.worker.astype(np.int64) * n + label
    columns = [np.bincount(cell, weights[task, c], data.n_workers * n) for c in range(n)]
    return np.stack(columns).reshape(n, data.n_workers, n).swapaxes(0, 1)


def judge(result: Result) -> dict[str, np.ndarray]:
    """By worker: `competence` in bits, and `p_chance`, that they do no better than guess."""
    problem, chances = result.problem, np.asarray(result.parts[0].probabilities)
    counts = counts_against_others(problem.data, chances, problem.is_gold)
    return {"competence": _information(counts), "p_chance": _p_chance(counts)}


def fold(label: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge many classes into a few groups, which can only understate what a label tells."""
    if probabilities.shape[1] <= _MOST_CLASSES:
        return label, probabilities
    groups = [probabilities[:, g::_MOST_CLASSES].sum(axis=1) for g in range(_MOST_CLASSES)]
    return label % _MOST_CLASSES, np.stack(groups, axis=1)


def crowd_prior(counts: np.ndarray) -> np.ndarray:
    """A joint table of truth and label for the whole crowd, worth `PRIOR_LABELS` labels."""
    pooled = counts.sum(axis=0) + 1e-3 / counts[0].size
    return np.asarray(PRIOR_LABELS * pooled / pooled.sum())


def _log_confusion(data: Annotations, label: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    fitted = soft_counts(data, label, probabilities, data.task)
    smoothed = fitted + crowd_prior(fitted) + 1 / fitted.shape[-1]
    return np.asarray(np.log(smoothed / smoothed.sum(axis=-1, keepdims=True)))


def log_caseload(data: Annotations, share: np.ndarray) -> np.ndarray:
    """By task: a class's log prior, from its share of the other tasks of the same workers.

    Under one prior for all tasks, a worker who saw only cats would seem always to say "cat".
    """
    own, n = share[data.task], np.bincount(data.worker)
    seen = np.bincount(data.worker, own)[data.worker] - own
    overall = share.mean() + 1e-3 / len(share)
    rate = (seen.clip(0) + _CASELOAD_TASKS * overall) / (n[data.worker] - 1 + _CASELOAD_TASKS)
    size = np.bincount(data.task, minlength=data.n_tasks).clip(1)
    return np.asarray(np.bincount(data.task, np.log(rate), data.n_tasks) / size)


def _reweighed(
    data: Annotations, label: np.ndarray, probabilities: np.ndarray, is_gold: np.ndarray
) -> np.ndarray:
    """The consensus after a step of Dawid-Skene, so that a crude one does not hide good workers."""
    log_confusion = _log_confusion(data, label, probabilities)
    logits = [
        log_caseload(data, share)
        + np.bincount(data.task, log_confusion[data.worker, c, label], data.n_tasks)
        for c, share in enumerate(probabilities.T)
    ]
    return np.where(is_gold[:, None], probabilities, softmax(np.stack(logits, axis=1), axis=1))


def counts_against_others(
    data: Annotations, probabilities: np.ndarray, is_gold: np.ndarray
) -> np.ndarray:
    """Worker by the others' consensus by label. Past `_MOST_CLASSES`, those are groups of them."""
    # From the likeliest classes, as a fit's caution would pass for tasks that workers got wrong.
    leading = likeliest(probabilities)
    label, probabilities = fold(data.label, leading / leading.sum(axis=1, keepdims=True))
    for _ in range(_ROUNDS):
        probabilities = _reweighed(data, label, probabilities, is_gold)
    log_confusion = _log_confusion(data, label, probabilities)
    others = others_summer(data)
    logits = np.empty((data.n_labels, probabilities.shape[1]))
    for c, share in enumerate(probabilities.T):
        logits[:, c] = log_caseload(data, share)[data.task]
        logits[:, c] += others(log_confusion[data.worker, c, label])
    weights = softmax(logits, axis=1)
    gold = is_gold[data.task]
    weights[gold] = probabilities[data.task[gold]]
    weights[~gold & (others(np.ones(data.n_labels)) == 0)] = 0  # nobody to be checked against
    return soft_counts(data, label, weights, np.arange(data.n_labels))


def _information(counts: np.ndarray) -> np.ndarray:
    """Each worker's figure, less what chance shows in so few labels, drawn to the crowd's."""
    n = counts.sum(axis=(1, 2))
    truths = counts.sum(axis=2)
    channel = counts / truths.clip(1e-300)[..., None]
    own = np.log(2) * mutual_information(truths / n.clip(1e-9)[:, None], channel)
    rows, columns = ((counts.sum(axis=axis) >= 0.5).sum(axis=1) for axis in (2, 1))
    cells = (counts >= 0.5).sum(axis=(1, 2))
    own = (own - (cells - rows - columns + 1) / (2 * n.clip(1))).clip(0, np.log(counts.shape[1]))
    spare = (n - 1).clip(0)  # one label can show no relation
    weight = spare / (spare + PRIOR_LABELS * counts.shape[1] / 2)
    return np.asarray(toward_crowd(own, weight) / np.log(2))


def _p_chance(counts: np.ndarray) -> np.ndarray:
    """The probability that a worker's mean recall over the classes is at most that of guessing.

    Either the labels ignore the truth, or each true class has its own row of a confusion matrix.
    The first is weighed apart: an estimate alone would leave a guesser at 50% for ever.
    """

    def log_beta(concentration: np.ndarray) -> np.ndarray:
        return np.asarray(gammaln(concentration).sum(axis=-1) - gammaln(concentration.sum(axis=-1)))

    n = counts.shape[1]
    prior = (1 + n * np.eye(n)) * 2 / n
    evidence = log_beta(counts + prior).sum(axis=-1) - log_beta(prior).sum()
    flat = np.full(n, 2 / n)
    ignoring = log_beta(counts.sum(axis=1) + flat) - log_beta(flat)
    guessing = expit(np.log(_GUESSING_ODDS) + ignoring - evidence)
    total = (counts + prior).sum(axis=-1)
    recall = np.diagonal(counts + prior, axis1=1, axis2=2) / total
    sd = np.sqrt((recall * (1 - recall) / (total + 1)).sum(axis=-1))
    return np.asarray(guessing + (1 - guessing) * ndtr((1 - recall.sum(axis=-1)) / sd))


def flags(result: Result) -> list[str]:
    """Each worker's fault in words."""
    data, classes = result.data, recoding.classes_of(result.data)
    counts = counts_against_others(data, result.probabilities, result.is_gold)
    n, whole = counts.sum(axis=(1, 2)).round(6), counts.shape[1] == len(classes)
    kappa, above, chance = _kappa(counts)
    usual = usual_agreement(np.abs(kappa), n)
    hoped = usual * _variety(counts)
    right = chance + hoped * (1 - chance)
    below = (hoped - kappa) * (1 - chance) * np.sqrt(n / (right * (1 - right)).clip(1e-9))
    mirrored, sure, _ = _kappa(counts[:, :, ::-1])
    ordered = whole and (len(classes) == 2 or recoding.own_numbers(classes) is not None)
    reverse = ordered & (sure > SURE) & (mirrored > np.maximum(2 * kappa, usual * POOR))
    mistakes = _mistakes(result, counts) if whole else ()
    return Standing(n, kappa, hoped, above, below).reasons(data, habits(data), reverse, *mistakes)


def _variety(counts: np.ndarray) -> np.ndarray:
    """The share of the crowd's kappa that is left on each worker's own mix of classes."""
    pooled = counts.sum(axis=0, keepdims=True) + 1e-9
    expected = counts.sum(axis=2, keepdims=True) * pooled / pooled.sum(axis=2, keepdims=True)
    whole = _kappa(pooled)[0]
    return np.asarray((_kappa(expected)[0] / whole).clip(0, 1) if whole > 1e-6 else 1.0)


def _kappa(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cohen's kappa for each table, its standard errors above 0, and the agreement by chance."""
    n = counts.sum(axis=(1, 2)).clip(1e-9)
    rows, columns = (counts.sum(axis=axis) / n[:, None] for axis in (2, 1))
    chance = (rows * columns).sum(axis=1)
    excess = np.trace(counts, axis1=1, axis2=2) / n - chance
    variance = chance + chance**2 - (rows * columns * (rows + columns)).sum(axis=1)
    return excess / (1 - chance).clip(1e-6), excess * np.sqrt(n / variance.clip(1e-6)), chance


def _mistakes(result: Result, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Who mostly gives one wrong class for another: for that one in particular, or more widely."""
    data, size = result.data, counts.sum(axis=2, keepdims=True).clip(1e-9)
    # Where a worker's tasks are all of one class, the others say another only by their own slips.
    leading = likeliest(result.probabilities)
    borne_out = soft_counts(data, data.label, leading, data.task) >= counts / 2
    share, pooled = counts / size, counts.sum(axis=0)
    crowd = pooled / pooled.sum(axis=1, keepdims=True).clip(1e-9)
    surprise = (share - crowd) * 2 * np.sqrt(size)  # a share's standard deviation is at most 1/2
    notable = (share > np.maximum(0.5, crowd + 0.25)) & ~np.eye(len(crowd), dtype=bool)
    surprise = np.where(notable & borne_out, surprise, 0).reshape(len(counts), -1)
    swap, lean = (np.full(data.n_workers, "", dtype=object) for _ in range(2))
    for i in np.flatnonzero(surprise.max(axis=1) > SURE):
        real, said = divmod(int(surprise[i].argmax()), len(crowd))
        rest = np.delete(counts[i], real, axis=0)
        particular = share[i, real, said] > rest[:, said].sum() / max(rest.sum(), 1e-9) + 0.25
        wrong, right = (data.label_kind.spell(data, label) for label in (said, real))
        (swap if particular else lean)[i] = f"mostly says {wrong} where others say {right}"
    return swap, lean


def overturned(part: Solution) -> str | None:
    """Words, if a fit of classes overturns unanimous tasks wholesale."""
    problem, probabilities = part.problem, part.posterior.probabilities
    assert probabilities is not None
    low, high, shared = label_range(part, problem.data.label.astype(float))
    tasks = np.flatnonzero(shared & (low == high))
    said, gold = low[tasks].astype(int), problem.is_gold[tasks]
    lost = ~likeliest(probabilities[tasks])[np.arange(len(tasks)), said]
    if lost[gold].sum() > gold.sum() / 2:  # gold bears it out
        return None
    said, lost = said[~gold], lost[~gold]
    by_class = np.bincount(said, lost)
    whole_class = ((by_class >= FEWEST_STRAYS) & (by_class > np.bincount(said) / 2)).any()
    if lost.sum() < FEWEST_STRAYS or not (whole_class or lost.mean() > _OVERTURNED):
        return None
    return f"overturns {lost.sum():,} of the {count(len(lost), 'task')} on which all workers agree"
