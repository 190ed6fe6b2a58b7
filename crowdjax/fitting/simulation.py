"""`simulate`: a crowd drawn from any model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import WORKERS
from crowdjax.core.options import check_whole
from crowdjax.core.posterior import Posterior, Run
from crowdjax.core.problem import pose
from crowdjax.core.program import Program, analyse
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.core.units import HALF_RANGE, range_units
from crowdjax.engines import predictive
from crowdjax.engines.runtime.loop import to_device, to_host
from crowdjax.errors import DataError, ModelError, listing
from crowdjax.kinds.encoding import declared_scale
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


class _Size(NamedTuple):
    n_tasks: int
    n_workers: int
    labels_per_task: int
    n_classes: int
    n_attributes: int
    n_features: int
    n_groups: int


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
        n_classes: by default 2 classes, or 5 ordinal levels.
        n_attributes, n_features, n_groups, time: for models that use them.
        scale: stretch [-3, 3] to this scale and clip to it. By default numbers stay as the model
            drew them, unclipped, and a fit sees them on that same scale.
        sites: values to use instead of drawing them, such as `{"precision": 4.0}`.

    Example:
        >>> simulate("m-ah", n_tasks=20, n_workers=5, labels_per_task=3).data
        <Annotations: 60 continuous labels, 20 tasks, 5 workers>
    """
    chosen = catalogue.resolve(model) or MCBS()
    if n_classes is None:
        n_classes = 5 if chosen.kind == "ordinal" and not chosen.binary else 2
    if n_attributes is None:
        n_attributes = chosen.typical_attributes
    size = _Size(n_tasks, n_workers, labels_per_task, n_classes, n_attributes, n_features, n_groups)
    _check(chosen, size, seed, scale)
    blank = _blank(chosen, size, time or "time" in chosen.uses, np.random.default_rng(seed))
    problem = pose(blank, chosen.kind, None, False)
    data = replace(model_data(problem), label=None, bounds=None, weight=None, worth=None)
    with jax.enable_x64(True):
        program = analyse(chosen, data)
        values = _draw(
            program, data, _fixed(program, {**chosen.typical_sites, **(sites or {})}), seed
        )
        label, truth = values.pop("label"), values["truth"]
        if chosen.kind == "ordinal" and program["truth"].role != "discrete":
            one_draw = {name: value[None] for name, value in values.items()}
            labelled = replace(data, label=label)
            curve = predictive.level_curve(program, labelled, one_draw, np.arange(n_classes))
            truth = np.interp(truth, *curve)
    part = Solution(problem, program.sites, Posterior("posterior", Run(), values))
    workers = pd.DataFrame(tables.with_sites({}, chosen, part, WORKERS), index=blank.workers)
    crowd = replace(blank, label=label.astype(blank.label.dtype))
    if (ends := declared_scale(scale, range(n_attributes))) is not None:
        own = ends if blank.attributes else ends[0]
        truth, label = (range_units(*own.T).restore(v).clip(*own.T) for v in (truth, label))
        crowd = replace(crowd, label=label, scale=own)
    if blank.attributes:
        return Simulation(
            crowd, pd.DataFrame(truth, blank.tasks, blank.attributes), workers, values
        )
    return Simulation(crowd, pd.Series(truth, blank.tasks, name="truth"), workers, values)


def _check(model: Model, size: _Size, seed: int, scale: Any) -> None:
    least = {"n_classes": 2, "n_features": 0, "n_groups": 0, "seed": 0}
    for name, value in (size._asdict() | {"seed": seed}).items():
        check_whole(name, value, least.get(name, 1))
    if size.labels_per_task > size.n_workers:
        raise DataError(
            f"{size.labels_per_task} labels a task need at least as many workers, not "
            f"{size.n_workers}."
        )
    if model.kind != "continuous" and (scale is not None or size.n_attributes > 1):
        raise DataError(
            f"scale and n_attributes are for numbers, but {model.name} is {model.kind}."
        )
    if model.binary and size.n_classes != 2:
        raise ModelError(f"{model.name} is for two classes, not {size.n_classes}.")


def _blank(model: Model, size: _Size, time: bool, random: np.random.Generator) -> Annotations:
    """Who labels what, with every label 0."""
    tasks = pd.RangeIndex(size.n_tasks, name="task")
    workers = pd.RangeIndex(size.n_workers, name="worker")
    worker = _distinct_workers(size, random).ravel()
    own_shape = (size.n_attributes,) if size.n_attributes > 1 else ()
    numeric = model.kind == "continuous"
    features = pd.DataFrame(random.normal(size=(size.n_tasks, size.n_features)), tasks)
    groups = pd.Series(np.arange(size.n_workers) % max(size.n_groups, 1), workers, name="group")
    return Annotations(
        np.repeat(np.arange(size.n_tasks, dtype=np.int32), size.labels_per_task),
        worker,
        np.zeros((len(worker), *own_shape), dtype=float if numeric else np.int32),
        tasks,
        workers,
        model.kind,
        classes=None if numeric else pd.Index(np.arange(size.n_classes)),
        scale=np.tile([-HALF_RANGE, HALF_RANGE], (*own_shape, 1)) if numeric else None,
        attributes=tuple(f"label_{i}" for i in range(size.n_attributes)) if own_shape else None,
        time=random.permutation(len(worker)).astype(float) if time else None,
        groups=groups.astype(str) if size.n_groups else None,
        features=features.add_prefix("feature_") if size.n_features else None,
    )


def _distinct_workers(size: _Size, random: np.random.Generator) -> np.ndarray:
    """A uniform sample without replacement for each task, by Floyd's method."""
    chosen = np.empty((size.n_tasks, size.labels_per_task), dtype=np.int32)
    for slot, top in enumerate(range(size.n_workers - size.labels_per_task, size.n_workers)):
        pick = random.integers(0, top + 1, size.n_tasks)
        chosen[:, slot] = np.where((chosen[:, :slot] == pick[:, None]).any(axis=1), top, pick)
    return chosen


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


def _draw(program: Program, data: Any, fixed: Values, seed: int) -> Values:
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
