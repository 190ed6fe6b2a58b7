"""The fast fit of the caseload models: classes summed out exactly, and traits by Laplace's method.

The objective is the program's own log density, with each trait integrated out under a Normal whose
curvature is worked out once, from the vote. That integral is what lets a spread be learned, as the
joint mode would put every spread at 0. The same curvatures scale the coordinates for L-BFGS.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.special import logit
from numpyro.infer.util import log_density
from scipy.sparse import csr_array

from crowdjax import pooling
from crowdjax.core.arrays import Array, PyTree, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Factor, Posterior, Run
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.engines import tallies
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.quasi_newton import Ascent, QuasiNewton
from crowdjax.engines.runtime.rows import bucket
from crowdjax.engines.runtime.shards import Shards, shard_count, total
from crowdjax.models.caseload import program as caseload
from crowdjax.models.caseload.full import CaseloadFull
from crowdjax.models.caseload.layout import Labels, lay_out, weight_of
from crowdjax.models.caseload.lean import CaseloadLean
from crowdjax.models.caseload.ordinal import CaseloadOrdinal, between_levels
from crowdjax.models.caseload.program import TRAITS, Caseload

# The ascent stops when it expects to gain under this many nats for each label and class. Small
# problems, which cost little, go further in proportion to their size.
_TOLERANCE, _LARGE = 1e-7, 1e6

# A large problem goes on from its best start alone, once all have come this near. The benchmark
# `default-screening` compares that with running each to its end.
_SCREENING = 1e-3

# The classes are not known, so labels tell less about a trait than if they were. On the public sets
# accuracy is level from a sixth to two thirds. With all of it, spreads shrink too soon.
_OBSERVED = 1 / 4


class Inputs(NamedTuple):
    labels: Labels
    features: Array | None
    gold: Array | None
    real_tasks: Array
    sums: PyTree  # from `vote_sums`
    curvature: Values  # of minus the log likelihood, along each site's unconstrained value


@register
class Laplace(QuasiNewton):
    """L-BFGS on the log density with the traits integrated out."""

    name = "vb"
    models = (Caseload, CaseloadFull, CaseloadLean, CaseloadOrdinal)
    supports = ("mesh", "float32")

    model: Caseload

    def init(self, job: Job) -> Start:
        model, (_, data, options), n = self.model, job, job.data.n_classes
        shards = Shards(data, options)
        inputs = prepare(model, data, shards)
        by_task = {"opinion": shards.by_task(np.zeros((data.n_tasks, n)))}
        if isinstance(model, CaseloadOrdinal):
            by_task["offset"] = shards.by_task(np.zeros(data.n_tasks))
        blank = inputs.curvature | {"accuracy": inputs.curvature["skill"]}, by_task
        work = bucket(int(shards.total(data.n_labels)), least=32) * n
        size = work * (min(work / _LARGE, 1) if options.precision == "float64" else 1)
        positions = _starts(model, data, inputs)
        if options.start:
            positions[0] = _old_position(model, inputs, options)
        states = (self.state_at(position, blank) for position in positions)
        screening = _SCREENING if work > _LARGE and positions[1:] else None
        return Start((inputs, float(size)), states, 5000, _TOLERANCE, shards, screening)

    def finish(self, job: Job, start: Start, state: Ascent, run: Run) -> Posterior:
        model, data, n, shards = self.model, job.data, job.data.n_classes, start.context
        inputs, (values, by_task) = start.inputs[0], state.outputs
        values, opinion = to_host(values), shards.collect(by_task["opinion"])
        factors = []
        for name, shape in model.trait_shapes(data).items():
            sd = (inputs.curvature[name] + values[f"{name}_sd"] ** -2) ** -0.5
            values[name] = values[name][: shape[0]]
            factors.append(Factor((name,), "normal", (values[name], sd[: shape[0]])))
        values["accuracy"] = values["accuracy"][: data.n_workers]
        gold = np.full(data.n_tasks, np.nan) if data.gold is None else data.gold
        redrawn = values["misled"], values["base_rate"], gold
        factors.append(Factor(("opinion", "truth"), "redrawn-class", (opinion, *redrawn)))
        probabilities = (1 - values["misled"]) * opinion + values["misled"] * values["base_rate"]
        probabilities = tallies.shares(replace(data, gold=gold), probabilities)
        if "offset" in by_task:
            values["consensus"] = probabilities @ np.arange(n) + shards.collect(by_task["offset"])
        return Posterior(
            "posterior", run, values, probabilities=probabilities, factors=tuple(factors)
        )

    @classmethod
    def memory(cls, job: Job) -> float:
        """Only the opinion is summed out, and lures take 10 arrays of labels by classes."""
        data, spared = job.data, job.program.n_choices - job.data.n_tasks * job.data.n_classes
        lures = 80 * data.n_labels * data.n_classes if job.model.lures else 0
        return super().memory(job) - 64 * spared + lures

    def objective(self, inputs: Inputs, position: jax.Array, /) -> tuple[Any, jax.Array, Any]:
        """The value, its gradient in the position, and the sites with each task's opinion."""
        (value, found), slope = jax.value_and_grad(self.shard_objective, 1, has_aux=True)(
            inputs, position
        )
        values, habits, belief = found
        by_task = {"opinion": belief}
        if isinstance(self.model, CaseloadOrdinal):
            rows = caseload.confusion(habits)
            given = inputs.labels, inputs.gold
            by_task["offset"] = between_levels(rows, *given, belief, total)
        values |= {"accuracy": caseload.accuracy(values, habits)}
        return total(value), total(slope), (values, by_task)

    def shard_objective(self, inputs: Inputs, position: jax.Array) -> tuple[Array, PyTree]:
        """This shard's part of the objective."""
        model, labels = self.model, inputs.labels
        values, volume = self.sites(inputs, position)
        n_workers, n_classes = len(values["skill"]), len(values["base_rate"])
        frame = ModelData(
            None, None, features=inputs.features, n_workers=n_workers, n_classes=n_classes
        )
        prior = log_density(model.parameters, (frame, inputs.sums), {}, values)[0]
        habits = model.habits(values)
        logits = caseload.class_prior(values, labels, inputs.features)
        logits += model.evidence(values, habits, labels, inputs.sums)
        if inputs.gold is not None:
            gold = inputs.gold[:, None] == jnp.arange(n_classes)
            given = (1 - values["misled"]) * gold
            given += values["misled"] * (gold @ values["base_rate"])[:, None]
            logits += jnp.log(jnp.where(jnp.isnan(inputs.gold)[:, None], 1.0, given))
        mass = jax.nn.logsumexp(logits, axis=1)
        own = jnp.sum(mass, where=inputs.real_tasks) + (prior + volume) / shard_count()
        return own, (values, habits, jnp.exp(logits - mass[:, None]))

    def sites(self, inputs: Inputs, position: jax.Array) -> tuple[Values, Any]:
        """The sites at a position, where 0 is the priors' middle; and the log volume about them."""
        bend, model = inputs.curvature, self.model
        free = ravel_pytree(bend)[1](position)
        n = len(bend["base_rate"])

        def moved(name: str) -> Array:
            return free[name] / jnp.sqrt(bend[name])

        values = {
            "base_rate": jax.nn.softmax(jnp.log(bend["base_rate"]) + moved("base_rate")),
            "usual_skill": model.usual_skill(n) + moved("usual_skill"),
        }
        volume = jnp.log(values["base_rate"]).sum()
        for name in (*model.lures, "misled"):
            prior = model.lures.get(name)
            median = prior[0] if prior else model.usually_misled(values, inputs.sums)
            values[name] = jax.nn.sigmoid(logit(median) + moved(name))
            volume += jnp.log(values[name] * (1 - values[name]))
        for name in (name for name in TRAITS if name in bend):
            sd = model.usual_sd(name) * jnp.exp(moved(f"{name}_sd"))
            narrowing = 1 + bend[name] * sd**2
            values |= {name: free[name] * sd * jax.lax.rsqrt(narrowing), f"{name}_sd": sd}
            # Adding a constant to a row of log odds changes nothing, so one in n is unseen.
            seen = 1.0 if name in ("skill", "knack", "quirks") else 1 - 1 / n
            volume += jnp.log(sd) + bend[name].size * jnp.log(sd * np.sqrt(2 * np.pi))
            volume -= seen * jnp.log(narrowing).sum() / 2
        return values, volume


