"""Variational Bayes for the hierarchical models of numbers.

Student's t is a Normal whose precision has a Gamma factor, and a clipped label has a hidden value
beyond its bound. With those two every update is conjugate. A worker's type, bias and scale stay
joint; the crowd's centre and three precisions are point estimates.

Shifting or stretching all truths against all workers changes no label's fit, and plain updates
creep along those two directions. So each sweep ends with the best move along each.
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Array, Scalar, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Factor, Posterior, Run, normal_spread, normal_truth
from crowdjax.core.protocols.algorithm import Algorithm, Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.engines.runtime.flat import sum_by, take
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.rows import gather, settle
from crowdjax.engines.runtime.shards import Shards, total
from crowdjax.engines.tallies import middle_labels
from crowdjax.models.hierarchical import moments
from crowdjax.models.hierarchical.moments import Gamma, Lines
from crowdjax.models.hierarchical.program import (
    CENTRE_SD,
    PRECISION_RATE,
    TRUTH_FREEDOM,
    Hierarchical,
    HierarchicalDifficulty,
    HierarchicalSpammer,
)

FARTHEST = 1e4
"""Standardised labels are held within this, as sums of their squares would lose all else."""

_JITTER = 1e-7  # a variance added to every label: one who never varies is otherwise exact


class Inputs(NamedTuple):
    """By label, with a weight of 0 in the padding; then which tasks and workers are real."""

    task: Array
    worker: Array
    label: Array
    weight: Array
    side: Array | None  # -1 at the floor and 1 at the ceiling; None if no label is at either
    real_tasks: Array
    real_workers: Array
    n: Array  # each worker's total weight

    def by_task(self, *terms: Array) -> list[jax.Array]:
        return sum_by(self.task, len(self.real_tasks), terms)

    def by_worker(self, *terms: Array) -> list[jax.Array]:
        return list(total(sum_by(self.worker, len(self.real_workers), terms)))

    def over_tasks(self, values: Scalar) -> Array:
        return total(jnp.sum(values * self.real_tasks))

    def over_workers(self, values: Scalar) -> Array:
        return jnp.sum(values * self.real_workers)


class Crowd(NamedTuple):
    centre: Scalar = 0.0
    truth_precision: Scalar = 1.0
    bias_precision: Scalar = 4.0
    usual_precision: Scalar = 4.0


class State(NamedTuple):
    """The factors of the posterior.

    Attributes:
        truth, variance: the Normal factor of each truth, (n_tasks,).
        marginal: each truth's variance without the overconfidence of that factor, (n_tasks,).
        ease: by task. Only `HierarchicalDifficulty` updates it.
        trust: the mean of each label's factor on its precision, (n_labels,). A wild one's is low.
        lines, precision, rate: by worker.
        crowd: the point estimates.
    """

    truth: Array
    variance: Array
    marginal: Array
    ease: Gamma
    trust: Array
    lines: Lines
    precision: Gamma
    rate: Gamma
    crowd: Crowd


class _Labels(NamedTuple):
    """Each label's hidden value, with that value's variance, and what follows from them."""

    value: Array
    variance: Scalar
    squared_error: Array
    trust: Array
    bound: Array


@register
class Sweep(Algorithm):
    """Each label's hidden value and weight; then the workers, the truths and the realignment."""

    name = "vb"
    models = (Hierarchical, HierarchicalSpammer, HierarchicalDifficulty)
    supports = ("mesh",)

    model: Hierarchical

    @classmethod
    def build(cls, job: Job) -> "Sweep":
        """These two settings change no update, so they stay out of the compiled code."""
        return cls(replace(job.model, log=False, shrinkage=1))

    def init(self, job: Job) -> Start:
        shards, inputs, state = prepare(self.model, job.data, job.options)
        return Start(inputs, [state], 5000, 2e-4, shards)

    def finish(self, job: Job, start: Start, state: State, run: Run) -> Posterior:
        model, data, inputs, shards = self.model, job.data, start.inputs, start.context
        truth, crowd = shards.collect(state.truth), to_host(state.crowd)
        lines, precision, rate = jax.tree.map(
            lambda part: np.array(part)[: data.n_workers],
            (state.lines, state.precision, state.rate),
        )
        # The workers' average bias and scale are never seen, and move every truth alike.
        unseen = 1 / crowd.bias_precision + (model.scale_sd * truth) ** 2
        sd = np.sqrt(shards.collect(state.marginal) + unseen / max(np.count_nonzero(inputs.n), 1))
        gammas = {"precision": precision, "precision_rate": rate}
        if isinstance(model, HierarchicalDifficulty):
            gammas["ease"] = Gamma(*map(shards.collect, state.ease))
        values: Values = crowd._asdict() | {name: gamma.mean for name, gamma in gammas.items()}
        values |= {"truth": truth, "bias": lines.expect(lines.b), "scale": lines.expect(lines.s)}
        values |= zip(model.type_shares(), (lines.chance @ _flags(model)).T, strict=True)
        factors = (
            *normal_truth(truth, sd),
            *(Factor((name,), "gamma", tuple(gamma)) for name, gamma in gammas.items()),
            Factor((*model.type_shares(), "bias", "scale"), "typed-line", (_flags(model), *lines)),
        )
        return Posterior("posterior", run, values, normal_spread(truth, sd), factors=factors)

    @classmethod
    def memory(cls, job: Job) -> float:
        """About 21 arrays by label are alive at once."""
        return super().memory(job) + 170 * job.data.n_labels

    def step(self, inputs: Inputs, state: State, /) -> Stepped:
        """The objective is the bound at the state that came in."""
        labels, old = self._labels(inputs, state), state
        bound = total(labels.bound) + self._prior_bound(inputs, state)
        pull = inputs.weight * labels.trust
        if isinstance(self.model, HierarchicalDifficulty):
            misfit = pull * state.precision.mean[inputs.worker] * labels.squared_error
            sums = inputs.by_task(inputs.weight, misfit)
            state = state._replace(ease=Gamma(*(self.model.ease_likeness + s / 2 for s in sums)))
            pull *= state.ease.mean[inputs.task]
        state = self._update_workers(inputs, state._replace(trust=labels.trust), labels, pull)
        state = self._realign(inputs, self._update_truths(inputs, state, labels, pull))
        moves = (state.truth - old.truth) ** 2 / state.marginal
        moves += (state.marginal / old.marginal - 1) ** 2
        return Stepped(state, bound, jnp.sqrt(inputs.over_tasks(moves) / inputs.over_tasks(1.0)))

    def _labels(self, inputs: Inputs, state: State) -> _Labels:
        """By label, (n_labels,): E[r²] for the residual r, and trust = (ν + 1) / (ν + λ E[r²]).

        A label at a bound stands for a Normal that is cut off there.
        """
        nu, lines = self.model.freedom, state.lines.moments(signs(self.model))
        x, v, ease = take(inputs.task, state.truth, state.variance, state.ease.mean)
        b, w, vb, vw, cov, precision = take(inputs.worker, *lines, state.precision.mean)
        mean, precision = b + w * x, precision * ease
        hidden: tuple[Array, Scalar, Scalar] = inputs.label, 0.0, 0.0
        if inputs.side is not None:
            hidden = moments.beyond(inputs.label, inputs.side, mean, precision * state.trust)
        value, variance, entropy = hidden
        line_variance = (w * w + vw) * v + vb + (vw * x + 2 * cov) * x
        squared_error = settle((value - mean) ** 2 + variance + line_variance + _JITTER)
        misfit = 1 + precision * squared_error / nu
        constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu * math.pi) / 2
        terms = constant - (nu + 1) / 2 * jnp.log(misfit) + entropy
        if isinstance(self.model, HierarchicalDifficulty):
            terms += settle(state.ease.mean_log)[inputs.task] / 2
        trust = (1 + 1 / nu) / misfit
        return _Labels(settle(value), variance, squared_error, trust, inputs.weight @ terms)

    def _prior_bound(self, inputs: Inputs, state: State) -> Array:
        """The rest of the bound: the expected log priors, and the entropies."""
        model, crowd, k = self.model, state.crowd, self.model.likeness
        misfit = crowd.truth_precision * ((state.truth - crowd.centre) ** 2 + state.variance)
        tasks = jax.scipy.stats.t.logpdf(jnp.sqrt(misfit), TRUTH_FREEDOM)
        tasks += jnp.log(2 * jnp.pi * jnp.e * crowd.truth_precision * state.variance) / 2
        if isinstance(model, HierarchicalDifficulty):
            even = model.ease_likeness
            tasks -= jnp.asarray(state.ease.divergence(even, even, math.log(even)))
        usual = crowd.usual_precision
        workers = inputs.n * state.precision.mean_log / 2
        workers -= state.precision.divergence(k, state.rate.mean, state.rate.mean_log)
        workers -= state.rate.divergence(k, usual, jnp.log(usual))
        workers -= state.lines.divergence(_type_prior(model), crowd.bias_precision, model.scale_sd)
        shared = jax.scipy.stats.norm.logpdf(crowd.centre, 0, CENTRE_SD)
        shared += sum(math.log(PRECISION_RATE) - PRECISION_RATE * p for p in crowd[1:])
        return inputs.over_tasks(tasks) + inputs.over_workers(workers) + shared

    def _update_workers(self, inputs: Inputs, state: State, labels: _Labels, pull: Array) -> State:
        """Each worker's line, by regression of labels on truths with weights `pull`, (n_labels,).

        Then λ ~ Gamma(k + n / 2, E[rate] + Σ pull E[r²] / 2), rate ~ Gamma(2k, usual + E[λ]), and
        the crowd's two precisions go to their modes.
        """
        model, crowd, k, y = self.model, state.crowd, self.model.likeness, labels.value
        x, v = take(inputs.task, state.truth, state.variance)
        terms = (1, x, x * x + v, y, x * y, y * y + labels.variance + _JITTER)
        sums = moments.Sums(*inputs.by_worker(*(pull * term for term in terms)))
        priors = _type_prior(model), crowd.bias_precision, model.scale_sd
        lines = Lines.fitted(sums, state.precision.mean, signs(model), *priors)
        misfit = lines.moments(signs(model)).squared_error(sums)
        precision = Gamma(k + inputs.n / 2, state.rate.mean + misfit / 2)
        rate = Gamma(state.rate.shape, crowd.usual_precision + precision.mean)
        n_workers, squares = inputs.over_workers(1.0), lines.expect(lines.b**2 + lines.bb)
        crowd = crowd._replace(
            bias_precision=n_workers / (2 * PRECISION_RATE + inputs.over_workers(squares)),
            usual_precision=k * n_workers / (PRECISION_RATE + inputs.over_workers(rate.mean)),
        )
        return state._replace(lines=lines, precision=precision, rate=rate, crowd=crowd)

    def _update_truths(self, inputs: Inputs, state: State, labels: _Labels, pull: Array) -> State:
        """Each truth's Normal factor, (n_tasks,), and then the crowd's centre and precision.

        Its precision is prior + Σ pull λ E[w²], and its mean times that is
        prior × centre + Σ pull λ E[w (y - b)], for a worker's slope w and bias b.
        """
        nu, crowd, lines = self.model.freedom, state.crowd, state.lines.moments(signs(self.model))
        b, w, vb, vw, cov, precision = take(inputs.worker, *lines, state.precision.mean)
        x, pull = gather(state.truth, inputs.task), pull * precision
        # A label's Fisher information about its truth, which is less for the t's tails, a bound,
        # and for the uncertainty of its worker's line.
        information = (
            pull * (nu + 1) / (nu + 3) * (1 - labels.variance * precision * labels.trust).clip(0)
        )
        information *= w * w / (1 + information * (vb + (vw * x + 2 * cov) * x))
        weighted, score, information = inputs.by_task(
            pull * (w * (labels.value - b) - cov), pull * (w * w + vw), information
        )
        squares = (state.truth - crowd.centre) ** 2 + state.variance
        usual = (TRUTH_FREEDOM + 1) / (TRUTH_FREEDOM + crowd.truth_precision * squares)
        prior = usual * crowd.truth_precision
        variance = 1 / (score + prior)
        truth = variance * (weighted + prior * crowd.centre)
        centre = inputs.over_tasks(prior * truth) / (inputs.over_tasks(prior) + CENTRE_SD**-2)
        squares = inputs.over_tasks(usual * ((truth - centre) ** 2 + variance))
        crowd = crowd._replace(
            centre=centre, truth_precision=inputs.over_tasks(1.0) / (2 * PRECISION_RATE + squares)
        )
        marginal = 1 / (information + prior * (TRUTH_FREEDOM + 1) / (TRUTH_FREEDOM + 3))
        return state._replace(truth=truth, variance=variance, marginal=marginal, crowd=crowd)

    def _realign(self, inputs: Inputs, state: State) -> State:
        """Truths gain `shift` and are divided by `gain`; the workers' lines make up for both."""
        crowd, lines, sign = state.crowd, state.lines, signs(self.model)

        def summed(values: Scalar) -> Array:
            return inputs.over_workers(lines.expect(values))

        slant = summed(sign * (lines.b * lines.s + lines.bs))
        bend = crowd.bias_precision * summed(sign**2 * (lines.s**2 + lines.ss)) + CENTRE_SD**-2
        shift = (crowd.bias_precision * slant - crowd.centre / CENTRE_SD**2) / bend
        lines, centre = lines.shifted(sign * shift), crowd.centre + shift
        # One Newton step from 1, on a concave function. A spammer's scale has no line to keep.
        tight, far = self.model.scale_sd**-2, (centre / CENTRE_SD) ** 2
        n, squares = summed(sign**2), tight * summed(sign**2 * (lines.s**2 + lines.ss))
        cost = 2 * PRECISION_RATE * crowd.truth_precision
        slope = tight * summed(sign**2 * lines.s) - squares + n + far - cost
        gain = 1 + slope / (squares + n + 3 * far + cost)
        return state._replace(
            truth=(state.truth + shift) / gain,
            variance=state.variance / gain**2,
            lines=lines.stretched(1 + sign**2 * (gain - 1)),
            crowd=crowd._replace(
                centre=centre / gain, truth_precision=crowd.truth_precision * gain**2
            ),
        )


