"""The best shift and stretch of all the truths at once, with the workers making up for both.

No label's fit changes, so only the priors and the ends of the scale resist such a move. Coordinate
ascent creeps along it, and the more slowly the more labels each worker has.
"""

import jax
import jax.numpy as jnp

from crowdjax.core.arrays import Array
from crowdjax.core.units import HALF_RANGE
from crowdjax.engines.runtime.shards import total
from crowdjax.models.kara.program import MABS, MSH, Worker

_NEWTON_STEPS = 4  # each finds which truths the last has pushed beyond the ends


def realign(
    model: MSH, worker: Worker, busy: Array, truth: jax.Array, precision: jax.Array
) -> tuple[Worker, jax.Array, jax.Array]:
    """Each truth x becomes (x + shift) × gain, if that raises the density.

    Args:
        model: one with a scale.
        worker: their parameters.
        busy: which workers have labels. The others stay as they are.
        truth, precision: by task, the least squares before it is held within the range, and S_S.

    Returns:
        The workers, the truths and their precisions, after the move.
    """

    def moved(move: jax.Array) -> Worker:
        shift, gain = move[0] * busy, jnp.exp(move[1] * busy)
        if model.scales_noise:
            bias = (worker.bias - shift) * gain
            return Worker(worker.precision / gain**2, worker.sign, worker.scale / gain, bias)
        return worker._replace(scale=worker.scale / gain, bias=worker.bias - worker.scale * shift)

    def log_prior(move: jax.Array) -> jax.Array:
        own = moved(move)
        terms = model.precision_prior().log_prob(own.precision)
        terms += model.scale_prior().log_prob(own.scale)
        terms += model.bias_prior().log_prob(own.bias) if isinstance(model, MABS) else 0
        return jnp.sum(terms, where=busy)

    def at_ends(move: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """What holding the truths within the range costs; its gradient; and its curvature."""
        end, x = HALF_RANGE * jnp.exp(-move[1]), truth + move[0]
        over = x - x.clip(-end, end)
        side = jnp.sign(over)
        terms = over * over / 2, over, side * over, side * side, side
        cost, pull, push, n, lean = total(jnp.stack([(precision * term).sum() for term in terms]))
        bend = jnp.array([[n, end * lean], [end * lean, end**2 * n]])
        return cost, jnp.array([pull, end * push]), bend

    def newton(step: int, move: jax.Array) -> jax.Array:
        _, pull, bend = at_ends(move)
        (a, b), (_, d) = bend - jax.jacfwd(jax.jacfwd(log_prior))(move)
        slope = jax.jacfwd(log_prior)(move) - pull
        if not isinstance(model, MABS):  # with no bias, nothing makes up for a shift
            return move.at[1].add(slope[1] / d)
        return move + jnp.array([[d, -b], [-b, a]]) @ slope / (a * d - b * b)

    still = jnp.zeros(2)
    move = jax.lax.fori_loop(0, _NEWTON_STEPS, newton, still)
    before, after = (log_prior(own) - at_ends(own)[0] for own in (still, move))
    move = jnp.where(after > before, move, still)
    gain = jnp.exp(move[1])
    return moved(move), (truth + move[0] * (precision > 0)) * gain, precision / gain**2
