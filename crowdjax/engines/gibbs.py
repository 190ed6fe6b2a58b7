"""Run a Gibbs kernel: chains under `vmap`, with running summaries and as many draws as fit."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import PyTree, Values
from crowdjax.core.options import DRAWS_A_CHAIN
from crowdjax.core.posterior import Posterior, Run
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start, Stepped
from crowdjax.engines import mixing
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.prng import SplitMix

# 160 MB of draws; beyond that they are thinned. Split chains need two draws in each half.
MOST_KEPT_VALUES = 20_000_000
_FEWEST_KEPT = 4
_PLENTY = 2000  # draws, with which a good R-hat shows that enough of them are effective


class Draw(NamedTuple):
    """A chain's next state, its sites, what else to average, and a log density to watch."""

    chain: PyTree
    sites: Values
    averaged: Values
    log_density: jax.Array


class Chains(NamedTuple):
    """All but `draws` and `heights` describe every draw, kept or not."""

    run: Run
    draws: Values  # [chain, draw, ...], evenly thinned
    log_densities: np.ndarray
    means: Values
    sds: Values
    r_hats: dict[str, float]
    thinned: bool


class _State(NamedTuple):
    chains: PyTree
    prng: SplitMix
    step: jax.Array | int
    kept: PyTree  # sites and heights, each [draw, chain, ...]
    sums: Values  # each [half of the run, chain, ...]
    squares: Values


class _Schedule(NamedTuple):
    warmup: int
    draws: int
    stride: int  # between the draws that are kept


class Gibbs(Algorithm):
    """A Gibbs sampler. A family writes `first_chain`, `draw` and `posterior`."""

    name = "gibbs"
    supports = ("float32",)

    def first_chain(self, job: Job) -> tuple[PyTree, PyTree]:
        """The inputs, and the state in which every chain starts."""
        raise NotImplementedError

    def draw(self, inputs: PyTree, chain: PyTree, prng: SplitMix, /) -> Draw:
        """One sweep of one chain."""
        raise NotImplementedError

    def posterior(self, job: Job, found: Chains) -> Posterior:
        raise NotImplementedError

    @classmethod
    def memory(cls, job: Job) -> float:
        """Each chain has its own copy of a closed form's arrays, and of the terms by label."""
        return job.options.chains * (super().memory(job) + 100 * job.data.label.size)

    def init(self, job: Job) -> Start:
        (inputs, chain), options = self.first_chain(job), job.options
        n, prng = options.draws or DRAWS_A_CHAIN, SplitMix(np.uint64(options.seed))
        one = jax.eval_shape(self.draw, inputs, chain, prng)
        size = options.chains * sum(math.prod(site.shape) for site in one.sites.values())
        schedule = _Schedule(
            options.warmup, n, -(-n // max(MOST_KEPT_VALUES // size, _FEWEST_KEPT))
        )

        def room(length: int, tree: PyTree) -> PyTree:
            lead = length, options.chains
            return jax.tree.map(lambda x: np.zeros((*lead, *x.shape), x.dtype), tree)

        chains = jax.tree.map(lambda x: np.stack([np.asarray(x)] * options.chains), chain)
        kept = room(max(n // schedule.stride, 1), (one.sites, one.log_density))
        state = _State(chains, prng, 0, kept, room(2, one.averaged), room(2, one.averaged))
        return Start((inputs, schedule), [state], options.warmup + n, None)

    def step(self, given: tuple[PyTree, _Schedule], state: _State, /) -> Stepped:
        inputs, (warmup, draws, stride) = given
        prng = state.prng.split(state.step).split(jnp.arange(state.kept[1].shape[1]))
        new = jax.vmap(partial(self.draw, inputs))(state.chains, prng)
        number = jnp.maximum(state.step - warmup, 0)  # warm-up draws overwrite the first
        slot = jnp.minimum(number // stride, len(state.kept[1]) - 1)
        kept = jax.tree.map(
            lambda k, x: k.at[slot].set(x), state.kept, (new.sites, new.log_density)
        )
        counts, half = 1.0 * (state.step >= warmup), 2 * number // draws
        sums, squares = (
            {k: old[k].at[half].add(counts * x**power) for k, x in new.averaged.items()}
            for old, power in ((state.sums, 1), (state.squares, 2))
        )
        state = _State(new.chain, state.prng, state.step + 1, kept, sums, squares)
        return Stepped(state, new.log_density.mean(), jnp.inf)

    def finish(self, job: Job, start: Start, state: _State, run: Run) -> Posterior:
        _, n, stride = start.inputs[1]
        draws, log_densities = jax.tree.map(lambda x: np.array(x).swapaxes(0, 1), state.kept)
        means, sds, r_hats, (sums, squares) = {}, {}, {}, to_host((state.sums, state.squares))
        for name in sums:
            means[name], sds[name], r_hats[name] = _summary(n, sums[name], squares[name])
        return self.posterior(
            job, Chains(run, draws, log_densities, means, sds, r_hats, stride > 1)
        )


def _summary(n: int, sums: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The mean, the sd, and the worst R-hat over the chains' halves."""
    sizes = np.array([n - n // 2, n // 2]).reshape(2, *[1] * (sums.ndim - 1))
    halves, mean = sums / sizes, sums.sum(axis=0).mean(axis=0) / n
    variance = (squares.sum(axis=0).mean(axis=0) / n - mean**2).clip(0)
    within = (squares / sizes - halves**2).reshape(-1, *mean.shape)
    r_hat = mixing.r_hat(halves.reshape(within.shape), within, n // 2)[variance > 1e-12]
    return mean, np.sqrt(variance), float(r_hat.max(initial=1.0))


def judged(chains: Chains, draws: Values, watched: list[str]) -> tuple[Run, Values]:
    """The run with any trouble in the watched sites noted, and the sampler's statistics."""
    stats = {"lp": chains.log_densities, "diverging": np.zeros(chains.log_densities.shape, bool)}
    if chains.thinned or chains.log_densities.size >= _PLENTY:
        figures = {name: mixing.Mixing(chains.r_hats[name], np.inf) for name in watched}
    else:
        figures = mixing.measure_draws({name: draws[name] for name in watched})
    return mixing.judge(chains.run, figures, stats), stats


def log_gamma_draws(prng: SplitMix, shape: jax.Array) -> jax.Array:
    """Logs of Gamma(shape, 1) draws, by Marsaglia and Tsang's method on the whole array at once.

    JAX's own sampler loops over the elements on a CPU.
    """
    d = shape + 2 / 3  # this draws for shape + 1, which the last line brings down

    def attempt(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        tries, found = carry
        z, uniform = (
            prng.split(2 * tries).normals(d.shape),
            prng.split(2 * tries + 1).uniforms(d.shape),
        )
        v = (1 + z * jax.lax.rsqrt(9 * d)) ** 3
        accepted = jnp.log(uniform) < z * z / 2 + d * (1 - v + jnp.log(v))
        return tries + 1, jnp.where((found == 0) & accepted, d * v, found)

    _, found = jax.lax.while_loop(
        lambda carry: (carry[1] == 0).any() & (carry[0] < 100),
        attempt,
        (jnp.ones((), int), jnp.zeros_like(d)),
    )
    return jnp.log(found) + jnp.log(prng.split(0).uniforms(d.shape)) / shape
