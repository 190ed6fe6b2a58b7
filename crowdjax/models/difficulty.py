"""Models for classes in which some tasks are harder than others."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import (
    Finite,
    Positive,
)
from crowdjax.models.confusion.program import (
    ClassModel,
    PrevalencePrior,
    probit,
    right_or_any_other,
)


@register
@dataclass(frozen=True, kw_only=True)
class GLAD(ClassModel):
    """P(label is right) = sigmoid(ability × easiness) (Whitehill et al., NIPS 2009).

    The paper is for two classes; with more, a wrong label is any other class evenly. `map`
    maximises the density with the classes summed out, which is what the paper's EM climbs.

    Args:
        ability_mean, ability_sd: a worker's ability is Normal, and negative if adverse.
        log_easiness_mean, log_easiness_sd: the log of a task's easiness is Normal.
        prevalence_prior: as for `OneCoin`.
    """

    ability_mean: Finite = 1.0
    ability_sd: Positive = 1.0
    log_easiness_mean: Finite = 1.0
    log_easiness_sd: Positive = 1.0
    prevalence_prior: PrevalencePrior = None

    name = "glad"

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            ability = sample("ability", dist.Normal(self.ability_mean, self.ability_sd))
        with data.task_plate:
            logs = sample("log_easiness", dist.Normal(self.log_easiness_mean, self.log_easiness_sd))
            easiness = jnp.asarray(numpyro.deterministic("easiness", jnp.exp(logs)))
        truth = self._truth(data)
        with data.label_plate:
            log_odds = ability[data.worker] * easiness[data.task]
            sample("label", right_or_any_other(data, truth, log_odds), obs=data.label)


@register
@dataclass(frozen=True, kw_only=True)
class Welinder(ClassModel):
    """The signal model of Welinder, Branson, Belongie and Perona (NIPS 2010), in one dimension.

    A task gives off a signal ~ Normal(±1, signal_sd) by its class, and a worker says the second
    class with probability Φ(gain × signal - threshold). Tasks with a signal near 0 are hard.

    Args:
        signal_sd: how much the signals of one class vary.
        gain_mean, gain_sd, threshold_sd: the Normal priors on a worker.
        prevalence_prior: as for `OneCoin`.
    """

    signal_sd: Positive = 0.8
    gain_mean: Finite = 1.0
    gain_sd: Positive = 1.0
    threshold_sd: Positive = 1.0
    prevalence_prior: PrevalencePrior = None

    name = "welinder"
    binary = True

    def __call__(self, data: ModelData) -> None:
        with data.worker_plate:
            gain = sample("gain", dist.Normal(self.gain_mean, self.gain_sd))
            threshold = sample("threshold", dist.Normal(0.0, self.threshold_sd))
        truth = self._truth(data)
        with data.task_plate:
            signal = sample("signal", dist.Normal(2.0 * truth - 1, self.signal_sd))
        with data.label_plate:
            z = gain[data.worker] * signal[data.task] - threshold[data.worker]
            sample("label", probit(z), obs=data.label)