def _flags(model: Hierarchical) -> np.ndarray:
    """Every type of worker, by which of the model's yes-or-no sites it sets. Honest comes first."""
    return np.array(list(itertools.product((0, 1), repeat=len(model.type_shares()))))


def signs(model: Hierarchical) -> np.ndarray:
    return np.asarray(
        model.sign(dict(zip(model.type_shares(), _flags(model).T, strict=True))), float
    )


def _type_prior(model: Hierarchical) -> np.ndarray:
    shares = np.array(list(model.type_shares().values()))
    return np.asarray(np.where(_flags(model), shares, 1 - shares).prod(axis=1))


def _side(data: ModelData) -> np.ndarray:
    low, high = (-np.inf, np.inf) if data.bounds is None else data.bounds
    return np.asarray((data.label >= high) * 1.0 - (data.label <= low))


def prepare(model: Hierarchical, data: ModelData, options: Options) -> tuple[Shards, Inputs, State]:
    weight = np.ones(data.n_labels) if data.weight is None else data.weight
    data = replace(data, label=data.label.clip(-FARTHEST, FARTHEST), weight=weight)
    shards = Shards(data, options)
    inputs = Inputs(
        shards.by_label(lambda part: part.task),
        shards.by_label(lambda part: part.worker),
        shards.by_label(lambda part: part.label),
        shards.by_label(lambda part: part.weight),
        shards.by_label(_side) if shards.total(np.count_nonzero(_side(data))) else None,
        shards.by_task(np.ones(data.n_tasks)),
        1.0 * (np.arange(shards.n_workers) < data.n_workers),
        shards.total(np.bincount(data.worker, weight, shards.n_workers)),
    )
    # Of two middle labels, the one nearer the crowd's centre: their mean may be half a wild one.
    low, high = middle_labels(data)
    truth = shards.by_task(np.asarray(np.where(np.abs(low) < np.abs(high), low, high)))
    one = shards.by_task(np.ones(data.n_tasks), 1.0)
    k = np.full(shards.n_workers, float(model.likeness))
    usual = Crowd().usual_precision
    state = State(
        truth,
        shards.by_task(np.full(data.n_tasks, 0.01), 0.01),
        one,
        Gamma(one, one),
        shards.by_label(lambda part: np.ones(part.n_labels)),
        Lines.honest(shards.n_workers, len(signs(model))),
        Gamma(k, k / usual),
        Gamma(2 * k, 2 * usual + 0 * k),
        Crowd(),
    )
    return shards, inputs, state
