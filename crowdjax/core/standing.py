"""How a worker stands among the others, and the words for it, for any kind of label.

A fault must be both large and beyond doubt: among hundreds of workers, chance alone makes some look
odd. The limits below are judgements, which trade missed faults against false flags.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crowdjax.core.annotations import Annotations

TOO_FEW = "too few labels to tell"
UNSHARED = "shares too few tasks with others to tell"
UNDECIDED = (TOO_FEW, UNSHARED)
"""The reasons that are no fault."""
GUESSING, NEARLY_GUESSING, NOISY = UNSKILLED = (
    "no better than guessing",
    "little better than guessing",
    "much noisier than most",
)
"""The reasons that name a want of skill, and no particular habit."""

PRIOR_LABELS = 4.0
"""The crowd's figure counts as this many of a worker's own labels."""
SURE = 3.0
"""Standard errors. Chance gets this far to one side about once in 700 times."""
POOR = 1 / 3
"""The share of the usual worker's agreement that makes a guesser, and of their bits a noisy one."""

_FEWEST = 5  # labels that can be compared
_PARTNERS = np.arange(1, 5)[:, None]  # all the others, in a task of up to five labels
_LIKELY = 1.64  # standard errors: 5% to one side
_SLIGHT = 0.25  # the usual agreement counts as at least this, or a crowd of guessers would pass


class Standing(NamedTuple):
    """Figures by worker, each of shape (n_workers,).

    Attributes:
        n: how many of their labels could be compared with another worker's.
        agreement: with the others: 0 by chance, and 1 at best.
        usual: the agreement that the usual worker would reach on this worker's tasks.
        above_chance: how far `agreement` is above 0, in standard errors.
        below_usual: how far it is below `usual`, likewise.
    """

    n: np.ndarray
    agreement: np.ndarray
    usual: np.ndarray | float
    above_chance: np.ndarray
    below_usual: np.ndarray

    @property
    def noisy(self) -> np.ndarray:
        """Taken as a correlation r, agreement carries -log(1 - r²) / 2 of information."""
        return np.asarray(self.agreement < np.sqrt(1 - (1 - self.usual**2) ** POOR))

    @property
    def competence(self) -> np.ndarray:
        """Bits, drawn toward the crowd's.

        Two like workers whose labels each explain a share ρ² of the truth agree by ρ², and a label
        then carries -log2(1 - ρ²) / 2. The figure understates how far unlike workers differ.
        """
        explained = self.agreement.clip(0, 0.9999)
        return -np.log2(1 - toward_crowd(explained, self.n / (self.n + PRIOR_LABELS))) / 2

    def reasons(
        self,
        data: Annotations,
        habit: ArrayLike = "",
        reverse: ArrayLike = False,
        swap: ArrayLike = "",
        lean: ArrayLike = "",
    ) -> list[str]:
        """For each worker, the first reason that holds, or the empty string.

        Args:
            data: the labels.
            habit: by worker, words if they keep to one answer.
            reverse: by worker, whether they answer in reverse.
            swap: by worker, words for a particular mistake.
            lean: by worker, words for a general bias.
        """
        worse = self.below_usual > SURE
        guessing = worse & (self.agreement < POOR * self.usual)
        rules: list[tuple[Any, Any]] = [
            (np.bincount(data.worker, minlength=data.n_workers) < _FEWEST, TOO_FEW),
            (habit != "", habit),
            (self.n < _FEWEST, UNSHARED),
            (reverse, "answers in reverse"),
            (swap != "", swap),
            (guessing & (self.above_chance < SURE), GUESSING),
            (lean != "", lean),
            (guessing, NEARLY_GUESSING),
            (worse & self.noisy, NOISY),
            (self.above_chance < _LIKELY, TOO_FEW),
        ]
        words = [np.asarray(reason, dtype=object) for _, reason in rules]
        return list(np.select([holds for holds, _ in rules], words, ""))


def usual_agreement(agreement: np.ndarray, n: np.ndarray) -> float:
    """The median worker's agreement; one with few labels counts for less."""
    if not n.any():
        return _SLIGHT
    median = np.quantile(agreement, 0.5, weights=n.clip(0, 50), method="inverted_cdf")
    return float(np.clip(median, _SLIGHT, 0.95))


def toward_crowd(own: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each worker's `own` figure with that `weight`, and the crowd's for the rest."""
    crowd = weight @ own / weight.sum() if weight.any() else 0.0
    return np.asarray(weight * own + (1 - weight) * crowd)


def by_distance(
    data: Annotations, gaps: Callable[[Any, Any], np.ndarray] | None = None
) -> Standing:
    """From the kind's `distance` alone, or from `gaps`, which takes labels as they are encoded.

    Each label is set against a few others of its task, and a few drawn from all. Agreement is 1
    less the ratio of the mean squared distances, which for Normal labels is their correlation.
    The squared distance between the labels of workers i and j has the mean v_i + v_j, and an sd in
    proportion, by which it is weighed. Solving for v lets the median worker stand in for j, so that
    nobody is blamed for a noisy partner.
    """
    kind, random = data.label_kind, np.random.default_rng(0)
    if not kind.by_task:
        raise kind.cannot("tasks on which to compare workers")
    order = np.lexsort((random.random(data.n_labels), data.task))
    task, labels = data.task[order], data.label[order]
    if gaps is None:
        labels, gaps = np.asarray(kind.decode(data, labels)), kind.distance
    first, worker = np.searchsorted(task, task), data.worker[order]
    partners = first + (np.arange(len(task)) - first + _PARTNERS) % np.bincount(task)[task]
    compared = (worker[partners] != worker).any(axis=0)

    def total(values: np.ndarray | int) -> np.ndarray:
        return np.bincount(worker, values * compared, data.n_workers)

    def squares(others: np.ndarray) -> np.ndarray:
        return np.stack([gaps(labels, labels[other]) ** 2 for other in others])

    def mean(squared: np.ndarray, others: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """By label, its mean squared distance from `others`, less their workers' variance."""
        theirs = variance[worker[others]]
        weight = (worker[others] != worker) / (variance[worker] + theirs).clip(1e-100) ** 2
        return np.asarray((weight * (squared - theirs)).sum(0) / weight.sum(0).clip(1e-300))

    n, variance, squared = total(1), np.zeros(data.n_workers), squares(partners)
    for _ in range(10):  # damped Jacobi iterations, each of which about halves the error
        own = total(mean(squared, partners, variance)).clip(0) / (n + PRIOR_LABELS)
        variance = (variance + own) / 2
    typical = np.median(variance[n > 0] if n.any() else 0)
    strangers = random.integers(len(task), size=partners.shape)
    near = mean(squared, partners, variance) + typical
    far = mean(squares(strangers), strangers, variance) + typical
    chance = total(far).clip(1e-300)
    agreement = np.where(total(far) > 0, 1 - total(near).clip(0) / chance, 0.0)
    error = (np.sqrt(total((near - (1 - agreement[worker]) * far) ** 2)) / chance).clip(1e-9)
    usual = usual_agreement(agreement, n)
    return Standing(n, agreement, usual, agreement / error, (usual - agreement) / error)


def closeness(gaps: np.ndarray) -> np.ndarray:
    """From distances to between 0 and 1, so that one wild label is no trend. NaN stays NaN."""
    usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1.0
    return np.asarray(1 / (1 + (gaps / usual / 2) ** 2))
