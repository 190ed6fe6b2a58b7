"""`simulate`: a crowd drawn from any model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import WORKERS, ModelData
from crowdjax.core.options import check_whole
from crowdjax.core.posterior import Posterior, Run
from crowdjax.core.problem import pose
from crowdjax.core.program import Program, analyse
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.solution import Solution
from crowdjax.core.units import range_units
from crowdjax.engines import predictive
from crowdjax.engines.runtime.loop import to_device, to_host
from crowdjax.errors import DataError, ModelError, listing
from crowdjax.io.guessing import declared_scale
from crowdjax.kinds.inputs import model_data
from crowdjax.models import MCBS, catalogue
from crowdjax.models.catalogue import ModelLike
from crowdjax.results import tables


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated crowd.

    Attributes:
        data: its labels, ready for `fit`.
        truth: by task, in the labels' units; a DataFrame if there are several attributes.
        workers: by worker, the sites that made the labels.
        sites: every latent site, on the standardised scale.
    """

    data: Annotations
    truth: pd.Series | pd.DataFrame
    workers: pd.DataFrame
    sites: dict[str, np.ndarray]


def simulate(
    model: ModelLike,
    *,
    n_tasks: int,
    n_workers: int,
    labels_per_task: int,
    seed: int = 0,
    n_classes: int | None = None,
    n_attributes: int | None = None,
    n_features: int = 0,
    n_groups: int = 0,
    time: bool = False,
    scale: tuple[float, float] | None = None,
    sites: Mapping[str, ArrayLike] | None = None,
) -> Simulation:
    """Draw truths, workers and labels from a model. Each task goes to distinct random workers.

    Args:
        model: a name, a configured model, or a NumPyro function.
        n_tasks: how many tasks.
        n_workers: how many workers.
        labels_per_task: how many workers label each task.
        seed: for every random choice.
        n_classes: by default 2 classes, or 5 ordinal levels.
        n_attributes, n_features, n_groups, time: for models that use them.
        scale: stretch [-3, 3] to this scale and clip to it. By default numbers stay as the model
            drew them, unclipped, and a fit sees them on that same scale.
        sites: values to use instead of drawing them, such as `{"precision": 4.0}`.

    Returns:
        The labels, with the truths and the workers that made them.

    Example:
        >>> simulate("m-ah", n_tasks=20, n_workers=5, labels_per_task=3).data
        <Annotations: 60 continuous labels, 20 tasks, 5 workers>
    """
    chosen = catalogue.resolve(model) or MCBS()
    n_attributes = chosen.typical_attributes if n_attributes is None else n_attributes
    sizes = {"n_tasks": n_tasks, "n_workers": n_workers, "labels_per_task": labels_per_task}
    sizes |= {"n_classes": 2 if n_classes is None else n_classes, "n_attributes": n_attributes}
    least = dict.fromkeys(sizes, 1) | {"n_classes": 2}
    sizes |= {"n_features": n_features, "n_groups": n_groups, "seed": seed}
    for name, value in sizes.items():
        check_whole(name, value, least.get(name, 0))
    if labels_per_task > n_workers:
        raise DataError(
            f"{labels_per_task} labels a task need at least as many workers, not {n_workers}."
        )
    if chosen.binary and (n_classes := sizes["n_classes"]) != 2:
        raise ModelError(f"{chosen.name} is for two classes, not {n_classes}.")
    random, kind = np.random.default_rng(seed), find_kind(chosen.kind)
    design = _design(kind.name, n_tasks, n_workers, labels_per_task, random)
    if n_features:
        features = pd.DataFrame(random.normal(size=(n_tasks, n_features)), design.tasks)
        design = replace(design, features=features.add_prefix("feature_"))
    if n_groups:
        groups = pd.Series(np.arange(n_workers) % n_groups, design.workers, name="group")
        design = replace(design, groups=groups.astype(str))
    if time or "time" in chosen.uses:
        design = replace(design, time=random.permutation(design.n_labels).astype(float))
    blank = kind.blank_labels(design, n_classes or 0, 1)
    if blank.scale is None and (scale is not None or n_attributes > 1):
        raise DataError(
            f"scale and n_attributes are for numbers, but {chosen.name} is {kind.name}."
        )
    if n_attributes > 1:
        blank = kind.several().blank_labels(design, n_classes or 0, n_attributes)
    problem = pose(blank, chosen.kind, None, False)
    data = replace(model_data(problem), label=None, bounds=None, weight=None, worth=None)
    with jax.enable_x64(True):
        program = analyse(chosen, data)
        values = _draw(program, data, {**chosen.typical_sites, **(sites or {})}, seed)
        label, truth, levels = values.pop("label"), values["truth"], problem.levels
        if levels is not None and program["truth"].role != "discrete":
            one_draw = {name: value[None] for name, value in values.items()}
            curve = predictive.level_curve(program, replace(data, label=label), one_draw, levels)
            truth = np.interp(truth, *curve)
    if problem.units is not None:
        label, truth = problem.units.restore(label), problem.units.restore(truth)
    part = Solution(problem, program.sites, Posterior("posterior", Run(), values))
    workers = pd.DataFrame(tables.with_sites({}, chosen, part, WORKERS), index=blank.workers)
    crowd = replace(blank, label=label.astype(blank.label.dtype))
    if (ends := declared_scale(scale, range(n_attributes))) is not None:
        own = ends if blank.attributes else ends[0]
        truth, label = (range_units(*own.T).restore(v).clip(*own.T) for v in (truth, label))
        crowd = replace(crowd, label=label, scale=own)
    if blank.attributes:
        table = pd.DataFrame(truth, blank.tasks, blank.attributes)
        return Simulation(crowd, table, workers, values)
    truth = kind.decode(crowd, truth) if levels is None else truth  # it may lie between levels
    return Simulation(crowd, pd.Series(truth, blank.tasks, name="truth"), workers, values)


