"""SVI on one batch of tasks at a time, with a mean-field Normal guide.

Tasks are dealt at random into equal batches, each task with all its labels. A step moves the guide
of one batch's tasks, and that of all the other sites as if every batch were like this one. Batches
are padded with tasks that count for nothing, and their spare labels belong to the last of those.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from crowdjax.core.arrays import Array, PyTree, Scalar, Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS, ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Posterior, Run
from crowdjax.core.program import Program, analyse
from crowdjax.core.protocols.algorithm import Job, Start, Stepped
from crowdjax.engines import density
from crowdjax.engines.general import starting, svi
from crowdjax.engines.runtime.loop import repeat, to_device, to_host
from crowdjax.engines.runtime.packing import stable_order
from crowdjax.errors import ModelError, listing

_ADAM = optax.scale_by_adam(b2=0.99)
_PASSES = 20  # over all batches, in an iteration
# The first sd is that of NumPyro's AutoNormal. A task's guide moves only once a pass, so the rates
# are about four times those of whole batches.
_FIRST_SD, _FIRST_RATE, _LAST_RATE = 0.1, 0.1, 2e-3


class _Batches(NamedTuple):
    """Each has a first axis of batches."""

    columns: Values  # the fields of `ModelData` that go by label or by task
    real: Array  # which of a batch's tasks count


class _Guide(NamedTuple):
    """The means and log sds of some sites' unconstrained values, with their optimiser's state."""

    values: tuple[Values, Values]
    moments: PyTree

    def moved(self, slope: PyTree, rate: Scalar) -> "_Guide":
        step, moments = _ADAM.update(jax.tree.map(jnp.nan_to_num, slope), self.moments)
        return _Guide(jax.tree.map(lambda x, d: x + rate * d, self.values, step), moments)


class _State(NamedTuple):
    shared: _Guide
    own: _Guide  # by batch
    key: jax.Array
    pace: svi.Pace


@dataclass(frozen=True)
class MinibatchSVI(svi.GuidedSVI):
    """What `svi` is when given `batch_size`.

    Attributes:
        batch: the program of one batch.
    """

    batch: Program = field(kw_only=True)

    @classmethod
    def over(cls, whole: svi.GuidedSVI, job: Job) -> "MinibatchSVI":
        starting.refuse_two_sided(whole.program)
        _refuse_unbatchable(whole.program, job.options)
        return cls(whole.model, whole.program, batch=analyse(whole.model, _deal(job)[1][0]))

    def init(self, job: Job) -> Start:
        program, (_, data, options), fitted = self.program, job, starting.closed_form_values(job)
        first = starting.checked_guess(program, data, fitted, options.seed)
        tasks, inputs = _deal(job)
        fitting, completing = jax.random.split(jax.random.key(options.seed))
        own = {name: first.pop(name)[tasks] for name in list(first) if program[name].plate == TASKS}
        each = jax.vmap(_guide, axis_size=len(tasks))(to_device(own))
        state = _State(_guide(to_device(first)), each, fitting, svi.Pace(_FIRST_RATE))
        if starting.can_vote(program, data) and not fitted:
            # With the vote as gold, each class takes the labels' meaning.
            voted = _deal(job._replace(data=replace(data, gold=starting.vote(data))))[1][1]
            state = repeat(self, (inputs[0], voted), state, 2, None)[0]._replace(pace=state.pace)
        return Start(inputs, [state], 500, _LAST_RATE, (tasks, completing))

    def finish(self, job: Job, start: Start, state: PyTree, run: Run) -> Posterior:
        (tasks, completing), real = start.context, start.inputs[1].real
        back = np.flatnonzero(real)[np.argsort(tasks[real])]
        own = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[back], to_host(state.own.values))
        guide = tuple(a | b for a, b in zip(to_host(state.shared.values), own, strict=True))
        keys = jax.random.split(state.key, self.n_draws(job))
        draws = _draw(self.program, *to_device((job.data, guide)), keys)
        return self.posterior(job, jax.tree.map(lambda x: x[None], draws), run, completing)

    def step(self, inputs: PyTree, state: PyTree, /) -> Stepped:
        frame, batches = inputs
        n, rate = len(batches.real), state.pace.rate

        def visit(shared: _Guide, given: tuple[_Batches, _Guide, Any]) -> tuple[_Guide, Any]:
            batch, own, key = given
            bound = partial(self._bound, replace(frame, **batch.columns), batch.real, n, key)
            elbo, slopes = jax.value_and_grad(bound, (0, 1))(shared.values, own.values)
            # The shared sites take n steps for each one that a task's take.
            return shared.moved(slopes[0], rate / n**0.5), (own.moved(slopes[1], rate), elbo)

        def one_pass(guides: tuple[_Guide, _Guide], key: jax.Array) -> tuple[Any, Any]:
            given = (batches, guides[1], jax.random.split(key, n))
            shared, (own, elbos) = jax.lax.scan(visit, guides[0], given)
            return (shared, own), elbos.sum()

        keys = jax.random.split(state.key, _PASSES + 1)
        (shared, own), bounds = jax.lax.scan(one_pass, (state.shared, state.own), keys[1:])
        pace, bound = state.pace.after(bounds)
        return Stepped(_State(shared, own, keys[0], pace), bound, pace.rate)

    def _bound(
        self, data: ModelData, real: Array, n: int, key: jax.Array, shared: PyTree, own: PyTree
    ) -> Any:
        """This batch's share of the bound, from one draw."""
        program, (means, log_sds) = self.batch, (a | b for a, b in zip(shared, own, strict=True))
        keys = jax.random.split(key, len(means))
        free = {
            name: mean + jnp.exp(log_sds[name]) * jax.random.normal(k, mean.shape)
            for k, (name, mean) in zip(keys, means.items(), strict=True)
        }
        values, jacobians = density.constrain(program, data, free)
        if program.discrete_plate:
            table, rest = density.tabulate(program, data, values)
            tasks = jax.nn.logsumexp(table, axis=0)
        else:
            tasks, rest = density.split_by(TASKS, program, data, values)
        for name, log_sd in log_sds.items():
            for terms in (jacobians[name], log_sd + math.log(2 * math.pi * math.e) / 2):
                if name in own[0]:
                    tasks += terms.reshape(data.n_tasks, -1).sum(axis=1)
                else:
                    rest += terms.sum()
        idle = density.idle_density(program, data, free, jacobians)
        return jnp.sum(tasks, where=real) + idle + rest / n


