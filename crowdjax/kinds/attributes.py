"""Labels that are several numbers, any of which may be missing."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from crowdjax import metrics
from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.kind import Cells, Encoded
from crowdjax.core.solution import Result
from crowdjax.core.standing import UNDECIDED
from crowdjax.core.units import HALF_RANGE
from crowdjax.kinds import encoding, scores
from crowdjax.kinds.continuous import Continuous
from crowdjax.wording import brief

if TYPE_CHECKING:
    from crowdjax.core.model_data import ModelData


class Attributes(Continuous):
    """What `Continuous.several` gives. Its name stays `continuous`, as models of numbers fit it."""

    alpha_levels = ("interval",)

    def encode(self, cells: Cells) -> Encoded:
        scales = [None] * len(cells.labels) if cells.scale is None else cells.scale[:, None]
        each = [
            Continuous().encode(replace(cells, labels=[name], scale=scale))
            for name, scale in zip(cells.labels, scales, strict=True)
        ]
        label, outside = np.stack([one.label for one in each], 1), sum(one.outside for one in each)
        fields = {"scale": cells.scale, "attributes": tuple(map(str, cells.labels))}
        return Encoded(label, ~np.isnan(label).all(axis=1), outside, fields=fields)

    def frame(self, data: Annotations) -> dict[str, Any]:
        return {str(name): labels for name, labels in data.by_attribute.items()}

    def describe(self, data: Annotations) -> str:
        return f"each with numbers for {encoding.some_of(data.attributes)}"

    def model_fields(self, problem: Problem, label: np.ndarray) -> dict[str, Any]:
        return {"n_attributes": label.shape[1]}

    def truth_shape(self, data: "ModelData") -> tuple[int, ...]:
        return (data.n_tasks, data.n_attributes)

    def blank_labels(self, data: Annotations, n_classes: int, n_attributes: int) -> Annotations:
        label = np.zeros((data.n_labels, n_attributes))
        scale = np.tile([-HALF_RANGE, HALF_RANGE], (n_attributes, 1))
        names = tuple(f"label_{i}" for i in range(n_attributes))
        return replace(data, label=label, scale=scale, attributes=names)

    def singles(self, result: Result) -> list[Result]:
        names, tasks = result.data.attributes or (), result.data.tasks
        rows = [result.tasks.iloc[i :: len(names)].set_axis(tasks) for i in range(len(names))]
        return [Result(result.problem.attribute(i), (), rows[i], n) for i, n in enumerate(names)]

    def uncertainty(self, result: Result) -> np.ndarray:
        """In each attribute's own standard deviations, so that they can be compared."""
        spread = np.tile(np.nanstd(result.data.label, axis=0), result.data.n_tasks)
        return super().uncertainty(result) / np.where(spread > 0, spread, 1)

    def score(self, result: Result, data: Annotations, truth: np.ndarray, option: Any) -> Values:
        """All attributes together, by Euclidean distance, and then each by itself."""
        consensus = result.tasks["consensus"].to_numpy().reshape(truth.shape)
        whole = ~np.isnan(truth).any(axis=1)
        found: Values = {"n_tasks": whole.sum()}
        if whole.any():
            pair = truth[whole], consensus[whole]
            found |= {"mae": metrics.mae(*pair), "rmse": metrics.rmse(*pair)}
        found["coverage"] = scores.of_numbers(truth.ravel(), result.tasks, None)["coverage"]
        for single, column in zip(self.singles(result), truth.T, strict=True):
            own = scores.of_numbers(column, single.tasks, option)
            found |= {f"{name}[{single.attribute}]": value for name, value in own.items()}
        return found

    def flags(self, result: Result) -> list[str]:
        each = map(super().flags, self.singles(result))
        return [_joined(row, result.data.attributes or ()) for row in zip(*each, strict=True)]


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
