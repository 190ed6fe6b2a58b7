"""Variational Bayes for any `EffectModel`, with no sampling.

Each element of an effect has a Normal factor. Its variance is 1 / (1 / τ² + F) for a prior sd τ,
and the position holds the root of F, the information that the labels give about it. Means and
spreads are points. The expected log likelihood is taken by quadrature, and the bound is climbed by
L-BFGS. Unlike the joint density, it does not grow as a spread falls to 0. Unlike a Laplace
approximation, it does not grow as a spread runs off to fit each worker's single label.

An element with no label adds nothing, so labels, tasks and workers are padded, and fits of like
sizes share compiled code.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from crowdjax.core.arrays import PyTree, Scalar, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import AXIS
from crowdjax.core.posterior import Factor
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.engines.runtime.loop import to_host
from crowdjax.engines.runtime.quasi_newton import Ascent, QuasiNewton
from crowdjax.engines.runtime.rows import bucket, pad, worker_bucket
from crowdjax.engines.runtime.shards import shard_count, total
from crowdjax.models.effects import coordinates
from crowdjax.models.effects.program import Effect, EffectModel, Learned, centre_of

NODES, WEIGHTS = np.array([0, -(3**0.5), 3**0.5]), np.array([4, 1, 1]) / 6
"""Gauss-Hermite quadrature for a standard Normal, which is exact up to the fifth power."""

# Of the expected gain, for each value that the labels inform. A gain of g leaves a value about
# √(2 g) posterior sds from its best: 0.014, or 0.045 at ten times this.
_TOLERANCE = 1e-4
_COSTLY = 100_000  # labels, beyond which the tolerance grows with them, up to tenfold


class Found(NamedTuple):
    """Where the ascent ended: each site's mean, a factor for each, and the likelihood's outputs."""

    values: Values
    factors: tuple[Factor, ...]
    outputs: PyTree


class NormalFactors(QuasiNewton):
    """Subclasses write `likelihood`, `rough_information` and `finish`."""

    name = "vb"

    model: EffectModel

    def likelihood(
        self, data: ModelData, means: Values, variances: Values
    ) -> tuple[Scalar, PyTree]:
        """The expected log likelihood, and whatever `finish` needs.

        `means` also has the learned spreads. Each label counts for `data.weight`, which is 0 for
        padding.
        """
        raise NotImplementedError

    def rough_information(self, data: ModelData) -> Values:
        """A guess at each effect's F, on the host. The ascent starts there, and is scaled by it."""
        raise NotImplementedError

    def laid_out(self, data: ModelData) -> ModelData:
        """The labels as `likelihood` takes them, before they are padded."""
        return data

    def outputs_like(self, data: ModelData) -> PyTree:
        """Zeros in the shape of the likelihood's outputs."""
        return ()

    def first_values(self, job: Job) -> Values:
        """Where to start any sites, in place of their priors' centres."""
        return {}

    def init(self, job: Job) -> Start:
        mesh = job.options.mesh
        data = _padded(self.laid_out(job.data), job.data.worth, 1 if mesh is None else mesh.size)
        rough, first = self.rough_information(data), self.first_values(job) | _earlier(job)
        start, scale, seen, n_informed = coordinates.around(
            self.model._effects(data), data, rough, first
        )
        position = np.concatenate([np.ravel(start[name] / scale[name]) for name in sorted(scale)])
        state = self.state_at(position, _dealt(self.outputs_like(data), mesh))
        narrow = jax.tree.map(partial(_in_precision, job.options.precision), data)
        data = replace(_dealt(replace(narrow, gold=None), mesh), gold=data.gold)
        size = n_informed * np.clip(job.data.n_labels / _COSTLY, 1, 10)
        return Start(((data, scale, seen), size), [state], 5000, _TOLERANCE)

    def objective(self, inputs: PyTree, position: jax.Array, /) -> tuple[Scalar, jax.Array, PyTree]:
        data, effects = inputs[0], self.model._effects(inputs[0])

        def bound(position: jax.Array) -> tuple[Scalar, PyTree]:
            sites, means, variances, cost = (
                coordinates.sites(effects, position, *inputs[1:]),
                {},
                {},
                0.0,
            )
            for name, _, mean, sd, *_ in effects:
                if isinstance(mean, Learned):
                    cost += ((sites[f"{name}_mean"] - mean.centre) / mean.sd) ** 2
                log_sd = sites.get(f"{name}_spread", math.log(centre_of(sd)))
                if isinstance(sd, Learned):
                    cost += ((log_sd - math.log(sd.centre)) / sd.sd) ** 2
                spread = means[f"{name}_spread"] = jnp.exp(log_sd)
                known = (spread * sites[f"{name}_root"]) ** 2
                means[name] = sites[name] + sites.get(f"{name}_mean", mean)
                variances[name] = spread**2 / (1 + known)
                cost += ((sites[name] / spread) ** 2 + jnp.log1p(known) - known / (1 + known)).sum()
            own, outputs = self.likelihood(data, means, variances)
            return own - cost / 2 / shard_count(), outputs

        (value, outputs), slope = jax.value_and_grad(bound, has_aux=True)(position)
        return total(value), total(slope), outputs

    def found(self, job: Job, start: Start, state: Ascent) -> Found:
        """The sites without their padding. A spread is held at its value."""
        (data, *layout), _ = start.inputs
        position, outputs = to_host((state.position, state.outputs))
        sites = coordinates.sites(self.model._effects(data), position, *layout)
        values, factors = {}, []
        for effect in self.model._effects(job.data):
            name, real = effect.name, (..., *map(slice, effect.shape(job.data)))
            sd, own = centre_of(effect.sd), sites[f"{name}_root"][real] ** 2
            if isinstance(effect.sd, Learned):
                sd = float(np.exp(sites[f"{name}_spread"]))
                values[f"{name}_spread"] = np.asarray(sd)
            if isinstance(effect.mean, Learned):
                mean = values[f"{name}_mean"] = sites[f"{name}_mean"]
                precision = (own / (1 + sd**2 * own)).sum() + effect.mean.sd**-2
                factors.append(_normal(f"{name}_mean", mean, precision))
            values[name] = np.asarray(sites[name][real] + values.get(f"{name}_mean", effect.mean))
            factors.append(_normal(name, values[name], own + sd**-2.0))
        return Found(values, tuple(factors), outputs)

    @classmethod
    def memory(cls, job: Job) -> float:
        """The gradient keeps about 30 values for each element of a label."""
        return 240.0 * job.data.label.size + 300 * job.program.n_values("continuous")


