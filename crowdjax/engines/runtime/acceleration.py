"""Anderson acceleration of a fixed point, guarded by its objective.

From the last few sweeps it guesses where the workers' values are heading, and starts the next sweep
there. A sweep that lowers the objective is thrown away, so the trace still never falls. Guessing
waits until the sweeps have slowed, so that it ends at the optimum they were climbing.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, PyTree, Scalar
from crowdjax.core.options import Options
from crowdjax.core.posterior import Run
from crowdjax.core.protocols.algorithm import Stepped
from crowdjax.engines.runtime.loop import iterate

# Past sweeps that a leap is fitted to. Each costs two copies of the position.
_MEMORY = 8
_SLOW = 0.02  # the change in a sweep under which guessing begins
# Relative to the diagonal: near the fixed point, successive residuals are all but parallel.
_RIDGE = 1e-9
_ROUNDING = {"float64": 1e-13, "float32": 1e-8}  # of the objective, relative
_FLOAT32_TOLERANCE = 1e-5


class Accelerated(Protocol):
    """A step whose outcome depends on a short vector, its position, the same on every shard."""

    def __call__(self, inputs: PyTree, state: PyTree, /) -> Stepped: ...
    def position(self, state: PyTree, /) -> jax.Array: ...
    def moved(self, state: PyTree, position: jax.Array, /) -> PyTree: ...


class _State(NamedTuple):
    kept: PyTree
    objective: Scalar
    leap: Array  # from the kept position to where the next sweep starts
    residual: Array  # how far the kept sweep moved the position
    steps: PyTree  # [memory, position]: differences between successive kept positions
    turns: PyTree  # and between their residuals
    age: Scalar  # sweeps since the memory was cleared


@dataclass(frozen=True)
class _Anderson:
    """One sweep from the extrapolated position, kept only if the objective did not fall."""

    sweep: Accelerated
    rounding: float

    def __call__(self, inputs: PyTree, state: _State) -> Stepped:
        sweep, before = self.sweep, self.sweep.position(state.kept)
        start = sweep.moved(state.kept, before + state.leap)
        new, objective, change = sweep(inputs, start)
        residual = sweep.position(new) - sweep.position(start)
        good = (state.age < 2) | (objective >= state.objective - self.rounding * jnp.abs(objective))
        age = jnp.where(good & ((change < _SLOW) | (state.age > 1)), state.age + 1, 0)
        slot = age % _MEMORY
        steps = state.steps.at[slot].set(sweep.position(new) - before)
        turns = state.turns.at[slot].set(residual - state.residual)
        known = (slot - jnp.arange(_MEMORY)) % _MEMORY < age - 1
        leap = -_least_squares(turns, residual, known) @ steps
        leap = jnp.where(jnp.isfinite(leap), leap, 0.0)
        kept, objective = jax.tree.map(
            lambda a, b: jnp.where(good, a, b), (new, objective), (state.kept, state.objective)
        )
        state = _State(kept, objective, leap, residual, steps, turns, age)
        return Stepped(state, objective, jnp.where(good, change, jnp.inf))


def _least_squares(basis: jax.Array, target: jax.Array, known: jax.Array) -> jax.Array:
    """The mix of the known rows that is nearest to the target, by Gauss-Jordan elimination."""
    gram = jnp.where(known & known[:, None], basis @ basis.T, 0.0)
    gram += jnp.diag(jnp.where(known, _RIDGE * gram.diagonal() + 1e-200, 1.0))
    system = jnp.column_stack([gram, jnp.where(known, basis @ target, 0.0)])

    def eliminate(i: Array, system: jax.Array) -> jax.Array:
        row = system[i] / system[i, i]
        return (system - jnp.outer(system[:, i], row)).at[i].set(row)

    return jnp.asarray(jax.lax.fori_loop(0, _MEMORY, eliminate, system))[:, -1]


def accelerate(
    sweep: Any, inputs: PyTree, state: PyTree, options: Options, *, cap: int, tolerance: float
) -> tuple[PyTree, Run]:
    """`loop.iterate`, in fewer sweeps."""
    if options.precision == "float32":
        tolerance = max(tolerance, _FLOAT32_TOLERANCE)
    if not options.accelerate:
        return iterate(sweep, inputs, state, options, cap=cap, tolerance=tolerance)
    zero = np.zeros(jax.eval_shape(sweep.position, state).shape)
    memory = np.zeros((_MEMORY, len(zero)))
    step = _Anderson(sweep, _ROUNDING[options.precision])
    first = _State(state, -np.inf, zero, zero, memory, memory, 0)
    last, run = iterate(step, inputs, first, options, cap=cap, tolerance=tolerance)
    return last.kept, run
