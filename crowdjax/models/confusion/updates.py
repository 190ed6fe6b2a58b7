"""EM and variational Bayes for the one-coin, two-coin, Dawid-Skene and EBCC models.

Each task is in one of several states: its class, or for EBCC its class and subtype. A sweep updates
every Dirichlet from its counts, then the beliefs about the states, and counts the answers under
them. The objective is the summed-out log density under EM, and the evidence bound under VB.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.sparse import coo_array

from crowdjax.core.arrays import Array, Scalar, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.posterior import Factor, IntervalKind, Posterior, Run, discrete_truth
from crowdjax.core.protocols.algorithm import Algorithm, Capability, Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.engines import tallies
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.rows import Rows, settle
from crowdjax.engines.runtime.shards import Shards, pmax, total
from crowdjax.errors import ModelError
from crowdjax.models.confusion import dirichlet
from crowdjax.models.confusion.program import EBCC, DawidSkene, OneCoin, TwoCoin

Conjugate = OneCoin | TwoCoin | DawidSkene | EBCC

_WIDEST_ROW = 12  # sums of whole table rows unroll over the width


class Inputs(NamedTuple):
    by_task: Rows
    by_worker: Rows
    n: Array  # each worker's number of labels
    gold: Array | None
    real_tasks: Array
    n_workers: Scalar

    @property
    def real_workers(self) -> jax.Array:
        return jnp.arange(len(self.n)) < self.n_workers


class State(NamedTuple):
    """Task by state; the concentrations that gave those beliefs; and the counts under them.

    `counts["worker"]` is worker by class by subtype by answer, or for one coin, worker by right
    and wrong.
    """

    belief: Array
    concentrations: Values
    counts: Values


def prepare(
    data: ModelData, shards: Shards, *, one_coin: bool = False, weighted: bool = False
) -> Inputs:
    n_tasks, n_workers, n = shards.n_tasks, shards.n_workers, data.n_classes
    if max(n_tasks, n_workers) * n >= 2**31:
        raise ModelError(
            "Tasks, or workers, times classes must be under 2 billion. Fit in batches."
        )

    def weight(part: ModelData) -> list[np.ndarray]:
        return [part.weight] if weighted and part.weight is not None else []

    if one_coin:  # no worker by class by class table, so classes may be many
        by_task = shards.pack(lambda p: (p.task * n + p.label, p.worker), n_tasks * n, n_workers)
        by_worker = shards.pack(lambda p: (p.worker, p.task * n + p.label), n_workers, n_tasks * n)
    else:
        sizes = n_tasks, n_workers * n
        by_task = shards.pack(
            lambda p: (p.task, p.worker * n + p.label, *weight(p)), *sizes, _WIDEST_ROW
        )
        by_worker = shards.pack(
            lambda p: (p.worker * n + p.label, p.task, *weight(p)), *sizes[::-1], _WIDEST_ROW
        )
    return Inputs(
        by_task,
        by_worker,
        shards.total(np.bincount(data.worker, data.weight if weighted else None, n_workers)),
        None if data.gold is None else shards.by_task(data.gold, np.nan),
        shards.by_task(np.ones(data.n_tasks, bool)),
        data.n_workers,
    )


def priors(model: Conjugate, n_classes: int) -> Values:
    """The concentration of each Dirichlet; for `worker`, of one worker's."""
    found: Values = {}
    if isinstance(model, OneCoin):
        found["worker"] = np.array(model.accuracy_prior, dtype=float)
    else:
        found["worker"] = model.confusion_prior(n_classes)[:, None]
    if (prevalence := model.prevalence_concentration(n_classes)) is not None:
        found["prevalence"] = prevalence
    if isinstance(model, EBCC):
        found["mix"] = np.full(model.n_subtypes, float(model.subtype_prior))
    return found


def _n_subtypes(model: Conjugate) -> int:
    return model.n_subtypes if isinstance(model, EBCC) else 1


