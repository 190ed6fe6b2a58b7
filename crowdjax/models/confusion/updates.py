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
from crowdjax.core.options import Options
from crowdjax.core.posterior import Factor, IntervalKind, Posterior, Run, discrete_truth
from crowdjax.core.protocols.algorithm import Algorithm, Capability, Job, Start, Stepped
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Evidence, Sizes, WarmStart
from crowdjax.engines import tallies
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.rows import WIDEST, WIDEST_UNROLLED, Rows, settle
from crowdjax.engines.runtime.shards import Shards, pmax, total
from crowdjax.errors import ModelError
from crowdjax.models.confusion import dirichlet
from crowdjax.models.confusion.program import EBCC, DawidSkene, OneCoin, TwoCoin
from crowdjax.models.warm import as_rows, verdicts

Conjugate = OneCoin | TwoCoin | DawidSkene | EBCC


class Inputs(NamedTuple):
    """The packed labels, each task's gold class or NaN, and what is not padding."""

    by_task: Rows
    by_worker: Rows
    n: Array  # each worker's number of labels
    gold: Array | None
    real_tasks: Array
    n_workers: Scalar

    @property
    def real_workers(self) -> jax.Array:
        """Which workers are not padding."""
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
    """Pack the labels by task and by worker.

    Args:
        data: the labels.
        shards: their layout.
        one_coin: whether a worker has one accuracy, and not a confusion matrix.
        weighted: whether each label counts for its `weight`.
    """
    n_tasks, n_workers, n = shards.n_tasks, shards.n_workers, data.n_classes
    if max(n_tasks, n_workers) * n >= 2**31:
        raise ModelError(
            "Tasks, or workers, times classes must be under 2 billion. Fit in batches."
        )

    def columns(part: ModelData, flip: bool = False) -> list[np.ndarray]:
        """The label joins the task's index for one coin, so that classes may be many."""
        task = part.task * n + part.label if one_coin else part.task
        worker = part.worker if one_coin else part.worker * n + part.label
        weight = [part.weight] if weighted and part.weight is not None else []
        return [worker, task, *weight] if flip else [task, worker, *weight]

    sizes = (n_tasks * n, n_workers) if one_coin else (n_tasks, n_workers * n)
    widest = WIDEST if one_coin else WIDEST_UNROLLED
    by_task = shards.pack(columns, *sizes, widest)
    by_worker = shards.pack(partial(columns, flip=True), *sizes[::-1], widest)
    counts = shards.total(np.bincount(data.worker, data.weight if weighted else None, n_workers))
    gold = None if data.gold is None else shards.by_task(data.gold, np.nan)
    real_tasks = shards.by_task(np.ones(data.n_tasks, bool))
    return Inputs(by_task, by_worker, counts, gold, real_tasks, data.n_workers)


def priors(model: Conjugate, n_classes: int) -> Values:
    """The concentration of each Dirichlet; for `worker`, of one worker's."""
    if isinstance(model, OneCoin):
        found = {"worker": np.array(model.accuracy_prior, dtype=float)}
    else:
        found = {"worker": model.confusion_prior(n_classes)[:, None]}
    if (prevalence := model.prevalence_concentration(n_classes)) is not None:
        found["prevalence"] = prevalence
    if isinstance(model, EBCC):
        found["mix"] = np.full(model.n_subtypes, float(model.subtype_prior))
    return found


def position(state: State) -> jax.Array:
    """The roots of the counts, so that no leap makes one negative and large ones do not rule."""
    return jnp.sqrt(ravel_pytree(state.counts)[0])


