"""Variational Bayes for the pooled and ordinal models.

Classes and confusion rows have the same updates as under Dawid-Skene. The traits behind the rows'
priors are point estimates: with the rows integrated out, each sweep takes one scaled gradient step
on them, and keeps it only if the bound rises.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm

from crowdjax.inference.acceleration import accelerate
from crowdjax.inference.closed import confusion, dirichlet
from crowdjax.inference.loop import Stepped, best_attempt, to_host
from crowdjax.inference.options import Options
from crowdjax.inference.posterior import Factor, Posterior, discrete_truth
from crowdjax.inference.shards import Shards, most
from crowdjax.models.contract import ModelData, Values
from crowdjax.models.pooled import PooledModel

_CURVATURE = 0.3  # about the most that a label bends the bound along a trait


class Inputs(NamedTuple):
    labels: confusion.Inputs
    prevalence_prior: Any


class State(NamedTuple):
    beliefs: confusion.State
    traits: Values
    rate: Any = 1.0


@dataclass(frozen=True)
class Sweep:
    model: PooledModel

    def __call__(self, inputs: Inputs, state: State) -> Stepped:
        labels, counts = inputs.labels, state.beliefs.counts
        traits, rate = self._climb(labels, state)
        prior = {"worker": self._rows(traits)}
        if inputs.prevalence_prior is not None:
            prior["prevalence"] = inputs.prevalence_prior
        beliefs, bound, change = confusion.sweep(labels, prior, state.beliefs, variational=True)
        bound += self._log_prior(labels, traits, counts["worker"].shape[1])
        moves = [jnp.abs(traits[name] - state.traits[name]).max() for name in traits]
        return Stepped(State(beliefs, traits, rate), bound, most(change + sum(moves) / 100))

    def _rows(self, traits: Values) -> jax.Array:
        return self.model.strength * self.model._habits(traits)[:, :, None]

    def _log_prior(self, labels: confusion.Inputs, traits: Values, n_classes: int) -> Any:
        height = 0.0
        for name, (mean, sd, _, by_worker) in self.model._traits(n_classes).items():
            terms = norm.logpdf(traits[name], traits[mean] if isinstance(mean, str) else mean, sd)
            height += (terms.T * labels.real_workers if by_worker else terms).sum()
        return height

    def _climb(self, labels: confusion.Inputs, state: State) -> tuple[Values, Any]:
        counts, strength = state.beliefs.counts["worker"], self.model.strength
        table = self.model._traits(counts.shape[1])

        def height(traits: Values) -> jax.Array:
            rows = self._rows(traits)
            terms = dirichlet.log_gamma(rows + counts) - dirichlet.log_gamma(rows)
            return jnp.asarray(terms.sum() + self._log_prior(labels, traits, counts.shape[1]))

        n = counts.sum(axis=(2, 3))
        worth = _CURVATURE * n * (strength + 1) / (strength + n)  # worker by true class
        before, slope = jax.value_and_grad(height)(state.traits)
        moved = {}
        for name, (_, sd, _, by_worker) in table.items():
            children = [trait.sd**-2 for trait in table.values() if trait.mean == name]
            bend = worth.sum(axis=1) if by_worker else worth.sum(axis=0)
            bend = labels.n_workers * sum(children) if children else bend
            step = (slope[name].T / (bend + sd**-2)).T
            moved[name] = state.traits[name] + state.rate * step.clip(-1, 1)
        rose = height(moved) >= before - 1e-12 * jnp.abs(before)
        traits = {name: jnp.where(rose, moved[name], state.traits[name]) for name in moved}
        return traits, jnp.where(rose, state.rate, state.rate / 2)

    def position(self, state: State) -> jax.Array:
        return jnp.concatenate([confusion.position(state.beliefs), ravel_pytree(state.traits)[0]])

    def moved(self, state: State, position: jax.Array) -> State:
        flat, unravel = ravel_pytree(state.traits)
        beliefs = confusion.moved(state.beliefs, position[: -len(flat)])
        return State(beliefs, unravel(position[-len(flat) :]), state.rate)


def _first_traits(model: PooledModel, n_classes: int, n_workers: int) -> Values:
    means: Values = {}
    traits = {}
    for name, (mean, _, shape, by_worker) in model._traits(n_classes).items():
        means[name] = means[mean] if isinstance(mean, str) else mean
        traits[name] = np.full((n_workers, *shape) if by_worker else shape, means[name])
    return traits


def fit_vb(model: PooledModel, data: ModelData, options: Options) -> Posterior:
    shards, prevalence = Shards(data, options), model._prevalence_prior(data.n_classes)
    inputs = Inputs(confusion.prepare(data, shards, weighted=True), prevalence)
    # What differs from one set of labels to the next stays out of the compiled code.
    sweep = Sweep(replace(model, prevalence_prior=None, shared_error=0))
    traits = _first_traits(model, data.n_classes, shards.n_workers)
    names = ["worker"] if prevalence is None else ["worker", "prevalence"]
    starts = confusion.starts(data, shards, names, weighted=True)
    state, run = best_attempt(
        accelerate(sweep, inputs, State(start, traits), options, cap=5000, tolerance=1e-5)
        for start in starts
    )
    probabilities, table = shards.collect(state.beliefs.belief), model._traits(data.n_classes)
    values = {
        name: value[: data.n_workers] if table[name].by_worker else value
        for name, value in to_host(state.traits).items()
    }
    found = to_host(state.beliefs.concentrations)
    found["confusion"] = found.pop("worker")[: data.n_workers, :, 0]
    values |= {name: dirichlet.estimate(value, True) for name, value in found.items()}
    factors = tuple(Factor((name,), "dirichlet", (value,)) for name, value in found.items())
    factors += discrete_truth(probabilities)
    return Posterior("posterior", run, values, probabilities=probabilities, factors=factors)
