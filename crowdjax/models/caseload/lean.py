"""The default for classes where traits for each class would cost much and tell little."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import PyTree, Values
from crowdjax.core.protocols.registry import register
from crowdjax.models.caseload.layout import Labels
from crowdjax.models.caseload.program import Caseload, Habits


@register
@dataclass(frozen=True, kw_only=True)
class CaseloadLean(Caseload):
    """`Caseload` with one skill for each worker and no lures, for very many classes or workers.

    A skill is the same for every class, so it cannot be confused with who was given which tasks.
    The cost is that of the labels, plus tasks times classes.

    Args:
        face_value, shared_error, skill_sd: as for `Caseload`.
    """

    name = "caseload-lean"
    typical_sites: ClassVar[Mapping[str, float]] = {}
    traits: ClassVar[tuple[str, ...]] = ("skill", "weights")
    lures: ClassVar[Mapping[str, tuple[float, float]]] = {}

    def habits(self, values: Values) -> Habits:
        n, lead = len(values["base_rate"]), values["usual_skill"] + values["skill"]
        zeros, total = jnp.zeros((len(lead), n)), jnp.logaddexp(lead, np.log(n - 1))
        by_class = zeros + lead[:, None], zeros + total[:, None]
        return Habits(jnp.zeros((n, n)), zeros, *by_class, zeros[:, 0], 0.0)

    def evidence(self, values: Values, habits: Habits, labels: Labels, sums: PyTree) -> jax.Array:
        lead, log_total = (own[:, :1][labels.worker] for own in habits[2:4])
        cells = jnp.asarray(self._face(labels, sums)).at[labels.cell_task, labels.cell_label]
        return jnp.asarray(
            cells.add(labels.by_cell.sum(lead)[:, 0]) - labels.by_task.sum(log_total)
        )
