"""A program's log density, with its discrete sites summed out and its gold pinned.

NumPyro's own enumeration is silently wrong on long-format data: `sign[data.worker]` would fit one
sign shared by all workers. Here the model is traced once for each joint value of the discrete
sites, with every task (or worker) set to that value. The log probabilities of all sites that belong
to a task are added up, which gives a table of value by task to `logsumexp`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.primitives import Messenger

from crowdjax.core.arrays import Scalar, Values
from crowdjax.core.model_data import LABELS, TASKS, ModelData
from crowdjax.core.program import Program, Site

Trace = dict[str, dict[str, Any]]


def run(program: Program, data: ModelData, values: Values, key: jax.Array | None = None) -> Trace:
    """Trace the model at `values`, unseen by outer handlers. Other latent sites need a key."""
    latent = {s.name for s in program.having("continuous", "discrete")} & values.keys()
    model = handlers.substitute(program.model, {name: values[name] for name in latent})
    with handlers.block():
        return handlers.trace(model if key is None else handlers.seed(model, key)).get_trace(data)


def log_prob(site: Site, trace: Trace) -> jax.Array:
    """The site's log probability for each task, worker or label of its plate; else in all."""
    message = trace[site.name]
    terms = message["fn"].log_prob(message["value"])
    terms = terms if message["scale"] is None else message["scale"] * terms
    if site.plate is None:
        return jnp.sum(terms)
    return jnp.moveaxis(terms, site.axis, 0).reshape(terms.shape[site.axis], -1).sum(axis=1)


def split_by(
    plate: str | None, program: Program, data: ModelData, trace: Trace
) -> tuple[jax.Array, jax.Array]:
    """The log density that belongs to each task or worker of `plate`, and the rest."""
    owner, n = (data.task, data.n_tasks) if plate == TASKS else (data.worker, data.n_workers)
    own, rest = jnp.zeros(n), jnp.zeros(())
    for site in program.having("continuous", "discrete", "observed"):
        terms = log_prob(site, trace)
        if plate is not None and site.plate == plate:
            own += terms
        elif plate is not None and site.plate == LABELS:
            own += jax.ops.segment_sum(terms, owner, n)
        else:
            rest += terms.sum()
    return own, rest


def assign(program: Program, choice: jax.Array) -> Values:
    """The discrete sites, given an index into the joint values for each task or worker."""
    values = {}
    for name, options in program.joint_values().items():
        site = program[name]
        each = choice if jnp.ndim(choice) else jnp.full(site.shape[site.axis], choice)
        values[name] = jnp.moveaxis(jnp.asarray(options)[each], 0, site.axis)
    return values


def first_assignment(program: Program) -> Values:
    return assign(program, jnp.zeros((), int)) if program.discrete_plate else {}


def tabulate(program: Program, data: ModelData, values: Values) -> tuple[jax.Array, jax.Array]:
    """The log density by joint discrete value and by task or worker, and the rest of it."""

    def column(choice: jax.Array) -> tuple[jax.Array, jax.Array]:
        trace = run(program, data, values | assign(program, choice))
        return split_by(program.discrete_plate, program, data, trace)

    table, rest = jax.vmap(column)(jnp.arange(program.n_joint_values))
    if data.gold is not None and program["truth"].role == "discrete":
        truth = program.joint_values()["truth"][:, None]
        table = jnp.where(jnp.isnan(data.gold) | (truth == data.gold), table, -jnp.inf)
    return table, rest[0]


def log_density(program: Program, data: ModelData, values: Values) -> jax.Array:
    """The log density of the labels and of the continuous sites at `values`."""
    if program.discrete_plate is None:
        return split_by(None, program, data, run(program, data, values))[1]
    table, rest = tabulate(program, data, values)
    return rest + jax.nn.logsumexp(table, axis=0).sum()