@register
class VB(Algorithm):
    """Variational Bayes, with a Dirichlet or Beta factor for each parameter."""

    name = "vb"
    models: ClassVar[tuple[type, ...]] = (OneCoin, TwoCoin, DawidSkene)
    supports: ClassVar[tuple[Capability, ...]] = ("mesh", "float32", "acceleration")
    variational: ClassVar[bool] = True

    model: Conjugate

    def init(self, job: Job) -> Start:
        data, shards = job.data, Shards(job.data, job.options)
        one_coin, prior = isinstance(self.model, OneCoin), priors(self.model, data.n_classes)
        if not self.variational and any((own < 1).any() for own in prior.values()):
            raise ModelError(
                f"{self.model.name} has no MAP when a prior has a parameter under 1. Use method "
                "'vb'."
            )
        states = starts(data, shards, prior, one_coin=one_coin)
        return Start(prepare(data, shards, one_coin=one_coin), states, 20_000, 1e-7, shards)

    def finish(self, job: Job, start: Start, state: State, run: Run) -> Posterior:
        data, shards = job.data, start.context
        concentrations = to_host(state.concentrations)
        belief = shards.collect(state.belief).reshape(data.n_tasks, data.n_classes, -1)
        probabilities = belief.sum(axis=2)
        sites = sites_of(self.model, concentrations.pop("worker")[: data.n_workers])
        sites |= {name: ("dirichlet", value) for name, value in concentrations.items()}
        values, factors = {}, discrete_truth(probabilities)
        if isinstance(self.model, EBCC):
            factors = (Factor(("truth", "subtype"), "categorical-pair", (belief,)),)
        for name, (family, concentration) in sites.items():
            estimate = dirichlet.estimate(concentration, self.variational)
            values[name] = estimate[..., 0] if family == "beta" else estimate
            factors += (Factor((name,), family, (concentration,)),) if self.variational else ()
        kind: IntervalKind = "posterior" if self.variational else "conditional"
        return Posterior(kind, run, values, probabilities=probabilities, factors=factors)

    def step(self, inputs: Inputs, state: State, /) -> Stepped:
        prior = priors(self.model, state.belief.shape[1] // _n_subtypes(self.model))
        return sweep(inputs, prior, state, self.variational)

    def position(self, state: State) -> jax.Array:
        return position(state)

    def moved(self, state: State, position: jax.Array) -> State:
        return moved(state, position)


@register
class EM(VB):
    """Expectation maximisation: the same sweep, with each Dirichlet's mode for its factor."""

    name = "map"
    variational = False


@register
class SubtypeVB(VB):
    """The best of several random starts. It is not accelerated: subtypes drift for long, and leaps
    would change the optimum at which they settle."""

    models = (EBCC,)
    supports = ("mesh", "float32")

    model: EBCC

    def init(self, job: Job) -> Start:
        model, start = self.model, super().init(job)
        random, names = np.random.default_rng(job.options.seed), priors(model, job.data.n_classes)
        mix = partial(random.dirichlet, np.ones(model.n_subtypes))
        each = (starts(job.data, start.context, names, subtypes=mix) for _ in range(model.n_starts))
        return start._replace(states=chain.from_iterable(each), tolerance=1e-4)

    @classmethod
    def memory(cls, job: Job) -> float:
        """Without Anderson's history, a third as many copies of the confusion rows."""
        return super().memory(job) - 400 * job.program.n_values("continuous")


def position(state: State) -> jax.Array:
    """The roots of the counts, so that no leap makes one negative and large ones do not rule."""
    return jnp.sqrt(ravel_pytree(state.counts)[0])


def moved(state: State, position: jax.Array) -> State:
    return state._replace(counts=ravel_pytree(state.counts)[1](position**2))


def sweep(inputs: Inputs, prior: Values, state: State, variational: bool) -> Stepped:
    new = {k: dirichlet.update(prior[k], state.counts[k], variational) for k in prior}
    belief, objective = believe(inputs, {k: update.logs for k, update in new.items()}, state.belief)
    by_worker = new.pop("worker").term.reshape(len(inputs.n), -1).sum(axis=1)
    objective += jnp.sum(by_worker, where=inputs.real_workers)
    objective += sum(update.term.sum() for update in new.values())
    move = belief - state.belief
    if "mix" in prior:
        move = move.reshape(len(move), -1, len(prior["mix"])).sum(axis=2)
    concentrations = {k: prior[k] + state.counts[k] for k in prior}
    state = State(belief, concentrations, count(inputs, belief, state.counts))
    return Stepped(state, objective, pmax(jnp.abs(move).max()))


def believe(inputs: Inputs, logs: Values, like: Array) -> tuple[jax.Array, jax.Array]:
    """Task by state, from each Dirichlet's log probabilities; and the labels' log probability."""
    rows, n_states = inputs.by_task, like.shape[1]
    n_classes = len(logs["mix"]) if "mix" in logs else n_states
    class_of = np.repeat(np.arange(n_classes), n_states // n_classes)
    if logs["worker"].ndim == 2:  # one coin: all states share what the labels would be if wrong
        wrong = logs["worker"][:, 1] - np.log(n_states - 1)
        (lead,) = rows.sums(rows.take(logs["worker"][:, 0] - wrong))
        logits, shared = lead.reshape(like.shape), inputs.n @ wrong
    else:
        table = jnp.moveaxis(logs["worker"], -1, 1).reshape(-1, n_states)
        logits, shared = rows.sum_rows_of(table), 0.0
    logits += logs["prevalence"][class_of] if "prevalence" in logs else -np.log(n_classes)
    logits += logs["mix"].ravel() if "mix" in logs else 0
    if inputs.gold is not None:
        gold = inputs.gold[:, None]
        logits = jnp.where(jnp.isnan(gold) | (gold == class_of), logits, -jnp.inf)
    logits = settle(logits)
    peak = logits.max(axis=1)
    odds = settle(jnp.exp(logits - peak[:, None]))
    mass = odds @ jnp.ones(n_states)
    own = total(jnp.sum(peak + jnp.log(mass), where=inputs.real_tasks))
    return settle(odds * (inputs.real_tasks / mass)[:, None]), shared + own


def count(inputs: Inputs, belief: jax.Array, like: Values) -> Values:
    """What each Dirichlet sees under the beliefs, in the shapes of `like`."""
    rows, shape = inputs.by_worker, like["worker"].shape
    if len(shape) == 2:
        (right,) = total(rows.sums(rows.take(belief.ravel())))
        answers = jnp.stack([right, jnp.maximum(inputs.n - right, 0)], axis=1)
    else:
        by_answer = total(rows.sum_rows_of(belief)).reshape(-1, shape[1], *shape[1:3])
        answers = jnp.moveaxis(by_answer, 1, -1)
    by_state = total(belief.sum(axis=0)).reshape(like["mix"].shape if "mix" in like else (-1, 1))
    counts = {"worker": answers, "prevalence": by_state.sum(axis=1), "mix": by_state}
    return {name: counts[name] for name in like}


def starts(
    data: ModelData,
    shards: Shards,
    names: Iterable[str],
    *,
    one_coin: bool = False,
    weighted: bool = False,
    subtypes: Callable[[tuple[int, ...]], np.ndarray] | None = None,
) -> Iterator[State]:
    """From the vote; with gold, also from gold alone, as most of the crowd may be adverse."""
    weight = data.weight if weighted else None
    guesses = [tallies.shares(data, tallies.tally(data, each=weight))]
    if data.gold is not None:
        guesses.append(guesses[0] * ~np.isnan(data.gold)[:, None])
    for guess in guesses:
        belief = guess[..., None] * (1.0 if subtypes is None else subtypes(guess.shape))
        by_state = belief.sum(axis=0)
        answers = _first_answers(data, belief, shards.n_workers, weight, one_coin)
        found = {"worker": answers, "prevalence": by_state.sum(axis=1), "mix": by_state}
        counts = {name: shards.total(found[name]) for name in names}
        yield State(shards.by_task(belief.reshape(data.n_tasks, -1)), counts, counts)


def _first_answers(
    data: ModelData, belief: np.ndarray, n_workers: int, weight: np.ndarray | None, one_coin: bool
) -> np.ndarray:
    if one_coin:
        chosen, believed = belief[data.task, data.label, 0], belief.sum(axis=(1, 2))[data.task]
        right, seen = (np.bincount(data.worker, each, n_workers) for each in (chosen, believed))
        return np.stack([right, (seen - right).clip(0)], axis=1)
    n, each = data.n_classes, np.ones(data.n_labels) if weight is None else weight
    given = coo_array(
        (each, (data.worker * n + data.label, data.task)), (n_workers * n, len(belief))
    )
    by_answer = given @ belief.reshape(len(belief), -1)
    return np.moveaxis(by_answer.reshape(n_workers, n, *belief.shape[1:]), 1, -1)


def sites_of(model: Conjugate, worker: np.ndarray) -> dict[str, tuple[str, np.ndarray]]:
    """The workers' concentrations as the program's sites, each with its family."""
    if isinstance(model, OneCoin):
        return {"accuracy": ("beta", worker)}
    if isinstance(model, TwoCoin):
        return {
            "sensitivity": ("beta", worker[:, 1, 0, ::-1]),
            "specificity": ("beta", worker[:, 0, 0]),
        }
    return {"confusion": ("dirichlet", worker if isinstance(model, EBCC) else worker[:, :, 0])}