def prior_sd(effect: Effect, values: Values) -> float:
    """An effect's sd, as it was given or as it was learned."""
    return float(values.get(f"{effect.name}_spread", centre_of(effect.sd)))


def _normal(name: str, mean: np.ndarray, precision: np.ndarray) -> Factor:
    return Factor((name,), "normal", (np.asarray(mean), np.asarray(precision**-0.5)))


def _earlier(job: Job) -> Values:
    """What `Fit.update` or a campaign hands on, for the continuous sites."""
    sites = {site.name for site in job.program.having("continuous")}
    return {name: value for name, value in (job.options.start or {}).items() if name in sites}


def _in_precision(precision: str, values: np.ndarray) -> np.ndarray:
    return values.astype(precision, copy=False) if values.dtype.kind == "f" else values


def _dealt(by_label: PyTree, mesh: Mesh | None) -> PyTree:
    """Each device gets a run of the labels, and works on all of the effects."""
    if mesh is None:
        return by_label
    return jax.device_put(by_label, NamedSharding(mesh, PartitionSpec(AXIS)))


def _padded(data: ModelData, worth: np.ndarray | None, n_shards: int) -> ModelData:
    """Copies of the first label, which count for nothing. Only what effects read is kept."""
    n, n_tasks = n_shards * bucket(-(-data.n_labels // n_shards)), bucket(data.n_tasks, 128)
    bare = ModelData(
        data.task, data.worker, data.label, extra=data.extra, covariates=data.covariates
    )
    return replace(
        bare.take(pad(np.arange(data.n_labels), n)),
        weight=pad(np.ones(data.n_labels) if worth is None else worth, n),
        gold=None if data.gold is None else pad(data.gold, n_tasks, np.nan),
        n_tasks=n_tasks,
        n_workers=worker_bucket(data.n_workers),
        n_classes=data.n_classes,
        category_counts=data.category_counts,
    )
