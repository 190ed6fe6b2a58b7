"""Confusion matrices drawn about a pattern that the crowd shares, for classes and for levels.

A worker's few traits and the crowd's give a matrix of habits, and each row of the worker's own
confusion matrix is Dirichlet about that. So a worker with few labels is judged by a handful of
numbers, and one with many by a whole matrix.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from crowdjax.data.annotations import Kind
from crowdjax.models.confusion import ClassModel, PrevalencePrior
from crowdjax.models.contract import ModelData, Values, sample, weighing

_SLIP = 0.02  # the share of an ordinal worker's answers that could be any level


class Trait(NamedTuple):
    """A Normal site. `mean` may name an earlier one."""

    mean: float | str
    sd: float
    shape: tuple[int, ...] = ()
    by_worker: bool = False


@dataclass(frozen=True, kw_only=True)
class PooledModel(ClassModel):
    strength: float = 40.0
    shared_error: float = 0.35

    _methods = ("vb", "svi", "nuts")
    _uses_groups = True
    _positive: ClassVar[tuple[str, ...]] = ("strength",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("shared_error", lambda value: 0 <= value <= 1, "from 0 to 1")

    def _traits(self, n_classes: int) -> dict[str, Trait]:
        raise NotImplementedError

    def _habits(self, traits: Values) -> jax.Array:
        """Worker by true class by label."""
        raise NotImplementedError

    def __call__(self, data: ModelData) -> None:
        traits: Values = {}
        for name, (mean, sd, shape, by_worker) in self._traits(data.n_classes).items():
            prior = dist.Normal(traits[mean] if isinstance(mean, str) else mean, sd)
            plate: Any = data.worker_plate if by_worker else nullcontext()
            with plate:
                traits[name] = sample(name, prior.expand(shape).to_event(len(shape)))
        with data.worker_plate:
            rows = dist.Dirichlet(self.strength * self._habits(traits))
            confusion = sample("confusion", rows.to_event(1))
        truth = self._truth(data)
        with data.label_plate, weighing(data):
            sample("label", dist.Categorical(confusion[data.worker, truth[data.task]]), data.label)

    def _confusion(self, values: Values, n_classes: int) -> np.ndarray:
        return np.asarray(values["confusion"])


@dataclass(frozen=True, kw_only=True)
class Pooled(PooledModel):
    """What `auto` uses for classes.

    The log odds of a worker's habits are the crowd's `mixups`, plus the worker's `skill` for the
    right answer, plus their `leaning` toward each answer.

    Args:
        strength: how many labels of each class a worker's habits count for.
        shared_error: the correlation between workers' errors on a task. The model takes them as
            independent, which real ones are not, so the reported probabilities count n like labels
            as n / (1 + (n - 1) shared_error). Gold adjusts it; 0 gives the plain posterior.
        prevalence_prior: as for `OneCoin`.
    """

    prevalence_prior: PrevalencePrior = "vote"

    name = "pooled"
    _axes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **ClassModel._axes,
        "mixups": ("class", "answer"),
        "leaning": ("answer",),
    }

    def _traits(self, n_classes: int) -> dict[str, Trait]:
        return {
            "usual_skill": Trait(1.5 + float(np.log(n_classes - 1)), 0.7),
            "mixups": Trait(0.0, 0.4, (n_classes, n_classes)),
            "skill": Trait("usual_skill", 1.0, by_worker=True),
            "leaning": Trait(0.0, 0.5, (n_classes,), by_worker=True),
        }

    def _habits(self, traits: Values) -> jax.Array:
        right = traits["skill"][:, None, None] * np.eye(len(traits["mixups"]))
        return jax.nn.softmax(traits["mixups"] + right + traits["leaning"][:, None], axis=-1)

    def _worker_columns(self, values: Values) -> Values:
        return _accuracy(values) | {"leaning": None}


@dataclass(frozen=True, kw_only=True)
class Ordinal(PooledModel):
    """What `auto` uses for ordinal levels: ordered thresholds, so near misses are the likeliest.

    The levels lie side by side on a line, each with a learned width. A worker sees the middle of
    the true level, moved by their `bias` and by logistic noise of scale exp(-`skill`), and answers
    the level in which that falls. Settings as for `Pooled`.
    """

    shared_error: float = 0.1

    name = "ordinal"
    kind: ClassVar[Kind] = "ordinal"
    _axes: ClassVar[Mapping[str, tuple[str, ...]]] = {**ClassModel._axes, "log_width": ("class",)}

    def _traits(self, n_classes: int) -> dict[str, Trait]:
        reach = max(n_classes / 5, 0.6)  # of a slip, in levels
        return {
            "usual_skill": Trait(float(np.log(2 / reach)), 0.4),
            "log_width": Trait(0.0, 0.2, (n_classes,)),
            "skill": Trait("usual_skill", 0.5, by_worker=True),
            "bias": Trait(0.0, 0.5 * reach, by_worker=True),
        }

    def _habits(self, traits: Values) -> jax.Array:
        width = jnp.exp(traits["log_width"])
        top = jnp.cumsum(width)
        gap = top[:-1] - (top - width / 2)[:, None] - traits["bias"][:, None, None]
        below = jax.nn.sigmoid(gap * jnp.exp(traits["skill"])[:, None, None])
        inside = jnp.diff(below, axis=-1, prepend=0.0, append=1.0)
        return (1 - _SLIP) * inside + _SLIP / len(width)

    def _worker_columns(self, values: Values) -> Values:
        return _accuracy(values)


def _accuracy(values: Values) -> Values:
    recall = np.diagonal(values["confusion"], axis1=1, axis2=2)
    share = values.get("prevalence", np.full(recall.shape[1], 1 / recall.shape[1]))
    return {"accuracy": recall @ share, "confusion": None}
