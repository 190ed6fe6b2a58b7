"""The `Algorithm`: where the blocks start, and the posterior that they end as."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS, ModelData
from crowdjax.core.posterior import (
    CONVERGED,
    STALLED,
    Posterior,
    Run,
    Spread,
)
from crowdjax.core.program import Program, analyse
from crowdjax.core.protocols.algorithm import Job, Start, Stepped
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.registry import register
from crowdjax.engines import density
from crowdjax.engines.blockwise import ascent, blocks
from crowdjax.engines.blockwise.blocks import GLOBAL, LOCAL, PARAMS, Layout
from crowdjax.engines.blockwise.bound import Block, Blocks, Inputs, tables
from crowdjax.engines.blockwise.dealing import Dealer
from crowdjax.engines.blockwise.gaussian import Gaussian
from crowdjax.engines.blockwise.propagation import propagate
from crowdjax.engines.general import recovery, starting
from crowdjax.engines.general.base import Engine
from crowdjax.engines.runtime.loop import repeat, single, to_device, to_host
from crowdjax.engines.runtime.processes import several
from crowdjax.engines.tallies import middle_labels
from crowdjax.errors import ModelError

_TOLERANCE = 0.01  # the root mean square of a move, in posterior sds
_FIRST_SDS = {GLOBAL: 0.02, WORKERS: 0.1, TASKS: 0.2, LABELS: 0.2}
_VOTING_SWEEPS = 8
_FARTHEST = 20.0  # standardised: where the truth of a lone wild label starts
_MOST_STORED_VALUES = 5_000_000  # in all draws
# Terms that linear response may evaluate, and the fewest and most directions that it takes.
_COUPLING_WORK, _RANKS = 30_000_000, (6, 24)
_SLIGHT = 0.1  # of a variance, and so 5% of an sd


class _Context(NamedTuple):
    dealer: Dealer
    blank: ascent.State
    work: int


@register
class BlockwiseVB(Engine):
    """Variational Bayes by blocks, derived from the program."""

    name = "vb"
    supports = ("mesh", "float32")
    _for_own_programs = True

    @classmethod
    def n_draws(cls, job: Job) -> int:
        program, data = job.program, job.data
        size = program.n_values("continuous", "discrete", "deterministic")
        room = _MOST_STORED_VALUES * (1 if _has_exact_spread(program) else 8)
        return job.options.draws or int(np.clip(room // max(size, data.n_tasks), 50, 2000))

    @classmethod
    def memory(cls, job: Job) -> float:
        """The tables of one point with their gradients, the history, and copies of the draws."""
        values = job.program.n_values("continuous", "discrete")
        return 8 * (6 * _work(job) + (8 * ascent.MEMORY + 4 * cls.n_draws(job)) * values)

    def init(self, job: Job) -> Start:
        program, (_, data, options) = self.program, job
        free = starting.checked_guess(program, data, _hints(job), options.seed, options.places)
        if program.discrete_in(WORKERS) and several(options.mesh):
            raise ModelError(
                f"{program.model.name} has discrete sites on workers, whose labels are shared out "
                "among the processes. Fit it in one process, where a mesh may still be used."
            )
        dealer = Dealer(data, options)
        if program["truth"].role == "discrete" and data.gold is None:
            unknown = np.full(program["truth"].shape, np.nan)  # shares code with the vote
            data = replace(data, gold=unknown)
        own = program if options.mesh is None else analyse(program.model, dealer.parts(data)[0])
        layout, work = Layout(own, blocks.groups_of(program, free)), int(dealer.total(_work(job)))
        means, points = layout.pack(free), blocks.design(layout.groups, work)
        if options.mesh is not None:
            _refuse_unshardable(layout, program, replace(data, gold=None), means, dealer)
        columns = blocks.choose_columns(layout.groups, means, points, options)
        inputs = Inputs(
            layout,
            dealer.put_data(data),
            dealer.put("", points.astype(options.precision)),
            {key: dealer.put(key, chosen) for key, chosen in columns.items()},
            dealer.real(),
        )

        def zeros(key: str, lead: tuple[int, ...]) -> Any:
            shape = means[key].shape
            return Block(*(dealer.zeros(key, lead, s) for s in (shape, (*shape, shape[-1]))))

        blank = to_device(ascent.first_state(means, zeros), options.mesh)
        sds = _FIRST_SDS | {PARAMS: float(dealer.total(data.n_labels)) ** -0.5}
        early, sweeps = inputs, 1
        if starting.can_vote(program, data) and not options.start:
            # With the vote standing in for gold, each class of the model takes the labels' meaning.
            early = inputs._replace(data=dealer.put_data(replace(data, gold=starting.vote(data))))
            sweeps = _VOTING_SWEEPS
        for shrink in (1, 1e-2, 1e-4):  # a covariate in large units can overflow at the usual sds
            first = {
                key: Block(m, np.zeros((*m.shape, 1)) + shrink * sds[key] * np.eye(m.shape[-1]))
                for key, m in means.items()
            }
            state, run = repeat(
                self, early, blank._replace(blocks=_put(dealer, first)), sweeps, None
            )
            if run.stop_reason == CONVERGED:
                break
        if early is not inputs:
            state = blank._replace(blocks=state.blocks)
        return Start(inputs, [state], 2000, _TOLERANCE, _Context(dealer, blank, work))

    def step(self, inputs: Inputs, state: ascent.State, /) -> Stepped:
        return ascent.sweep(inputs, state)

    def finish(self, job: Job, start: Start, state: ascent.State, run: Run) -> Posterior:
        program, (_, data, options), dealer = self.program, job, start.context.dealer
        layout = replace(start.inputs.layout, program=program)
        fitted = Gaussian(_collect(dealer, state.blocks), dealer)
        if run.stop_reason == CONVERGED and fitted.is_steep(_collect(dealer, state.slope)):
            run = Run(STALLED, run.trace)
        if run.stop_reason == CONVERGED:
            fitted.couple(self._slope(start, state), _rank(job, start, fitted), options.seed)
        n = int(dealer.least(self.n_draws(job)))
        given = to_device((data, fitted.draw_with_ends(n, options.seed)))
        (values, moves), weights, key = _constrain(layout, *given), {}, jax.random.key(options.seed)
        if program.two_sided:
            weights, drawn = to_host(_draw_workers(layout, *given, jax.random.split(key, n)))
            values, key = values | drawn, jax.random.fold_in(key, 1)
        del given
        draws = {name: np.asarray(site)[None, :n] for name, site in values.items()}
        spread = None
        if program["truth"].role == "continuous" and _has_exact_spread(program) and not moves:
            spread = Spread(draws["truth"][0].std(axis=0), *np.sort(values["truth"][n:], axis=0))
        return recovery.summarise(program, data, draws, run, key, (weights, spread))

    def _slope(self, start: Start, state: ascent.State) -> Callable[[Values], Values]:
        """The bound's gradient at other means. A first sweep finds it, with no more compiling."""
        dealer, blank, _ = start.context
        sweep = single(self, start.inputs, blank)

        def slope(means: Values) -> Values:
            put = (lambda _, mean: mean) if dealer.mesh is None else dealer.put
            moved = {key: Block(put(key, means[key]), b.root) for key, b in state.blocks.items()}
            seen = sweep(blank._replace(blocks=moved))
            known = 1.0 if np.isfinite(np.asarray(seen.value)) else np.nan
            return {key: known * dealer.collect(key, part.mean) for key, part in seen.slope.items()}

        return slope


