"""Expected information gain for any model that keeps the contract, read off its program.

The program is run for one label of the pair, at each of some values of the truth and each of some
posterior draws of everything else. Averaged over the draws, that is a table of P(label | truth),
and the gain is its mutual information. The truth is taken to be independent of the other sites.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp

from crowdjax.active.scores.base import Belief, Score, Sizes, information, reinforced
from crowdjax.core.annotations import Kind
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import WORKERS
from crowdjax.core.program import Program
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.settings import Constraint
from crowdjax.core.solution import Solution
from crowdjax.engines import density, predictive
from crowdjax.engines.runtime.rows import pad
from crowdjax.errors import ModelError
from crowdjax.kinds.inputs import model_data
from crowdjax.results.fitted import Fit

_NODES = np.linspace(-5, 5, 33)  # of a numeric truth, in posterior sds
_ANSWERS = np.linspace(-3.5, 3.5, 64)  # of a numeric label, through sinh, in mean deviations
_SAMPLED_TRUTHS = 64
_MOST_DRAWN_NUMBERS = 2e7


@dataclass(frozen=True)
class Information(Score):
    """Expected information gain under the campaign's or the replay's own model.

    The model is refitted whenever there are new labels, so this is as slow as its fit.

    Args:
        draws: how many posterior draws of the workers to average over.
    """

    draws: int = 32

    _kind: ClassVar[Kind | None] = None
    _several_attributes = True

    def __post_init__(self) -> None:
        Constraint(lambda n: n >= 1 and n % 1 == 0, "a whole number, 1 or more").check(
            self, "draws"
        )


@dataclass(frozen=True)
class Derived(Score):
    """`Information` for the programs of one fit: one, or one for each attribute."""

    programs: tuple[Program, ...] = field(kw_only=True)

    @property
    def _kind(self) -> Kind:  # type: ignore[override]
        return "categorical" if self.programs[0]["truth"].role == "discrete" else "continuous"

    def _quality(self, belief: Belief, task: Any, pending: Any) -> jax.Array:
        if self._kind == "categorical":
            return reinforced(belief.tasks["consensus"][task], 1.0 * pending)
        return belief.tasks["precision"][task] + pending * belief.shared["typical"]

    def _gain(self, belief: Belief, task: Any, worker: Any) -> jax.Array:
        parts = zip(self.programs, belief.shared["parts"], strict=True)
        return jnp.asarray(
            sum(_Pair(program, part, task, worker).gain() for program, part in parts)
        )

    def _cost_of_a_pair(self, belief: Belief) -> int:
        return max(_SAMPLED_TRUTHS**2, super()._cost_of_a_pair(belief))


def derive(score: Information, fit: Fit, sizes: Sizes, seed: int) -> tuple[Derived, Belief]:
    """The score and belief that a fit stands for."""
    model, parts = fit._program, fit._parts
    if parts[0].posterior.interval_kind == "standard error":
        raise ModelError(f"{model.name} has no posterior to take information from. Choose a model.")
    programs = tuple(Program(model, part.sites) for part in parts)
    shared: Values = {"parts": [_ingredients(model, part, score.draws, seed) for part in parts]}
    if (probabilities := parts[0].posterior.probabilities) is not None:
        tasks = {"consensus": pad(probabilities, sizes.n_tasks, 1 / probabilities.shape[1])}
    else:
        precision = np.exp(-np.mean([_log_variance(part) for part in parts], axis=0))
        consensus = np.column_stack([part.consensus for part in parts])
        tasks = {"consensus": pad(consensus, sizes.n_tasks)}
        tasks["precision"] = pad(precision, sizes.n_tasks)
        counts = np.bincount(fit.data.task, minlength=len(precision))
        shared["typical"] = np.median(precision[counts > 0] / (counts[counts > 0] + 1))
    workers = {"score": np.zeros(sizes.n_workers)}
    return Derived(programs=programs), Belief(tasks, workers, shared, {})


def _log_variance(part: Solution) -> np.ndarray:
    """Of each truth; for several attributes, their covariance's log determinant over d."""
    assert part.posterior.spread is not None
    sd, _, _, covariance = part.posterior.spread
    if covariance is None:
        return np.asarray(2 * np.log(sd.reshape(len(sd), -1).clip(1e-100)).mean(axis=1))
    return np.asarray(np.linalg.slogdet(covariance)[1] / covariance.shape[-1])


