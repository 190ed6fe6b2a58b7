"""What a saved fit holds.

Every field is listed here by name, so that changing a class cannot silently change the format. A
change to these lists needs a new `VERSION`, and a migration in `read`.

Format 1 lacks `notes`, each part's `estimates`, and the third of the `units`. Format 3 has the
fields of format 2, and adds the crossed and caseload models with their families of posterior.
"""

import os
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.core.posterior import Factor, Posterior, Run, Spread
from crowdjax.core.problem import Problem
from crowdjax.core.program import Site
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name
from crowdjax.core.solution import Estimates, Solution
from crowdjax.core.units import Units
from crowdjax.results import archive

FORMAT, VERSION = "crowdjax fit", 3

_DATA = (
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
    """All that a fit is made from. `model` is None where a user's function was not handed back."""

    name: str
    model: Model | None
    method: str
    problem: Problem
    parts: tuple[Solution, ...]
    notes: tuple[str, ...] = ()


def _pick(source: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def write(
    path: str | os.PathLike[str], contents: Contents, tables: dict[str, pd.DataFrame]
) -> None:
    model, problem, data = contents.model, contents.problem, contents.problem.data
    built_in = model is not None and by_name(Model).get(contents.name) is type(model)
    tree = {
        "name": contents.name,
        "settings": _pick(model, tuple(f.name for f in fields(model) if f.init))
        if built_in and model
        else None,
        "method": contents.method,
        "data": _pick(data, _DATA),
        "groups": None if data.groups is None else pd.Index(data.groups.array),
        "problem": _pick(problem, _PROBLEM),
        "units": problem.units,
        "parts": [_part_tree(part) for part in contents.parts],
        "notes": contents.notes,
        "tables": tables,
    }
    archive.write(path, FORMAT, VERSION, tree)


def _part_tree(part: Solution) -> dict[str, Any]:
    posterior = part.posterior
    return {
        "sites": [_pick(site, _SITE) for site in part.sites],
        "curve": part.curve,
        "estimates": None if part.estimates is None else _pick(part.estimates, _ESTIMATES),
        "posterior": _pick(posterior, _POSTERIOR),
        "run": _pick(posterior.run, _RUN),
        "spread": None if posterior.spread is None else _pick(posterior.spread, _SPREAD),
        "factors": [_pick(factor, _FACTOR) for factor in posterior.factors],
    }


def read(path: str | os.PathLike[str]) -> tuple[Contents, dict[str, pd.DataFrame]]:
    tree = archive.read(path, FORMAT, VERSION)
    try:
        return _contents(tree), {name: tree["tables"][name] for name in ("tasks", "workers")}
    except archive.DAMAGE as error:
        raise archive.damaged(path, FORMAT, error) from None


def _contents(tree: dict[str, Any]) -> Contents:
    groups = tree["groups"]
    if groups is not None:
        groups = pd.Series(groups.array, tree["data"]["workers"], name="group")
    data = Annotations(**tree["data"], groups=groups)
    problem = Problem(data, units=tree["units"] and Units(*tree["units"]), **tree["problem"])
    several = len(tree["parts"]) > 1
    parts = tuple(
        _part(problem.attribute(i) if several else problem, part)
        for i, part in enumerate(tree["parts"])
    )
    settings = tree["settings"]
    model = None if settings is None else by_name(Model)[tree["name"]](**settings)
    return Contents(tree["name"], model, tree["method"], problem, parts, tree.get("notes", ()))


def _part(problem: Problem, tree: dict[str, Any]) -> Solution:
    posterior = Posterior(
        **tree["posterior"],
        run=Run(**tree["run"]),
        spread=tree["spread"] and Spread(**tree["spread"]),
        factors=tuple(Factor(**factor) for factor in tree["factors"]),
    )
    sites, estimates = tuple(Site(**site) for site in tree["sites"]), tree.get("estimates")
    return Solution(problem, sites, posterior, tree["curve"], estimates and Estimates(**estimates))
