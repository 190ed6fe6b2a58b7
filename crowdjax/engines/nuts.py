"""NUTS for any program: NumPyro's kernel on the summed-out density, under the loop driver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import hmc

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import DRAWS_A_CHAIN, Options
from crowdjax.core.posterior import Posterior
from crowdjax.core.program import Program
from crowdjax.core.protocols.algorithm import Stepped
from crowdjax.engines import density, mixing, recovery
from crowdjax.engines.runtime.loop import repeat, to_device, to_host

_JITTER = 0.1


class _State(NamedTuple):
    chains: Any
    positions: Any  # [draw, chain, parameter]
    stats: Values  # each [draw, chain]


@dataclass(frozen=True)
class _Transition:
    program: Program
    warmup: int
    target_accept: float

    def kernel(
        self, data: ModelData, start: Values, key: jax.Array
    ) -> tuple[Callable[[Any], Any], Any]:
        """The kernel, which exists only once it has been initialised, and one chain's state."""
        centre, unravel = ravel_pytree(start)
        initialise, transition = hmc(
            lambda z: -density.free_density(self.program, data, unravel(z))
        )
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

    def __call__(self, inputs: tuple[ModelData, Values], state: _State) -> Stepped:
        chains = _each_chain(self.kernel(*inputs, jax.random.key(0))[0], state.chains)
        slot = jnp.maximum(chains.i[0] - 1 - self.warmup, 0)  # warm-up draws overwrite the first
        positions, stats = jax.tree.map(
            lambda kept, new: kept.at[slot].set(new),
            (state.positions, state.stats),
            (chains.z, _stats(chains)),
        )
        return Stepped(_State(chains, positions, stats), -chains.potential_energy.mean(), jnp.inf)


def _each_chain(function: Callable[[Any], Any], chains: Any) -> Any:
    """Under `vmap` every chain waits for the deepest tree, which pays only on an accelerator."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(function, chains)
    return jax.vmap(function)(chains)


def _stats(chains: Any) -> Values:
    return {
        "diverging": chains.diverging,
        "energy": chains.energy,
        "lp": -chains.potential_energy,
        "n_steps": chains.num_steps,
        "acceptance_rate": chains.accept_prob,
        "step_size": chains.adapt_state.step_size,
    }


@partial(jax.jit, static_argnums=(0, 1))
def _begin(step: _Transition, draws: int, inputs: tuple[ModelData, Values], keys: Any) -> _State:
    chains = _each_chain(lambda key: step.kernel(*inputs, key)[1], keys)
    room = jax.tree.map(lambda x: jnp.zeros((draws, *x.shape), x.dtype), (chains.z, _stats(chains)))
    return _State(chains, *room)


@partial(jax.jit, static_argnums=0)
def _constrain(program: Program, data: ModelData, start: Values, positions: jax.Array) -> Values:
    def one(position: jax.Array) -> Values:
        return density.constrain(program, data, ravel_pytree(start)[1](position))[0]

    return dict(jax.vmap(jax.vmap(one), in_axes=1)(positions))


def fit_nuts(program: Program, data: ModelData, start: Values, options: Options) -> Posterior:
    step = _Transition(program, options.warmup, options.target_accept)
    inputs, n = to_device((data, start)), options.draws or DRAWS_A_CHAIN
    keys = jax.random.split(jax.random.key(options.seed), options.chains + 1)
    state = _begin(step, n, inputs, keys[1:])
    title = "Sampling" if options.progress else None
    state, run = repeat(step, inputs, state, options.warmup + n, title, options)
    draws = to_host(_constrain(program, *inputs, state.positions))
    stats = {name: np.array(values).T for name, values in state.stats.items()}
    posterior = recovery.summarise(program, data, draws, run, keys[0], stats)
    return replace(
        posterior, run=mixing.judge(run, mixing.measure(program.sites, posterior), stats)
    )
