"""Voting. Its program is the crowd of equals, for which the plain vote is the best estimate."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Gather, Model, alone
from crowdjax.core.protocols.registry import register
from crowdjax.errors import ModelError, listing
from crowdjax.io import cells
from crowdjax.models.confusion.program import right_or_any_other


@dataclass(frozen=True, kw_only=True)
class Vote(Model):
    """Every worker has the same accuracy. The votes ignore its prior, which serves simulation."""

    soft: bool = True

    kind = "categorical"
    unsuited = ("svi", "nuts")

    def __call__(self, data: ModelData) -> None:
        accuracy = sample("accuracy", dist.Beta(8.0, 2.0))
        with data.task_plate:
            truth = sample("truth", dist.Categorical(logits=jnp.zeros(data.n_classes)))
        with data.label_plate:
            answer = right_or_any_other(data, truth, jax.scipy.special.logit(accuracy))
            sample("label", answer, obs=data.label)

    def worker_columns(self, values: Values) -> Values:
        return {name: values.get(name) for name in ("agreement", "weight")}

    def task_columns(self, values: Values) -> Values:
        return {"tied": values["tied"]}


@register
@dataclass(frozen=True, kw_only=True)
class Majority(Vote):
    """The class with the most votes. A tie is marked `tied`, and goes to the first class.

    Args:
        soft: whether the probabilities are the shares of the vote, or all go to the winners.
        weights: what each worker's vote counts for, as a dict or Series by worker id.
    """

    weights: Any = None

    name = "majority"

    def __post_init__(self) -> None:
        if self.weights is not None:
            try:
                pairs = tuple((cells.id_key(k), float(v)) for k, v in dict(self.weights).items())
            except (TypeError, ValueError):
                raise ModelError("weights must be a dict or Series of numbers by worker.") from None
            if bad := [worker for worker, weight in pairs if not 0 <= weight < math.inf]:
                raise ModelError(f"weights must be 0 or more; see the workers {listing(bad)}.")
            object.__setattr__(self, "weights", pairs)

    def bind(self, data: Annotations, gather: Gather = alone) -> Self:
        """The same weights, in the order of the data's workers."""
        if self.weights is None:
            return self
        given, workers = dict(self.weights), [cells.id_key(worker) for worker in data.workers]
        if missing := [worker for worker in workers if worker not in given]:
            raise ModelError(f"weights has nothing for the workers {listing(missing)}.")
        return replace(self, weights={worker: given[worker] for worker in workers})


@register
@dataclass(frozen=True, kw_only=True)
class WeightedMajority(Vote):
    """A vote weighted by the log odds that each worker agrees with gold or with the plain vote.

    Args:
        soft: as for `Majority`.
    """

    name = "weighted-majority"
