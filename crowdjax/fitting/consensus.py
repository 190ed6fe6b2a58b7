"""`fit`: from labels to a `Fit`."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from jax.sharding import Mesh

from crowdjax.data import history, kinds
from crowdjax.data.annotations import Annotations
from crowdjax.data.keyed import Keyed
from crowdjax.data.problem import Problem, pose
from crowdjax.data.reading import expecting, read
from crowdjax.data.scales import Units
from crowdjax.data.tables import Source
from crowdjax.data.truths import read_truths
from crowdjax.errors import (
    ConsensusWarning,
    ConvergenceWarning,
    DataError,
    ModelError,
    listing,
    notice,
)
from crowdjax.fitting import calibration, choosing, departure, placement
from crowdjax.inference import engines, predictive
from crowdjax.inference.inputs import model_data
from crowdjax.inference.loop import CONVERGED
from crowdjax.inference.options import Options
from crowdjax.inference.program import Program, analyse
from crowdjax.models import catalogue
from crowdjax.models.catalogue import ModelLike
from crowdjax.models.contract import FunctionModel, Model
from crowdjax.results.diagnosis import explain
from crowdjax.results.fitted import Fit
from crowdjax.results.part import Part
from crowdjax.results.storage import Contents

_CURVE_DRAWS = 16


def fit(
    data: Annotations | Source,
    model: ModelLike = "auto",
    *,
    method: str = "auto",
    gold: Keyed | None = None,
    prior: Fit | None = None,
    same_tasks: bool | None = None,
    seed: int = 0,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    chains: int = 4,
    warmup: int = 500,
    draws: int | None = None,
    target_accept: float = 0.9,
    guide: Callable[..., Any] | None = None,
    progress: bool = True,
    batch_size: int | None = None,
    precision: str = "float64",
    device: str | None = None,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
) -> Fit:
    """Infer each task's truth and each worker's quality.

    Args:
        data: what `read` returned, or a path or DataFrame for it to read.
        model: a name, a configured model from `crowdjax.models`, or a NumPyro function.
        method: `map` (MAP or EM), `vb`, `svi`, `nuts` or `gibbs`. By default a published model
            uses its paper's, and a function `svi`.
        gold: known truths in the labels' units: a Series or dict by task, or a frame or file.
        prior: an earlier fit, whose labels go on counting. The result can be the prior of the
            next in turn.
        same_tasks: whether a task id that `prior` also has means the same task. By default it does
            if the two batches' labels of those ids agree beyond chance; `fit.notes` says which.
        max_iterations, tolerance: when `map`, `vb` and `svi` stop.
        chains, warmup, target_accept: for `nuts`; the first two also for `gibbs`.
        draws: how many to keep: for each chain of a sampler (1,000), or in all for `svi` (2,000).
        guide: for `svi`, a function of `data` or a class from `numpyro.infer.autoguide`.
        progress: whether a long fit shows a bar when standard error is a terminal.
        batch_size: for `svi`, how many tasks each step looks at. By default, all.
        precision: `float32` does the work on labels in single precision, which is faster.
        device: `cpu` or `gpu`. By default JAX's own choice: a GPU if it finds one.
        mesh: devices to deal the tasks to. If it spans processes, each calls `fit` with its own
            tasks' labels, and gets their consensus.
        checkpoint: a folder in which to save progress every `checkpoint_seconds`. The same call
            goes on from there.

    Warns:
        ConvergenceWarning: if the result cannot be trusted; `fit.converged` is then False.
        ConsensusWarning: if it overturns unanimous tasks wholesale, or lands outside most tasks'
            labels. `fit.notes` then says so too.

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("m-cbs", n_tasks=100, n_workers=9, labels_per_task=5)
        >>> list(cj.fit(crowd.data, "m-cbs").tasks.columns)
        ['consensus', 'sd', 'lower', 'upper', 'n_labels']
    """
    options = Options(
        seed=seed,
        max_iterations=max_iterations,
        tolerance=tolerance,
        chains=chains,
        warmup=warmup,
        draws=draws,
        target_accept=target_accept,
        guide=guide,
        progress=progress,
        batch_size=batch_size,
        precision=precision,
        mesh=placement.flat_mesh(mesh),
        checkpoint=checkpoint,
        checkpoint_seconds=checkpoint_seconds,
    )
    chosen, processor = catalogue.resolve(model), placement.find_device(device)
    if not isinstance(data, Annotations):
        data = read(expecting(catalogue.shared_kind([model]), data))
    with placement.running(processor, options.mesh):
        data = placement.align(data, options.mesh, {"gold": gold, "prior": prior})
        result = fit_read(data, chosen, options, method, gold, prior, same_tasks=same_tasks)
    warn_if_unsettled(result._program, result.method, result._parts)
    return result


def fit_read(
    data: Annotations,
    model: Model | None,
    options: Options,
    method: str = "auto",
    gold: Keyed | None = None,
    prior: Fit | None = None,
    units: Units | None = None,
    same_tasks: bool | None = None,
) -> Fit:
    """The heart of `fit`. None is `auto`, and `units` replaces a linear standardisation."""
    notes: tuple[str, ...] = ()
    if model is None:
        model, reason = choosing.choose(data, "svi" if options.wants_svi else method)
        notes = (reason,)
    method = engines.choose_method(model, method, options)
    problem = prepare(data, model, gold, prior, same_tasks)
    if units is not None and model.kind == "continuous" and not model._log_scale:
        problem = replace(problem, units=units)
    model = placement.bind(model, problem.data, options.mesh)
    parts, more = calibration.calibrate(model, problem, solve(model, problem, method, options))
    verdicts = (departure.judge(model.name, part, by_default=bool(notes)) for part in parts)
    notes += (*problem.notes, *more)
    if verdict := next(filter(None, verdicts), None):
        warnings.warn(verdict, ConsensusWarning, stacklevel=3)
        notes += (verdict,)
    return Fit(Contents(model.name, model, method, problem, parts, notes))


def prepare(
    data: Annotations,
    model: Model,
    gold: Keyed | None,
    prior: Fit | None = None,
    same_tasks: bool | None = None,
) -> Problem:
    data, known = kinds.as_kind(data, model.kind, model.name), None
    if gold is not None:
        data, known = read_truths(gold, data, "gold")
    own: dict[str, Any] = {
        "n_tasks": data.n_tasks,
        "n_workers": data.n_workers,
        "n_labels": data.n_labels,
    }
    notes: list[str] = []
    if prior is not None:
        if not isinstance(prior, Fit):
            raise DataError("prior must be a Fit; open a saved one with cj.load.")
        earlier = prior._problem.data, prior._problem.gold
        (data, known), notes = history.pool((data, known), earlier, same_tasks)
    elif same_tasks is not None:
        raise DataError("same_tasks is about the task ids of an earlier fit. Give that as prior.")
    data = kinds.with_rival_class(data)
    if data.features is not None and not model._uses_features:
        notes.append(f"{model.name} does not use the features; the default does.")
    if data.groups is not None and not model._uses_groups:
        notes.append(f"{model.name} does not use the groups; the default does.")
    for note in notes:
        notice(note)
    if data.time is not None and not model._uses_time and not isinstance(model, FunctionModel):
        notes.append(
            f"Times show which workers drifted, but {model.name} does not weigh labels by them; "
            "hierarchical-drift and one-coin-drift do."
        )
    own["notes"] = tuple(notes)
    if model._binary and data.classes is not None and len(data.classes) != 2:
        raise ModelError(
            f"{model.name} is for two classes, but there are {len(data.classes)}: "
            f"{listing(data.classes)}. Use dawid-skene or one-coin."
        )
    if model._log_scale:
        _check_logs(data, known, model)
    return replace(pose(data, model.kind, known, model._observed_range, model._log_scale), **own)


def _check_logs(data: Annotations, gold: np.ndarray | None, model: Model) -> None:
    numbers = data.label if data.classes is None else kinds.level_numbers(data.classes)[data.label]
    none_left = not (numbers >= 0).any(axis=0).all()
    refused = none_left or (not model._skips_negatives and (numbers < 0).any())
    if refused or (gold is not None and (gold < 0).any()):
        raise DataError("A log scale needs labels and gold of 0 or more, and some are negative.")


def solve(model: Model, problem: Problem, method: str, options: Options) -> tuple[Part, ...]:
    """Fit the program once, or to each attribute in turn if it takes one at a time."""
    return tuple(
        _solve_one(program, single, method, options) for program, single in split(model, problem)
    )


def split(model: Model, problem: Problem) -> list[tuple[Program, Problem]]:
    try:
        return [(analyse(model, model_data(problem)), problem)]
    except ModelError as whole:
        if not problem.data.attributes or model._usual_attributes > 1:
            raise
        singles = [problem.attribute(i) for i in range(len(problem.data.attributes))]
        try:
            return [(analyse(model, model_data(single)), single) for single in singles]
        except ModelError as single:
            raise ModelError(f"{whole} With one attribute at a time: {single}") from whole


def _solve_one(program: Program, problem: Problem, method: str, options: Options) -> Part:
    data, levels = model_data(problem), problem.levels
    latent_score = problem.kind == "ordinal" and program["truth"].role != "discrete"
    if latent_score and problem.gold is not None:
        raise ModelError(
            f"Gold levels cannot pin the truth of {program.model.name}, which is a number on a "
            "scale of its own. Make its truth a Categorical over the levels."
        )
    if calibration.applies_gold(program.model):
        data = replace(data, gold=None)
    posterior = engines.infer(program, data, method, options)
    if not latent_score or levels is None:
        return Part(problem, program.sites, posterior)
    draws = posterior.sample(_CURVE_DRAWS, options.seed)
    flat = predictive.flatten(program, draws, new_labels=True)
    flat["truth"] = draws["truth"].reshape(-1, data.n_tasks)
    curve = predictive.level_curve(program, data, flat, levels)
    return Part(problem, program.sites, posterior, curve)


def warn_if_unsettled(model: Model, method: str, parts: tuple[Part, ...]) -> None:
    runs = (part.posterior.run for part in parts)
    if run := next((run for run in runs if run.stop_reason != CONVERGED), None):
        message = f"The fit of {model.name} by {method} did not converge. {explain(run)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
