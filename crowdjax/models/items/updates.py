"""The closed forms of the models of items.

The means come from `NormalFactors`. Ranks depend on how the scores move together, so the scores
then get one joint Normal, whose precision is the prior's plus the labels' information. It also
covers the effects that all labels share, which may be confounded with an item that keeps one side.
"""

import math
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import coo_array, csr_array, diags_array

from crowdjax.core.annotations import ITEMS
from crowdjax.core.arrays import Array, PyTree, Scalar, Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.posterior import Factor, Posterior, Run, normal_spread
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.engines.runtime.quasi_newton import Ascent
from crowdjax.engines.runtime.rows import gather
from crowdjax.kinds.items.base import n_draws
from crowdjax.kinds.items.ranking import ENDS, by_place
from crowdjax.models.effects.ascent import NODES, WEIGHTS, Found, NormalFactors, prior_sd
from crowdjax.models.items.base import unit
from crowdjax.models.items.comparisons import (
    BradleyTerry,
    CrowdBT,
    HierarchicalBT,
    Paired,
    Thurstone,
)
from crowdjax.models.items.picks import both_ends
from crowdjax.models.items.rankings import PlackettLuce

MOST_JOINT = 4000
"""The most scores and shared effects with a joint Normal. Its factor then takes about a second."""

_BLOCK = 1 << 14
_USUAL = 0.15  # the information in one result about its lead; at most 1/4


class Scores(NormalFactors):
    """What the two share."""

    def of_labels(self, data: ModelData, means: Values, variances: Values) -> tuple[Scalar, PyTree]:
        """`likelihood`, for any of the labels. The outputs are by label."""
        raise NotImplementedError

    def likelihood(
        self, data: ModelData, means: Values, variances: Values
    ) -> tuple[Scalar, PyTree]:
        """Many labels are taken a block at a time, which stays in the cache and halves the time."""
        size = math.gcd(data.n_labels, _BLOCK)
        if data.n_labels <= 2 * _BLOCK or jax.default_backend() != "cpu":
            return self.of_labels(data, means, variances)
        at = jax.lax.stop_gradient((means, variances))

        def add(sums: PyTree, block: ModelData) -> PyTree:
            climb = jax.value_and_grad(lambda own: self.of_labels(block, *own), has_aux=True)
            (value, outputs), slopes = climb(at)
            return jax.tree.map(jnp.add, sums, (value, slopes)), outputs

        blocks = jax.tree.map(
            lambda own: own.reshape(-1, size, *own.shape[1:]), replace(data, gold=None)
        )
        (total, slopes), outputs = jax.lax.scan(
            add, jax.tree.map(jnp.zeros_like, (0.0, at)), blocks
        )
        # These terms are all 0, and give the total its gradient.
        terms = jax.tree.map(
            lambda slope, own, fixed: jnp.sum(slope * (own - fixed)), slopes, (means, variances), at
        )
        return total + sum(jax.tree.leaves(terms)), jax.tree.map(jnp.ravel, outputs)

    def information(self, job: Job, found: Found) -> tuple[csr_array, dict[str, np.ndarray]]:
        """About the scores and then the shared sites; and the latter's prior sds."""
        raise NotImplementedError

    def precision(self, job: Job, found: Found) -> tuple[csr_array, dict[str, np.ndarray]]:
        """The posterior's, over the scores and the shared sites; and the prior sds of all."""
        information, shared = self.information(job, found)
        sd = prior_sd(self.model._effects(job.data)[0], found.values)
        sds = {"truth": np.full(job.data.n_tasks, sd)} | shared
        prior = np.concatenate([own.ravel() for own in sds.values()]) ** -2.0
        return csr_array(information + diags_array(prior)), sds

    def finish(self, job: Job, start: Start, state: Ascent, run: Run) -> Posterior:
        found, n = self.found(job, start, state), job.data.n_tasks
        values, (precision, sds) = found.values, self.precision(job, found)
        noise = np.random.default_rng(job.options.seed).normal(
            size=(n_draws(n), precision.shape[0])
        )
        if precision.shape[0] <= MOST_JOINT:
            root = solve_triangular(cholesky(precision.toarray()), np.eye(precision.shape[0]))
            offsets, variance = (
                noise @ root.T,
                ((root[:n] - root[:n].mean(axis=0)) ** 2).sum(axis=1),
            )
        else:  # the inverse's diagonal, to second order in what lies off the diagonal
            inverse = 1 / precision.diagonal()
            variance = inverse**2 * (precision.multiply(precision) @ inverse)
            offsets, variance = noise * np.sqrt(variance), variance[:n]
        parts = np.split(offsets, np.cumsum([own.size for own in sds.values()])[:-1], axis=1)
        draws = {
            name: values[name] + part.reshape(-1, *own.shape)
            for (name, own), part in zip(sds.items(), parts, strict=True)
        }
        scale = unit(job.data, values)
        values["consensus"] = scale * (values["truth"] - values["truth"].mean())
        draws["consensus"] = scale * (draws["truth"] - draws["truth"].mean(axis=1, keepdims=True))
        factors = [own for own in found.factors if own.sites[0] not in draws]
        factors += [Factor((k,), "stored", (own.astype(np.float32),)) for k, own in draws.items()]
        spread = normal_spread(values["consensus"], scale * np.sqrt(variance))
        return Posterior("posterior", run, values, spread, factors=tuple(factors))

    @classmethod
    def memory(cls, job: Job) -> float:
        n = job.data.n_tasks
        return super().memory(job) + 40.0 * n * n_draws(n) + 24 * min(n, MOST_JOINT) ** 2


