"""From what the crowd thinks to what is reported, for the models that allow for it.

A posterior believes its model, and no model of a crowd can see what the whole crowd gets wrong.
The steps here allow for that, by a usual amount or by what gold shows.
"""

from crowdjax.data.problem import Problem
from crowdjax.errors import count
from crowdjax.fitting.calibration import classes, crossed, numbers
from crowdjax.inference.inputs import model_data
from crowdjax.models.caseload import Caseload
from crowdjax.models.contract import Model
from crowdjax.models.crossed import Crossed
from crowdjax.models.hierarchical import Hierarchical
from crowdjax.models.pooled import Pooled
from crowdjax.results.part import Part

_OPINION = (
    "Without gold, intervals describe the crowd's opinion: an error that the whole crowd shares "
    "cannot be seen, and may put the truth outside them."
)


def applies_gold(model: Model) -> bool:
    """Whether the crowd is fitted without the gold, which is then set against its opinion."""
    return isinstance(model, Hierarchical | Crossed)


def calibrate(
    model: Model, problem: Problem, parts: tuple[Part, ...]
) -> tuple[tuple[Part, ...], tuple[str, ...]]:
    """The parts as they are reported, and notes on what was done."""
    notes = _weight_notes(model, parts[0].problem)
    names = [f" of {name}" for name in problem.data.attributes or ()] or [""]
    if isinstance(model, Pooled):
        part, note = classes.temper(model, parts[0])
        return (part,), (*notes, *note)
    if isinstance(model, Caseload) and problem.kind == "categorical":
        notes.append(_misled_note(parts[0]))
    if isinstance(model, Hierarchical):
        parts, found = zip(*(numbers.estimate(model, part) for part in parts), strict=True)
        notes += [note.format(name) for note, name in zip(found, names, strict=True) if note]
    if isinstance(model, Crossed):
        parts, each = zip(*map(crossed.adjust, parts), strict=True)
        notes += [note.format(name) for own, name in zip(each, names, strict=True) for note in own]
    if problem.kind != "categorical" and problem.gold is None:
        notes.append(_OPINION)
    return parts, tuple(notes)


def _misled_note(part: Part) -> str:
    n = int(part.problem.is_gold.sum())
    source = f"judging from {count(n, 'gold task')}" if n else "as is usual with this much dissent"
    share = float(part.posterior.values["misled"])
    return f"Probabilities allow that the whole crowd is misled on {share:.0%} of tasks, {source}."


def _weight_notes(model: Model, problem: Problem) -> list[str]:
    notes, data = [], problem.data
    if aside := int(problem.off_the_log_scale.sum()):
        notes.append(f"Set aside {count(aside, 'negative label')}, which a log scale cannot hold.")
    sources = ["Workers in a group"] * (data.groups is not None)
    if isinstance(model, Caseload | Crossed):
        sources += ["a worker's repeats"] * bool(data.n_repeated)
        weight = model_data(problem).worth if sources else None
    else:
        weighs = sources and isinstance(model, Hierarchical | Pooled)
        weight = model_data(problem).weight if weighs else None
    if weight is None:
        return notes
    return [
        *notes,
        f"{' and '.join(sources).capitalize()} share errors, so the {count(len(weight), 'label')} "
        f"count as {weight.sum():,.0f} independent ones.",
    ]
