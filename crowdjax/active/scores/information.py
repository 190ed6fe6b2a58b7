"""Expected information gain for any model that keeps the contract, read off its program.

The program is run for one label of the pair, at each of some values of the truth and each of some
posterior draws of everything else. Averaged over the draws, that is a table of P(label | truth),
and the gain is its mutual information. The truth is taken to be independent of the other sites.
"""

import math
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp
from numpyro.distributions import Distribution

from crowdjax.active.scores.answers import Doubt
from crowdjax.active.scores.tags import TagInformation
from crowdjax.core.arrays import Array, Values
from crowdjax.core.information import mutual_information
from crowdjax.core.model_data import WORKERS, ModelData
from crowdjax.core.program import Program, trace_program
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Score
from crowdjax.core.protocols.settings import Count
from crowdjax.core.solution import Solution
from crowdjax.engines import density, predictive
from crowdjax.kinds.inputs import model_data

# Each pair costs the product of two of these sizes. They give a Gaussian model's gain to 1e-4 bits
# in the tests, and understate gains above about 2 bits.
_NODES = np.linspace(-5, 5, 33)  # of a numeric truth, in posterior sds
_ANSWERS = np.linspace(-3.5, 3.5, 64)  # of a numeric label, through sinh, in mean deviations
_SAMPLED_TRUTHS = 64  # of a truth with no grid; they cap a gain at log₂ 64 = 6 bits
_MOST_DRAWN_NUMBERS = 2e7  # 160 MB

Draw = tuple[Values, Array]
"""Values of the sites other than the truth, and a seed for the sites of the label's own."""


@register
@dataclass(frozen=True)
class Information(Score):
    """Expected information gain under the campaign's or the replay's own model.

    The model is refitted whenever there are new labels, so this is as slow as its fit.

    Args:
        draws: how many posterior draws of the workers to average over.
    """

    draws: Count = 32

    name = "information"
    cost = _SAMPLED_TRUTHS**2

    def bind(self, kind: str, model: Model | None, /) -> tuple[Score, Model | None]:
        """Tags and structured labels have too many values to draw, and scores of their own."""
        if "answers" in (shows := find_kind(kind).shows):
            return Doubt(), model
        return TagInformation() if "lists" in shows else self, model

    def after_refit(
        self, belief: Belief, model: Model, solutions: tuple[Solution, ...], seed: int, /
    ) -> Belief:
        """Add the draws, and the values of the truth to sum over."""
        each = [_quadrature(model, solution, int(self.draws), seed) for solution in solutions]
        return belief.updated(shared={"quadratures": each})

    def gain(self, belief: Belief, task: jax.Array, worker: jax.Array, /) -> jax.Array:
        """The mutual information of the truth and the label, in bits, summed over attributes."""
        return jnp.asarray(sum(own.gain(task, worker) for own in belief.shared["quadratures"]))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Quadrature:
    """One fitted program, which sees every task and worker, and one label.

    Attributes:
        nodes: values of the truth, shape (n_nodes, n_tasks, ...).
        weights: their probabilities, shape (n_tasks or 1, n_nodes).
        draws: with a first axis of draws.
    """

    data: ModelData
    nodes: Values
    weights: Array
    draws: Draw
    program: Program = field(metadata={"static": True})

    def gain(self, task: jax.Array, worker: jax.Array) -> Array:
        """I(truth; label) for one pair, in bits."""
        data, prior = self.data, self.weights[task if len(self.weights) > 1 else 0]
        task, worker = task.clip(max=data.n_tasks - 1), worker.clip(max=data.n_workers - 1)
        pair = replace(self, data=replace(data, task=task[None], worker=worker[None]))
        if self.program["label"].counts:
            return mutual_information(prior, jnp.exp(pair._log_table(jnp.arange(data.n_classes))))
        answers = pair._sampled_answers()
        if answers.ndim > 2:  # too many points for a grid: contrast each with other truths
            node = np.arange(len(prior))
            table = pair._log_table(answers[node % len(answers), node])
            contrast = jnp.diag(table) - logsumexp(table, axis=0) + math.log(len(prior))
            return (contrast.mean() / math.log(2)).clip(0)
        centre = answers.mean(axis=0) @ prior
        deviation = jnp.abs(answers - centre).mean(axis=0) @ prior
        table = pair._log_table(centre + deviation * np.sinh(_ANSWERS)).clip(-1e300)
        return mutual_information(prior, jax.nn.softmax(table + np.log(np.cosh(_ANSWERS))))

    def _label(self, draw: Draw, node: Values) -> Distribution:
        trace = density.run(self.program, self.data, draw[0] | node, jax.random.key(draw[1]))
        return trace["label"]["fn"]

    def _sampled_answers(self) -> jax.Array:
        """By draw and node. Every pair gets the same random numbers, so they compare fairly."""
        keys = jax.random.split(jax.random.key(0), self.weights.shape[1])

        def answer(draw: Draw, node: Values, key: jax.Array) -> jax.Array:
            return jnp.asarray(self._label(draw, node).sample(jax.random.fold_in(key, draw[1])))[0]

        each = jax.vmap(answer, (None, 0, 0))
        return jnp.asarray(jax.lax.map(lambda draw: each(draw, self.nodes, keys), self.draws))

    def _log_table(self, answers: jax.Array) -> jax.Array:
        """log P(answer | node), shape (n_nodes, n_answers), averaged over the draws."""

        def row(draw: Draw, node: Values) -> jax.Array:
            label = self._label(draw, node)
            terms = jax.vmap(lambda answer: jnp.sum(label.log_prob(answer[None])))(answers)
            return jnp.where(jnp.isnan(terms), -jnp.inf, terms)

        def add(total: jax.Array, draw: Draw) -> tuple[jax.Array, None]:
            return jnp.logaddexp(total, jax.vmap(row, (None, 0))(draw, self.nodes)), None

        nothing = jnp.full((self.weights.shape[1], len(answers)), -jnp.inf)
        return jax.lax.scan(add, nothing, self.draws)[0] - math.log(len(self.draws[1]))