def _deal(job: Job) -> tuple[np.ndarray, tuple[ModelData, _Batches]]:
    """The task in each slot of each batch; and the first batch's data, with all the batches."""
    data, size, seed = job.data, job.options.batch_size or 1, job.options.seed
    if job.program["truth"].role == "discrete" and data.gold is None:
        unknown = np.full(job.program["truth"].shape, np.nan)  # shares code with the vote's run
        data = replace(data, gold=unknown)
    n = -(-data.n_tasks // size)
    size, order = -(-data.n_tasks // n), np.random.default_rng(seed).permutation(data.n_tasks)
    slot, batch = np.divmod(np.argsort(order), n)
    tasks, real = np.zeros((n, size + 1), int), np.zeros((n, size + 1), bool)
    tasks[batch, slot], real[batch, slot] = np.arange(data.n_tasks), True
    counts = np.bincount(batch[data.task], minlength=n)
    used = np.arange(counts.max()) < counts[:, None]
    rows = np.zeros(used.shape, int)
    rows[used] = stable_order(batch[data.task], n)
    each = vars(replace(data, features=None, gold=None).take(rows))
    columns = {k: v for k, v in each.items() if v is not getattr(data, k) and v is not None}
    columns["task"] = np.where(used, slot[data.task[rows]], size)
    if data.features is not None:
        columns["features"] = data.features[tasks]
    if data.gold is not None:
        columns["gold"] = np.where(real.T, data.gold[tasks].T, np.nan).T
    frame = replace(data, n_tasks=size + 1, **jax.tree.map(lambda v: v[0], columns))
    return tasks, (frame, _Batches(columns, real))


def _refuse_unbatchable(program: Program, options: Options) -> None:
    sites = [
        site.name
        for site in program.having("continuous", "discrete")
        if site.point
        or (site.plate == LABELS and site.role == "continuous")
        or (site.plate == WORKERS and site.role == "discrete")
        or (site.plate == TASKS and site.axis)
    ]
    if sites:
        raise ModelError(
            f"Batches of tasks cannot fit {listing(sites)} of {program.model.name}: a latent site "
            "must not be a label's continuous one, a worker's discrete one or a numpyro.param, and "
            "a task's must have tasks on its first axis. Leave out batch_size."
        )
    if options.guide:
        raise ModelError("batch_size goes with the default guide. Leave out one or the other.")


@jax.jit
def _guide(means: Values) -> _Guide:
    values = means, {name: jnp.full_like(mean, math.log(_FIRST_SD)) for name, mean in means.items()}
    return _Guide(values, _ADAM.init(values))


@partial(jax.jit, static_argnums=0)
def _draw(
    program: Program, data: ModelData, guide: tuple[Values, Values], keys: jax.Array
) -> Values:
    mean, unravel = ravel_pytree(guide[0])
    sd = jnp.exp(ravel_pytree(guide[1])[0])

    def one(key: jax.Array) -> Values:
        free = unravel(mean + sd * jax.random.normal(key, mean.shape))
        return density.constrain(program, data, free)[0]

    return dict(jax.lax.map(one, keys))
