"""`fit`: from labels to a `Fit`."""

import os
import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

from jax.sharding import Mesh

from crowdjax import pooling
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import Options
from crowdjax.core.posterior import CONVERGED
from crowdjax.core.problem import Problem, pose
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Result, Solution
from crowdjax.core.units import Units
from crowdjax.engines import dispatch
from crowdjax.engines.runtime import processes
from crowdjax.errors import ConsensusWarning, ConvergenceWarning, DataError, ModelError
from crowdjax.fitting import aligning, choosing, placement, updating
from crowdjax.fitting.preparing import Encoded, prepare, without_workers
from crowdjax.fitting.solving import calibrate, solve
from crowdjax.io.keyed import Keyed
from crowdjax.io.notes import muted
from crowdjax.io.reading import Expected, read
from crowdjax.io.tables import Source
from crowdjax.kinds.truths import with_file_gold
from crowdjax.models import catalogue
from crowdjax.models.catalogue import ModelLike
from crowdjax.results.diagnosis import explain
from crowdjax.results.fitted import Fit
from crowdjax.results.storage import Contents, Request
from crowdjax.results.tables import tasks_table


def fit(
    data: Annotations | Source,
    model: ModelLike = "auto",
    *,
    method: str = "auto",
    gold: Keyed | None = None,
    prior: Fit | None = None,
    same_tasks: bool | None = None,
    exclude: Iterable[Hashable] | None = None,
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
        method: `map` (MAP or EM), `vb`, `svi`, `nuts`, `gibbs`, or another that the model offers.
            By default a published model uses its paper's, and a function `vb`.
        gold: known truths in the labels' units: a Series or dict by task, or a frame or file.
            They join any gold that came with the labels, and overrule it.
        prior: an earlier fit, whose labels go on counting. The result can be the prior of the
            next in turn.
        same_tasks: whether a task id that `prior` also has means the same task. By default it does
            if the two batches' labels of those ids agree beyond chance; `fit.notes` says which.
        exclude: workers whose labels are left out. They and their tasks keep their rows.
        seed: for the methods that draw random numbers.
        max_iterations, tolerance: when `map`, `vb` and `svi` stop.
        chains, warmup, target_accept: for `nuts`; the first two also for `gibbs`.
        draws: how many to keep: for each chain of a sampler (1,000), or in all for `svi` and a
            function's `vb` (2,000, or fewer of a large model).
        guide: for `svi`, a function of `data` or a class from `numpyro.infer.autoguide`.
        progress: whether a long fit shows a bar when standard error is a terminal.
        batch_size: for `svi`, how many tasks each step looks at. By default, all.
        precision: `float32` does the work on labels in single precision, which is faster.
        device: `cpu` or `gpu`. By default JAX's own choice: a GPU if it finds one.
        mesh: devices to deal the tasks to. If it spans processes, each calls `fit` with its own
            tasks' labels, and gets their consensus.
        checkpoint: a folder in which to save progress every `checkpoint_seconds`. The same call
            goes on from there.

    Returns:
        The consensus with its uncertainty, and what was learned of the workers.

    Warns:
        ConvergenceWarning: if the result cannot be trusted; `fit.converged` is then False.
        ConsensusWarning: if it overturns unanimous tasks wholesale, or lands outside most tasks'
            labels. `fit.notes` then says so too.

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("m-cbs", n_tasks=50, n_workers=8, labels_per_task=5)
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
    if not isinstance(prior, Fit | None):
        raise DataError("prior must be a Fit; open a saved one with cj.load.")
    if not isinstance(data, Annotations):
        data = read(Expected(catalogue.shared_kind([model]), data))
    earlier = None if prior is None else prior.contents.problem
    with placement.running(processor, options.mesh):
        data = aligning.align(data, earlier, same_tasks)
        result = fit_read(
            data, chosen, options, method, (gold, earlier, same_tasks), exclude=exclude
        )
    warn_if_unsettled(result.contents.program, result.method, result.contents.parts)
    return result


def update(
    old: Contents, more: Annotations | Source, gold: Keyed | None, keywords: dict[str, Any]
) -> Fit:
    """`Fit.update`."""
    remedies = {
        "model": f"A saved fit holds no code. Use cj.load(path, model={old.name}).",
        "guide": "A saved fit holds no guide. Pass it to update again, as guide.",
        "prior": "A saved fit cannot be parted from its prior. Use cj.fit(labels, prior=fit).",
    }
    if lost := [name for name in old.request.lost if name != "guide" or name not in keywords]:
        raise ModelError(remedies[lost[0]])
    request, keywords = old.request, {**old.request.options, **keywords}
    processor, mesh = (
        placement.find_device(keywords.pop("device", None)),
        keywords.pop("mesh", None),
    )
    exclude = keywords.pop("exclude", None)
    options = Options.named("update", **keywords, mesh=placement.flat_mesh(mesh))
    if processes.several(options.mesh):
        raise ModelError("A fit over several processes cannot be updated. Fit all the labels.")
    data, known = updating.all_labels(old, more, gold)
    given = Encoded(known), *request.prior
    with placement.running(processor, options.mesh):
        result = fit_read(
            data, request.model, options, request.method, given, old=old, exclude=exclude
        )
    warn_if_unsettled(result.contents.program, result.method, result.contents.parts, 4)
    return result


def fit_read(
    data: Annotations,
    model: Model | None,
    options: Options,
    method: str = "auto",
    known: tuple[Keyed | Encoded | None, Problem | None, bool | None] = (None, None, None),
    units: Units | None = None,
    old: Contents | None = None,
    exclude: Iterable[Hashable] | None = None,
) -> Fit:
    """`fit`, once its arguments are read.

    Args:
        data: the labels.
        model: None for `auto`.
        options: for the engine.
        method: as for `fit`.
        known: `fit`'s `gold`, `prior` and `same_tasks`.
        units: in place of a linear standardisation of the labels' own.
        old: a fit of the first of these labels, to start from.
        exclude: as for `fit`.
    """
    asked, notes = options.chosen(), tuple[str, ...]()
    if exclude is not None:
        data, asked["exclude"], notes = without_workers(data, exclude, known[1])
    request = Request(model, method, asked, known[1:])
    if model is None:
        if not isinstance(gold := known[0], Encoded):  # it may show that classes are levels
            data, values = aligning.align_gold(with_file_gold(data, gold))
            known = (gold := Encoded(values), *known[1:])
        wanted = "svi" if options.wants_svi else method
        model, reason = choosing.choose(data, wanted, gold.values)
        notes = (reason, *notes)
    method = dispatch.choose_method(model, method, options)
    problem = prepare(data, model, *known)
    if units is not None and problem.units is not None and not model.log_scale:
        problem = replace(problem, units=units)
    model = model.bind(problem.data, pooling.plain)
    alike = old and old.model and (old.name, old.model.log_scale) == (model.name, model.log_scale)
    parts = solve(model, problem, method, options, old.parts if old and alike else ())
    parts, more = calibrate(model, problem, parts)
    notes = (*notes, *problem.notes, *more)
    contents = Contents(model.name, model, method, problem, parts, notes, request=request)
    if verdict := departure(contents):
        warnings.warn(verdict, ConsensusWarning, stacklevel=3)
        contents = replace(contents, notes=(*notes, verdict))
    return as_fit(contents)


def departure(contents: Contents) -> str | None:
    """The last line of defence, for every model: words, if a fit has strayed from its labels."""
    each = (own.problem.label_kind.departure(own) for own in contents.parts)
    if not (found := next(filter(None, each), None)):
        return None
    named = contents.request.model is not None
    return (
        f"{contents.name} {found[0]}. That happens when who labels a task depends on its truth, "
        "as with a sorted file, batches or specialists, or when the model does not suit the "
        f"labels. Compare it with model {found[1]!r}{' and the default' * named}, or give gold."
    )


def as_fit(contents: Contents) -> Fit:
    """A fit that can be updated, and fitted again without its gold."""
    return Fit(contents, update, solve_again)


def solve_again(contents: Contents, problem: Problem) -> Result:
    """The same model and method on less of the gold or of the labels, with no warning or notice.

    For a saved fit that holds no code, the default stands in.
    """
    model, method, given = contents.model, contents.method, contents.request.options
    if model is None:
        model, given = choosing.choose(problem.data).model, {}
        method = dispatch.choose_method(model, "auto", Options())
        posed = pose(problem.data, model.kind, problem.gold, model.observed_range, model.log_scale)
        problem = replace(problem, kind=posed.kind, units=posed.units)
        model = model.bind(problem.data, pooling.plain)
    options = Options(**{name: value for name, value in given.items() if name != "exclude"})
    if processes.several(options.mesh):
        raise ModelError("A fit over several processes cannot be fitted again by one of them.")
    with placement.running(None, options.mesh), muted():
        parts, _ = calibrate(model, problem, solve(model, problem, method, options))
        return Result(problem, parts, tasks_table(model, problem, parts))


def warn_if_unsettled(
    model: Model, method: str, parts: tuple[Solution, ...], depth: int = 3
) -> None:
    """Give a `ConvergenceWarning` for the first of the parts that did not converge."""
    runs = (part.posterior.run for part in parts)
    if run := next((run for run in runs if run.stop_reason != CONVERGED), None):
        message = f"The fit of {model.name} by {method} did not converge. {explain(run)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=depth)
