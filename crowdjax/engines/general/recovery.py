"""From values of the continuous sites to every site, and from draws to a `Posterior`."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, Values
from crowdjax.core.model_data import LABELS, ModelData
from crowdjax.core.posterior import TAILS, Posterior, Run, Spread
from crowdjax.core.program import Program
from crowdjax.engines import density
from crowdjax.engines.runtime.loop import to_device, to_host


def complete(
    program: Program, data: ModelData, values: Values, key: jax.Array | None
) -> tuple[Values, jax.Array]:
    """Add the discrete and deterministic sites, and give the discrete values' probabilities.

    Discrete values are drawn given the continuous ones; without a key, the likeliest are taken.
    """
    values, weights = density.pin_gold(program, data, values), jnp.zeros(())
    if program.discrete_plate:
        table = density.tabulate(program, data, values)[0]
        choice = table.argmax(axis=0) if key is None else jax.random.categorical(key, table, axis=0)
        values, weights = values | density.assign(program, choice), jax.nn.softmax(table, axis=0)
    trace = density.run(program, data, values)
    derived = (site.name for site in program.having("deterministic") if site.plate != LABELS)
    return values | {name: trace[name]["value"] for name in derived}, weights


@partial(jax.jit, static_argnums=0)
def _complete_all(
    program: Program, data: ModelData, draws: Values, key: jax.Array
) -> tuple[Values, jax.Array]:
    def one(total: jax.Array, draw: tuple[Values, jax.Array]) -> tuple[jax.Array, Values]:
        values, weights = complete(program, data, *draw)
        return total + weights / n, values

    n = len(next(iter(draws.values())))
    shape = jax.eval_shape(partial(complete, program), data, _first(draws), key)[1].shape
    weights, completed = jax.lax.scan(one, jnp.zeros(shape), (draws, jax.random.split(key, n)))
    return completed, weights


def _first(draws: Values) -> Values:
    return {name: site[0] for name, site in draws.items()}


def truth_probabilities(program: Program, weights: np.ndarray) -> np.ndarray:
    """Task by class, from the probabilities of the joint discrete values."""
    truth = program.joint_values()["truth"]
    return np.stack([weights[truth == c].sum(axis=0) for c in program["truth"].support], axis=1)


def discrete_means(program: Program, weights: np.ndarray) -> Values:
    """The expected value of each discrete site but the truth: a probability, for a 0/1 site."""
    if program.discrete_plate is None:
        return {}
    return {
        name: np.moveaxis(np.tensordot(weights, options, (0, 0)), 0, program[name].axis)
        for name, options in program.joint_values().items()
        if name != "truth"
    }


def summarise(
    program: Program, data: ModelData, draws: Values, run: Run, key: jax.Array
) -> Posterior:
    """A posterior from the continuous sites, by chain and draw."""
    lead = next(iter(draws.values())).shape[:2]
    flat = {name: site.reshape(-1, *site.shape[2:]) for name, site in draws.items()}
    flat, weights = to_host(_complete_all(program, *to_device((data, flat)), key))
    oriented = flat if data.gold is not None else program.model.orient(flat)
    values = {name: site.mean(axis=0) for name, site in oriented.items()}
    if np.array_equal(oriented["truth"], flat["truth"]):  # else the weights mix mirror images
        values |= discrete_means(program, weights)
    draws = {name: site.reshape(*lead, *site.shape[1:]) for name, site in oriented.items()}
    posterior = Posterior("posterior", run, values, draws=draws)
    if program["truth"].role == "discrete":
        del values["truth"]
        return replace(posterior, probabilities=truth_probabilities(program, weights))
    return replace(posterior, spread=_spread(oriented[program.reported]))


def _spread(truth: np.ndarray) -> Spread:
    lower, upper = np.quantile(truth, TAILS, axis=0)
    centred: Array = truth - truth.mean(axis=0)
    covariance = np.einsum("nti,ntj->tij", centred, centred) if truth.ndim == 3 else None
    return Spread(
        truth.std(axis=0), lower, upper, None if covariance is None else covariance / len(truth)
    )
