"""The default for ordinal levels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro

from crowdjax.core.annotations import Kind
from crowdjax.core.arrays import Array, PyTree
from crowdjax.core.protocols.registry import register
from crowdjax.models.caseload.layout import Labels
from crowdjax.models.caseload.program import LURES, Caseload
from crowdjax.models.pooled.program import nearness

_AVERAGE_WORTH = 20  # gold tasks that say as much of the scale's use as the labels' average does


@register
@dataclass(frozen=True, kw_only=True)
class CaseloadOrdinal(Caseload):
    """What `auto` uses for ordinal levels: `Caseload`, with near misses the likeliest.

    A task may lie between two levels. So its `consensus` is its level, moved toward its labels as
    far as the labels of a task tend to miss their level on the same side. Labels cannot show which
    worker's use of the scale is right, so without gold the consensus averages what they average.

    Args:
        face_value, shared_error, skill_sd: as for `Caseload`.
    """

    shared_error: float = 0.3

    name = "caseload-ordinal"
    kind: ClassVar[Kind] = "ordinal"
    # Lures are rarer here: labels on both sides of a level are more often two near misses.
    lures: ClassVar[Mapping[str, tuple[float, float]]] = LURES | {"lured": (0.3, 0.5)}

    def usual_skill(self, n_classes: int) -> float:
        return 0.3

    def nearness(self, n_classes: int) -> Array:
        return nearness(n_classes, 0.6)

    def _support(self, votes: Array) -> Array:
        """A label speaks for its neighbours too, so labels on both sides of a level add up."""
        levels = np.arange(votes.shape[1])
        gap = (levels[:, None] - levels) * min(5 / len(levels), 1)
        return votes @ (0.6 * (gap == 0) + 0.55 * (abs(gap) <= 1))

    def _report(
        self, rows: Array, labels: Labels, gold: Array | None, opinion: Array, truth: Array
    ) -> None:
        belief = jax.nn.one_hot(opinion, rows.shape[-1])
        numpyro.deterministic("consensus", truth + between_levels(rows, labels, gold, belief))


def between_levels(
    rows: Array,
    labels: Labels,
    gold: Array | None,
    belief: Array,
    total: Callable[[PyTree], PyTree] = lambda sums: sums,
) -> Array:
    """By task, the best linear predictor of how far it lies from its level.

    Args:
        rows: worker by level by label, the confusion matrices.
        belief: task by level, the probability of each opinion.
        total: adds sums over shards.
    """
    levels, n, twice = jnp.arange(rows.shape[-1]), labels.n, labels.by_task.squared()
    residual = labels.label[:, None] - (rows @ levels)[labels.worker]
    first, second = labels.by_task.sum(residual), labels.by_task.sum(residual**2)
    own = twice.sum(residual**2)
    pairs = (n**2).sum() - twice.sum(jnp.ones_like(residual[:, :1])).sum()
    excess = (labels.votes @ levels).sum() - n @ (belief @ levels)
    n_gold = 0 if gold is None else jnp.count_nonzero(~jnp.isnan(gold))
    products, squares = (belief * (first**2 - own)).sum(), (belief * second).sum()
    products, pairs, squares, size, excess, n_gold = total(
        (products, pairs, squares, n.sum(), excess, n_gold)
    )
    correlation = (products / (pairs + 1) / (squares / (size + 1) + 1e-12)).clip(0, 1 - 1e-9)
    offset = first * (correlation / (1 + (n - 1) * correlation))[:, None]
    offset += excess / size * _AVERAGE_WORTH / (_AVERAGE_WORTH + n_gold)
    return (belief * ((levels + offset).clip(0, len(levels) - 1) - levels)).sum(axis=1)
