"""Where a score's belief comes from: a model's warm start, or else a refit of that model."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from crowdjax.active.policies.named import Policy, has_classes
from crowdjax.active.scores.cautious import Auto
from crowdjax.active.scores.information import Information
from crowdjax.core.annotations import Annotations
from crowdjax.core.arrays import Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS
from crowdjax.core.options import Options
from crowdjax.core.posterior import normal_spread
from crowdjax.core.problem import pose
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import registered
from crowdjax.core.protocols.score import Belief, Score, Sizes, WarmStart
from crowdjax.core.solution import Solution
from crowdjax.core.units import Units
from crowdjax.engines.runtime.rows import pad
from crowdjax.errors import ConsensusWarning, ModelError
from crowdjax.fitting import consensus
from crowdjax.fitting.preparing import Encoded
from crowdjax.kinds import recoding
from crowdjax.kinds.history import Known
from crowdjax.kinds.truths import read_truths
from crowdjax.models import CautiousClasses, CautiousNumbers
from crowdjax.results.fitted import Fit

LABELS_FOR_UNITS = 100
"""Numbers with no declared scale are standardised afresh until there are this many. Fewer would
fix a poorer scale, and more would let the meaning of the stopping rule drift for longer."""


class Bound(NamedTuple):
    """A policy, with the model that its score reads.

    Attributes:
        model: None for whichever `auto` chooses.
        algorithm: the model's warm start, or None if it is to be refitted.
    """

    policy: Policy
    model: Model | None
    algorithm: WarmStart | None

    def before_labels(self, kind: str) -> tuple[Policy, WarmStart]:
        """Nothing can be fitted to no labels, so a cautious model's prior stands in for a refit."""
        if self.algorithm is not None:
            return self.policy, self.algorithm
        own = kind if self.model is None else self.model.kind
        discrete = has_classes(own) or "answers" in find_kind(own).shows
        stand_in = CautiousClasses() if discrete else CautiousNumbers()
        return bind(replace(self.policy, score=Auto()), stand_in.kind, stand_in).before_labels(kind)

    def labels(self, data: Annotations) -> Annotations:
        """The labels as the model takes them. Raises `ModelError` if it cannot."""
        if self.model is None:
            return data
        name = f"The score {type(self.policy.score).__name__}, which reads {self.model.name},"
        if data.attributes and self.algorithm and not self.algorithm.several_attributes:
            raise ModelError(f"{name} takes one attribute. For several, use the policy auto.")
        data, stop = recoding.as_kind(data, self.model.kind, name), self.policy.stop
        own, other = ("delta", "tau") if has_classes(self.model.kind) else ("tau", "delta")
        if self.policy.score.kind and getattr(stop, own) is None and getattr(stop, other):
            raise ModelError(f"{name} takes these labels as {self.model.kind}: stop by {own}.")
        return data

    def known(self, data: Annotations, gold: np.ndarray | None) -> Known:
        """`labels`, and the gold in the form of `label_array`, with one column left flat."""
        own = self.labels(data)
        if self.model is None or gold is None:
            return own, gold
        own, gold = _recoded(data, gold, self.model.kind, self.model.name)
        assert gold is not None
        if has_classes(self.model.kind):
            return own, gold.round()
        levels = own.label_kind.levels(own)
        return own, gold if levels is None else np.interp(gold, range(len(levels)), levels)


def bind(policy: Policy, kind: str, model: Model | None, *, attributes: bool = False) -> Bound:
    """Make a policy ready for some labels.

    Args:
        policy: as the user gave it.
        kind: the name of the labels' kind.
        model: the campaign's or the replay's, or None for `auto`.
        attributes: whether a label has several.

    Returns:
        The policy with its score chosen, the model that it reads, and that model's warm start.
    """
    if not isinstance(policy.score, Auto) or model is None:
        score, model = policy.score.bind(kind, model)
        warm = _warm_start(model if score.models else None)
        return Bound(replace(policy, score=score), model, warm)
    warm = _warm_start(model)
    # A subclass with a program of its own has lost the warm start, and with it its parent's score.
    for own in registered(Score):
        serves = isinstance(model, own.models) if warm else type(model) in own.models
        if serves and not (attributes and warm and not warm.several_attributes):
            return Bound(replace(policy, score=own().bind(kind, model)[0]), model, warm)
    return Bound(replace(policy, score=Information().bind(kind, model)[0]), model, None)


def _warm_start(model: Model | None) -> WarmStart | None:
    offered = model.algorithms().values() if model else ()
    able = (own for own in offered if issubclass(own, WarmStart) and "warm_start" in own.supports)
    return next((algorithm(model) for algorithm in able), None)


def width(model: Model, data: Annotations) -> int:
    """How many classes, or else attributes, the model sees."""
    if data.classes is None or not has_classes(model.kind):
        return len(data.attributes or "1")
    return len(data.classes)


def label_array(model: Model, data: Annotations) -> np.ndarray:
    """Class indices, shape (n_labels,); or numbers in the user's units, with a column each."""
    if has_classes(model.kind):
        return data.label
    levels = data.label_kind.levels(data)
    numbers = data.label if levels is None else levels[data.label]
    return numbers[:, None] if numbers.ndim == 1 else numbers


