"""A fit as labelled arrays, for xarray and for ArviZ."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS
from crowdjax.core.problem import Problem
from crowdjax.core.program import Site, revived
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.engines import predictive
from crowdjax.errors import ModelError
from crowdjax.installation import VERSION
from crowdjax.kinds.inputs import model_data
from crowdjax.results import likelihood
from crowdjax.results.storage import Contents
from crowdjax.results.tables import axis_ticks

Names = tuple[str, ...]

_DRAWS = 1000  # unless asked: as many as one of a sampler's chains
_LARGE = 10_000_000  # values in a group of draws by label
_SAMPLE_AXES = ("chain", "draw")


def site_values(contents: Contents) -> xr.Dataset:
    """Each site's mode or posterior mean, as the model sees it."""
    each = enumerate(part.posterior.values for part in contents.parts)
    return _join(contents.problem, [_dataset(contents, i, values, ()) for i, values in each])


def to_arviz(
    contents: Contents, wanted: dict[str, bool | None], draws: int | None, seed: int
) -> Any:
    """`Fit.to_arviz`. `wanted` says of each group by label whether to compute it; None if small."""
    model, problem, parts = contents.model, contents.problem, contents.parts
    if parts[0].answers is not None:
        raise problem.label_kind.cannot("draws for ArviZ; fit.details has each part's probability")
    try:
        import arviz
    except ImportError as error:
        raise ImportError("fit.to_arviz() needs ArviZ: pip install arviz") from error
    if model is None and any(wanted.values()):
        raise ModelError(
            "This saved fit holds no code. To predict from it, pass its function: "
            "cj.load(path, model=function)."
        )
    each = [_groups(contents, i, wanted, draws, seed + i) for i in range(len(parts))]
    groups = {name: _join(problem, [own[name] for own in each]) for name in each[0]}
    if parts[1:] and "log_likelihood" in groups:
        groups["log_likelihood"] = groups["log_likelihood"].sum("attribute")
    if parts[1:] and "sample_stats" in groups:
        groups["sample_stats"] = groups["sample_stats"][["diverging"]].any("attribute")
    data = problem.own
    ids = {"task": _ticks(data.tasks)[data.task], "worker": _ticks(data.workers)[data.worker]}
    rows = {f"row_{name}": ("row", values) for name, values in ids.items()}
    for name, column in () if data.covariates is None else data.covariates.items():
        rows[f"covariate_{name}"] = ("row", _ticks(column))
    groups["constant_data"] = xr.Dataset(rows, {"row": np.arange(data.n_labels)})
    for group in groups.values():
        group.attrs.update(inference_library="crowdjax", inference_library_version=VERSION)
    tree = xr.DataTree.from_dict(groups)
    # No constructor serves both of ArviZ's lines; from 1.0 on it takes the tree itself.
    return vars(arviz)["from_datatree"](tree) if arviz.__version__.startswith("0.") else tree


def _groups(
    contents: Contents, index: int, wanted: dict[str, bool | None], n_draws: int | None, seed: int
) -> dict[str, xr.Dataset]:
    model, part = contents.model, contents.parts[index]
    problem, posterior = part.problem, part.posterior
    stored = next(iter(posterior.draws.values()), None)
    n_draws = n_draws or (_DRAWS if stored is None else stored.shape[0] * stored.shape[1])
    draws = posterior.sample(n_draws, seed)
    lead = draws["truth"].shape[:2]
    small = model is not None and lead[0] * lead[1] * contents.problem.data.label.size <= _LARGE
    insisted = wanted["prior_predictive"]
    wanted = {name: small if wish is None else wish for name, wish in wanted.items()}
    dataset = partial(_dataset, contents, index)
    if not posterior.draws:
        draws = _with_deterministic(model, part, draws, seed)
    groups = {
        "posterior": dataset(draws | problem.label_kind.answers(part, draws)),
        "observed_data": dataset({"label": problem.class_numbers(problem.data.label)}, ()),
    }
    if posterior.stats:
        stats = {name: (_SAMPLE_AXES, values) for name, values in posterior.stats.items()}
        thinned = xr.Dataset(stats).isel(draw=slice(None, None, posterior.stride(n_draws)))
        groups["sample_stats"] = thinned.assign_coords(chain=range(lead[0]), draw=range(lead[1]))
    if model is not None and wanted["log_likelihood"]:
        logs = likelihood.pointwise(model, problem, draws, seed)
        groups["log_likelihood"] = dataset({"label": logs.reshape(*lead, -1)})
    if model is not None and wanted["posterior_predictive"]:
        labels = _forward(model, part, draws, ("label",), seed)["label"]
        groups["posterior_predictive"] = dataset({"label": _as_given(part, labels)})
    if model is not None and wanted["prior_predictive"]:
        if prior := _from_prior(model, part, lead[0] * lead[1], seed):
            groups["prior_predictive"] = dataset({"label": _as_given(part, prior.pop("label"))})
            answers = {n: part.as_given(n, prior[n]) for n in ("truth", "consensus") if n in prior}
            groups["prior"] = dataset(prior | answers)
        elif insisted:
            raise ModelError(f"{model.name} has an improper prior, which cannot be drawn from.")
    return groups


