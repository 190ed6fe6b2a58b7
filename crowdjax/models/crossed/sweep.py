"""One sweep of variational Bayes for the crossed model of numbers.

A task's truth and ease stay joint, as a Normal-Gamma; so do a worker's kind, bias and scale. The
noise variance, the two sds and the likeness of eases are point estimates, each moved with what it
governs integrated out, since plain updates creep as a spread nears 0.

Shifting or stretching the truths against the workers changes no label's fit. So each sweep makes
the best such move within every group of workers that shares tasks.

Here truths and labels are measured from the centre, and `ease` includes the noise variance.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, PyTree, Scalar
from crowdjax.core.protocols.algorithm import Algorithm, Stepped
from crowdjax.engines.runtime.flat import sum_by
from crowdjax.engines.runtime.shards import total
from crowdjax.models.confusion.dirichlet import log_gamma
from crowdjax.models.crossed import passes, program as crossed
from crowdjax.models.crossed.passes import Labels, Tasks, Workers, WorkerSums
from crowdjax.models.crossed.program import BIAS_SDS, SCALE_MEANS, SCALE_SDS, Crossed
from crowdjax.models.hierarchical.moments import Gamma, Lines, Moments, Sums

# A learned sd may shrink to nothing. This keeps its inverse square finite.
LEAST_SD = 1e-9
_RIDGE = 1e-9  # keeps a truth in place when no label speaks of it
_UNSIGNED = np.ones(3)  # a scale has its own sign here


class Inputs(NamedTuple):
    labels: Labels
    linked: Array  # by task: 1 if it has two workers. A lone worker's task says nothing of them.
    task_component: Array
    worker_component: Array
    real_workers: Array

    def over_tasks(self, values: Array) -> Array:
        return total(jnp.sum(values, where=self.linked > 0))

    def over_workers(self, values: Scalar) -> Array:
        return jnp.sum(values * self.real_workers)


class Crowd(NamedTuple):
    noise_variance: Scalar
    bias_sd: Scalar
    scale_sd: Scalar = 0.05
    ease_likeness: Scalar = 8.0

    @property
    def ease_shape(self) -> Scalar:
        return crossed.LEAST_EASE_LIKENESS + self.ease_likeness

    def log_prior(self) -> Scalar:
        """Up to a constant. That of the likeness is the density of its log."""
        prior = crossed.EASE_LIKENESS_PRIOR
        log_density = -(((jnp.log(self.ease_likeness) - prior.loc) / prior.scale) ** 2) / 2
        log_density -= self.bias_sd**2 / 2
        variance = self.noise_variance
        return log_density + (crossed.NOISE_SHAPE - 1) * jnp.log(variance) - variance


class State(NamedTuple):
    """The factors of the posterior.

    Attributes:
        truth, variance, ease: the Normal-Gamma factor of each task, (n_tasks,). The variance is the
            truth's at an ease of 1.
        lines, precision, rate: by worker.
        crowd: the point estimates.
        information: Fisher's, about each truth at an ease of 1, allowing for the uncertainty of
            its workers' lines, (n_tasks,).
    """

    truth: Array
    variance: Array
    ease: Gamma
    lines: Lines
    precision: Gamma
    rate: Gamma
    crowd: Crowd
    information: Array


def _climb(
    log_density: Callable[[Crowd], Any], crowd: Crowd, name: str, largest: float = 1e6
) -> Crowd:
    """One Newton step on the log of a setting, by finite differences; kept only if it is higher."""
    width, longest, now = 0.02, 1.5, getattr(crowd, name)

    def at(move: Array) -> Crowd:
        least = LEAST_SD**2 if name == "noise_variance" else LEAST_SD
        return crowd._replace(**{name: (now * jnp.exp(move)).clip(least, largest)})

    def probe(i: Array, found: PyTree) -> tuple[Array, Array]:
        moves, densities = found
        densities = densities.at[i].set(log_density(at(moves[i])) + at(moves[i]).log_prior())
        here, below, above = densities[:3]
        bend = jnp.maximum(2 * here - below - above, 1e-300)
        newton = (width * (above - below) / 2 / bend).clip(-longest, longest)
        return jnp.where(i == 2, moves.at[3].set(newton), moves), densities

    first = jnp.array([0, -width, width, 0]), jnp.zeros(4)
    moves, densities = jax.lax.fori_loop(0, 4, probe, first)
    return at(moves[densities.argmax()])


def _line_precisions(crowd: Crowd) -> tuple[Array, Array]:
    """By kind of worker: the prior precisions of bias and of scale."""
    return crossed.sds(BIAS_SDS, crowd.bias_sd) ** -2, crossed.sds(SCALE_SDS, crowd.scale_sd) ** -2


class Sweep(Algorithm):
    """The step of `updates.VB`: lines, precisions, tasks, and then the realignment."""

    model: Crossed

    def step(self, inputs: Inputs, state: State, /) -> Stepped:
        """The objective is the bound at the state that came in."""
        old, nu, labels, linked = state, self.model.freedom, inputs.labels, inputs.linked
        line, ease, precision = state.lines.moments(_UNSIGNED), state.ease, state.precision
        tasks = Tasks(state.truth, state.variance, ease.mean, jnp.exp(ease.mean_log / 2))
        workers = Workers(line, precision.mean, jnp.exp(precision.mean_log / 2))
        density, *jeffreys = passes.densities(nu, labels, tasks, workers)
        scaled, plain = (part + 1e-12 for part in jeffreys)
        bound = inputs.over_tasks(density + jnp.log(scaled / plain) / 2)
        bound += self._prior_bound(inputs, state)
        telling = tasks._replace(root=linked * tasks.root)  # which makes the others count for 0
        sums = passes.worker_sums(nu, labels, telling, workers, linked / scaled, linked / plain)
        state = self._update_lines(inputs, state, line, sums)
        new = state.lines.moments(_UNSIGNED)
        state = self._update_precisions(inputs, state, line, new, sums)
        by_task = passes.task_sums(nu, labels, tasks, workers, new, state.precision.mean)
        state = self._realign(inputs, self._update_tasks(inputs, state, by_task))
        sharp, before = (s.information * s.ease.mean + _RIDGE for s in (state, old))
        moves = (state.truth - old.truth) ** 2 * sharp + jnp.log(sharp / before) ** 2
        change = total((moves.sum(), jnp.count_nonzero(state.information)))
        return Stepped(state, bound, jnp.sqrt(change[0] / (change[1] + 1)))

    def _prior_bound(self, inputs: Inputs, state: State) -> Array:
        """The rest of the bound: the expected log priors, and the entropies."""
        crowd, lines, (bias, scale) = state.crowd, state.lines, _line_precisions(state.crowd)
        k, alike, rate = crowd.ease_shape, self.model.likeness, state.rate
        tasks = (jnp.log(2 * jnp.pi * jnp.e * state.variance) - state.ease.mean_log) / 2
        tasks -= state.ease.divergence(
            k, k * crowd.noise_variance, jnp.log(k * crowd.noise_variance)
        )
        squares = bias * (lines.b**2 + lines.bb) + scale * ((lines.s - SCALE_MEANS) ** 2 + lines.ss)
        volume = (lines.bb * lines.ss - lines.bs**2).clip(1e-300) * bias * scale
        kinds = jnp.log(lines.chance.clip(1e-300) / self.model.type_shares())
        workers = lines.expect(kinds + (squares - jnp.log(volume)) / 2 - 1)
        workers += state.precision.divergence(
            alike, alike * rate.mean, math.log(alike) + rate.mean_log
        )
        workers += rate.divergence(alike, alike, math.log(alike))
        return inputs.over_tasks(tasks) - inputs.over_workers(workers) + crowd.log_prior()

    def _update_lines(self, inputs: Inputs, state: State, old: Moments, sums: WorkerSums) -> State:
        """For each type of worker, a Bayesian regression of label less truth on the truth.

        The sds of bias and of scale then climb the regressions' evidence. The residuals in `sums`
        are from the `old` lines.
        """
        gap = sums.r + old.b * sums.n + (old.w - 1) * sums.x
        slant = sums.rx + old.b * sums.x + (old.w - 1) * sums.xx
        terms = sums.n, sums.x, sums.xx, gap, slant, sums.doubt - sums.scaled
        n, sx, xx, sy, xy, drag = ((state.precision.mean * s)[:, None] for s in terms)
        # Doubt of the truths drags scales toward 0, and Jeffreys' prior all but cancels that. The
        # prior counts wild labels too, so it is kept from outweighing the rest.
        spread = (xx - sx**2 / n.clip(1e-300)).clip(0)
        drag = jnp.maximum(drag, -spread / 2)

        def fitted(crowd: Crowd) -> tuple[Any, Lines]:
            bias, scale = _line_precisions(crowd)
            mean, bend = SCALE_MEANS - 1, xx + drag + scale
            determinant = n * (spread + drag + scale) + bias * bend
            bb, ss, bs = bend / determinant, (n + bias) / determinant, -sx / determinant
            # About the kind's own mean, so that a narrow prior costs no digits.
            b0, s0 = sy - sx * mean, xy - drag - (xx + drag) * mean
            b, s = bb * b0 + bs * s0, bs * b0 + ss * s0
            evidence = b * b0 + s * s0 + mean * (xy - drag + s0)
            evidence = (evidence - jnp.log(determinant / bias / scale)) / 2
            evidence += np.log(self.model.type_shares())
            either = jax.nn.logsumexp(evidence, axis=1)
            chance = jnp.exp(evidence - either[:, None])
            return inputs.over_workers(either), Lines(chance, b, s + SCALE_MEANS, bb, ss, bs)

        crowd = _climb(lambda crowd: fitted(crowd)[0], state.crowd, "bias_sd")
        crowd = _climb(lambda crowd: fitted(crowd)[0], crowd, "scale_sd", crossed.MOST_SCALE_SD)
        return state._replace(lines=fitted(crowd)[1], crowd=crowd)

    def _update_precisions(
        self, inputs: Inputs, state: State, old: Moments, new: Moments, sums: WorkerSums
    ) -> State:
        """λ ~ Gamma(k + Σ count / 2, k E[rate] + Σ (pull E[ease r²] - slope) / 2), and then
        rate ~ Gamma(2k, k + k E[λ]). The slope is twice that of Jeffreys' prior in λ.
        """
        k, variance = self.model.likeness, state.crowd.noise_variance
        move = new._replace(b=new.b - old.b, w=new.w - old.w)
        squares = move.squared_error(Sums(*sums[:6])) + (new.w**2 + new.ww) * sums.doubt
        squares -= (old.w**2 + old.ww) * sums.scaled - sums.plain
        precision = Gamma(k + sums.worth / 2, k * state.rate.mean + squares.clip(0) / 2)
        rate = Gamma(state.rate.shape, k + k * precision.mean)
        # Precisions that fall while every ease rises fit the labels as before. Make the best move.
        a = k * inputs.over_workers(rate.mean)
        half = (k * inputs.over_workers(1.0) + 1 - crossed.NOISE_SHAPE) / a / 2
        fall = half + jnp.sqrt(half**2 + variance / a)
        return state._replace(
            precision=precision._replace(rate=precision.rate * fall),
            rate=rate._replace(rate=rate.rate / fall),
            crowd=state.crowd._replace(noise_variance=variance / fall),
        )

    def _update_tasks(self, inputs: Inputs, state: State, sums: tuple[Array, ...]) -> State:
        """Each task's Normal-Gamma factor, by one exact Newton step on its truth.

        With weights pull × λ, the truth's precision is Σ weight E[w²], and
        ease ~ Gamma(k + (Σ count - 1) / 2, k × noise variance + the least Σ weight E[r²] / 2).
        The noise variance and k first climb the evidence with the eases integrated out.
        """
        slope, bend, squares, n, information = sums
        variance = 1 / (bend + _RIDGE)
        n, squares = (n - 1) / 2, (squares - slope**2 * variance).clip(0) / 2

        def evidence(crowd: Crowd) -> Array:
            """Less the terms that the noise variance does not move."""
            k, rate = crowd.ease_shape, crowd.ease_shape * crowd.noise_variance
            return -inputs.over_tasks((k + n) * jnp.log(1 + squares / rate) + n * jnp.log(rate))

        def whole(crowd: Crowd) -> Array:
            k = crowd.ease_shape
            return evidence(crowd) + inputs.over_tasks(log_gamma(k + n) - log_gamma(k))

        crowd = _climb(whole, _climb(evidence, state.crowd, "noise_variance"), "ease_likeness")
        k = crowd.ease_shape
        return state._replace(
            truth=state.truth + slope * variance,
            variance=variance,
            ease=Gamma(k + n, k * crowd.noise_variance + squares),
            crowd=crowd,
            information=information,
        )

    def _realign(self, inputs: Inputs, state: State) -> State:
        """Truths gain `shift` and are divided by `gain`; the workers' lines make up for both."""
        lines, (bias, scale) = state.lines, _line_precisions(state.crowd)
        product, square = lines.b * lines.s + lines.bs, lines.s**2 + lines.ss
        terms = bias * product, bias * square, scale * lines.s * SCALE_MEANS, scale * square
        by_worker = [inputs.real_workers * lines.expect(term) for term in (*terms, 1.0)]
        sums = sum_by(inputs.worker_component, len(inputs.real_workers), by_worker)
        slant, bend, pull, squares, n = (part + 1e-300 for part in sums)
        shift, half = slant / bend, pull / squares / 2
        gain = half + jnp.sqrt(half**2 + n / squares)
        workers, tasks = inputs.worker_component[:, None], inputs.task_component
        return state._replace(
            truth=(state.truth + shift[tasks]) / gain[tasks],
            variance=state.variance / gain[tasks] ** 2,
            lines=lines.shifted(shift[workers]).stretched(gain[workers]),
        )
