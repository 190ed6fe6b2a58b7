"""What a saved fit holds.

It holds the fields of `Annotations`, `Problem`, `Site` and `Posterior` by name, and a test holds
those names. A change to them needs a new `VERSION`, and a migration in `read`.

Format 1 lacks `notes`, each part's `estimates`, and the third of the `units`. Format 3 has the
fields of format 2, and adds the crossed and caseload models with their families of posterior. The
labels have `extra` only where their kind made any. Format 4 adds the labels' `covariates` and
`worker_features`, each site's `point`, the `request`, and for one process's part of a fit, any
`feature_moments`. Structured labels have their `answers`, and so does their part.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.core.posterior import Factor, Posterior, Run, Spread
from crowdjax.core.problem import Problem
from crowdjax.core.program import Site
from crowdjax.core.protocols.kind import LabelKind, UnsupportedError
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.core.skill import Skill
from crowdjax.core.solution import Answers, Estimates, Result, Solution
from crowdjax.core.standing import UNDECIDED
from crowdjax.core.units import Units
from crowdjax.errors import DataError, ModelError
from crowdjax.results import archive, tables

VERSION = 4

_UNDERSCORED = ("first_text", "task_column", "classes_declared")  # as files have them


@dataclass(frozen=True, eq=False)
class Request:
    """What `fit` was asked for, so that `Fit.update` can ask again.

    Attributes:
        model: as it was given, before any settings were worked out; None for `auto`.
        method: as it was given.
        options: those that were not left to their defaults.
        prior: the earlier fit's problem, and `same_tasks`.
        lost: the arguments that a saved fit did not keep.
    """

    model: Model | None = None
    method: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)
    prior: tuple[Problem | None, bool | None] = (None, None)
    lost: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a fit is made from, and the tables of which users get copies. Do not change those.

    Attributes:
        name: the model's name.
        model: the model; None for a saved fit whose model is neither registered nor handed back.
        method: the algorithm's name.
        problem: what was fitted.
        parts: one solution, or one for each attribute if those were fitted in turn.
        notes: `Fit.notes`.
        saved: the tables `tasks` and `workers`, if it was loaded.
        request: for `Fit.update`.
    """

    name: str
    model: Model | None
    method: str
    problem: Problem
    parts: tuple[Solution, ...]
    notes: tuple[str, ...] = ()
    saved: dict[str, pd.DataFrame] = field(default_factory=dict)
    request: Request = Request()

    @property
    def program(self) -> Model:
        """The model, or else a refusal."""
        if self.model is None:
            raise ModelError(f"A saved fit holds no code. Use cj.load(path, model={self.name}).")
        return self.model

    @cached_property
    def result(self) -> Result:
        """The task table, with what it was made from."""
        if (tasks := self.saved.get("tasks")) is None:
            tasks = tables.tasks_table(self.program, self.problem, self.parts)
        return Result(self.problem, self.parts, tasks)

    @cached_property
    def workers(self) -> pd.DataFrame:
        """`Fit.workers`."""
        saved = self.saved.get("workers")
        return tables.workers_table(self.program, self.result) if saved is None else saved

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """`Fit.confusion`."""
        return tables.confusion_table(self.model, self.result)

    @cached_property
    def skill(self) -> Skill:
        """What `screen_workers` reads."""
        return self.problem.data.label_kind.skill(self.result)

    @cached_property
    def flags(self) -> pd.Series:
        """What `flag_workers` returns."""
        kind = self.problem.data.label_kind
        reasons = kind.flags(self.result)
        with suppress(UnsupportedError):
            reasons = self.skill.revised(reasons, "classes" in kind.shows)
        for i in np.flatnonzero(self.workers.get("drifted", False)):
            faults = [] if reasons[i] in ("", *UNDECIDED) else [reasons[i]]
            reasons[i] = "; ".join([*faults, "got worse over time"])
        return pd.Series(reasons, self.workers.index, name="flag", dtype=str)


def _fields(source: Any, *without: str) -> Any:
    """A dataclass or a named tuple as a dict; None stays None."""
    if not is_dataclass(source):
        return source and source._asdict()
    names = (f.name for f in fields(source) if f.init and f.name not in without)
    return {name: getattr(source, name) for name in names}