def has_scale(data: Annotations) -> bool:
    """Whether the labels' units are declared, by a scale or by classes."""
    return data.scale is not None or data.classes is not None


def units(data: Annotations, kind: str, observed_range: bool) -> Units | None:
    """From the scale, or else from the labels; an attribute without any is left as it is."""
    if not has_scale(data):
        label = np.concatenate([data.label, np.full((1, *data.label.shape[1:]), np.nan)])
        label[-1] = np.where(np.isnan(label).all(axis=0), 0.0, np.nan)
        data = replace(data, label=label)
    return pose(data, kind, None, observed_range).units


def refit(known: Known, model: Model | None, seed: int, fixed: Units | None) -> Fit:
    """`crowdjax.fit` of labels and their gold, in the units given if they have no scale.

    It gives no warning. With few labels a fit may not converge or may stray from them, and more
    labels are the remedy.
    """
    data, gold = known
    if model is not None:
        data, gold = _recoded(data, gold, model.kind, model.name)
    with jax.enable_x64(True), warnings.catch_warnings(action="ignore", category=ConsensusWarning):
        units, given = None if has_scale(data) else fixed, (Encoded(gold), None, None)
        return consensus.fit_read(data, model, Options(seed=seed), known=given, units=units)


def warn_of(fit: Fit) -> Fit:
    """Give the warnings that `refit` held back, now that the user is to see the fit."""
    if verdict := consensus.departure(fit.contents):
        warnings.warn(verdict, ConsensusWarning, stacklevel=4)
    consensus.warn_if_unsettled(fit.contents.program, fit.method, fit.contents.parts, 5)
    return fit


def _recoded(data: Annotations, gold: np.ndarray | None, kind: str, name: str) -> Known:
    """As a model of this kind takes them, which may undo a guess."""
    own = recoding.as_kind(data, kind, name)
    if gold is None or own is data:
        return own, gold
    known = ~np.isnan(gold)
    given = pd.Series(data.label_kind.decode(data, gold[known]), data.tasks[known])
    return read_truths(given, own, "gold")


def of_fit(score: Score, fit: Fit, sizes: Sizes, seed: int) -> Belief:
    """The belief that a fit stands for. A spare task or worker is given the mean of the real ones.

    Where attributes were fitted in turn, each site has a last axis for them.
    """
    solutions, found = tuple(map(_predictive, fit.contents.parts)), dict[str | None, Values]()
    for site in solutions[0].sites:
        if site.name in solutions[0].posterior.values and site.plate != LABELS:
            each = [solution.posterior.values[site.name] for solution in solutions]
            value = np.stack(each, axis=-1) if each[1:] else np.asarray(each[0])
            value = np.moveaxis(value, site.axis, 0) if site.plate else value
            found.setdefault(site.plate, {})[site.name] = value
    tasks, workers, shared = (found.get(plate, {}) for plate in (TASKS, WORKERS, None))
    if (answers := solutions[0].answers) is not None:
        tasks["probabilities"] = np.column_stack([answers.confidence, 1 - answers.confidence])
    elif (probabilities := solutions[0].posterior.probabilities) is not None:
        tasks["probabilities"], shared["typical"] = probabilities, np.ones(())
    else:
        tasks["consensus"] = np.column_stack([own.posterior.reported for own in solutions])
        tasks["precision"] = np.exp(-np.mean([_log_variance(own) for own in solutions], axis=0))
        n = np.bincount(fit.data.task, minlength=len(tasks["precision"]))
        shared["typical"] = np.median(tasks["precision"][n > 0] / (n[n > 0] + 1))
    tasks, workers = (
        {name: pad(1.0 * rows, length, rows.mean(axis=0)) for name, rows in part.items()}
        for part, length in ((tasks, sizes.n_tasks), (workers, sizes.n_workers))
    )
    belief = Belief(tasks, {"score": np.zeros(sizes.n_workers)} | workers, shared, {})
    return score.after_refit(belief, fit.contents.program, solutions, seed)


def _predictive(solution: Solution) -> Solution:
    """A mean or a vote reports no posterior, so take the one with which it predicts labels."""
    posterior, data = solution.posterior, solution.problem.data
    if posterior.interval_kind != "standard error":
        return solution
    first, *sd = posterior.factors[0].parameters
    if not sd:
        return replace(solution, posterior=replace(posterior, probabilities=first))
    labelled = np.bincount(data.task, minlength=data.n_tasks) > 0
    spread = normal_spread(first, np.where(labelled, sd[0], sd[0] + 1))  # labels have an sd near 1
    return replace(solution, posterior=replace(posterior, spread=spread))


def _log_variance(solution: Solution) -> np.ndarray:
    """Of each truth; for several attributes, their covariance's log determinant over d."""
    if solution.posterior.spread is None:
        return np.full(solution.problem.data.n_tasks, np.inf)
    sd, _, _, covariance = solution.posterior.spread
    if covariance is None:
        return np.asarray(2 * np.log(sd.reshape(len(sd), -1).clip(1e-100)).mean(axis=1))
    return np.asarray(np.linalg.slogdet(covariance)[1] / covariance.shape[-1])