def _design(
    kind: str, n_tasks: int, n_workers: int, each: int, random: np.random.Generator
) -> Annotations:
    """Who labels what, with every label 0. A task's workers are drawn by Floyd's method."""
    chosen = np.empty((n_tasks, each), dtype=np.int32)
    for slot, top in enumerate(range(n_workers - each, n_workers)):
        pick = random.integers(0, top + 1, n_tasks)
        chosen[:, slot] = np.where((chosen[:, :slot] == pick[:, None]).any(axis=1), top, pick)
    task = np.repeat(np.arange(n_tasks, dtype=np.int32), each)
    ids = pd.RangeIndex(n_tasks, name="task"), pd.RangeIndex(n_workers, name="worker")
    return Annotations(task, chosen.ravel(), np.zeros(len(task)), *ids, kind)


def _fixed(program: Program, given: Mapping[str, ArrayLike]) -> Values:
    latent = {s.name: s for s in program.having("continuous", "discrete") if s.name != "label"}
    if unknown := given.keys() - latent.keys():
        raise ModelError(
            f"{program.model.name} has no latent site {listing(sorted(unknown))}; it has "
            f"{listing(latent, 20)}."
        )
    fixed = {}
    for name, value in given.items():
        site = latent[name]
        try:
            array = np.asarray(value, dtype=int if site.role == "discrete" else float)
            fixed[name] = np.broadcast_to(array, site.shape)
        except ValueError:
            raise DataError(f"The site {name!r} needs numbers of shape {site.shape}.") from None
    return fixed


def _draw(program: Program, data: ModelData, given: Mapping[str, ArrayLike], seed: int) -> Values:
    fixed = _fixed(program, given)
    names = tuple(site.name for site in program.sites if site.role != "observed")
    inputs = to_device((data, fixed))
    values = to_host(predictive.forward(program, names, *inputs, jax.random.key(seed)))
    if broken := [name for name in names if not np.isfinite(values[name]).all()]:
        raise ModelError(
            f"{program.model.name} drew values of {listing(broken)} that are not finite. Check "
            "that its priors are proper and its parameters valid."
        )
    oriented = program.model.orient(values)
    kept = all(np.array_equal(oriented[name], value) for name, value in fixed.items())
    return oriented if kept else dict(values)