@register
class Pairs(Scores):
    """For comparisons. The outputs are each label's information about its lead."""

    models = (BradleyTerry, Thurstone, CrowdBT, HierarchicalBT)
    supports = ("mesh", "float32")

    model: Paired

    def of_labels(self, data: ModelData, means: Values, variances: Values) -> tuple[Scalar, PyTree]:
        """The lead is taken as Normal. It and each other effect move in turn, and add up."""
        narrow = partial(jnp.asarray, dtype=data.weight.dtype)
        means, variances = jax.tree.map(narrow, (means, variances))
        gap, gain, lead, others = self.model._by_label(data, means)
        spread = {name: self.model._of_workers(data, variances[name]) for name in others}
        left, right = (gather(variances["truth"], side) for side in data.extra[ITEMS].T)
        spread["lead"] = gain**2 * (left + right)
        if "discrimination" in means:
            spread["lead"] += gather(variances["discrimination"], data.worker) * (
                gap**2 + left + right
            )
        if "side_bias" in means:
            spread["lead"] += gather(variances["side_bias"], data.worker)
        for name, (at, size) in self.model._covariates(data).items():
            spread["lead"] += variances[name] * size**2 if at is None else variances[name][at]

        def log_prob(name: str, node: float) -> Array:
            at = others | {"lead": lead}
            at[name] += node * jnp.sqrt(spread[name])
            logs = self.model._results(at["lead"], at)
            return jnp.asarray(
                sum(jnp.where(data.label == k, own, 0) for k, own in enumerate(logs))
            )

        centre = log_prob("lead", 0.0)
        weight, nodes = float(WEIGHTS[1]), NODES[1:].tolist()  # NumPy's floats would widen float32
        falls = {k: weight * sum(centre - log_prob(k, x) for x in nodes) for k in spread}
        information = (2 * falls["lead"] / spread["lead"]).clip(0)
        return data.weight @ (centre - sum(falls.values())).astype(float), information.astype(float)

    def rough_information(self, data: ModelData) -> Values:
        each, covariates, totals = _USUAL * data.weight, self.model._covariates(data), {}
        for effect in self.model._effects(data):
            at, size = covariates.get(effect.name, (data.worker, 1.0))
            sides: PyTree = data.extra[ITEMS].T if effect.name == "truth" else [at]
            if shape := effect.shape(data):
                sums = [np.bincount(side, each * size**2, shape[0]) for side in sides]
                totals[effect.name] = np.sum(sums, axis=0)
            else:
                totals[effect.name] = np.sum(each * size**2)
        return totals

    def outputs_like(self, data: ModelData) -> PyTree:
        return np.zeros(data.n_labels)

    def information(self, job: Job, found: Found) -> tuple[csr_array, dict[str, np.ndarray]]:
        data, values, ones = job.data, found.values, np.ones(job.data.n_labels)
        gain = values["discrimination"][data.worker] if "discrimination" in values else ones
        columns = [(data.extra[ITEMS][:, 0], gain), (data.extra[ITEMS][:, 1], -gain)]
        sds, width, covariates = {}, data.n_tasks, self.model._covariates(data)
        for effect in self.model._effects(data):
            if effect.name in covariates:
                (at, size), name, sd = (
                    covariates[effect.name],
                    effect.name,
                    prior_sd(effect, values),
                )
            elif effect.name == "side_bias":
                at, size, name, sd = None, ones, "side_bias_mean", effect.mean[1]  # type: ignore[index]
            else:
                continue
            sds[name] = np.full(effect.own_shape, sd)
            columns.append((width + (0 * data.worker if at is None else at), size))
            width += sds[name].size
        at, slope = (np.stack(part, axis=1) for part in zip(*columns, strict=True))
        slope *= np.sqrt(found.outputs[: data.n_labels, None])
        starts = np.arange(0, at.size + 1, len(columns))
        slopes = csr_array((slope.ravel(), at.ravel(), starts), (data.n_labels, width))
        return csr_array(slopes.T @ slopes), sds


