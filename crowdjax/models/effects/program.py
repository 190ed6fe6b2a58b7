"""The priors of a model whose every continuous site is a Normal effect, or is about one."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpyro.distributions as dist

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS, ModelData, sample
from crowdjax.core.protocols.model import Model


class Learned(NamedTuple):
    """A prior: a Normal for a mean, and for a spread a log-normal with this median and log sd."""

    centre: float
    sd: float


def centre_of(prior: float | Learned) -> float:
    """A value that is given, or the centre of its prior."""
    return prior.centre if isinstance(prior, Learned) else float(prior)


class Effect(NamedTuple):
    """A site whose elements are Normal.

    A `mean` that is learned is the site `{name}_mean`, and a learned `sd` is `{name}_spread`.
    If it `multiplies` another effect, the labels depend on the two only through their product.
    """

    name: str
    plate: str | None
    mean: float | Learned = 0.0
    sd: float | Learned = 1.0
    own_shape: tuple[int, ...] = ()
    multiplies: str | None = None

    def shape(self, data: ModelData) -> tuple[int, ...]:
        """The shape of the whole site."""
        sizes = {TASKS: (data.n_tasks,), WORKERS: (data.n_workers,), None: ()}
        return ((data.n_labels,) if self.plate == LABELS else sizes[self.plate]) + self.own_shape


@dataclass(frozen=True, kw_only=True)
class EffectModel(Model):
    """A model that lists its effects, for its program and its closed form alike."""

    default_method = "vb"

    def _effects(self, data: ModelData) -> list[Effect]:
        raise NotImplementedError

    def _sample_effects(self, data: ModelData) -> Values:
        values: Values = {}
        plates = {TASKS: data.task_plate, WORKERS: data.worker_plate, LABELS: data.label_plate}
        for name, plate, mean, sd, own_shape, _ in self._effects(data):
            if isinstance(mean, Learned):
                values[f"{name}_mean"] = sample(f"{name}_mean", dist.Normal(*mean))
            if isinstance(sd, Learned):
                prior = dist.LogNormal(math.log(sd.centre), sd.sd)
                values[f"{name}_spread"] = sample(f"{name}_spread", prior)
            each = dist.Normal(values.get(f"{name}_mean", mean), values.get(f"{name}_spread", sd))
            with nullcontext() if plate is None else plates[plate]:
                values[name] = sample(name, each.expand(own_shape).to_event())
        return values
