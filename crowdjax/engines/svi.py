"""Stochastic variational inference for any program, by NumPyro's SVI and optax.

One iteration is a block of steps. Whenever the mean bound of a block has stopped rising by more
than its own noise, the learning rate is cut; the fit has converged once the rate is small.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from numpyro import handlers
from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Posterior
from crowdjax.core.program import Program
from crowdjax.core.protocols.algorithm import Stepped
from crowdjax.engines import density, recovery
from crowdjax.engines.runtime import memory
from crowdjax.engines.runtime.loop import iterate, to_device, to_host
from crowdjax.errors import ModelError, listing

_BLOCK = 100
_FIRST_RATE, _LAST_RATE, _CUT = 0.03, 5e-4, 0.35
_PATIENCE = 3


class Pace(NamedTuple):
    rate: Any = _FIRST_RATE
    best: Any = -math.inf
    stalls: Any = 0

    def after(self, bounds: jax.Array) -> tuple["Pace", jax.Array]:
        """The pace after a block of steps with these bounds, and their mean."""
        bound, noise = jnp.nanmean(bounds), jnp.nanstd(bounds) / math.sqrt(len(bounds))
        stalls = jnp.where(bound > self.best + noise, 0, self.stalls + 1)
        rate = jnp.where(stalls >= _PATIENCE, self.rate * _CUT, self.rate)
        return Pace(rate, jnp.maximum(bound, self.best), stalls % _PATIENCE), bound


class _State(NamedTuple):
    svi: Any
    pace: Pace = Pace()


@dataclass(frozen=True)
class _Ascent:
    program: Program
    guide: Callable[..., Any]

    def build(self, data: ModelData, start: Values, key: jax.Array) -> tuple[SVI, Any]:
        """SVI objects keep what they traced, so each compiled function builds its own."""
        model, guide = density.marginal_model(self.program), self.guide
        if _is_automatic(guide):
            values = density.walk(
                self.program, data, lambda name, d: density.biject_to(d.support)(start[name])
            )
            guide = guide(model, init_loc_fn=init_to_value(values=values))
        adam = optax.inject_hyperparams(optax.adam)(learning_rate=_FIRST_RATE, b2=0.99)
        svi = SVI(model, guide, adam, Trace_ELBO())
        return svi, svi.init(key, data)

    def __call__(self, inputs: tuple[ModelData, Values], state: _State) -> Stepped:
        data, start = inputs
        svi, _ = self.build(data, start, jax.random.key(0))
        paced = optax.tree.set(state.svi, learning_rate=state.pace.rate)
        after, losses = jax.lax.scan(lambda s, _: svi.stable_update(s, data), paced, length=_BLOCK)
        pace, bound = state.pace.after(-losses)
        return Stepped(_State(after, pace), bound, pace.rate)


def _is_automatic(guide: Callable[..., Any]) -> bool:
    maker = guide.func if isinstance(guide, partial) else guide
    return isinstance(maker, type) and issubclass(maker, autoguide.AutoGuide)


@partial(jax.jit, static_argnums=0)
def _begin(ascent: _Ascent, data: ModelData, start: Values, key: jax.Array) -> Any:
    if not _is_automatic(ascent.guide):
        trace = handlers.trace(handlers.seed(ascent.guide, key)).get_trace(data)
        offered = {
            name
            for name, site in trace.items()
            if site["type"] == "sample" and not site["infer"].get("is_auxiliary")
        }
        if offered != (needed := {site.name for site in ascent.program.having("continuous")}):
            raise ModelError(
                f"The guide samples {listing(sorted(offered))}, but must sample the model's "
                f"continuous sites, {listing(sorted(needed))}. Discrete ones are summed out."
            )
    return ascent.build(data, start, key)[1]


@partial(jax.jit, static_argnums=(0, 1))
def _draw(ascent: _Ascent, n: int, inputs: tuple[ModelData, Values], state: Any) -> Values:
    svi, _ = ascent.build(*inputs, jax.random.key(0))
    guide = handlers.substitute(svi.guide, svi.get_params(state))

    def one(key: jax.Array) -> Values:
        trace = handlers.trace(handlers.seed(guide, key)).get_trace(inputs[0])
        return {
            site.name: trace[site.name]["value"] for site in ascent.program.having("continuous")
        }

    return dict(jax.vmap(one)(jax.random.split(state.rng_key, (n,))))


def fit_svi(program: Program, data: ModelData, start: Values, options: Options) -> Posterior:
    if isinstance(options.guide, autoguide.AutoGuide):
        raise ModelError("Pass an automatic guide as its class, such as guide=AutoNormal.")
    # A new partial compares by identity: a user's guide is traced afresh, like a user's model.
    ascent = _Ascent(program, partial(options.guide) if options.guide else autoguide.AutoNormal)
    inputs = to_device((data, start))
    fitting, completing = jax.random.split(jax.random.key(options.seed))
    state = _State(_begin(ascent, *inputs, fitting))
    state, run = iterate(ascent, inputs, state, options, cap=500, tolerance=_LAST_RATE)
    draws = to_host(
        _draw(ascent, options.draws or memory.affordable_draws(program), inputs, state.svi)
    )
    one_chain = {name: site[None] for name, site in draws.items()}
    return recovery.summarise(program, data, one_chain, run, completing, {})
