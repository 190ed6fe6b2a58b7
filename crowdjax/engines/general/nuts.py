"""NUTS for any program: NumPyro's kernel on the summed-out density, under the loop driver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import hmc

from crowdjax.core.arrays import Array, PyTree, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import DRAWS_A_CHAIN
from crowdjax.core.posterior import Posterior, Run
from crowdjax.core.program import Program
from crowdjax.core.protocols.algorithm import Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.engines import density, mixing
from crowdjax.engines.general.base import Engine
from crowdjax.engines.runtime.loop import to_device, to_host

# The sd of the chains' starts about the mode: apart, but too near to flip a sign or a class.
_JITTER = 0.1


class _State(NamedTuple):
    chains: PyTree
    positions: Array  # [draw, chain, parameter]
    stats: Values  # each [draw, chain]


@register
@dataclass(frozen=True)
class NUTS(Engine):
    """Draws from the posterior, in chains that all start near one mode."""

    name = "nuts"

    warmup: int = 500
    target_accept: float = 0.9

    @classmethod
    def build(cls, job: Job) -> Self:
        warmup, target = job.options.warmup, job.options.target_accept
        return replace(super().build(job), warmup=warmup, target_accept=target)

    @classmethod
    def n_draws(cls, job: Job) -> int:
        return job.options.chains * (job.options.draws or DRAWS_A_CHAIN)

    def init(self, job: Job) -> Start:
        inputs, n = to_device((job.data, self.first_point(job))), job.options.draws or DRAWS_A_CHAIN
        keys = jax.random.split(jax.random.key(job.options.seed), job.options.chains + 1)
        return Start(inputs, [_begin(self, n, inputs, keys[1:])], self.warmup + n, None, keys[0])

    def finish(self, job: Job, start: Start, state: _State, run: Run) -> Posterior:
        draws = to_host(_constrain(self.program, *start.inputs, state.positions))
        stats = {name: np.array(values).T for name, values in state.stats.items()}
        posterior = replace(self.posterior(job, draws, run, start.context), stats=stats)
        figures = mixing.measure(self.program.sites, posterior)
        return replace(posterior, run=mixing.judge(run, figures, stats))

    def kernel(
        self, data: ModelData, start: Values, key: jax.Array
    ) -> tuple[Callable[[Any], Any], Any]:
        """The kernel, which exists only once it has been initialised, and one chain's state."""
        centre, unravel = ravel_pytree(start)
        initialise, transition = hmc(lambda z: -self.log_density(data, unravel(z)))
        jitter, key = jax.random.split(key)
        position = centre + _JITTER * jax.random.normal(jitter, centre.shape)
        state = initialise(
            position,
            self.warmup,
            step_size=0.05,
            target_accept_prob=self.target_accept,
            trajectory_length=None,
            rng_key=key,
        )
        return transition, state

    def step(self, inputs: tuple[ModelData, Values], state: _State, /) -> Stepped:
        chains = _each_chain(self.kernel(*inputs, jax.random.key(0))[0], state.chains)
        slot = jnp.maximum(chains.i[0] - 1 - self.warmup, 0)  # warm-up draws overwrite the first
        positions, stats = jax.tree.map(
            lambda kept, new: kept.at[slot].set(new),
            (state.positions, state.stats),
            (chains.z, _stats(chains)),
        )
        return Stepped(_State(chains, positions, stats), -chains.potential_energy.mean(), jnp.inf)


def _each_chain(function: Callable[[Any], Any], chains: PyTree) -> Any:
    """Under `vmap` every chain waits for the deepest tree, which pays only on an accelerator."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(function, chains)
    return jax.vmap(function)(chains)


def _stats(chains: PyTree) -> Values:
    return {
        "diverging": chains.diverging,
        "energy": chains.energy,
        "lp": -chains.potential_energy,
        "n_steps": chains.num_steps,
        "acceptance_rate": chains.accept_prob,
        "step_size": chains.adapt_state.step_size,
    }


@partial(jax.jit, static_argnums=(0, 1))
def _begin(step: NUTS, draws: int, inputs: tuple[ModelData, Values], keys: jax.Array) -> _State:
    chains = _each_chain(lambda key: step.kernel(*inputs, key)[1], keys)
    room = jax.tree.map(lambda x: jnp.zeros((draws, *x.shape), x.dtype), (chains.z, _stats(chains)))
    return _State(chains, *room)


@partial(jax.jit, static_argnums=0)
def _constrain(program: Program, data: ModelData, start: Values, positions: jax.Array) -> Values:
    def one(position: jax.Array) -> Values:
        return density.constrain(program, data, ravel_pytree(start)[1](position))[0]

    return dict(jax.vmap(jax.vmap(one), in_axes=1)(positions))
