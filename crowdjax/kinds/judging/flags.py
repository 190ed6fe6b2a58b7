"""What is the matter with a worker's numbers or classes, in words.

Each reason is judged from the labels, against the other workers', so it means the same under every
model. The limits are judgements, which trade missed faults against false flags.
"""

from dataclasses import replace

import numpy as np

from crowdjax.core.annotations import Annotations
from crowdjax.core.posterior import likeliest
from crowdjax.core.solution import Result
from crowdjax.core.standing import POOR, SURE, Standing, usual_agreement
from crowdjax.kinds import recoding
from crowdjax.kinds.judging import confusion
from crowdjax.kinds.judging.competence import Panel, normal_scores
from crowdjax.wording import number

_NOTABLE_BIAS = 0.4  # standard deviations of the labels
_NEARLY_ALWAYS = 0.9  # of a worker's labels
_CLOSEST = 0.999  # a correlation of 1 would be infinitely sure


def _habits(data: Annotations) -> np.ndarray:
    """Who keeps to one answer, on tasks where the others do not."""
    values, code = np.unique(data.label, return_inverse=True)
    width, worker, task = len(values), data.worker, data.task.astype(np.int64)
    cells, times = np.unique(worker.astype(np.int64) * width + code, return_counts=True)
    favourite, order = np.zeros(data.n_workers, int), np.argsort(times, kind="stable")
    favourite[cells[order] // width] = cells[order] % width  # the commonest is written last
    kept = code == favourite[worker]
    given, wanted = np.sort(task * width + code), task * width + favourite[worker]
    alike = np.searchsorted(given, wanted, "right") - np.searchsorted(given, wanted) - kept
    overall = (np.bincount(code) / len(code))[favourite[worker]]
    chance = (alike + overall) / np.bincount(task)[task]  # that another worker would say the same

    def total(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(worker, weights, data.n_workers)

    n, own, expected = total(None), total(kept), total(chance)
    always = (own == n) & (total(np.log(chance)) < np.log(1e-3))
    excess = np.maximum(0.2 * n, SURE * np.sqrt(total(chance * (1 - chance))))
    nearly = (own >= _NEARLY_ALWAYS * n) & (own < n) & (own - expected > excess)
    words = np.full(data.n_workers, "", dtype=object)
    for i in np.flatnonzero(always | nearly):
        answer = data.label_kind.spell(data, values[favourite[i]])
        words[i] = f"{'' if always[i] else 'nearly '}always {answer}"
    return words


def of_numbers(result: Result) -> list[str]:
    """For numbers or levels of one attribute."""
    data = replace(result.data, label=result.problem.numbers(result.data.label))
    panel = Panel(data, result.is_gold)
    consensus = result.kind.numeric(result)["consensus"].to_numpy(float)[data.task]
    consensus = np.where(np.isfinite(consensus), consensus, np.median(data.label))
    # The consensus says whom to believe, but is not the yardstick: a worker's own label is in it.
    y, start = normal_scores(data.label), normal_scores(consensus)
    correlation, others, own, n = panel.correlator(y), panel.others, panel.own, panel.n
    belief = (own * correlation(start).clip(-_CLOSEST, _CLOSEST) + (1 - own) * 0.5)[data.worker]
    centred = y - (own * panel.mean(y))[data.worker]
    reference = others(belief * np.abs(belief) * centred) / (others(belief**2).clip(0) + 0.1)
    r = correlation(np.where(panel.gold, start, reference)).clip(-_CLOSEST, _CLOSEST)
    usual, root = usual_agreement(np.abs(r), n), np.sqrt((n - 3).clip(0))
    # Tasks that are much alike leave little to correlate with (Thorndike's range restriction).
    width = (panel.moments(start)[1] * n / (n - 1).clip(1)).clip(0, 1)
    hoped = usual * np.sqrt(width / (1 - usual**2 * (1 - width)))
    above, below = np.arctanh(r) * root, (np.arctanh(hoped) - np.arctanh(r)) * root
    standing, reverse = Standing(n, r, hoped, above, below), (above < -SURE) & (r < -usual * POOR)
    lean = np.where(standing.noisy, "", _biases(data, consensus, panel))
    return standing.reasons(data, _habits(result.data), reverse, lean=lean)


def _biases(data: Annotations, consensus: np.ndarray, panel: Panel) -> np.ndarray:
    """Who rates well above, or well below, the consensus, and stands out from the others for it."""
    low, high = np.quantile(data.label, [0.05, 0.95])
    gap = (data.label - consensus).clip(low - high, high - low)  # so that no wild label dominates
    (offset, variance), n = panel.moments(gap), panel.n
    bias = offset - (np.median(offset[n > 0]) if n.any() else 0.0)
    error = np.sqrt(variance / (n - 3).clip(1))
    least = np.maximum(_NOTABLE_BIAS * data.label.clip(low, high).std(), SURE * error)
    least = np.maximum(least, SURE * np.median(np.abs(bias[n > 0])) if n.any() else 0.0)
    unit = " levels" * (data.classes is not None and recoding.own_numbers(data.classes) is None)
    words = np.full(data.n_workers, "", dtype=object)
    for i in np.flatnonzero(np.minimum(np.abs(bias), offset * np.sign(bias)) > least):
        side = "higher" if bias[i] > 0 else "lower"
        words[i] = f"rates about {number(abs(bias[i]), 2)}{unit} {side} than most"
    return words


def of_classes(result: Result) -> list[str]:
    """For classes with no order."""
    data, classes = result.data, recoding.classes_of(result.data)
    counts = confusion.counts_against_others(data, result.probabilities, result.is_gold)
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
    return Standing(n, kappa, hoped, above, below).reasons(data, _habits(data), reverse, *mistakes)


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
    borne_out = confusion.soft_counts(data, data.label, leading, data.task) >= counts / 2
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