@register
class Rankings(Scores):
    """For rankings. Sums over the stages are cumulative, so a label costs its number of items."""

    models = (PlackettLuce,)
    supports = ("mesh",)

    model: PlackettLuce

    def laid_out(self, data: ModelData) -> ModelData:
        """Each label's items are put in order of place."""
        items = by_place(data.label, data.extra[ITEMS], data.extra[ENDS])
        return replace(data, label=None, extra=data.extra | {ITEMS: items})

    def of_labels(self, data: ModelData, means: Values, variances: Values) -> tuple[Scalar, PyTree]:
        """By quadrature over the worker's discrimination.

        Noise of variance v in the utilities u is taken to soften a stage's log Σ exp(u) into
        s log Σ exp(u / s), where s² = 1 + κ v. That has the right form for large v, and κ makes
        it right to first order among equal items.
        """
        items, (n_top, n_bottom) = data.extra[ITEMS], data.extra[ENDS].T
        size, slot = (items >= 0).sum(axis=1), np.arange(items.shape[1])
        offered = jnp.where(slot < (n_top + n_bottom)[:, None], size[:, None] - slot, 1)
        kappa = (1 - 1 / offered).sum(axis=1) / jnp.log(offered).sum(axis=1)
        noise = kappa * jnp.where(items >= 0, variances["truth"][items], 0).sum(axis=1) / size
        sd = jnp.sqrt(variances["discrimination"])
        gain = (means["discrimination"] + NODES[:, None] * sd)[:, data.worker]
        soft = jnp.sqrt(1 + gain**2 * noise)
        top, bottom = both_ends(
            (gain / soft)[..., None] * means["truth"][items], size, data.extra[ENDS]
        )
        return WEIGHTS @ (soft * (top.log_prob + bottom.log_prob)) @ data.weight, ()

    def rough_information(self, data: ModelData) -> Values:
        items, n = data.extra[ITEMS], data.extra[ENDS].sum(axis=1) * data.weight / 2
        each = (items >= 0) * (n / (items >= 0).sum(axis=1))[:, None]
        return {
            "truth": np.bincount(items.clip(0).ravel(), each.ravel(), data.n_tasks),
            "discrimination": np.bincount(data.worker, n, data.n_workers),
        }

    def information(self, job: Job, found: Found) -> tuple[csr_array, dict[str, np.ndarray]]:
        """Two items are linked by the products of their chances, at the stages that offer both."""
        data, shape = self.laid_out(job.data), (job.data.n_tasks,) * 2
        items, gain = data.extra[ITEMS], found.values["discrimination"][data.worker, None]
        utility, links = gain * found.values["truth"][items], csr_array(shape)
        ends = both_ends(utility, (items >= 0).sum(axis=1), data.extra[ENDS], np)
        for end, own in zip(ends, (items, items[:, ::-1]), strict=True):
            first = gain**2 * end.weight * np.cumsum((end.picked / end.left) ** 2, axis=1)
            for slot in range(own.shape[1] - 1):
                size = first[:, slot, None] * end.weight[:, slot + 1 :]
                row, later = np.nonzero(size)
                pairs = own[row, slot], own[row, slot + 1 + later]
                links += coo_array((size[row, later], pairs), shape).tocsr()
        links += links.T
        return csr_array(diags_array(links.sum(axis=1)) - links), {}