def write(contents: Contents, file: BinaryIO) -> None:
    """Save a fit. A model that is registered is kept by its name and settings."""
    model, problem, data = contents.model, contents.problem, contents.problem.data
    request, registered = contents.request, by_name(Model).get(contents.name) is type(model)
    settings, asked = (_fields(own) if registered else None for own in (model, request.model))
    options = {name: v for name, v in request.options.items() if name not in ("guide", "mesh")}
    labels = _fields(
        data, "groups", "gold", "" if data.extra else "extra", *["answers"] * (data.answers is None)
    )
    labels["covariates"] = _covariates_tree(data.covariates)
    tasks = contents.result.tasks
    tasks = tasks if data.answers is None else tasks.drop(columns="consensus")  # the part has it
    alone = ["feature_moments"] * (problem.feature_moments is None)
    tree = _fields(contents, "model", "saved") | {
        "request": {
            "auto": request.model is None and "model" not in request.lost,
            "settings": asked if archive.can_store(asked) else None,
            "method": request.method,
            "options": list(options.items()),
            "guide": "guide" in (*request.options, *request.lost),
        },
        "settings": settings if archive.can_store(settings) else None,
        "data": {"_" * (name in _UNDERSCORED) + name: value for name, value in labels.items()},
        "groups": None if data.groups is None else pd.Index(data.groups.array),
        "problem": _fields(problem, "data", "units", "notes", *alone),
        "units": problem.units,
        "parts": [_part_tree(part) for part in contents.parts],
        "tables": {"tasks": tasks, "workers": contents.workers},
    }
    archive.write(file, VERSION, tree)


def _covariates_tree(table: pd.DataFrame | None) -> list[list[Any]] | None:
    """For each covariate its name, then its numbers or else its codes and its categories."""
    if table is None:
        return None
    return [
        [name, c.cat.codes.to_numpy(), c.cat.categories]
        if c.dtype == "category"
        else [name, c.to_numpy()]
        for name, c in table.items()
    ]


def _covariates(tree: list[list[Any]] | None) -> pd.DataFrame | None:
    if tree is None:
        return None
    return pd.DataFrame(
        {name: pd.Categorical.from_codes(*c) if c[1:] else c[0] for name, *c in tree}
    )


def _part_tree(part: Solution) -> dict[str, Any]:
    posterior = part.posterior
    return ({} if part.answers is None else {"answers": _fields(part.answers)}) | {
        "sites": [_fields(site) for site in part.sites],
        "curve": part.curve,
        "estimates": _fields(part.estimates),
        "posterior": _fields(posterior, "run", "spread", "factors"),
        "run": _fields(posterior.run),
        "spread": _fields(posterior.spread),
        "factors": [_fields(factor) for factor in posterior.factors],
    }


def read(path: str | os.PathLike[str]) -> Contents:
    """A saved fit's `Contents`. Its kind of label must be registered; its model need not be."""
    return archive.read(path, VERSION, _contents)


def _contents(tree: dict[str, Any]) -> Contents:
    labels, groups = {name.lstrip("_"): v for name, v in tree["data"].items()}, tree["groups"]
    if labels["kind"] not in by_name(LabelKind):
        raise DataError(
            f"This fit holds labels of the kind {labels['kind']!r}, which is not registered. "
            "Import the module that defines it before you load the fit."
        )
    groups = None if groups is None else pd.Series(groups.array, labels["workers"], name="group")
    labels["covariates"] = _covariates(labels.get("covariates"))
    units = tree["units"] and Units(*tree["units"])
    problem = Problem(Annotations(**labels, groups=groups), units=units, **tree["problem"])
    singles = map(problem.attribute, range(len(tree["parts"]))) if tree["parts"][1:] else [problem]
    parts, notes = tuple(map(_part, singles, tree["parts"])), tree.get("notes", ())
    known, settings = by_name(Model).get(tree["name"]), tree["settings"]
    model = None if known is None or settings is None else known(**settings)
    saved = {name: tree["tables"][name] for name in ("tasks", "workers")}
    if parts[0].answers is not None:
        consensus = problem.label_kind.task_columns(parts[0])["consensus"]
        saved["tasks"].insert(0, "consensus", consensus[: problem.n_tasks])
    request = _request(tree, model, problem)
    return Contents(tree["name"], model, tree["method"], problem, parts, notes, saved, request)


def _request(tree: dict[str, Any], model: Model | None, problem: Problem) -> Request:
    """Before format 4, only the notes tell whether `auto` chose the model."""
    auto = any(note.startswith("auto chose ") for note in tree.get("notes", ()))
    asked = {
        "auto": auto,
        "settings": None,
        "method": tree["method"],
        "options": [],
        "guide": False,
    }
    asked |= tree.get("request", {})
    if model is not None and asked["settings"] is not None:
        model = type(model)(**asked["settings"])
    lost = {"model": model is None and not asked["auto"], "guide": asked["guide"]}
    lost["prior"] = problem.n_labels < problem.data.n_labels
    gone, model = tuple(filter(lost.get, lost)), None if asked["auto"] else model
    return Request(model, asked["method"], dict(asked["options"]), lost=gone)


def _part(problem: Problem, tree: dict[str, Any]) -> Solution:
    spread, estimates = tree["spread"] and Spread(**tree["spread"]), tree.get("estimates")
    factors = tuple(Factor(**factor) for factor in tree["factors"])
    run, sites = Run(**tree["run"]), tuple(Site(**site) for site in tree["sites"])
    posterior = Posterior(**tree["posterior"], run=run, spread=spread, factors=factors)
    answers = Answers(**tree["answers"]) if "answers" in tree else None
    estimates = estimates and Estimates(**estimates)
    return Solution(problem, sites, posterior, tree["curve"], estimates, answers)
