"""Labels as a score takes them, and fits in units that stay put as labels arrive."""

import warnings
from dataclasses import replace

import jax
import numpy as np

from crowdjax.active.scores.base import Score
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import Options
from crowdjax.core.problem import pose
from crowdjax.core.protocols.model import Model
from crowdjax.core.units import Units
from crowdjax.errors import ConsensusWarning, ConvergenceWarning
from crowdjax.fitting import consensus
from crowdjax.kinds import recoding
from crowdjax.results.fitted import Fit

LABELS_FOR_UNITS = 100
"""Numbers with no declared scale are standardised afresh until there are this many."""


def has_scale(data: Annotations) -> bool:
    return data.scale is not None or data.kind == "ordinal"


def width_for(score: Score, data: Annotations) -> int:
    if score._kind == "continuous" or data.classes is None:
        return len(data.attributes or "1")
    return len(data.classes)


def labels_for(score: Score, data: Annotations) -> np.ndarray:
    """Class indices, or numbers by attribute in the user's units."""
    if score._kind != "continuous":
        return data.label
    numbers = (
        data.label if data.classes is None else recoding.level_numbers(data.classes)[data.label]
    )
    return numbers.reshape(data.n_labels, width_for(score, data))


def units(data: Annotations, observed_range: bool) -> Units:
    """From the scale, or else from the labels; an attribute without any is left as it is."""
    if not has_scale(data):
        label = np.concatenate([data.label, np.full((1, *data.label.shape[1:]), np.nan)])
        label[-1] = np.where(np.isnan(label).all(axis=0), 0.0, np.nan)
        data = replace(data, label=label)
    found = pose(data, "continuous", None, observed_range).units
    assert found is not None
    return found


def fit_in_units(data: Annotations, model: Model | None, seed: int, fixed: Units | None) -> Fit:
    """`crowdjax.fit`, with the standardisation given if the labels have no scale."""
    units = None if has_scale(data) else fixed
    with jax.enable_x64(True):
        fit = consensus.fit_read(data, model, Options(seed=seed), units=units)
    consensus.warn_if_unsettled(fit._program, fit.method, fit._parts)
    return fit


def provisional(
    data: Annotations, model: Model | None, seed: int, fixed: Units | None = None
) -> Fit:
    """A fit to choose by. With few labels it may not converge, and more are the remedy."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.simplefilter("ignore", ConsensusWarning)
        return fit_in_units(data, model, seed, fixed)
