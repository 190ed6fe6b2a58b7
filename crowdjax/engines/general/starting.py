"""A quick fit to start from. All chains share it, so classes and signs point the same way."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions.transforms import biject_to

from crowdjax import pooling
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS, ModelData
from crowdjax.core.options import Options
from crowdjax.core.program import Program, summing_breaches
from crowdjax.core.protocols.algorithm import Job, Stepped
from crowdjax.core.protocols.kind import find_kind
from crowdjax.engines import density
from crowdjax.engines.runtime import driver
from crowdjax.engines.runtime.loop import repeat, to_device, to_host
from crowdjax.engines.tallies import task_means, winners
from crowdjax.errors import ModelError, listing

# At Adam's rate of 0.03, these can move a value by 4.5, which is most of the scale.
_STEPS = 150
_FARTHEST = 5.0  # the largest logit to start from: nearer to a bound, gradients vanish


def closed_form_values(job: Job) -> Values | None:
    """The sites from a brief run of the model's closed form, if it has one."""
    offered, options = job.model.algorithms(), job.options
    closed = [offered[name] for name in ("vb", "map") if name in offered and offered[name].models]
    brief = Options(
        seed=options.seed, max_iterations=500, progress=options.progress, start=options.start
    )
    return driver.solve(closed[0], job._replace(options=brief)).values if closed else None


def find_start(job: Job) -> Values:
    """Unconstrained values: from a closed-form fit if there is one, else from a short ascent."""
    program, data, options = job
    refuse_two_sided(program)
    fitted = closed_form_values(job) or options.start
    free = checked_guess(program, data, fitted, options.seed)
    if fitted:
        return free
    if can_vote(program, data):
        # With the vote standing in for gold, each class of the model takes the labels' meaning.
        free = _climb(program, replace(data, gold=vote(data)), free)
    return _climb(program, data, free)


def refuse_two_sided(program: Program) -> None:
    if program.two_sided:
        sites = [*program.discrete_in(TASKS), *program.discrete_in(WORKERS)]
        raise ModelError(
            f"The model {program.model.name} cannot be summed out: it has discrete sites on both "
            f"tasks and workers ({listing(site.name for site in sites)}). Fit it by 'vb', which "
            "takes no guide and no batch_size, or by 'gibbs'."
        )


def checked_guess(
    program: Program,
    data: ModelData,
    fitted: Values | None,
    seed: int,
    places: Values | None = None,
) -> Values:
    """A first guess, having made sure that the density can be trusted there."""
    name = program.model.name
    if breaches := summing_breaches(program):
        raise ModelError(f"The model {name} cannot be summed out: {' '.join(breaches)}")
    if not program.having("continuous"):
        raise ModelError(f"The model {name} has no continuous site to fit. Give a value a prior.")
    if data.gold is not None and program["truth"].role == "deterministic":
        raise ModelError(f"Gold cannot pin the truth of {name}, which is numpyro.deterministic.")
    hints = {
        s.name: fitted[s.name] for s in program.having("continuous") if fitted and s.name in fitted
    }
    for name, guess in _hints(program, data).items():  # an earlier fit has NaN for a new task
        hints[name] = (
            np.where(np.isnan(hints[name]), guess, hints[name]) if name in hints else guess
        )
    free, finite, gap = to_host(
        _guess(program, *to_device((data, hints, places or {})), jax.random.key(seed))
    )
    if broken := [site for site, fine in finite.items() if not fine]:
        raise ModelError(
            f"The model {name} gives {listing(broken)} no finite log probability at the start. "
            "Check that each distribution's parameters are valid and that its support holds the "
            "values; numeric labels are standardised, so some are negative."
        )
    if gap > 1e-6:
        raise ModelError(
            f"The model {name} cannot be summed out: a discrete value of one task, worker or "
            "label affects the sites or labels of another."
        )
    has_gaps = data.observed is not None and not data.observed.all()
    if has_gaps and _pull_of_gaps(program, *to_device((data, free))) > 1e-6:
        raise ModelError(
            f"Some labels lack an attribute, and the model {name} takes the 0 that stands in for "
            "it as a label. Leave out of its density what is not data.observed, as in "
            "distribution.mask(data.observed).to_event(1)."
        )
    return dict(free)


@partial(jax.jit, static_argnums=0)
def _pull_of_gaps(program: Program, data: ModelData, free: Values) -> jax.Array:
    """How much a move in the latent values is worth more when the stand-ins are changed."""

    def log_density(shifts: jax.Array) -> jax.Array:
        changed = replace(data, label=data.label + shifts[0] * ~data.observed)
        moved, given = (
            {k: v + shifts[1] for k, v in free.items()},
            density.first_assignment(program),
        )
        return density.free_density(program, changed, moved, given=given)

    densities = jax.lax.map(log_density, jnp.array([[0, 0], [0, 0.1], [1, 0], [1, 0.1]]))
    return jnp.abs(densities @ jnp.array([1.0, -1, -1, 1])) / (1 + 1e-3 * jnp.abs(densities).max())


