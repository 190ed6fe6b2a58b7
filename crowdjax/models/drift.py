"""Models in which a worker's competence drifts over the labels' times."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.special import expit

from crowdjax.core.arrays import Array, Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import (
    Finite,
    Positive,
)
from crowdjax.errors import ModelError
from crowdjax.models.confusion.program import ClassModel, right_or_any_other
from crowdjax.models.hierarchical.program import Hierarchical

# Steps in the walk. More would follow faster changes, with fewer of a worker's labels in each.
_PERIODS = 6


def _drift(name: str, data: ModelData, step_sd: float) -> Array:
    """For each label, how far its worker has moved: a random walk through evenly spaced times."""
    if data.time is None:
        raise ModelError(f"{name} needs each label's time. Name that column with time (--time).")
    with data.worker_plate:
        steps = sample("drift", dist.Normal(0.0, step_sd).expand([_PERIODS]).to_event(1))
    return (steps[data.worker] * _taken(jnp.asarray(data.time))).sum(axis=-1)


def _taken(time: Array) -> Array:
    """How much of each step lies before a time, less how much does on average."""
    periods = np.arange(_PERIODS)
    return (time[..., None] * _PERIODS - periods).clip(0, 1) - (1 - (periods + 0.5) / _PERIODS)


def _first_and_last(values: Values) -> np.ndarray:
    return np.asarray(_taken(np.array([0.0, 1.0])) @ values["drift"].T)


@register
@dataclass(frozen=True, kw_only=True)
class HierarchicalDrift(Hierarchical):
    """The log of a worker's precision drifts over the labels' times.

    Args:
        drift_sd: the sd of its move over a sixth of the whole time. The other settings are as for
            `Hierarchical`.
    """

    drift_sd: Positive = 0.5

    name = "hierarchical-drift"
    default_method = "svi"
    unsuited = ("map",)
    uses = ("groups", "time")

    def _ease(self, data: ModelData) -> Array:
        return jnp.exp(_drift(self.name, data, self.drift_sd))

    def worker_columns(self, values: Values) -> Values:
        first, last = values["precision"] * np.exp(_first_and_last(values))
        ends = {"first_precision": first, "last_precision": last, "drift": None}
        return super().worker_columns(values) | ends


@register
@dataclass(frozen=True, kw_only=True)
class OneCoinDrift(ClassModel):
    """The log odds that a worker's class is right drift over the labels' times.

    Args:
        skill_mean, skill_sd: the Normal prior on those log odds, averaged over time.
        drift_sd: the sd of their move over a sixth of the whole time.
        prevalence_prior: as for `OneCoin`.
    """

    skill_mean: Finite = 1.5
    skill_sd: Positive = 1.0
    drift_sd: Positive = 0.7

    name = "one-coin-drift"
    uses = ("time",)

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            skill = sample("skill", dist.Normal(self.skill_mean, self.skill_sd))
        log_odds = skill[data.worker] + _drift(self.name, data, self.drift_sd)
        truth = self._truth(data)
        with data.label_plate:
            sample("label", right_or_any_other(data, truth, log_odds), obs=data.label)

    def worker_columns(self, values: Values) -> Values:
        first, last = expit(values["skill"] + _first_and_last(values))
        return {"first_accuracy": first, "last_accuracy": last, "drift": None}
