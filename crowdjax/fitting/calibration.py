"""Apply a model's calibrator, and note what else stands between its labels and its answer."""

from crowdjax.core.problem import Problem
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.errors import count
from crowdjax.kinds.inputs import model_data

_OPINION = (
    "Without gold, intervals describe the crowd's opinion: an error that the whole crowd shares "
    "cannot be seen, and may put the truth outside them."
)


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
    if aside := int(problem.off_the_log_scale.sum()):
        notes.append(f"Set aside {count(aside, 'negative label')}, which a log scale cannot hold.")
    sources = ["Workers in a group"] * (data.groups is not None)
    sources += ["a worker's repeats"] * bool(data.n_repeated and model.weighs == "worth")
    weight = getattr(model_data(problem), model.weighs) if sources and model.weighs else None
    if weight is None:
        return notes
    return [
        *notes,
        f"{' and '.join(sources).capitalize()} share errors, so the {count(len(weight), 'label')} "
        f"count as {weight.sum():,.0f} independent ones.",
    ]
