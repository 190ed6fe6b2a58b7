"""What is the matter with a worker, in words.

Each reason is judged from the labels, against the other workers', so it means the same under every
model. A fault must be both large and beyond doubt: among hundreds of workers, chance alone makes
some look odd.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.core.posterior import likeliest
from crowdjax.kinds import recoding
from crowdjax.results import confusion, views
from crowdjax.results.competence import Panel, normal_scores
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief, number

TOO_FEW = "too few labels to tell"
UNSHARED = "shares too few tasks with others to tell"
UNDECIDED = (TOO_FEW, UNSHARED)
"""The reasons that are no fault."""

_FEWEST = 5  # labels that can be compared
_SURE, _LIKELY = 3.0, 1.64  # standard errors
_POOR = 1 / 3  # of the usual worker's agreement, to be a guesser; of their bits, to be noisy
_SLIGHT = 0.25  # the usual agreement counts as at least this, or a crowd of guessers would pass
_NOTABLE_BIAS = 0.4  # standard deviations of the labels
_NEARLY_ALWAYS = 0.9
_CLOSEST = 0.999  # a correlation of 1 would be infinitely sure


class _Standing(NamedTuple):
    """By worker: agreement with the others (0 by chance, 1 at best), and how sure that is."""

    n: np.ndarray  # labels that could be compared
    agreement: np.ndarray
    usual: np.ndarray  # what the usual worker would reach on this worker's tasks
    above_chance: np.ndarray  # in standard errors
    below_usual: np.ndarray  # likewise
    reverse: np.ndarray

    @property
    def guessing(self) -> np.ndarray:
        return np.asarray(self.agreement < _POOR * self.usual)

    @property
    def noisy(self) -> np.ndarray:
        """Taken as a correlation r, agreement carries -log(1 - r²) / 2 of information."""
        return np.asarray(self.agreement < np.sqrt(1 - (1 - self.usual**2) ** _POOR))


def flag_workers(fit: Fit) -> pd.Series:
    """For each worker, a reason to doubt them in words, or the empty string.

    Example:
        >>> import crowdjax as cj, pandas as pd
        >>> given = {"ann": range(20), "bo": range(20), "cy": range(20, 0, -1), "di": [0] * 20}
        >>> labels = pd.DataFrame(given).reset_index(names="task")
        >>> fit = cj.fit(labels.melt("task", var_name="worker", value_name="label"), "mean")
        >>> flag_workers(fit).to_dict()
        {'ann': '', 'bo': '', 'cy': 'answers in reverse', 'di': 'always 0'}
    """
    if fit.data.kind == "categorical":
        reasons = _of_classes(fit)
    else:
        each = [_of_numbers(views.numbers(fit, name)) for name in views.attributes(fit)]
        names = fit.data.attributes
        reasons = [_joined(row, names) for row in zip(*each, strict=True)] if names else each[0]
    if "drifted" in fit._workers:
        for i in np.flatnonzero(fit._workers["drifted"]):
            faults = [] if reasons[i] in ("", *UNDECIDED) else [reasons[i]]
            reasons[i] = "; ".join([*faults, "got worse over time"])
    return pd.Series(reasons, fit.data.workers, name="flag", dtype=str)


def is_fault(flags: pd.Series) -> np.ndarray:
    """Which of `flag_workers`' reasons are more than a want of labels."""
    return np.asarray(~flags.isin(["", *UNDECIDED]))


def _joined(reasons: tuple[str, ...], attributes: tuple[str, ...]) -> str:
    """One worker's reasons, each with the attributes that it holds for."""
    faults: dict[str, list[str]] = {}
    for reason, attribute in zip(reasons, attributes, strict=True):
        if reason not in ("", *UNDECIDED):
            faults.setdefault(reason, []).append(brief(attribute, 30))
    if not faults:
        return "" if "" in reasons else reasons[0]
    return "; ".join(
        reason if len(names) == len(attributes) else f"{reason} ({', '.join(names)})"
        for reason, names in faults.items()
    )


