"""Variational Bayes for the pooled and ordinal models.

Classes and confusion rows have the same updates as under Dawid-Skene. The traits behind the rows'
priors are point estimates: with the rows integrated out, each sweep takes one gradient step on
them, scaled by a bound on the curvature.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm

from crowdjax.core.arrays import Array, Scalar, Values
from crowdjax.core.posterior import Factor, Posterior, Run, discrete_truth
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.rows import settle
from crowdjax.engines.runtime.shards import Shards, pmax
from crowdjax.models.confusion import dirichlet, updates as confusion
from crowdjax.models.pooled.program import Ordinal, Pooled

_CURVATURE = 0.45  # a label bends the bound by up to 1/4 along a trait, and three move at once


class Inputs(NamedTuple):
    labels: confusion.Inputs
    prevalence_prior: Array


class State(NamedTuple):
    beliefs: confusion.State
    traits: Values


@register
class Sweep(Algorithm):
    """A gradient step on the traits, and then a sweep of variational Dawid-Skene."""

    name = "vb"
    models = (Pooled, Ordinal)
    supports = ("mesh", "float32", "acceleration")

    model: Pooled

    @classmethod
    def build(cls, job: Job) -> "Sweep":
        """What differs from one set of labels to the next stays out of the compiled code."""
        return cls(replace(job.model, prevalence_prior=None, shared_error=0))

    def init(self, job: Job) -> Start:
        data, shards = job.data, Shards(job.data, job.options)
        prevalence = job.model.prevalence_concentration(data.n_classes)
        inputs = Inputs(confusion.prepare(data, shards, weighted=True), prevalence)
        traits = _first_traits(self.model, data.n_classes, shards.n_workers)
        names = ["worker"] if prevalence is None else ["worker", "prevalence"]
        starts = confusion.starts(data, shards, names, weighted=True)
        return Start(inputs, (State(own, traits) for own in starts), 5000, 1e-5, shards)

    def finish(self, job: Job, start: Start, state: State, run: Run) -> Posterior:
        model, data, shards = self.model, job.data, start.context
        probabilities, table = shards.collect(state.beliefs.belief), model.traits(data.n_classes)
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

    def step(self, inputs: Inputs, state: State, /) -> Stepped:
        labels, counts = inputs.labels, state.beliefs.counts
        traits = self._climb(labels, state)
        prior = {"worker": settle(self._rows(labels, traits))}
        if inputs.prevalence_prior is not None:
            prior["prevalence"] = inputs.prevalence_prior
        beliefs, bound, change = confusion.sweep(labels, prior, state.beliefs, variational=True)
        bound += self._log_prior(labels, traits, counts["worker"].shape[1])
        moves = [jnp.abs(traits[name] - state.traits[name]).max() for name in traits]
        return Stepped(State(beliefs, traits), bound, pmax(change + sum(moves) / 100))

    def _rows(self, labels: confusion.Inputs, traits: Values) -> jax.Array:
        return self.model.concentrations(traits, labels.n)[:, :, None]

    def _log_prior(self, labels: confusion.Inputs, traits: Values, n_classes: int) -> Scalar:
        log_density: Scalar = 0.0
        for name, (mean, sd, _, by_worker) in self.model.traits(n_classes).items():
            terms = norm.logpdf(traits[name], traits[mean] if isinstance(mean, str) else mean, sd)
            log_density += (terms.T * labels.real_workers if by_worker else terms).sum()
        return log_density

    def _climb(self, labels: confusion.Inputs, state: State) -> Values:
        """The traits after one step up the Dirichlet-multinomial evidence of the counts.

        Its slope in the concentrations α is ψ(α + counts) - ψ(α). That is pulled back to each
        trait, and divided by a bound on the curvature.
        """
        counts = state.beliefs.counts["worker"]
        strength = self.model.habit_strength(labels.n)[:, None]
        table = self.model.traits(counts.shape[1])

        def parts(traits: Values) -> tuple[Array, Scalar]:
            return self._rows(labels, traits), self._log_prior(labels, traits, counts.shape[1])

        (rows, _), pull_back = jax.vjp(parts, state.traits)
        after, before = settle(dirichlet.digamma(settle(jnp.stack([rows + counts, rows]))))
        (slope,) = pull_back((after - before, 1.0))
        n = counts.sum(axis=(2, 3))
        worth = settle(_CURVATURE * n * (strength + 1) / (strength + n))  # worker by true class
        moved = {}
        for name, (_, sd, _, by_worker) in table.items():
            children = [trait.sd**-2 for trait in table.values() if trait.mean == name]
            bend = labels.n_workers * sum(children) if children else worth.sum(axis=int(by_worker))
            moved[name] = settle(
                state.traits[name] + (slope[name].T / (bend + sd**-2)).T.clip(-1, 1)
            )
        return moved

    def position(self, state: State) -> jax.Array:
        return jnp.concatenate([confusion.position(state.beliefs), ravel_pytree(state.traits)[0]])

    def moved(self, state: State, position: jax.Array) -> State:
        flat, unravel = ravel_pytree(state.traits)
        beliefs = confusion.moved(state.beliefs, position[: -len(flat)])
        return State(beliefs, unravel(position[-len(flat) :]))


def _first_traits(model: Pooled, n_classes: int, n_workers: int) -> Values:
    means: Values = {}
    traits = {}
    for name, (mean, _, shape, by_worker) in model.traits(n_classes).items():
        means[name] = means[mean] if isinstance(mean, str) else mean
        traits[name] = np.full((n_workers, *shape) if by_worker else shape, means[name])
    return traits