def _rank(job: Job, start: Start, fitted: Gaussian) -> int:
    """How many shared directions to look for.

    Moving all the workers at once is held back by all their priors, so beside one worker's own
    variance it adds about (labels a worker) / (workers). Global sites have no such bound.
    """
    dealer, _, work = start.context
    affordable = _COUPLING_WORK // (work * math.prod(start.inputs.points.shape[:2]))
    slight = dealer.total(job.data.n_labels) < _SLIGHT * job.data.n_workers**2
    if slight and affordable < 2 * _RANKS[0] and GLOBAL not in start.inputs.columns:
        return 0
    return int(min(np.clip(affordable, *_RANKS), 2 * fitted.n_shared + _RANKS[0]))


def _hints(job: Job) -> Values | None:
    """An earlier fit's sites, and medians: a wild label would put a task's mean out of reach."""
    program, data, options = job
    numbers = program["truth"].role == "continuous" and data.resolution is not None
    if not numbers or find_kind(program.model.kind).first_guess(data) is not None:
        return options.start
    low, high = middle_labels(data)
    middle = np.clip(np.where(np.abs(low) < np.abs(high), low, high), -_FARTHEST, _FARTHEST)
    return (options.start or {}) | {"truth": options.old("truth", middle)}


def _work(job: Job) -> int:
    """About how many terms one run of the program evaluates."""
    data = job.data
    return job.program.n_joint_values * data.n_labels * max(data.n_classes, data.n_attributes**2)


