"""From gold, and a fit that did not see it, to the outcomes whose means are estimated."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from crowdjax.core.annotations import Annotations
from crowdjax.core.solution import Result
from crowdjax.results.estimates.means import Outcome
from crowdjax.results.tables import of_classes

# A worker is a predictor of their own if they labelled this share of the tasks, as a judge does.
_REGULAR, _MOST_JUDGES = 0.25, 40


def of_numbers(single: Result, gold: np.ndarray) -> Outcome:
    """The truth itself, for one attribute. `gold` is by gold task, as it is encoded."""
    problem, data, truth = single.problem, single.data, single.problem.numbers(gold)
    consensus = single.tasks["consensus"]
    answer = consensus.fillna(consensus.mean()).to_numpy(float)  # a baseline may lack some
    ends = data.scale if (levels := problem.levels) is None else levels[[0, -1]]
    if ends is None or (truth < ends[0]).any() or (truth > ends[1]).any():
        ends = np.array([-np.inf, np.inf])
    predictors = answer[None]
    if "scatter" in single.kind.shows:
        reach = np.ptp(answer)  # so that a wild label cannot swamp its judge's others
        labels = problem.numbers(data.label).clip(answer.min() - reach, answer.max() + reach)
        predictors = _with_judges(answer, data, labels)
    return Outcome(truth, predictors, (float(ends[0]), float(ends[1])), indicator=False)


def of_each_class(result: Result, gold: np.ndarray) -> Iterator[Outcome]:
    """Whether the truth is that class. Gold between two levels counts for part of each."""
    (chances, classes), data = of_classes(result), result.data
    for k in range(len(classes)):
        predictors = _with_judges(chances[: data.n_tasks, k], data, data.label == k)
        yield Outcome((1 - np.abs(gold - k)).clip(0), predictors)


def at_most(threshold: float, truth: np.ndarray, predicted: np.ndarray, sd: float) -> Outcome:
    """Whether a number is no more than the threshold."""
    return Outcome(1.0 * (truth <= threshold), ndtr((threshold - predicted) / sd)[None])


def _with_judges(answer: np.ndarray, data: Annotations, labels: np.ndarray) -> np.ndarray:
    """The answer; then how far the labels' mean departs from it, and how far each judge does."""
    counts = np.bincount(data.worker, minlength=data.n_workers)
    busiest = np.argsort(-counts, kind="stable")[:_MOST_JUDGES]
    judges = busiest[counts[busiest] >= _REGULAR * data.n_tasks]
    gaps, rows = labels - answer[data.task], [answer]
    for own in (slice(None), *(data.worker == judge for judge in judges)):
        given = np.bincount(data.task[own], minlength=data.n_tasks).clip(1)
        rows.append(np.bincount(data.task[own], gaps[own], data.n_tasks) / given)
    return np.array(rows)
