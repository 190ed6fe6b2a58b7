"""What a saved fit holds.

Every field is listed here by name, so that changing a class cannot silently change the format. A
change to these lists needs a new `VERSION`, and a migration in `read`.

Format 1 lacks `notes`, each part's `estimates`, and the third of the `units`. Format 3 has the
fields of format 2, and adds the crossed and caseload models with their families of posterior. The
labels have `extra` only where their kind made any.
"""

import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.core.posterior import Factor, Posterior, Run, Spread
from crowdjax.core.problem import Problem
from crowdjax.core.program import Site
from crowdjax.core.protocols.kind import LabelKind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.core.solution import Estimates, Result, Solution
from crowdjax.core.standing import UNDECIDED
from crowdjax.core.units import Units
from crowdjax.errors import DataError, ModelError
from crowdjax.results import archive, tables

FORMAT, VERSION = "crowdjax fit", 3

_DATA = (  # a field is stored under its name here, and has the same name with no underscore
    *("task", "worker", "label", "tasks", "workers", "kind", "classes", "scale", "attributes"),
    *("time", "features", "guessed", "n_empty", "n_outside", "notices", "_first_text"),
    *("_task_column", "_classes_declared"),
)
_PROBLEM = ("kind", "gold", "n_tasks", "n_workers", "n_labels")
_SITE = ("name", "role", "shape", "plate", "axis", "support", "positive", "counts")
_POSTERIOR = ("interval_kind", "values", "probabilities", "draws", "stats")
_RUN = ("stop_reason", "trace", "detail")
_SPREAD = ("sd", "lower", "upper", "covariance")
_ESTIMATES = ("consensus", "sd", "lower", "upper")
_FACTOR = ("sites", "family", "parameters")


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
    """

    name: str
    model: Model | None
    method: str
    problem: Problem
    parts: tuple[Solution, ...]
    notes: tuple[str, ...] = ()
    saved: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def program(self) -> Model:
        """The model, or else a refusal."""
        if self.model is None:
            raise ModelError(f"A saved fit holds no code. Use cj.load(path, model={self.name}).")
        return self.model

    @cached_property
    def result(self) -> Result:
        """The task table, with what it was made from."""
        own = self.problem, self.parts
        return Result(
            *own, self.saved["tasks"] if self.saved else tables.tasks_table(self.program, *own)
        )

    @cached_property
    def workers(self) -> pd.DataFrame:
        """`Fit.workers`."""
        return (
            self.saved["workers"] if self.saved else tables.workers_table(self.program, self.result)
        )

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """`Fit.confusion`."""
        return tables.confusion_table(self.model, self.result)

    @cached_property
    def flags(self) -> pd.Series:
        """What `flag_workers` returns."""
        reasons = self.problem.data.label_kind.flags(self.result)
        for i in np.flatnonzero(self.workers.get("drifted", False)):
            faults = [] if reasons[i] in ("", *UNDECIDED) else [reasons[i]]
            reasons[i] = "; ".join([*faults, "got worse over time"])
        return pd.Series(reasons, self.workers.index, name="flag", dtype=str)


def _pick(source: Any, names: tuple[str, ...]) -> Any:
    return source and {name: getattr(source, name) for name in names}


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    """Save a fit. A model that is registered is kept by its name and settings."""
    model, problem, data = contents.model, contents.problem, contents.problem.data
    settings = None
    if model is not None and by_name(Model).get(contents.name) is type(model):
        settings = _pick(model, tuple(f.name for f in fields(model) if f.init))
    tree = {
        "name": contents.name,
        "settings": settings if archive.can_store(settings) else None,
        "method": contents.method,
        "data": {
            name: getattr(data, name.lstrip("_"))
            for name in (*_DATA, *["extra"] * bool(data.extra))
        },
        "groups": None if data.groups is None else pd.Index(data.groups.array),
        "problem": _pick(problem, _PROBLEM),
        "units": problem.units,
        "parts": [_part_tree(part) for part in contents.parts],
        "notes": contents.notes,
        "tables": {"tasks": contents.result.tasks, "workers": contents.workers},
    }
    archive.write(path, FORMAT, VERSION, tree)


def _part_tree(part: Solution) -> dict[str, Any]:
    posterior = part.posterior
    return {
        "sites": [_pick(site, _SITE) for site in part.sites],
        "curve": part.curve,
        "estimates": _pick(part.estimates, _ESTIMATES),
        "posterior": _pick(posterior, _POSTERIOR),
        "run": _pick(posterior.run, _RUN),
        "spread": _pick(posterior.spread, _SPREAD),
        "factors": [_pick(factor, _FACTOR) for factor in posterior.factors],
    }


def read(path: str | os.PathLike[str]) -> Contents:
    """Open a saved fit. Its kind of label must be registered; its model need not be."""
    tree = archive.read(path, FORMAT, VERSION)
    try:
        if (kind := tree["data"]["kind"]) in by_name(LabelKind):
            return _contents(tree)
    except archive.DAMAGE as error:
        raise archive.damaged(path, FORMAT, error) from None
    raise DataError(
        f"{path} holds labels of the kind {kind!r}, which is not registered. Import the module "
        "that defines it before you load the fit."
    )


def _contents(tree: dict[str, Any]) -> Contents:
    groups = tree["groups"]
    if groups is not None:
        groups = pd.Series(groups.array, tree["data"]["workers"], name="group")
    data = Annotations(**{name.lstrip("_"): v for name, v in tree["data"].items()}, groups=groups)
    problem = Problem(data, units=tree["units"] and Units(*tree["units"]), **tree["problem"])
    several = len(tree["parts"]) > 1
    parts = tuple(
        _part(problem.attribute(i) if several else problem, part)
        for i, part in enumerate(tree["parts"])
    )
    known, settings = by_name(Model).get(tree["name"]), tree["settings"]
    model = None if known is None or settings is None else known(**settings)
    saved = {name: tree["tables"][name] for name in ("tasks", "workers")}
    return Contents(
        tree["name"], model, tree["method"], problem, parts, tree.get("notes", ()), saved
    )


def _part(problem: Problem, tree: dict[str, Any]) -> Solution:
    posterior = Posterior(
        **tree["posterior"],
        run=Run(**tree["run"]),
        spread=tree["spread"] and Spread(**tree["spread"]),
        factors=tuple(Factor(**factor) for factor in tree["factors"]),
    )
    sites, estimates = tuple(Site(**site) for site in tree["sites"]), tree.get("estimates")
    return Solution(problem, sites, posterior, tree["curve"], estimates and Estimates(**estimates))