def walk(program: Program, data: ModelData, choose: Callable[[str, Any], jax.Array]) -> Values:
    """Run the model, taking each continuous site's value from `choose(name, distribution)`."""
    names = {site.name for site in program.having("continuous")}
    values = {}

    def substitute(message: dict[str, Any]) -> jax.Array | None:
        if message["type"] != "sample" or message["name"] not in names:
            return None
        values[message["name"]] = choose(message["name"], message["fn"])
        return values[message["name"]]

    with handlers.block(), handlers.substitute(data=first_assignment(program)):
        handlers.substitute(program.model, substitute_fn=substitute)(data)
    return values


def pin_gold(program: Program, data: ModelData, values: Values) -> Values:
    if not _has_numeric_gold(program, data):
        return values
    return values | {"truth": jnp.where(jnp.isnan(data.gold), values["truth"], data.gold)}


def _has_numeric_gold(program: Program, data: ModelData) -> bool:
    return data.gold is not None and program["truth"].role == "continuous"


def _idle_density(data: ModelData, free: jax.Array, log_jacobian: jax.Array) -> jax.Array:
    """A gold task's slot in `truth` is unused. This makes it a standard Normal when free."""
    terms = -(free**2) / 2 - jnp.log(2 * jnp.pi) / 2 - log_jacobian
    return jnp.sum(jnp.where(jnp.isnan(data.gold), 0.0, terms))


def constrain(program: Program, data: ModelData, free: Values) -> tuple[Values, Values]:
    """Map unconstrained values onto each site's support. Also gives each log Jacobian."""
    jacobians = {}

    def choose(name: str, distribution: Any) -> jax.Array:
        transform = biject_to(distribution.support)
        value = transform(free[name])
        jacobians[name] = transform.log_abs_det_jacobian(free[name], value)
        if name == "truth" and _has_numeric_gold(program, data):
            jacobians[name] = _elementwise_jacobian(transform, free[name])
            return pin_gold(program, data, {name: value})[name]
        return jnp.asarray(value)

    return walk(program, data, choose), jacobians


def _elementwise_jacobian(transform: Any, free: jax.Array) -> jax.Array:
    return jnp.log(jnp.abs(jax.jvp(transform, (free,), (jnp.ones_like(free),))[1]))


def free_density(
    program: Program, data: ModelData, free: Values, *, jacobian: bool = True
) -> jax.Array:
    """The log density over unconstrained values; without the Jacobian, its mode is the MAP."""
    values, jacobians = constrain(program, data, free)
    total = log_density(program, data, values)
    if jacobian:
        total += sum(jnp.sum(terms) for terms in jacobians.values())
    return total + idle_density(program, data, free, jacobians if jacobian else {"truth": 0.0})


def idle_density(program: Program, data: ModelData, free: Values, jacobians: Values) -> Scalar:
    if not _has_numeric_gold(program, data):
        return 0.0
    return _idle_density(data, free["truth"], jacobians["truth"])


class _ShowContinuous(Messenger):
    """Show outer handlers the continuous sites, without their density, and hide the others."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.roles = {site.name: site.role for site in program.sites}

    def process_message(self, message: dict[str, Any]) -> None:
        role = self.roles.get(message.get("name", ""))
        if role == "continuous":
            message["fn"] = message["fn"].mask(False)
        elif role is not None:
            message["stop"] = True


def marginal_model(program: Program) -> Callable[[ModelData], None]:
    """A NumPyro model of the continuous sites alone, whose density is `log_density`."""
    return partial(_marginal, program)


def _marginal(program: Program, data: ModelData) -> None:
    with handlers.trace() as trace, _ShowContinuous(program):
        handlers.substitute(program.model, first_assignment(program))(data)
    values = {site.name: trace[site.name]["value"] for site in program.having("continuous")}
    total = log_density(program, data, pin_gold(program, data, values))
    if _has_numeric_gold(program, data):
        transform = biject_to(trace["truth"]["fn"].support)
        free = transform.inv(values["truth"])
        total += _idle_density(data, free, _elementwise_jacobian(transform, free))
    numpyro.factor("_log_density", total)