def _ingredients(model: Model, part: Solution, n_draws: int, seed: int) -> Values:
    """`nodes` has values of the truth for all tasks, and `weights` their probabilities."""
    program, posterior = Program(model, part.sites), part.posterior
    truth, data = program["truth"], predictive.one_label(model_data(part.problem))
    size = sum(math.prod(site.shape) for site in program.having("continuous", "discrete"))
    n_draws = int(np.clip(_MOST_DRAWN_NUMBERS // size, 1, n_draws))
    if not posterior.draws and all(factor.sites == ("truth",) for factor in posterior.factors):
        n_draws = 1  # a mode: every draw of the workers would be the same

    def drawn(n: int) -> Values:
        return predictive.flatten(program, posterior.sample(n, seed), new_labels=True)

    if posterior.probabilities is not None:
        weights = posterior.probabilities
        nodes = {"truth": np.repeat(np.arange(data.n_classes)[:, None], data.n_tasks, axis=1)}
    elif truth.role == "continuous" and data.n_attributes == 1 and posterior.spread is not None:
        weights = np.exp(-(_NODES[None] ** 2) / 2) / np.exp(-(_NODES**2) / 2).sum()
        nodes = {"truth": posterior.values["truth"] + _NODES[:, None] * posterior.spread.sd}
    else:  # draws stand in: of the truth, or of whatever a deterministic truth may be made from
        nodes = {
            name: values
            for name, values in drawn(_SAMPLED_TRUTHS).items()
            if name == "truth" or (truth.role == "deterministic" and program[name].plate != WORKERS)
        }
        n_nodes = len(next(iter(nodes.values())))
        weights = np.full((1, n_nodes), 1 / n_nodes)
    draws = {name: values for name, values in drawn(n_draws).items() if name not in nodes}
    seeds = np.arange(len(next(iter(draws.values()), [0])))
    data = replace(data, time=None if data.time is None else np.ones(1))
    data = replace(data, observed=None if data.observed is None else np.ones_like(data.observed))
    return {"data": data, "nodes": nodes, "weights": weights, "draws": (draws, seeds)}


@dataclass(frozen=True)
class _Pair:
    """One candidate. The program sees every task and worker, and this pair's one label."""

    program: Program
    given: Values
    task: Any
    worker: Any

    def gain(self) -> jax.Array:
        weights, data = self.given["weights"], self.given["data"]
        prior = weights[self.task if len(weights) > 1 else 0]
        if self.program["label"].counts:
            return information(prior, jnp.exp(self._log_table(jnp.arange(data.n_classes))))
        answers = self._sampled_answers()
        if data.n_attributes > 1:  # too many points for a grid: contrast each with other truths
            own = answers[jnp.arange(len(prior)) % len(answers), jnp.arange(len(prior))]
            table = self._log_table(own)
            contrast = jnp.diag(table) - logsumexp(table, axis=0) + math.log(len(prior))
            return (contrast.mean() / math.log(2)).clip(0)
        centre = answers.mean(axis=0) @ prior
        deviation = jnp.abs(answers - centre).mean(axis=0) @ prior
        table = self._log_table(centre + deviation * np.sinh(_ANSWERS)).clip(-1e300)
        return information(prior, jax.nn.softmax(table + np.log(np.cosh(_ANSWERS))))

    def _label(self, draw: tuple[Values, jax.Array], node: Values) -> Any:
        """The label's distribution. Sites of the label's own are drawn from their prior."""
        data = self.given["data"]
        task, worker = self.task.clip(max=data.n_tasks - 1), self.worker
        data = replace(data, task=task[None], worker=worker.clip(max=data.n_workers - 1)[None])
        return density.run(self.program, data, draw[0] | node, jax.random.key(draw[1]))["label"]

    def _sampled_answers(self) -> jax.Array:
        """By draw and node. Every pair gets the same random numbers, so they compare fairly."""
        nodes = self.given["nodes"]
        keys = jax.random.split(jax.random.key(0), self.given["weights"].shape[1])

        def answer(draw: Any, node: Values, key: jax.Array) -> jax.Array:
            return self._label(draw, node)["fn"].sample(jax.random.fold_in(key, draw[1]))[0]

        each = jax.vmap(answer, (None, 0, 0))
        return jnp.asarray(jax.lax.map(lambda draw: each(draw, nodes, keys), self.given["draws"]))

    def _log_table(self, answers: jax.Array) -> jax.Array:
        """log P(answer | node), node by answer, averaged over the draws."""

        def row(draw: Any, node: Values) -> jax.Array:
            label = self._label(draw, node)["fn"]
            terms = jax.vmap(lambda answer: label.log_prob(answer[None]).sum())(answers)
            return jnp.where(jnp.isnan(terms), -jnp.inf, terms)

        def add(total: jax.Array, draw: Any) -> tuple[jax.Array, None]:
            return jnp.logaddexp(total, jax.vmap(row, (None, 0))(draw, self.given["nodes"])), None

        nothing = jnp.full((self.given["weights"].shape[1], len(answers)), -jnp.inf)
        draws = self.given["draws"]
        return jax.lax.scan(add, nothing, draws)[0] - math.log(len(draws[1]))
