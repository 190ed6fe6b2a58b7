"""From what the crowd thinks to what is reported, for the models that `auto` uses.

A posterior believes its model, and no model of a crowd can see what the whole crowd gets wrong.
The steps here allow for that, by a usual amount or by what gold shows.
"""

from crowdjax.data.problem import Problem
from crowdjax.errors import count
from crowdjax.fitting.calibration import classes, numbers
from crowdjax.inference.inputs import model_data
from crowdjax.models.contract import Model
from crowdjax.models.hierarchical import Hierarchical
from crowdjax.models.pooled import Pooled
from crowdjax.results.part import Part

_OPINION = (
    "Without gold, intervals describe the crowd's opinion: an error that the whole crowd shares "
    "cannot be seen, and may put the truth outside them."
)


def calibrate(
    model: Model, problem: Problem, parts: tuple[Part, ...]
) -> tuple[tuple[Part, ...], tuple[str, ...]]:
    """The parts as they are reported, and notes on what was done."""
    notes = []
    if isinstance(model, Hierarchical | Pooled):
        notes += _group_notes(parts[0].problem)
    if isinstance(model, Pooled):
        part, note = classes.temper(model, parts[0])
        return (part,), (*notes, *note)
    if isinstance(model, Hierarchical):
        parts, found = zip(*(numbers.estimate(model, part) for part in parts), strict=True)
        names = [f" of {name}" for name in problem.data.attributes or ()] or [""]
        notes += [note.format(name) for note, name in zip(found, names, strict=True) if note]
    if problem.kind != "categorical" and problem.gold is None:
        notes.append(_OPINION)
    return parts, tuple(notes)


def _group_notes(problem: Problem) -> list[str]:
    if problem.data.groups is None or (weight := model_data(problem).weight) is None:
        return []
    return [
        f"Workers in a group share errors, so the {count(len(weight), 'label')} count as "
        f"{weight.sum():,.0f} independent ones."
    ]