def _choose(
    data: Annotations, standing: _Standing, habit: np.ndarray, swap: np.ndarray, lean: np.ndarray
) -> list[str]:
    """The first reason that holds. `habit`, `swap` and `lean` are words, or empty."""
    n_labels = np.bincount(data.worker, minlength=data.n_workers)
    worse, above_chance = standing.below_usual > _SURE, standing.above_chance
    rules = [
        (n_labels < _FEWEST, TOO_FEW),
        (habit != "", habit),
        (standing.n < _FEWEST, UNSHARED),
        (standing.reverse, "answers in reverse"),
        (swap != "", swap),
        (worse & standing.guessing & (above_chance < _SURE), "no better than guessing"),
        (lean != "", lean),
        (worse & standing.guessing, "little better than guessing"),
        (worse & standing.noisy, "much noisier than most"),
        (above_chance < _LIKELY, TOO_FEW),
    ]
    words = [np.asarray(reason, dtype=object) for _, reason in rules]
    return list(np.select([holds for holds, _ in rules], words, ""))


def _usual(agreement: np.ndarray, n: np.ndarray) -> float:
    """The median worker's agreement; one with few labels counts for less."""
    if not n.any():
        return _SLIGHT
    median = np.quantile(agreement, 0.5, weights=n.clip(0, 50), method="inverted_cdf")
    return float(np.clip(median, _SLIGHT, 0.95))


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
    excess = np.maximum(0.2 * n, _SURE * np.sqrt(total(chance * (1 - chance))))
    nearly = (own >= _NEARLY_ALWAYS * n) & (own < n) & (own - expected > excess)
    words = np.full(data.n_workers, "", dtype=object)
    for i in np.flatnonzero(always | nearly):
        words[i] = f"{'' if always[i] else 'nearly '}always {spell(data, values[favourite[i]])}"
    return words


def spell(data: Annotations, label: float) -> str:
    """A label as the user wrote it; it is a position in the classes, or else a number."""
    if data.classes is None:
        return number(label, 6)
    if data.label.dtype.kind == "f":  # a level, as its number
        label = int(np.searchsorted(recoding.level_numbers(data.classes), label))
    return brief(data.classes[int(label)], 30)


def _of_numbers(view: views.Numbers) -> list[str]:
    data, panel = view.data, Panel(view.data, view.tasks["gold"].to_numpy())
    consensus = view.tasks["consensus"].to_numpy(float)[data.task]
    consensus = np.where(np.isfinite(consensus), consensus, np.median(data.label))
    # The consensus says whom to believe, but is not the yardstick: a worker's own label is in it.
    y, start = normal_scores(data.label), normal_scores(consensus)
    correlation, others, own, n = panel.correlator(y), panel.others, panel.own, panel.n
    belief = (own * correlation(start).clip(-_CLOSEST, _CLOSEST) + (1 - own) * 0.5)[data.worker]
    centred = y - (own * panel.mean(y))[data.worker]
    reference = others(belief * np.abs(belief) * centred) / (others(belief**2).clip(0) + 0.1)
    r = correlation(np.where(panel.gold, start, reference)).clip(-_CLOSEST, _CLOSEST)
    usual, root = _usual(np.abs(r), n), np.sqrt((n - 3).clip(0))
    # Tasks that are much alike leave little to correlate with (Thorndike's range restriction).
    width = (panel.moments(start)[1] * n / (n - 1).clip(1)).clip(0, 1)
    hoped = usual * np.sqrt(width / (1 - usual**2 * (1 - width)))
    above, below = np.arctanh(r) * root, (np.arctanh(hoped) - np.arctanh(r)) * root
    standing = _Standing(n, r, hoped, above, below, (above < -_SURE) & (r < -usual * _POOR))

    lean = np.where(standing.noisy, "", _biases(data, consensus, panel))
    return _choose(data, standing, _habits(data), np.full(data.n_workers, ""), lean)


