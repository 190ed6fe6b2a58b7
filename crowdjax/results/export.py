"""A fit as labelled arrays, for xarray and for ArviZ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import LABELS, TASKS, WORKERS
from crowdjax.core.problem import Problem
from crowdjax.core.program import Program, Site
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.engines import predictive
from crowdjax.errors import ModelError
from crowdjax.installation import VERSION
from crowdjax.kinds.inputs import model_data
from crowdjax.results import likelihood
from crowdjax.results.tables import axis_ticks

_DRAWS = 1000
_LARGE = 10_000_000  # values in a group of draws by label
_SAMPLE_AXES = ("chain", "draw")


def site_values(model: Model | None, problem: Problem, parts: Sequence[Solution]) -> xr.Dataset:
    """Each site's mode or posterior mean, as the model sees it."""
    sets = [
        _dataset(model, part, part.posterior.values, (), _rows(problem, i, len(parts)))
        for i, part in enumerate(parts)
    ]
    return _join(problem, sets)


def to_arviz(
    model: Model | None,
    problem: Problem,
    parts: Sequence[Solution],
    wanted: dict[str, bool | None],
    draws: int | None,
    seed: int,
) -> Any:
    try:
        import arviz
    except ImportError as error:
        raise ImportError("fit.to_arviz() needs ArviZ: pip install arviz") from error
    if model is None and any(wanted.values()):
        raise ModelError(
            "This saved fit holds no code. To predict from it, pass its function: "
            "cj.load(path, model=function)."
        )
    each = [
        _groups(model, part, _rows(problem, i, len(parts)), wanted, draws, seed + i, problem)
        for i, part in enumerate(parts)
    ]
    groups = {name: _join(problem, [own[name] for own in each]) for name in each[0]}
    if len(parts) > 1:
        if "log_likelihood" in groups:
            groups["log_likelihood"] = groups["log_likelihood"].sum("attribute")
        if "sample_stats" in groups:
            groups["sample_stats"] = groups["sample_stats"][["diverging"]].any("attribute")
    data = problem.own
    ids = {
        "row_task": _ticks(data.tasks)[data.task],
        "row_worker": _ticks(data.workers)[data.worker],
    }
    rows = {name: ("row", values) for name, values in ids.items()}
    groups["constant_data"] = xr.Dataset(rows, {"row": np.arange(data.n_labels)})
    for group in groups.values():
        group.attrs.update(inference_library="crowdjax", inference_library_version=VERSION)
    tree = xr.DataTree.from_dict(groups)
    # No constructor serves both of ArviZ's lines; from 1.0 on it takes the tree itself.
    return vars(arviz)["from_datatree"](tree) if arviz.__version__.startswith("0.") else tree


def _groups(
    model: Model | None,
    part: Solution,
    rows: np.ndarray,
    wanted: dict[str, bool | None],
    n_draws: int | None,
    seed: int,
    whole: Problem,
) -> dict[str, xr.Dataset]:
    problem, posterior = part.problem, part.posterior
    stored = next(iter(posterior.draws.values()), None)
    n_draws = n_draws or (_DRAWS if stored is None else stored.shape[0] * stored.shape[1])
    draws = posterior.sample(n_draws, seed)
    lead = draws["truth"].shape[:2]
    small = model is not None and lead[0] * lead[1] * whole.data.label.size <= _LARGE
    wanted = {name: small if wish is None else wish for name, wish in wanted.items()}

    def dataset(values: Values, axes: tuple[str, ...] = _SAMPLE_AXES) -> xr.Dataset:
        return _dataset(model, part, values, axes, rows)

    if not posterior.draws:
        draws = _with_deterministic(model, part, draws, seed)
    groups = {
        "posterior": dataset(draws | _answers(part, draws)),
        "observed_data": dataset({"label": _observed(problem)}, ()),
    }
    if posterior.stats:
        stats = {name: (_SAMPLE_AXES, values) for name, values in posterior.stats.items()}
        thinned = xr.Dataset(stats).isel(draw=slice(None, None, posterior.stride(n_draws)))
        groups["sample_stats"] = thinned.assign_coords(chain=range(lead[0]), draw=range(lead[1]))
    if model is not None and wanted["log_likelihood"]:
        logs = likelihood.pointwise(model, problem, draws, seed, new_labels=False).log_probs
        groups["log_likelihood"] = dataset({"label": logs.reshape(*lead, -1)})
    if model is not None and wanted["posterior_predictive"]:
        labels = _forward(model, part, draws, ("label",), seed, new_labels=True)["label"]
        groups["posterior_predictive"] = dataset({"label": _as_given(part, labels, "label")})
    return groups