def _as_given(part: Solution, labels: np.ndarray) -> np.ndarray:
    labels, missing = part.as_given("label", labels), np.isnan(part.problem.data.label)
    return np.where(missing, np.nan, labels) if missing.any() else labels


def _from_prior(model: Model, part: Solution, n: int, seed: int) -> Values | None:
    """One chain of every site but the labels' own, or None. Params keep their fitted values."""
    data = model_data(part.problem)
    program = revived(model, part.sites, data)
    fixed = {site.name: part.posterior.values[site.name] for site in part.sites if site.point}
    fixed |= {name: np.full(program[name].shape, v) for name, v in model.typical_sites.items()}
    names = tuple(s.name for s in part.sites if s.plate != LABELS and s.role != "observed")
    try:
        drawn = predictive.draw_prior(program, data, fixed, (*names, "label"), n, seed)
    except NotImplementedError:
        return None
    return {name: site[None] for name, site in drawn.items()}


def _forward(model: Model, part: Solution, draws: Values, names: Names, seed: int) -> Values:
    data = model_data(part.problem)
    program, lead = revived(model, part.sites, data), draws["truth"].shape[:2]
    flat = predictive.flatten(program, draws, new_labels="label" in names)
    drawn = predictive.draw_sites(program, data, flat, names, seed)
    return {name: site.reshape(*lead, *site.shape[1:]) for name, site in drawn.items()}


def _with_deterministic(model: Model | None, part: Solution, draws: Values, seed: int) -> Values:
    """A closed-form posterior draws the latent sites; those derived from them must follow."""
    names = tuple(s.name for s in part.sites if s.role == "deterministic" and s.plate != LABELS)
    drawn = {name for factor in part.posterior.factors for name in factor.sites}
    names = tuple(name for name in names if name not in drawn)
    if model is None or not names:
        return {name: site for name, site in draws.items() if name not in names}
    return draws | _forward(model, part, draws, names, seed)


def _ticks(values: Any) -> np.ndarray:
    index = pd.Index(values, tupleize_cols=False)
    return np.asarray(index) if index.dtype.kind in "iuf" else np.array([*map(str, index)], object)


def _dataset(
    contents: Contents, index: int, values: Values, lead: Names = _SAMPLE_AXES
) -> xr.Dataset:
    """Sites of one part, without the tasks, workers and labels of an earlier fit."""
    part, data = contents.parts[index], contents.problem.own
    given = ~np.isnan(data.label[:, index]) if contents.parts[1:] else np.ones(data.n_labels)
    plates: dict[str, Any] = {TASKS: ("task", data.tasks), WORKERS: ("worker", data.workers)}
    plates[LABELS] = "row", np.flatnonzero(given)

    def array(site: Site, value: np.ndarray) -> xr.DataArray:
        axes: dict[str, Any] = {name: range(n) for name, n in zip(lead, value.shape, strict=False)}
        if site.plate is not None:
            value = np.moveaxis(value, len(lead) + site.axis, len(lead))
            axes |= [plates[site.plate]]
            value = value.take(range(len(plates[site.plate][1])), axis=len(lead))
        axes |= axis_ticks(contents.model, part.problem, site.name, value.shape[len(axes) :])
        return xr.DataArray(value, {name: _ticks(t) for name, t in axes.items()}, list(axes))

    sites = {site.name: site for site in part.sites}
    if "truth" in sites:
        sites.setdefault("consensus", replace(sites["truth"], name="consensus"))
    arrays = {name: array(s, np.array(values[name])) for name, s in sites.items() if name in values}
    return xr.Dataset(arrays)


def _join(problem: Problem, sets: list[xr.Dataset]) -> xr.Dataset:
    if len(sets) == 1:
        return sets[0]
    attributes = pd.Index(_ticks(problem.data.attributes), name="attribute", dtype=object)
    return xr.concat(sets, attributes, data_vars="all", join="outer").transpose(..., "attribute")
