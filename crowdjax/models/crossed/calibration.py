"""What features and gold add to the crossed model's consensus, in its draws and its summaries.

Both come after the crowd is fitted. Within the fit they would tie tasks to each other, and a
difference between two teams' tasks would again be taken for a difference between the teams.
"""

from dataclasses import dataclass, replace

import numpy as np

from crowdjax import pooling
from crowdjax.core.posterior import clipped_t_matching
from crowdjax.core.protocols.calibrator import Calibrated, Calibrator
from crowdjax.core.protocols.registry import register
from crowdjax.core.solution import Solution
from crowdjax.kinds.inputs import model_data
from crowdjax.models.crossed import ridge
from crowdjax.models.crossed.program import Crossed
from crowdjax.models.hierarchical import gold_line
from crowdjax.models.hierarchical.calibration import bounds_with_gold, gold_note

_FREEDOM = 30.0  # as good as Normal


@register
@dataclass(frozen=True)
class FeaturesAndGold(Calibrator):
    """Moves the site `consensus` toward what the features predict, and then by the gold."""

    name = "features-and-gold"
    models = (Crossed,)
    withholds_gold = True
    pools = True

    model: Crossed

    def calibrate(self, part: Solution, subject: str, /) -> Calibrated:
        known, posterior = part.problem.is_gold, part.posterior
        has_gold = pooling.anywhere(known)
        if part.problem.data.features is None and not has_gold:
            return Calibrated(part)
        assert posterior.spread is not None
        data, notes = model_data(part.problem), []
        mean, sd, freedom = posterior.reported, posterior.spread.sd, _FREEDOM
        if data.features is not None:
            labelled = np.bincount(data.task, data.worth, data.n_tasks) > 0
            mean, sd, explained = _with_features(mean, sd.clip(1e-9), data.features, labelled)
            notes.append(
                f"The features explain {explained:.0%} of the variance between tasks{subject}."
            )
        if has_gold:
            line = gold_line.correct(mean, sd, data.gold, known)
            mean, sd, freedom = line.consensus, line.sd, line.freedom
            notes.append(gold_note(part, line, subject))
        bounds = bounds_with_gold(part, data)
        location, scale = clipped_t_matching(mean, sd, np.asarray(freedom), bounds)
        if has_gold:
            location, scale = np.where(known, data.gold, location), scale * ~known
        moved = posterior.with_consensus(location, scale, np.asarray(freedom), bounds)
        return Calibrated(replace(part, posterior=moved), (*notes,))


def _with_features(
    mean: np.ndarray, sd: np.ndarray, features: np.ndarray, labelled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Count the features as one more label, worth what they explain of tasks left out of their fit.

    That label's likelihood is the prior given the features, divided by the prior without them. So
    features that explain nothing change nothing.
    """
    line = ridge.regress(features[labelled], mean[labelled])
    expected = line.predict(features)
    expected[labelled] = line.held_out
    noise = pooling.mean(sd[labelled] ** 2)
    # The labels' noise is in both variances, and may seem to be all of them.
    whole = max(line.variance_before - noise, line.variance_before / 20)
    left = np.clip(line.variance - noise, min(line.variance / 20, whole), whole)
    added = 1 / left - 1 / whole
    pull = (expected - mean) / left - (line.intercept_before - mean) / whole if added else 0.0
    variance = 1 / (sd**-2 + added)
    return (
        np.where(labelled, mean + variance * pull, expected),
        np.sqrt(np.where(labelled, variance, line.variance)),
        float(1 - left / whole),
    )