def _has_exact_spread(program: Program) -> bool:
    """Whether the truth's summaries need no draws, as it is a class or a single number."""
    truth = program["truth"]
    alone = program.reported == "truth" and not truth.own_shape
    return truth.role == "discrete" or (truth.role == "continuous" and alone)


def _refuse_unshardable(
    layout: Layout, whole: Program, data: ModelData, means: Values, dealer: Dealer
) -> None:
    """A shard sees only its own tasks, so its terms must be the same as they are among all."""
    rows, run = dealer.first_rows(), jax.jit(tables)
    own = {key: mean[rows[key]] if key in LOCAL else mean for key, mean in means.items()}
    part = to_host(run(layout, *to_device((dealer.parts(data)[0], own))))
    all_ = to_host(run(replace(layout, program=whole), *to_device((data, means))))
    pairs = part, (all_.tasks[rows[TASKS]], all_.workers, all_.labels[rows[LABELS]], all_.rest)
    if not all(np.allclose(a, b, 1e-4, 1e-4) for a, b in zip(*pairs, strict=True)):
        raise ModelError(
            f"{whole.model.name} cannot be sharded over a mesh: the density of one task depends on "
            "others, as it does through a mean over all labels or truths. Leave out mesh."
        )


def _put(dealer: Dealer, own: Blocks) -> Blocks:
    return {key: Block(*map(partial(dealer.put, key), block)) for key, block in own.items()}


def _collect(dealer: Dealer, own: Blocks) -> Blocks:
    return {key: Block(*map(partial(dealer.collect, key), block)) for key, block in own.items()}


@jax.jit
def _constrain(layout: Layout, data: ModelData, packed: Values) -> tuple[Values, Any]:
    """The draws on their supports, and whether other sites move the support of the truth."""

    def one(free: Values) -> Values:
        return density.constrain(layout.program, data, free)[0]

    first = layout.unpack({key: draws[0] for key, draws in packed.items()})
    others = {name: jnp.full_like(site, name != "truth") for name, site in first.items()}
    moves = jnp.any(jax.jvp(one, (first,), (others,))[1].get("truth", 0.0) != 0)
    return dict(jax.lax.map(lambda draw: one(layout.unpack(draw)), packed)), moves


@jax.jit
def _draw_workers(
    layout: Layout, data: ModelData, packed: Values, keys: jax.Array
) -> tuple[Values, Values]:
    """Where both sides have discrete sites: each side's probabilities, and the workers' draws."""
    program = layout.program

    def one(sums: Values, draw: tuple[Values, jax.Array]) -> tuple[Values, Values]:
        tasks, workers, _ = propagate(data, *tables(layout, data, draw[0])[:3])
        new = {TASKS: jax.nn.softmax(tasks).T, WORKERS: jax.nn.softmax(workers).T}
        drawn = density.assign(program, jax.random.categorical(draw[1], workers), WORKERS)
        return {plate: sums[plate] + new[plate] / len(keys) for plate in new}, drawn

    sizes = {TASKS: data.n_tasks, WORKERS: data.n_workers}
    zero = {plate: jnp.zeros((program.n_joint_values_in(plate), n)) for plate, n in sizes.items()}
    return jax.lax.scan(one, zero, (jax.tree.map(lambda x: x[: len(keys)], packed), keys))