def _curvature(model: Caseload, data: ModelData, shards: Shards, tally: np.ndarray) -> Values:
    """The Fisher information about each site, with the vote's shares standing for the classes."""
    weight, n, size = weight_of(data), tally.sum(axis=1), data.n_classes
    share = tally / n.clip(1e-300)[:, None]
    given = csr_array((weight, (data.worker, data.task)), (shards.n_workers, data.n_tasks))
    seen, answers = shards.total(given @ share), shards.total(share.T @ tally) + 0.1
    by_class = shards.total(share.sum(axis=0)) + 1
    rate, rows = by_class / by_class.sum(), answers / answers.sum(axis=1, keepdims=True)
    # The two cells of a row of two move as one, which doubles the curvature; and so on.
    variance, prior_variance = (p * (1 - p) * size / (size - 1) for p in (rows, rate))
    knack = seen * rows.diagonal() * (1 - rows.diagonal())
    reach = np.bincount(data.worker, (weight / n.clip(1)[data.task]) ** 2, shards.n_workers)
    traits = {
        "skill": knack.sum(axis=1),
        "knack": knack,
        "leaning": seen @ variance,
        "caseload": np.outer(shards.total(reach), prior_variance),
        "mixups": answers.sum(axis=1, keepdims=True) * variance,
    }
    if data.features is not None:
        traits["weights"] = np.outer(shards.total((data.features**2).sum(axis=0)), prior_variance)
    traits = {name: _OBSERVED * information for name, information in traits.items()}
    if "quirks" in model.traits:  # with less than all of it, workers seem to have some by chance
        traits["quirks"] = seen[..., None] * variance * (1 - np.eye(size))
    traits = {name: traits[name] for name in model.trait_shapes(data)}
    # The rest only scale their coordinates, so rough figures serve.
    learned = {name: 1 - 1 / (1 + h * model.usual_sd(name) ** 2) for name, h in traits.items()}
    n_gold = 0 if data.gold is None else shards.total(np.count_nonzero(~np.isnan(data.gold)))
    return (
        traits
        | {f"{name}_sd": 16 + (8 * part**2).sum() for name, part in learned.items()}
        | {"base_rate": by_class, "usual_skill": 0.2 + knack.sum() / 5, "misled": 2 + n_gold / 10}
        | dict.fromkeys(model.lures, 4 + by_class.sum() / 40)
    )


