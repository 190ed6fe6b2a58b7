"""The log probability of labels, in the user's units so that models can be compared."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.problem import Problem
from crowdjax.core.program import Program, analyse
from crowdjax.core.protocols.model import Model
from crowdjax.engines import predictive
from crowdjax.kinds.inputs import model_data

Measure = Literal["density", "mass", "mixed"]

_PROBING_DRAWS = 20  # enough for a value with any real probability to come up three times


class Pointwise(NamedTuple):
    """Draw by label, and whether those are logs of densities, of probabilities, or of both."""

    log_probs: np.ndarray
    measure: Measure


def pointwise(
    model: Model, problem: Problem, draws: Values, seed: int, *, new_labels: bool
) -> Pointwise:
    """The log probability of each of the problem's labels under each draw. Each counts in full."""
    data = replace(model_data(problem), weight=None, worth=None)
    program = analyse(model, data)
    flat = predictive.flatten(program, draws, new_labels=new_labels)
    log_probs = predictive.label_log_probs(program, data, flat, seed)
    if program["label"].counts:
        return Pointwise(log_probs, "mass")
    atoms = _atoms(program, data, flat, seed)
    if model.censored and data.bounds is not None:
        atoms = np.intersect1d(data.bounds, data.label)
    # A density shrinks as the units grow. A probability, such as a censored end's, does not.
    dense = ~np.isin(data.label.round(9), atoms.round(9))
    dense &= True if data.observed is None else data.observed
    slope = 1.0 if problem.units is None else problem.units.slope(data.label)
    jacobian = (dense * np.log(slope)).reshape(data.n_labels, -1).sum(axis=1)
    return Pointwise(log_probs - jacobian, "mixed" if len(atoms) else "density")


def _atoms(program: Program, data: ModelData, draws: Values, seed: int) -> np.ndarray:
    """The exact values that the model gives again and again."""
    few = {name: site[:_PROBING_DRAWS] for name, site in draws.items()}
    try:
        labels = predictive.draw_sites(program, data, few, ("label",), seed)["label"]
    except NotImplementedError:  # a user's distribution without `sample`
        return np.zeros(0)
    given = labels if data.observed is None else labels[:, data.observed]
    values, counts = np.unique(given, return_counts=True)
    return np.asarray(values[counts > 2])
