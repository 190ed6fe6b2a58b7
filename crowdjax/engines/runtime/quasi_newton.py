"""L-BFGS as a step for the loop driver, with one evaluation in each step.

A trial point that does not raise the objective is thrown away and the step is cut, so the trace
never falls. Optax's L-BFGS compiles the objective twice and is slow to import, which a default
cannot afford. The position should be scaled so that the objective's curvature is near 1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.options import Options
from crowdjax.core.posterior import Run
from crowdjax.core.protocols.algorithm import Stepped
from crowdjax.engines.runtime.loop import iterate

_MEMORY = 6
_ARMIJO = 1e-4
_LONGEST_MOVE = 3.0  # of any one coordinate, until the curvature is known


class Objective(Protocol):
    def __call__(self, inputs: Any, position: jax.Array, /) -> tuple[Any, jax.Array, Any]:
        """The value, its gradient, and a tree of whatever is wanted where the ascent ends."""


class _State(NamedTuple):
    position: Any
    value: Any
    gradient: Any
    outputs: Any
    move: Any  # to the next trial point
    steps: Any  # [memory, position]: the latest moves,
    turns: Any  # the falls in the gradient along them,
    inverses: Any  # and 1 / (step @ turn), or 0 for an empty slot
    count: Any
    gain: Any  # the recent expected gains, with older ones fading


@dataclass(frozen=True)
class _Ascent:
    objective: Objective

    def __call__(self, given: tuple[Any, Any], state: _State) -> Stepped:
        (inputs, size), trial = given, state.position + state.move
        value, gradient, outputs = self.objective(inputs, trial)
        good = value >= state.value + _ARMIJO * state.gradient @ state.move
        good &= jnp.isfinite(gradient @ gradient)
        turn = state.gradient - gradient
        bend = state.move @ turn
        slot, bent = state.count % _MEMORY, good & (bend > 0)
        steps, turns, inverses = (
            kept.at[slot].set(jnp.where(bent, new, kept[slot]))
            for kept, new in zip(state[5:8], (state.move, turn, 1 / bend), strict=True)
        )
        kept = jax.tree.map(
            lambda new, old: jnp.where(good, new, old),
            (trial, value, gradient, outputs),
            tuple(state[:4]),
        )
        count = state.count + bent
        move = jnp.where(good, _direction(gradient, steps, turns, inverses, count), state.move / 3)
        gain = state.gain / 2 + jnp.abs(kept[2] @ move)
        state = _State(
            kept[0], kept[1], kept[2], kept[3], move, steps, turns, inverses, count, gain
        )
        return Stepped(state, state.value, gain / size)


def _direction(gradient: Any, steps: Any, turns: Any, inverses: Any, count: Any) -> jax.Array:
    """The two-loop recursion: the gradient times the estimate of the inverse curvature."""

    def backward(move: Any, slot: Any) -> tuple[Any, Any]:
        weight = inverses[slot] * (steps[slot] @ move)
        return move - weight * turns[slot], weight

    def forward(move: Any, pair: tuple[Any, Any]) -> tuple[Any, None]:
        slot, weight = pair
        return move + (weight - inverses[slot] * (turns[slot] @ move)) * steps[slot], None

    slots = (count - 1 - jnp.arange(_MEMORY)) % _MEMORY  # the newest first
    move, weights = jax.lax.scan(backward, gradient, slots)
    first = jnp.maximum(1, jnp.abs(gradient).max() / _LONGEST_MOVE)
    move /= jnp.where(count > 0, inverses[slots[0]] * (turns[slots[0]] @ turns[slots[0]]), first)
    return jnp.asarray(jax.lax.scan(forward, move, (slots, weights), reverse=True)[0])


def maximise(
    objective: Objective,
    inputs: Any,
    start: np.ndarray,
    outputs: Any,
    options: Options,
    *,
    size: float,
    tolerance: float,
) -> tuple[Any, Run]:
    """The objective's outputs where its expected gain fell under `tolerance` times `size`.

    `outputs` has their shapes, and their layout over the shards.
    """
    zero, memory = np.zeros_like(start), np.zeros((_MEMORY, len(start)))
    state = _State(start, -np.inf, zero, outputs, zero, memory, memory, np.zeros(_MEMORY), 0, 0.0)
    ascent, given = _Ascent(objective), (inputs, float(size))
    last, run = iterate(ascent, given, state, options, cap=5000, tolerance=tolerance)
    return last.outputs, run