def moved(state: State, position: jax.Array) -> State:
    """The state at another `position`."""
    return state._replace(counts=ravel_pytree(state.counts)[1](position**2))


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
        # Confusion matrices have several optima, so an update must take a fresh fit's route.
        warm = job.options if one_coin else None
        states = starts(data, shards, prior, one_coin=one_coin, options=warm)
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
        prior = priors(self.model, state.belief.shape[1] // getattr(self.model, "n_subtypes", 1))
        return sweep(inputs, prior, state, self.variational)

    position, moved = staticmethod(position), staticmethod(moved)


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


@register
class OneCoinVB(VB, WarmStart):
    """The one-coin model's sweep, which is also a warm start.

    The belief has, by worker, the Beta parameters `right` and `wrong`, and their `accuracy`.
    """

    models = (OneCoin,)
    supports = (*VB.supports, "warm_start")

    model: OneCoin

    def prior_belief(self, sizes: Sizes, /) -> Belief:
        right, wrong = (np.full(sizes.n_workers, float(n)) for n in self.model.accuracy_prior)
        workers = {"right": right, "wrong": wrong, "accuracy": right / (right + wrong)}
        tasks = {"probabilities": np.full((sizes.n_tasks, sizes.width), 1 / sizes.width)}
        shared = {"typical": np.ones(()), "class_counts": np.zeros(sizes.width)}
        return Belief(tasks, workers | {"score": 0 * right, "verdict": 0 * right}, shared, {})

    def sweep(self, belief: Belief, evidence: Evidence, /) -> Belief:
        """`step`, on the buffer. A task with no label gets the prevalence."""
        (n_tasks, n_classes), n = belief.consensus.shape, evidence.worker_labels
        cell, labelled = evidence.task * n_classes + evidence.label, evidence.task_labels > 0
        by_cell, by_worker = as_rows(evidence, cell, n_tasks * n_classes)
        prior, seen = priors(self.model, n_classes), belief.shared["class_counts"]
        counts = {"worker": _beta(belief) - prior["worker"]}
        counts |= {"prevalence": seen} if "prevalence" in prior else {}
        inputs = Inputs(by_cell, by_worker, n, evidence.gold, labelled, len(n))
        state = self.step(inputs, State(belief.consensus, counts, counts)).state
        right, wrong = (prior["worker"] + state.counts["worker"]).T
        shares = dirichlet.estimate(prior.get("prevalence", 1.0) + seen, variational=True)
        return belief.updated(
            tasks={"probabilities": jnp.where(labelled[:, None], state.belief, shares)},
            workers={"right": right, "wrong": wrong, "accuracy": right / (right + wrong)},
            shared={"class_counts": state.counts.get("prevalence", seen)},
        )

    def summarise(self, belief: Belief, evidence: Evidence, /) -> Belief:
        n_classes, logs = belief.consensus.shape[1], dirichlet.digamma(_beta(belief))
        lead, chance = logs[:, 0] - logs[:, 1] + np.log(n_classes - 1), 1 / n_classes
        # A judgement: a good worker is over half way from chance to perfect, a bad one under 30%.
        workers = verdicts(belief.workers, good=(1 + chance) / 2, bad=chance + 0.3 * (1 - chance))
        return belief.updated(workers=workers, shared={"typical": evidence.typical(abs(lead), 1.0)})


def _beta(belief: Belief) -> jax.Array:
    return jnp.stack([belief.workers["right"], belief.workers["wrong"]], axis=1)


def sweep(inputs: Inputs, prior: Values, state: State, variational: bool) -> Stepped:
    """Update each Dirichlet from its counts, then the beliefs, then the counts.

    Args:
        inputs: the packed labels.
        prior: as from `priors`.
        state: the last one.
        variational: whether to do VB, or else EM.

    Returns:
        The next state, its objective, and the largest change in the probability of a class.
    """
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
    """The E-step: P(state) ∝ prevalence × mix × the product over labels of P(label | state).

    Args:
        inputs: the packed labels.
        logs: each Dirichlet's log probabilities, in the shapes of `State.counts`.
        like: any array of shape (n_tasks, n_states).

    Returns:
        The beliefs, in that shape and 0 for padding; and the labels' log probability.
    """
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
    """What each Dirichlet sees under the beliefs.

    Args:
        inputs: the packed labels.
        belief: shape (n_tasks, n_states).
        like: any earlier counts.

    Returns:
        The expected counts, with the names and shapes of `like`.
    """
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
    options: Options | None = None,
) -> Iterator[State]:
    """From the vote; with gold, also from gold alone, as most of the crowd may be adverse.

    Args:
        data: the labels.
        shards: their layout.
        names: the Dirichlets to count for.
        one_coin, weighted: as for `prepare`.
        subtypes: given a shape, draws a mix of subtypes for each element.
        options: whose `start`, if there is one, takes the place of the vote.
    """
    n, weight = data.n_classes, data.weight if weighted else None
    votes = tallies.tally(data, each=weight)
    guesses = [tallies.shares(data, votes if options is None else options.old("truth", votes))]
    if data.gold is not None:
        guesses.append(guesses[0] * ~np.isnan(data.gold)[:, None])
    for guess in guesses:
        belief = guess[..., None] * (1.0 if subtypes is None else subtypes(guess.shape))
        by_state, flat = belief.sum(axis=0), belief.reshape(data.n_tasks, -1)
        if one_coin:
            terms = flat[data.task, data.label], flat.sum(axis=1)[data.task]
            right, seen = (np.bincount(data.worker, each, shards.n_workers) for each in terms)
            answers = np.stack([right, (seen - right).clip(0)], axis=1)
        else:
            each = np.ones(data.n_labels) if weight is None else weight
            cells = data.worker * n + data.label, data.task
            by_answer = coo_array((each, cells), (shards.n_workers * n, data.n_tasks)) @ flat
            answers = np.moveaxis(by_answer.reshape(-1, n, *by_state.shape), 1, -1)
        found = {"worker": answers, "prevalence": by_state.sum(axis=1), "mix": by_state}
        counts = {name: shards.total(found[name]) for name in names}
        yield State(shards.by_task(flat), counts, counts)


def sites_of(model: Conjugate, worker: np.ndarray) -> dict[str, tuple[str, np.ndarray]]:
    """The workers' concentrations as the program's sites, each with its family."""
    if isinstance(model, OneCoin):
        return {"accuracy": ("beta", worker)}
    if isinstance(model, TwoCoin):
        sensitivity, specificity = worker[:, 1, 0, ::-1], worker[:, 0, 0]
        return {"sensitivity": ("beta", sensitivity), "specificity": ("beta", specificity)}
    return {"confusion": ("dirichlet", worker if isinstance(model, EBCC) else worker[:, :, 0])}
