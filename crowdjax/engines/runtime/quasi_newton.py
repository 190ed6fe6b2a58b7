"""L-BFGS as a step for the loop driver, with one evaluation in each step.

A trial point that does not raise the objective is thrown away and the step is cut, so the trace
never falls. Optax's L-BFGS compiles the objective twice and is slow to import, which a default
cannot afford.

The position should be scaled so that the objective's curvature is near 1. What that scaling misses
is learned for each coordinate, by the diagonal update of Gilbert and Lemaréchal (Mathematical
Programming 45, 1989). Without it, a few shared parameters creep, and the more so the more labels.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, PyTree, Scalar
from crowdjax.core.protocols.algorithm import Algorithm, Stepped
from crowdjax.engines.runtime.rows import settle

# Nocedal and Wright (Numerical Optimization, 2006) advise 3 to 20 pairs, and this Armijo constant.
_MEMORY = 4
_ARMIJO = 1e-4
_LONGEST_MOVE = 3.0  # of any one coordinate, until the curvature is known
_LEAST_KEPT = 1e-3  # of a curvature in one update, so that rounding cannot make it negative


class Ascent(NamedTuple):
    position: PyTree
    value: Scalar
    gradient: Array
    outputs: PyTree
    move: PyTree  # to the next trial point
    steps: PyTree  # [memory, position]: the latest moves,
    turns: PyTree  # the falls in the gradient along them,
    inverses: PyTree  # and 1 / (step @ turn), or 0 for an empty slot
    diagonal: Array  # each coordinate's inverse curvature, before those pairs correct it
    n_pairs: jax.Array | int
    gain: Scalar  # the recent expected gains, with older ones fading


class QuasiNewton(Algorithm):
    """An algorithm that maximises `objective`.

    Its inputs are a pair: those of the objective, and the size that the expected gain is divided
    by before it is held against the tolerance.
    """

    def objective(self, inputs: PyTree, position: jax.Array, /) -> tuple[Scalar, jax.Array, PyTree]:
        """The value, its gradient, and a tree of whatever is wanted where the ascent ends."""
        raise NotImplementedError

    @staticmethod
    def state_at(position: np.ndarray, outputs: PyTree) -> Ascent:
        """A first state. `outputs` has their shapes, and their layout over the shards."""
        zero, past = np.zeros_like(position), np.zeros((_MEMORY, len(position)))
        memory = past, past, np.zeros(_MEMORY), np.ones_like(position)
        return Ascent(position, -np.inf, zero, outputs, zero, *memory, 0, 0.0)

    def step(self, given: tuple[PyTree, Scalar], state: Ascent, /) -> Stepped:
        (inputs, size), trial = given, state.position + state.move
        value, gradient, outputs = self.objective(inputs, trial)
        gradient = settle(gradient)
        good = value >= state.value + _ARMIJO * state.gradient @ state.move
        good &= jnp.isfinite(gradient @ gradient)
        turn = state.gradient - gradient
        bend = state.move @ turn
        slot, bent = state.n_pairs % _MEMORY, good & (bend > 0)
        steps, turns, inverses = (
            kept.at[slot].set(jnp.where(bent, new, kept[slot]))
            for kept, new in zip(state[5:8], (state.move, turn, 1 / bend), strict=True)
        )
        kept = jax.tree.map(
            lambda new, old: jnp.where(good, new, old),
            (trial, value, gradient, outputs),
            tuple(state[:4]),
        )
        count = state.n_pairs + bent
        diagonal = jnp.where(bent, _diagonal(state.diagonal, state.move, turn), state.diagonal)
        memory = steps, turns, inverses, diagonal, count
        move = jnp.where(good, _direction(gradient, *memory), state.move / 3)
        gain = state.gain / 2 + jnp.abs(kept[2] @ move)
        state = Ascent(kept[0], kept[1], kept[2], kept[3], move, *memory, gain)
        return Stepped(state, state.value, gain / size)


def _diagonal(old: Array, step: Array, turn: Array) -> jax.Array:
    """Scale the last estimate to suit this pair, and keep the diagonal of its BFGS update."""
    bend = step @ turn
    curvature = (turn @ (old * turn)) / bend / old
    pushed = curvature * step
    updated = curvature + turn**2 / bend - pushed**2 / (step @ pushed)
    return 1 / jnp.maximum(updated, _LEAST_KEPT * curvature)


def _direction(
    gradient: Array, steps: Array, turns: Array, inverses: Array, diagonal: Array, count: Scalar
) -> jax.Array:
    """The two-loop recursion: the gradient times the estimate of the inverse curvature."""

    def backward(move: Array, slot: Array) -> tuple[Array, Array]:
        weight = inverses[slot] * (steps[slot] @ move)
        return move - weight * turns[slot], weight

    def forward(move: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        slot, weight = pair
        return move + (weight - inverses[slot] * (turns[slot] @ move)) * steps[slot], None

    slots = (count - 1 - jnp.arange(_MEMORY)) % _MEMORY  # the newest first
    move, weights = jax.lax.scan(backward, gradient, slots)
    first = jnp.maximum(1, jnp.abs(gradient).max() / _LONGEST_MOVE)
    move *= jnp.where(count > 0, diagonal, 1 / first)
    return jnp.asarray(jax.lax.scan(forward, move, (slots, weights), reverse=True)[0])
