"""Gibbs sampling for Kara's models: every truth, then each worker's sign and bias together, then
the scale by a few Metropolis steps on the worker's sums, then the precision."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf, erfinv
from scipy.special import ndtri

from crowdjax.core.arrays import Array
from crowdjax.core.posterior import TAILS, Posterior, Spread
from crowdjax.core.protocols.algorithm import Job
from crowdjax.core.protocols.registry import register
from crowdjax.core.units import HALF_RANGE
from crowdjax.engines import gibbs
from crowdjax.engines.gibbs import Chains, Draw, Gibbs
from crowdjax.engines.runtime.driver import converge
from crowdjax.engines.runtime.loop import to_device
from crowdjax.engines.runtime.prng import SplitMix
from crowdjax.engines.runtime.rows import settle
from crowdjax.models.kara import updates as kara
from crowdjax.models.kara.program import MABS, MAH, MSH, KaraModel, Worker, worker_sites
from crowdjax.models.kara.updates import Inputs, Sums

_METROPOLIS_STEPS = 8  # they read only a worker's sums, so several cost little beside a sweep
_FARTHEST = 5.5  # sds outside the range, beyond which the Normal's tail is taken as exponential

Pair = tuple[jax.Array, jax.Array]


@register
class Sampler(Gibbs):
    """Chains start from 30 sweeps toward the mode, so that all take the signs one way round."""

    models = kara.Sweep.models

    model: KaraModel

    def first_chain(self, job: Job) -> tuple[Inputs, Worker]:
        sweep = kara.Sweep(self.model)
        start = sweep.init(job)
        mode, _ = converge(sweep, start, replace(job.options, max_iterations=30))
        return to_device(start.inputs), mode.worker

    def posterior(self, job: Job, found: Chains) -> Posterior:
        data = job.data
        sizes = dict.fromkeys(worker_sites(self.model), data.n_workers) | {"truth": data.n_tasks}
        draws = {name: found.draws[name][..., :n] for name, n in sizes.items()}
        values = {name: found.means[name][:n] for name, n in sizes.items()}
        run, stats = gibbs.judged(found, draws, [name for name in sizes if name != "sign"])
        if "sign" in sizes:
            draws["adverse"], values["adverse"] = 1 * (draws["sign"] < 0), (1 - values["sign"]) / 2
        sd = found.sds["truth"][: data.n_tasks]
        if found.thinned:  # too few draws are left for quantiles
            ends = (values["truth"] + ndtri(TAILS)[:, None] * sd).clip(-HALF_RANGE, HALF_RANGE)
        else:
            ends = np.quantile(draws["truth"], TAILS, axis=(0, 1))
        return Posterior("posterior", run, values, Spread(sd, *ends), draws=draws, stats=stats)

    def draw(self, inputs: Inputs, worker: Worker, prng: SplitMix, /) -> Draw:
        """Draw each block given the others, with λ ~ Gamma(shape + n / 2, rate + squares / 2) last.

        The truths have shape (n_tasks,), and each of a worker's sites (n_workers,).
        """
        model, rolls = self.model, [prng.split(i) for i in range(4)]
        weighted, score = kara.task_sums(inputs, model.line(worker.bounded()))
        drawn = truncated_normal(weighted, score, rolls[0].uniforms(score.shape))
        truth = settle(inputs.pinned(drawn))
        sums = kara.label_sums(inputs, truth)
        if isinstance(model, MAH):
            worker = self._sign_and_bias(rolls[1], worker, sums)
        if isinstance(model, MSH):
            worker = self._scale(model, rolls[2], worker, sums)
        unit = model.line(worker.bounded()._replace(precision=jnp.ones_like(sums.n)))
        rate = model.precision_rate + unit.precision * sums.squared_error(unit) / 2
        draws = gibbs.log_gamma_draws(rolls[3], jnp.add(model.precision_shape, sums.n / 2))
        worker = worker._replace(precision=jnp.exp(draws) / rate)
        if isinstance(model, MAH) and inputs.gold is None and not getattr(model, "bias_mean", 0):
            # Of two mirror images that fit equally well, the one where most are honest.
            votes = inputs.real_workers @ (worker.sign * (1 + 1e-9 * worker.precision))
            flip = jnp.where(votes < 0, -1.0, 1.0)
            worker = worker._replace(sign=flip * worker.sign, bias=flip * worker.bias)
            truth = flip * truth
            sums = sums._replace(x=flip * sums.x, xy=flip * sums.xy)
        sites = {"truth": truth, **{name: getattr(worker, name) for name in worker_sites(model)}}
        log_density = kara.Sweep(model).density(inputs, worker.bounded(), sums)
        return Draw(worker, sites, sites, log_density)

    def _sign_and_bias(self, prng: SplitMix, worker: Worker, sums: Sums) -> Worker:
        """The sign with the bias integrated out, and then the bias."""
        model = self.model
        slope, reach, precision = model.line(worker.bounded()._replace(sign=1.0, bias=1.0))
        mean, tight = (model.bias_mean, model.bias_sd**-2) if isinstance(model, MABS) else (0, 0)
        # The bias has this precision, and its precision times its mean is steady + sign × signed.
        weight = tight + precision * reach**2 * sums.n
        signed = precision * reach * sums.y
        steady = tight * mean - precision * reach * slope * sums.x
        lead = precision * slope * sums.xy + (signed * steady / weight if tight else 0)
        honest = prng.split(0).uniforms(lead.shape) < jax.nn.sigmoid(2 * lead)
        sign = jnp.where(honest, 1.0, -jnp.ones(()))
        if not tight:
            return worker._replace(sign=sign)
        noise = prng.split(1).normals(lead.shape) * jnp.sqrt(weight)
        return worker._replace(sign=sign, bias=(steady + sign * signed + noise) / weight)

    def _scale(self, model: MSH, prng: SplitMix, worker: Worker, sums: Sums) -> Worker:
        """With the precision integrated out, as the two trade off; it is drawn next."""

        def log_density(log_scale: jax.Array) -> jax.Array:
            scale = jnp.exp(log_scale)
            unit = model.line(worker._replace(scale=scale, precision=1 + 0 * scale).bounded())
            rate = model.precision_rate + unit.precision * sums.squared_error(unit) / 2
            fit = jnp.log(unit.precision / rate) * sums.n / 2
            fit -= model.precision_shape * jnp.log(rate)
            return fit + (model.scale_strength + 1) * log_scale - model.scale_strength * scale

        def step(now: Pair, noise: Pair) -> tuple[Pair, None]:
            proposed = now[0] + stride * noise[0]
            reached = log_density(proposed)
            accepted = reached - now[1] > -noise[1]
            return jax.tree.map(partial(jnp.where, accepted), (proposed, reached), now), None

        unexplained = sums.yy - sums.xy**2 / jnp.maximum(sums.xx, 1e-9)
        bend = sums.xx * sums.n / (2 * model.precision_rate + unexplained)
        # 2.4 sds is the best stride of a random walk on a Normal in one dimension.
        stride = 2.4 * jax.lax.rsqrt(model.scale_strength + 1 + bend)
        shape = _METROPOLIS_STEPS, len(bend)
        noise = prng.split(0).normals(shape), -jnp.log(prng.split(1).uniforms(shape))
        start = jnp.log(worker.scale)
        (last, _), _ = jax.lax.scan(step, (start, log_density(start)), noise)
        return worker._replace(scale=jnp.exp(last))


def truncated_normal(weighted: Array, score: Array, uniform: Array) -> jax.Array:
    """The `uniform` quantile of Normal(weighted / score, 1 / score) within the truth's range."""
    score = jnp.maximum(score, 1e-12)
    mean, root = weighted / score, jnp.sqrt(score / 2)
    low, high = (erf((end - mean) * root) for end in (-HALF_RANGE, HALF_RANGE))
    inside = mean + erfinv(low + uniform * (high - low)) / root
    beyond, side = jnp.abs(mean) - HALF_RANGE, jnp.sign(mean)
    tail = side * (HALF_RANGE + jnp.log(0.5 + side * (uniform - 0.5)) / (beyond * score))
    far = beyond * jnp.sqrt(score) > _FARTHEST
    return jnp.where(far, tail, inside).clip(-HALF_RANGE, HALF_RANGE)
