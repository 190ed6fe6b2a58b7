"""Checks for the authors of extensions to run in their own tests, as we do on the built-ins.

Each raises `AssertionError` with a sentence on what does not hold, and otherwise returns nothing.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
import pandas as pd

import crowdjax as cj
from crowdjax.models.catalogue import ModelLike

__all__ = ["check_algorithm", "check_calibrator", "check_kind", "check_model", "check_score"]

_DRAWS = 1000  # their mean is then within 0.03 sd of the posterior's


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _crowd(model: ModelLike, data: cj.Annotations | None) -> cj.Annotations:
    return data or cj.simulate(model, n_tasks=30, n_workers=7, labels_per_task=4).data


def _gap(fit: cj.Fit, other: cj.Fit) -> float:
    """The mean distance of two answers: in `other`'s sds, or else in total variation."""
    if fit.probabilities is not None and other.probabilities is not None:
        return float((fit.probabilities - other.probabilities).abs().sum(axis=1).mean() / 2)
    distance = fit.data.label_kind.distance(
        *(f.tasks["consensus"].to_numpy() for f in (fit, other))
    )
    return float(np.mean(distance) / (other.tasks["sd"].mean() if "sd" in other.tasks else 1))


def check_model(model: ModelLike, data: cj.Annotations | None = None, **options: Any) -> None:
    """Check that a model fits, reports finite values, repeats itself, and is saved whole.

    `cj.check` goes further, and measures how well it recovers what it simulated.

    Args:
        model: as `fit` takes it.
        data: a small crowd. By default one is simulated from the model.
        options: for `fit`, such as `method`.
    """
    data = _crowd(model, data)
    fit, again = (cj.fit(data, model, **options) for _ in range(2))
    for name, table in (("tasks", fit.tasks), ("workers", fit.workers)):
        _require(np.isfinite(table.select_dtypes(float)).all(axis=None), f"{name} is not finite.")
    _require(_gap(fit, again) < 1e-9, "Two fits with one seed differ.")
    with TemporaryDirectory() as folder:
        fit.save(Path(folder, "fit"))
        saved = cj.load(Path(folder, "fit"))
    _require(saved.tasks.equals(fit.tasks) and saved.sites.equals(fit.sites), "Saving changes it.")


def check_algorithm(
    algorithm: type[cj.Algorithm],
    model: ModelLike,
    data: cj.Annotations | None = None,
    *,
    against: str = "svi",
    tolerance: float = 0.3,
) -> None:
    """Check an algorithm against another on the same program, and each option that it supports.

    Args:
        algorithm: a registered class.
        model: one that it can fit.
        data: a small crowd. By default one is simulated from the model.
        against: the method to compare with.
        tolerance: the largest mean distance between the two answers: in posterior sds, or for
            classes in total variation. Allow 0.5 where the two approximate differently, as a mode
            and SVI do.
    """
    data = _crowd(model, data)
    check_model(model, data, method=algorithm.name)
    fit = cj.fit(data, model, method=algorithm.name)
    used = fit.contents.program.algorithms()[algorithm.name]
    _require(used is algorithm, f"{fit.model} is fitted by {used.__name__}, and not by this.")
    gap = _gap(fit, cj.fit(data, model, method=against))
    _require(gap <= tolerance, f"Its answer is {gap:.2g} from that of {against}.")
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("all",))
    options: dict[str, Any] = {"mesh": {"mesh": mesh}, "float32": {"precision": "float32"}}
    for name in options.keys() & algorithm.supports:
        gap = _gap(cj.fit(data, model, method=algorithm.name, **options[name]), fit)
        _require(gap <= tolerance / 3, f"With {name} its answer moves by {gap:.2g}.")


def check_calibrator(model: ModelLike, data: cj.Annotations, gold: pd.Series) -> None:
    """Check that a model's calibrator says what it did, and moves draws and summaries together.

    Args:
        model: one that the calibrator serves.
        data: a small crowd.
        gold: the truth of some of its tasks.
    """
    fit = cj.fit(data, model, gold=gold)
    _require(fit.contents.program.calibrator(), f"No registered calibrator serves {fit.model}.")
    _require(any("gold" in note for note in fit.notes), "No note says what the gold did.")
    for solution in fit.contents.parts:
        draws = solution.posterior.sample(_DRAWS, 0)
        if (reported := solution.probabilities) is not None:
            drawn: Any = np.eye(reported.shape[1])[draws["truth"]]
        else:
            answers = solution.problem.label_kind.answers(solution, draws)
            drawn, reported = answers.get("consensus", answers["truth"]), solution.consensus
        gap = np.abs(drawn.mean(axis=(0, 1)) - reported).mean()
        _require(gap <= 0.15 * drawn.std(axis=(0, 1)).mean(), "Its draws and its tables disagree.")


def check_kind(kind: type[cj.LabelKind], labels: pd.DataFrame, model: ModelLike = "auto") -> None:
    """Check that labels of a kind are read, fitted, saved, scored and reported.

    Args:
        kind: a registered class.
        labels: a small table of them, as `read` takes it.
        model: one for this kind.
    """
    data = cj.read(labels, kind=kind.name)
    again = cj.read(data.to_frame(), kind=kind.name)
    same = again.label.shape == data.label.shape and np.allclose(
        again.label, data.label, 1e-9, 0, True
    )
    _require(same, "encode does not undo decode.")
    fit = cj.fit(data, model)
    _require("consensus" in fit.tasks and "competence" in fit.workers, "A table lacks its column.")
    if kind.by_task:
        check_model(model, data)
        scores = fit.score(fit.tasks["consensus"])
        _require(scores.get("mae", 0) < 1e-6, "The consensus is at a distance from itself.")
    with TemporaryDirectory() as folder:
        cj.write_report(fit, Path(folder, "report.html"))


def check_score(score: cj.Score, model: ModelLike, data: cj.Annotations | None = None) -> None:
    """Check that a score ranks pairs in a campaign, and is the same when that is opened again.

    Args:
        score: an instance of a registered class.
        model: one whose belief it reads.
        data: a small crowd in which some workers have not labelled some tasks. By default one is
            simulated from the model.
    """
    data, policy = _crowd(model, data), cj.active.Policy(score, cj.active.BestPair())
    with TemporaryDirectory() as folder:
        path = Path(folder, "campaign.db")
        asked = cj.Campaign(labels=data, model=model, policy=policy, path=path).ask(9)
        _require(len(asked) and np.isfinite(asked["score"]).all(), "Its gains are not finite.")
        _require(asked["score"].nunique() > 1, "Every pair has the same gain.")
        again = cj.Campaign(path=path, model=model)
        again.cancel(asked)
        _require(np.isclose(again.ask(9)["score"].max(), asked["score"].max()), "It is not saved.")