def _biases(data: Annotations, consensus: np.ndarray, panel: Panel) -> np.ndarray:
    """Who rates well above, or well below, the consensus, and stands out from the others for it."""
    low, high = np.quantile(data.label, [0.05, 0.95])
    gap = (data.label - consensus).clip(low - high, high - low)  # so that no wild label dominates
    (offset, variance), n = panel.moments(gap), panel.n
    bias = offset - (np.median(offset[n > 0]) if n.any() else 0.0)
    error = np.sqrt(variance / (n - 3).clip(1))
    least = np.maximum(_NOTABLE_BIAS * data.label.clip(low, high).std(), _SURE * error)
    least = np.maximum(least, _SURE * np.median(np.abs(bias[n > 0])) if n.any() else 0.0)
    unit = (
        "" if data.classes is None or recoding.own_numbers(data.classes) is not None else " levels"
    )
    words = np.full(data.n_workers, "", dtype=object)
    for i in np.flatnonzero(np.minimum(np.abs(bias), offset * np.sign(bias)) > least):
        side = "higher" if bias[i] > 0 else "lower"
        words[i] = f"rates about {number(abs(bias[i]), 2)}{unit} {side} than most"
    return words


def _of_classes(fit: Fit) -> list[str]:
    data, classes = fit.data, fit.data.classes
    assert classes is not None
    counts = confusion.counts_against_others(
        data, np.asarray(fit._probabilities), views.is_gold(fit)
    )
    n, whole = counts.sum(axis=(1, 2)).round(6), counts.shape[1] == len(classes)
    kappa, above, chance = _kappa(counts)
    usual = _usual(np.abs(kappa), n)
    hoped = usual * _variety(counts)
    right = chance + hoped * (1 - chance)
    below = (hoped - kappa) * (1 - chance) * np.sqrt(n / (right * (1 - right)).clip(1e-9))
    mirrored, sure, _ = _kappa(counts[:, :, ::-1])
    ordered = whole and (len(classes) == 2 or recoding.own_numbers(classes) is not None)
    reverse = ordered & (sure > _SURE) & (mirrored > np.maximum(2 * kappa, usual * _POOR))
    standing = _Standing(n, kappa, hoped, above, below, reverse)
    none = np.full(data.n_workers, "", dtype=object)
    swap, lean = _mistakes(fit, counts) if whole else (none, none)
    return _choose(data, standing, _habits(data), swap, lean)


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


def _mistakes(fit: Fit, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Who mostly gives one wrong class for another: for that one in particular, or more widely."""
    data, size = fit.data, counts.sum(axis=2, keepdims=True).clip(1e-9)
    # Where a worker's tasks are all of one class, the others say another only by their own slips.
    leading = likeliest(np.asarray(fit._probabilities))
    borne_out = confusion.soft_counts(data, data.label, leading, data.task) >= counts / 2
    share, pooled = counts / size, counts.sum(axis=0)
    crowd = pooled / pooled.sum(axis=1, keepdims=True).clip(1e-9)
    surprise = (share - crowd) * 2 * np.sqrt(size)  # a share's standard deviation is at most 1/2
    notable = (share > np.maximum(0.5, crowd + 0.25)) & ~np.eye(len(crowd), dtype=bool)
    surprise = np.where(notable & borne_out, surprise, 0).reshape(len(counts), -1)
    swap, lean = (np.full(data.n_workers, "", dtype=object) for _ in range(2))
    for i in np.flatnonzero(surprise.max(axis=1) > _SURE):
        real, said = divmod(int(surprise[i].argmax()), len(crowd))
        rest = np.delete(counts[i], real, axis=0)
        particular = share[i, real, said] > rest[:, said].sum() / max(rest.sum(), 1e-9) + 0.25
        words = f"mostly says {spell(data, said)} where others say {spell(data, real)}"
        (swap if particular else lean)[i] = words
    return swap, lean