def _typical_covariates(data: ModelData) -> Values:
    """Those of the next label are unknown, so take each median, or commonest category."""
    return {
        name: np.array(
            [np.bincount(x).argmax() if name in data.n_categories else np.median(x)], x.dtype
        )
        for name, x in data.covariates.items()
    }


def _quadrature(model: Model, solution: Solution, n_draws: int, seed: int) -> _Quadrature:
    seen, posterior = model_data(solution.problem), solution.posterior
    data = replace(predictive.one_label(seen), covariates=_typical_covariates(seen))
    data = replace(data, time=None if data.time is None else np.ones(1))
    data = replace(data, observed=None if data.observed is None else np.ones_like(data.observed))
    # With the sites of one label, the program and its compiled code stay the same as labels arrive.
    program = trace_program(model, data)
    role, size = program["truth"].role, program.n_values("continuous", "discrete")
    n_draws = int(np.clip(_MOST_DRAWN_NUMBERS // size, 1, n_draws))
    if not posterior.draws and all(factor.sites == ("truth",) for factor in posterior.factors):
        n_draws = 1  # a mode: every draw of the workers would be the same

    def drawn(n: int) -> Values:
        return predictive.flatten(program, posterior.sample(n, seed), new_labels=True)

    if posterior.probabilities is not None:
        weights = posterior.probabilities
        nodes = {"truth": np.repeat(np.arange(data.n_classes)[:, None], data.n_tasks, axis=1)}
    elif role == "continuous" and not program["truth"].own_shape and posterior.spread is not None:
        weights = np.exp(-(_NODES[None] ** 2) / 2) / np.exp(-(_NODES**2) / 2).sum()
        nodes = {"truth": posterior.values["truth"] + _NODES[:, None] * posterior.spread.sd}
    else:  # draws stand in: of the truth, or of whatever a deterministic truth may be made from
        nodes = {
            name: values
            for name, values in drawn(_SAMPLED_TRUTHS).items()
            if name == "truth" or (role == "deterministic" and program[name].plate != WORKERS)
        }
        n_nodes = len(next(iter(nodes.values())))
        weights = np.full((1, n_nodes), 1 / n_nodes)
    draws = {name: values for name, values in drawn(n_draws).items() if name not in nodes}
    seeds = np.arange(len(next(iter(draws.values()), [0])))
    return _Quadrature(data, nodes, weights, (draws, seeds), program)