def _hints(program: Program, data: ModelData) -> Values:
    kind, truth = find_kind(program.model.kind), program["truth"]
    if (guess := kind.first_guess(data)) is not None:
        return {"truth": guess}
    if truth.role != "continuous" or not kind.by_task or data.label.shape[1:] != truth.own_shape:
        return {}
    if data.n_classes:  # a latent score behind ordinal levels
        centred = data.label - pooling.mean(data.label)
        data = replace(data, label=centred / (pooling.mean(centred**2) ** 0.5 or 1))
    return {"truth": task_means(data)}


def can_vote(program: Program, data: ModelData) -> bool:
    """Whether each label names a class that its task's truth could be."""
    one_each = data.label.ndim == 1 and find_kind(program.model.kind).by_task
    return program["truth"].role == "discrete" and one_each and data.n_classes > 0


def vote(data: ModelData) -> np.ndarray:
    """Each task's gold, or else its most common label; NaN for a tie."""
    leading = winners(data)
    return np.where(leading.max(axis=1) == 1, leading.argmax(axis=1), np.nan)


@partial(jax.jit, static_argnums=0)
def _guess(
    program: Program, data: ModelData, hints: Values, places: Values, key: jax.Array
) -> tuple[Any, ...]:
    free: Values = {}
    if any(site.point for site in program.sites):
        hints = density.params_in(program, density.run(program, data, {}, key)) | hints

    def choose(name: str, distribution: Any) -> jax.Array:
        transform = biject_to(distribution.support)
        point = _free_point(distribution, hints.get(name))
        if name not in hints:  # parts of a model that start out alike would stay alike
            at = jnp.arange(point.size)
            if (rows := places.get(program[name].plate or "")) is not None:
                own = point.size // len(rows)
                at = own * rows[:, None] + jnp.arange(own)
            point += 0.01 * jnp.sin(at + len(free)).reshape(point.shape)
        free[name] = point
        return jnp.asarray(transform(point))

    values = density.pin_gold(program, data, density.walk(program, data, choose))
    values |= density.first_assignment(program)
    trace, finite, choices = density.run(program, data, values), {}, program.having("discrete")
    for site in program.having("continuous", "observed"):
        terms = density.log_prob(site, trace)
        # Some values of a discrete site may be impossible; that is no fault.
        finite[site.name] = jnp.all(terms < jnp.inf if choices else jnp.isfinite(terms))
    if choices and not program.two_sided:
        finite["label"] &= jnp.isfinite(density.log_density(program, data, values))
    return free, finite, _summing_gap(program, data, values, key)


def _free_point(distribution: Any, hint: jax.Array | None) -> jax.Array:
    """The hint, or else the prior mean, or else 0; each as an unconstrained value."""
    support = distribution.support
    transform = biject_to(support)
    point = jnp.zeros(transform.inverse_shape(distribution.shape()))
    try:
        candidates = [distribution.mean]
    except NotImplementedError:
        candidates = []
    if hint is not None:
        candidates += [0.98 * hint, hint]  # the first serves a hint that lies on a bound
    for candidate in candidates:
        inverse = transform.inv(jnp.broadcast_to(candidate, distribution.shape()))
        point = jnp.where(jnp.isfinite(inverse), inverse, point)
    return point.clip(-_FARTHEST, _FARTHEST) if hasattr(support, "upper_bound") else point


def _summing_gap(program: Program, data: ModelData, values: Values, key: jax.Array) -> jax.Array:
    """How far the table of discrete values misses the true density of a mixed assignment."""
    gap, data = jnp.zeros(()), replace(data, gold=None)
    for plate in filter(program.discrete_in, (TASKS, WORKERS, LABELS)):
        if plate == LABELS:
            tasks, workers, table, rest = density.by_label_choice(program, data, values)
            rest += tasks.sum() + workers.sum()
        else:
            table, rest = density.tabulate(program, data, values, plate)
        choice = jax.random.categorical(key, jnp.where(jnp.isfinite(table), 0.0, -jnp.inf), axis=0)
        tabled = rest + jnp.take_along_axis(table, choice[None], axis=0).sum()
        values = values | density.assign(program, choice, plate)
        if plate == LABELS:
            terms = density.by_plate(program, data, density.run(program, data, values))
        else:
            terms = density.terms_at(program, data, values)
        gap = jnp.fmax(gap, jnp.abs(tabled - sum(map(jnp.sum, terms))) / (1 + jnp.abs(tabled)))
    return gap


@cache
def _adam() -> Any:
    import optax  # slow to import, and closed forms do without it

    return optax.apply_if_finite(optax.adam(0.03), _STEPS)


@dataclass(frozen=True)
class _Climb:
    program: Program

    def __call__(self, data: ModelData, state: tuple[Values, Any]) -> Stepped:
        free, moments = state
        log_density, slope = jax.value_and_grad(partial(density.free_density, self.program, data))(
            free
        )
        updates, moments = _adam().update(jax.tree.map(jnp.negative, slope), moments)
        return Stepped((jax.tree.map(jnp.add, free, updates), moments), log_density, jnp.inf)


def _climb(program: Program, data: ModelData, free: Values) -> Values:
    if data.gold is None and program["truth"].role == "discrete":
        unknown = np.full(program["truth"].shape, np.nan)  # shares code with the vote's run
        data = replace(data, gold=unknown)
    state = (free, jax.jit(_adam().init)(to_device(free)))
    (climbed, _), run = repeat(_Climb(program), data, state, _STEPS, None)
    return dict(to_host(climbed)) if np.isfinite(run.trace[-1]) else free
