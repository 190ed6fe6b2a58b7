"""From a `Problem` to its solutions: one or one for each attribute, calibrated and with notes."""

from dataclasses import replace

import numpy as np

from crowdjax import pooling
from crowdjax.core.model_data import LABELS, TASKS, WORKERS
from crowdjax.core.options import Options
from crowdjax.core.problem import Problem
from crowdjax.core.program import Program, analyse, trace_program
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.engines import dispatch, predictive
from crowdjax.engines.general.base import fingerprinted
from crowdjax.errors import ModelError, count
from crowdjax.fitting.updating import start_from
from crowdjax.kinds.inputs import model_data
from crowdjax.models.structured.base import AlignedModel

# The curve is a mean over every label and draw at each of its points, so many labels get few draws.
_CURVE_LABELS, _CURVE_DRAWS = 100_000, (16, 400)
_OPINION = (
    "Without gold, intervals describe the crowd's opinion: an error that the whole crowd shares "
    "cannot be seen, and may put the truth outside them."
)


def _split(model: Model, problem: Problem) -> list[tuple[Program, Problem]]:
    try:
        return [(analyse(model, model_data(problem)), problem)]
    except ModelError as whole:
        if not problem.data.attributes or model.typical_attributes > 1:
            raise
        singles = [problem.attribute(i) for i in range(len(problem.data.attributes))]
        try:
            return [(analyse(model, model_data(single)), single) for single in singles]
        except ModelError as single:
            raise ModelError(f"{whole} With one attribute at a time: {single}") from whole


def solve(
    model: Model, problem: Problem, method: str, options: Options, old: tuple[Solution, ...] = ()
) -> tuple[Solution, ...]:
    """Fit the program once, or to each attribute in turn if it takes one at a time.

    `old` is the same model's fit to the first of these labels, to start from.
    """
    if isinstance(model, AlignedModel):
        return (_solve_aligned(model, problem, method, options),)
    if problem.data.answers is not None:
        raise ModelError(
            f"{model.name} cannot fit {problem.data.kind} labels, which are no arrays. Use the "
            "default, or cj.models.Distance with a distance of your own."
        )
    solved = []
    for i, (program, own) in enumerate(_split(model, problem)):
        start = start_from(old[i], program, own.data) if old else None
        solved.append(_solve_one(program, own, method, replace(options, start=start)))
    return tuple(solved)


def _solve_aligned(
    model: AlignedModel, problem: Problem, method: str, options: Options
) -> Solution:
    """The program sees padded sizes, which are cut from its sites afterwards."""
    data, alignment = model.aligned(problem, model_data(problem).worth)
    program = trace_program(model, data)
    posterior = dispatch.infer(program, data, method, options)
    answers, values = model.answers(problem, alignment, posterior.values)
    sites, own = [], problem.data
    sizes = {TASKS: own.n_tasks, WORKERS: own.n_workers, LABELS: own.n_labels}
    for site in program.having("continuous"):
        value = np.asarray(posterior.values[site.name])
        values[site.name] = value[: sizes[site.plate]] if site.plate else value
        sites.append(replace(site, shape=values[site.name].shape))
    return Solution(problem, tuple(sites), replace(posterior, values=values), answers=answers)


def _places(problem: Problem) -> dict[str, np.ndarray] | None:
    """For `Options.places`. In one process, an earlier fit's would follow all the new ones."""
    if not pooling.several():
        return None

    def placed(own: int, whole: int) -> np.ndarray:
        earlier = pooling.total(own) + pooling.before(whole - own) + np.arange(whole - own)
        return np.concatenate([pooling.before(own) + np.arange(own), earlier])

    data = problem.data
    return {
        TASKS: placed(problem.n_tasks, data.n_tasks),
        LABELS: placed(problem.n_labels, data.n_labels),
    }


def _solve_one(program: Program, problem: Problem, method: str, options: Options) -> Solution:
    data, levels = model_data(problem), problem.levels
    kind, truth = problem.label_kind, program["truth"]
    general = not program.model.algorithms()[method].models
    if not kind.by_task and general and (options.mesh is not None or options.batch_size):
        raise kind.cannot(f"tasks by which {method} could split them, as mesh and batch_size do")
    if data.gold is not None and data.gold.shape != truth.shape:
        raise ModelError(
            f"Gold of shape {data.gold.shape} cannot pin a truth of shape {truth.shape}."
        )
    latent_score = levels is not None and program["label"].counts and truth.role != "discrete"
    if latent_score and problem.gold is not None:
        raise ModelError(
            f"Gold levels cannot pin the truth of {program.model.name}, which is a number on a "
            "scale of its own. Make its truth a Categorical over the levels."
        )
    calibrator = program.model.calibrator()
    if calibrator and data.gold is not None and pooling.several() and not calibrator.pools:
        raise ModelError(
            f"{program.model.name} cannot learn from gold over several processes. The default can."
        )
    if calibrator and calibrator.withholds_gold:
        data = replace(data, gold=None)
    options = replace(options, places=_places(problem)) if general else options
    program = fingerprinted(program, data)
    posterior = dispatch.infer(program, data, method, options)
    if not latent_score or levels is None:
        return Solution(problem, program.sites, posterior)
    n_draws = int(np.clip(_CURVE_LABELS // data.n_labels, *_CURVE_DRAWS))
    draws = posterior.sample(n_draws, options.seed)
    flat = predictive.flatten(program, draws, new_labels=True)
    flat["truth"] = draws["truth"].reshape(-1, data.n_tasks)
    curve = predictive.level_curve(program, data, flat, levels)
    return Solution(problem, program.sites, posterior, curve)


def calibrate(
    model: Model, problem: Problem, parts: tuple[Solution, ...]
) -> tuple[tuple[Solution, ...], tuple[str, ...]]:
    """The parts as they are reported, and notes on what was done."""
    notes = _weight_notes(model, parts[0].problem)
    if calibrator := model.calibrator():
        subjects = [f" of {name}" for name in problem.data.attributes or ()] if parts[1:] else [""]
        parts, each = zip(*map(calibrator.calibrate, parts, subjects), strict=True)
        notes += [note for own in each for note in own]
    if "intervals" in problem.label_kind.shows and problem.gold is None:
        notes.append(_OPINION)
    return parts, tuple(notes)


def _weight_notes(model: Model, problem: Problem) -> list[str]:
    notes, data = [], problem.data
    if aside := int(pooling.total(problem.off_the_log_scale.sum())):
        notes.append(f"Set aside {count(aside, 'negative label')}, which a log scale cannot hold.")
    sources = ["Workers in a group"] * (data.groups is not None)
    sources += ["a worker's repeats"] * (
        pooling.anywhere(data.n_repeated) and model.weighs == "worth"
    )
    weight = getattr(model_data(problem), model.weighs) if sources and model.weighs else None
    if weight is not None:
        n, worth = pooling.total(np.array([len(weight), weight.sum()]))
        notes.append(
            f"{' and '.join(sources).capitalize()} share errors, so the "
            f"{count(int(n), 'label')} count as {worth:,.0f} independent ones."
        )
    return notes