def prepare(model: Caseload, data: ModelData, shards: Shards) -> Inputs:
    tally = tallies.tally(data, each=data.worth).astype(float)
    return Inputs(
        lay_out(data, shards, tally),
        None if data.features is None else shards.by_task(data.features),
        None if data.gold is None else shards.by_task(data.gold, np.nan),
        shards.by_task(np.ones(data.n_tasks, bool)),
        shards.total(np.array(caseload.vote_sums(tally, data.gold))),
        _curvature(model, data, shards, tally),
    )


def _position(curvature: Values, given: Values) -> np.ndarray:
    """Zeros, but for the coordinates given. JAX flattens a dict in the order of its keys."""
    parts = (np.broadcast_to(given.get(k, 0.0), np.shape(curvature[k])) for k in sorted(curvature))
    return np.concatenate([part.ravel() for part in parts])


def _old_position(model: Caseload, inputs: Inputs, options: Options) -> np.ndarray:
    """The inverse of `Laplace.sites`, at the sites of an earlier fit."""
    bend, old = inputs.curvature, options.start or {}
    moved = {"base_rate": np.log(old["base_rate"] * bend["base_rate"].sum() / bend["base_rate"])}
    moved["usual_skill"] = old["usual_skill"] - model.usual_skill(len(old["base_rate"]))
    moved |= {name: logit(old[name]) - logit(prior[0]) for name, prior in model.lures.items()}
    traits = {}
    for name in (name for name in TRAITS if name in bend):
        sd = old[f"{name}_sd"]
        moved[f"{name}_sd"] = np.log(sd / model.usual_sd(name))
        traits[name] = options.old(name, 0 * bend[name]) * np.sqrt(bend[name] + sd**-2)
    return _position(bend, traits | {name: by * np.sqrt(bend[name]) for name, by in moved.items()})


def _starts(model: Caseload, data: ModelData, inputs: Inputs) -> list[np.ndarray]:
    """From the priors; from the vote's agreement, if that is lower; and from skills judged by gold.

    Under the priors a slight majority looks like a lure, and the ascent may keep to that reading.
    Gold may show that most workers are adverse.
    """
    bend, starts, n = inputs.curvature, [_position(inputs.curvature, {})], data.n_classes
    odds = np.exp(np.asarray(model.nearness(n), float) + np.zeros((n, n)))
    rivals = np.mean(odds.sum(axis=1) / odds.diagonal() - 1)
    dissent = (inputs.sums[0] + 1) / (inputs.sums[1] + 5)
    shortfall = model.usual_skill(n) - np.log(rivals) + np.log(dissent / (1 - dissent))
    if model.lures and shortfall > 0:
        starts.append(_position(bend, {"usual_skill": -shortfall * np.sqrt(bend["usual_skill"])}))
    if data.gold is not None:
        known, size = ~np.isnan(data.gold)[data.task], len(bend["skill"])
        right = pooling.total(np.bincount(data.worker, data.gold[data.task] == data.label, size))
        wrong = pooling.total(np.bincount(data.worker, known, size)) - right
        skill = np.log((right + 1) / (wrong + 1)) - 1.5 * (right + wrong > 0)
        scale = np.sqrt(bend["skill"] + model.skill_sd**-2)
        starts.append(_position(bend, {"skill": skill * scale}))
    return starts