def _answers(part: Solution, draws: Values) -> Values:
    """In the user's terms: `truth`, and for numbers and levels the `consensus` of the tables."""
    problem, truth = part.problem, _as_given(part, draws["truth"], "truth")
    if problem.kind == "categorical":
        return {"truth": truth}
    if part.estimates is not None:
        spread = part.posterior.spread
        assert spread is not None
        scores = (draws["truth"] - part.posterior.values["truth"]) / spread.sd.clip(1e-300)
        consensus = part.estimates.consensus + part.estimates.sd * scores
    elif "consensus" not in draws:
        consensus = truth
    elif part.posterior.probabilities is None:
        consensus = part.in_units(draws["consensus"])
    else:
        consensus = problem.numbers(draws["consensus"])
    return {"truth": truth, "consensus": np.where(problem.is_gold, part.consensus, consensus)}


def _forward(
    model: Model,
    part: Solution,
    draws: Values,
    names: tuple[str, ...],
    seed: int,
    *,
    new_labels: bool,
) -> Values:
    program, lead = Program(model, part.sites), draws["truth"].shape[:2]
    flat = predictive.flatten(program, draws, new_labels=new_labels)
    drawn = predictive.draw_sites(program, model_data(part.problem), flat, names, seed)
    return {name: site.reshape(*lead, *site.shape[1:]) for name, site in drawn.items()}


def _with_deterministic(model: Model | None, part: Solution, draws: Values, seed: int) -> Values:
    """A closed-form posterior draws the latent sites; those derived from them must follow."""
    names = tuple(s.name for s in part.sites if s.role == "deterministic" and s.plate != LABELS)
    drawn = {name for factor in part.posterior.factors for name in factor.sites}
    names = tuple(name for name in names if name not in drawn)
    if model is None or not names:
        return {name: site for name, site in draws.items() if name not in names}
    return draws | _forward(model, part, draws, names, seed, new_labels=False)


def _observed(problem: Problem) -> np.ndarray:
    label = problem.data.label
    return label if problem.data.classes is None else _class_numbers(problem)[label]


def _class_numbers(problem: Problem) -> np.ndarray:
    """Classes that are numbers stand for themselves, and others for their positions."""
    classes = problem.data.classes
    assert classes is not None
    if problem.levels is not None:
        return problem.levels
    return classes.to_numpy() if classes.dtype.kind in "iuf" else np.arange(len(classes))


def _as_given(part: Solution, values: np.ndarray, site: str) -> np.ndarray:
    """Draws of the truth or of labels, in the user's terms."""
    problem = part.problem
    if problem.units is None and (site == "label" or part.curve is None):
        return np.asarray(_class_numbers(problem)[values.astype(int)])
    restored = part.in_units(values)
    return np.where(np.isnan(problem.data.label), np.nan, restored) if site == "label" else restored


def _rows(problem: Problem, index: int, n_parts: int) -> np.ndarray:
    """Which of the problem's labels a part has."""
    label = problem.data.label
    return np.arange(len(label)) if n_parts == 1 else np.flatnonzero(~np.isnan(label[:, index]))


def _ticks(values: Any) -> np.ndarray:
    index = pd.Index(values, tupleize_cols=False)
    return (
        index.to_numpy() if index.dtype.kind in "iuf" else np.array(list(map(str, index)), object)
    )


def _dataset(
    model: Model | None, part: Solution, values: Values, lead: tuple[str, ...], rows: np.ndarray
) -> xr.Dataset:
    data, rows = part.problem.own, rows[: part.problem.n_labels]  # an earlier fit's come last
    plates: dict[str, tuple[str, Any]] = {
        TASKS: ("task", data.tasks),
        WORKERS: ("worker", data.workers),
        LABELS: ("row", rows),
    }

    def array(site: Site, value: np.ndarray) -> xr.DataArray:
        axes: dict[str, Any] = {name: range(n) for name, n in zip(lead, value.shape, strict=False)}
        if site.plate is not None:
            value = np.moveaxis(value, len(lead) + site.axis, len(lead))
            axes |= [plates[site.plate]]
            value = value.take(range(len(plates[site.plate][1])), axis=len(lead))
        axes |= axis_ticks(model, part.problem, site.name, value.shape[len(axes) :])
        return xr.DataArray(value, {name: _ticks(t) for name, t in axes.items()}, list(axes))

    sites = {site.name: site for site in part.sites}
    sites.setdefault("consensus", replace(sites["truth"], name="consensus"))
    arrays = {name: array(s, np.array(values[name])) for name, s in sites.items() if name in values}
    return xr.Dataset(arrays)


def _join(problem: Problem, sets: list[xr.Dataset]) -> xr.Dataset:
    if len(sets) == 1:
        return sets[0]
    attributes = pd.Index(_ticks(problem.data.attributes), name="attribute", dtype=object)
    return xr.concat(sets, attributes, data_vars="all", join="outer").transpose(..., "attribute")
