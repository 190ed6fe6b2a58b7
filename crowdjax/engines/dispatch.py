"""Which engine fits which model."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from crowdjax import models
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import DRAWS_A_CHAIN, Options
from crowdjax.core.posterior import Posterior
from crowdjax.core.program import Program, analyse
from crowdjax.core.protocols.model import Model
from crowdjax.engines.runtime import memory
from crowdjax.errors import ModelError, quote
from crowdjax.models.baselines import updates as baselines
from crowdjax.models.caseload import updates as caseload
from crowdjax.models.confusion import sampler as confusion_gibbs
from crowdjax.models.confusion import updates as confusion
from crowdjax.models.crossed import updates as crossed
from crowdjax.models.features import updates as regression
from crowdjax.models.hierarchical import updates as hierarchical
from crowdjax.models.kara import sampler as kara_gibbs
from crowdjax.models.kara import updates as kara
from crowdjax.models.multivariate import updates as multivariate
from crowdjax.models.pooled import updates as pooled
from crowdjax.models.votes import updates as votes

ClosedForm = Callable[[Any, ModelData, Options], Posterior]

_KARA: dict[str, ClosedForm] = {"map": kara.fit_map, "gibbs": kara_gibbs.fit_gibbs}
_CONJUGATE: dict[str, ClosedForm] = {
    "map": confusion.fit_em,
    "vb": confusion.fit_vb,
    "gibbs": confusion_gibbs.fit_gibbs,
}

# By exact type: a subclass may have another density, so it goes to the general engines.
_CLOSED_FORMS: dict[type[Model], dict[str, ClosedForm]] = {
    models.Mean: {"map": baselines.fit_average},
    models.Median: {"map": baselines.fit_average},
    models.Raykar: _KARA,
    models.MAH: _KARA,
    models.MSH: _KARA,
    models.MABS: _KARA,
    models.MCBS: _KARA,
    models.Hierarchical: {"vb": hierarchical.fit_vb},
    models.HierarchicalSpammer: {"vb": hierarchical.fit_vb},
    models.HierarchicalDifficulty: {"vb": hierarchical.fit_vb},
    models.Crossed: {"vb": crossed.fit_vb},
    models.Caseload: {"vb": caseload.fit_vb},
    models.CaseloadLean: {"vb": caseload.fit_vb},
    models.CaseloadOrdinal: {"vb": caseload.fit_vb},
    models.Pooled: {"vb": pooled.fit_vb},
    models.Ordinal: {"vb": pooled.fit_vb},
    models.Regressor: {"map": regression.fit_em},
    models.Majority: {"map": votes.fit_vote},
    models.WeightedMajority: {"map": votes.fit_vote},
    models.OneCoin: _CONJUGATE,
    models.TwoCoin: _CONJUGATE,
    models.DawidSkene: _CONJUGATE,
    models.EBCC: {"vb": confusion.fit_vb},
    models.Multivariate: {"vb": multivariate.fit_vb},
    models.MultivariatePublished: {"vb": multivariate.fit_vb},
    models.MultivariateSpammer: {"vb": multivariate.fit_vb},
}

_PACKED = (kara.fit_map, confusion.fit_em, confusion.fit_vb, pooled.fit_vb, caseload.fit_vb)
_SHARDED = (*_PACKED, hierarchical.fit_vb, crossed.fit_vb)
_IN_FLOAT32 = (*_PACKED, kara_gibbs.fit_gibbs, confusion_gibbs.fit_gibbs)

# The module of each general engine. They load on demand, as optax is slow to import.
_GENERAL = {"map": "map", "svi": "svi", "nuts": "nuts"}


def methods_of(model: Model) -> tuple[str, ...]:
    """The methods that can fit the model, its default first."""
    closed = _CLOSED_FORMS.get(type(model), {})
    stated = tuple(
        m
        for m in dict.fromkeys((model.default_method, "map", "vb", "svi", "nuts"))
        if m in closed or (m in _GENERAL and m not in model.unsuited)
    )
    return (*stated, "gibbs") if "gibbs" in closed else stated


def choose_method(model: Model, method: str, options: Options) -> str:
    methods = methods_of(model)
    if method == "auto":
        method = "svi" if options.wants_svi and "svi" in methods else methods[0]
    if method not in methods:
        raise ModelError(
            f"{model.name} cannot be fitted by {quote(method)}. Its methods are "
            f"{', '.join(methods)}."
        )
    if options.guide and method != "svi":
        raise ModelError(f"A guide is for method 'svi', not {method!r}.")
    if options.batch_size and method != "svi":
        raise ModelError(f"batch_size is for method 'svi', not {method!r}.")
    if options.mesh is not None:
        _require(model, method, _SHARDED, "be sharded over a mesh")
    if options.precision != "float64":
        _require(model, method, _IN_FLOAT32, "run in float32")
    return method


def _require(model: Model, method: str, able: tuple[ClosedForm, ...], ability: str) -> None:
    if _CLOSED_FORMS.get(type(model), {}).get(method) not in able:
        names = [kind.name for kind, forms in _CLOSED_FORMS.items() if {*forms.values()} & {*able}]
        raise ModelError(
            f"{model.name} by {method} cannot {ability}. These can, by their default methods: "
            f"{', '.join(names)}."
        )


def bytes_needed(program: Program, data: ModelData, method: str, options: Options) -> float:
    draws = {
        "svi": options.draws or memory.affordable_draws(program),
        "nuts": options.chains * (options.draws or DRAWS_A_CHAIN),
    }
    closed_form = method in _CLOSED_FORMS.get(type(program.model), {})
    size = memory.needed(program, data, closed_form, draws.get(method, 0))
    return size * options.chains if method == "gibbs" else size


def _check_memory(program: Program, data: ModelData, method: str, options: Options) -> None:
    needed, limit = bytes_needed(program, data, method, options), memory.available()
    if needed <= limit:
        return
    leaner = [models.OneCoin(), models.Majority()] if data.n_classes else [models.MCBS()]
    single = data if data.n_attributes == 1 else _first_attribute(data)
    remedy = "No model would fit; split the tasks into batches."
    for model, seen in [(program.model, data), *((model, single) for model in leaner)]:
        usual = methods_of(model)[0]
        if (size := bytes_needed(analyse(model, seen), seen, usual, Options())) <= limit:
            remedy = f"{model.name} by {usual} would fit, in about {size / 1e9:.2g} GB."
            break
    raise ModelError(
        f"{program.model.name} by {method} needs about {needed / 1e9:,.3g} GB for these labels, "
        f"and there is {limit / 1e9:.3g} GB (CROWDJAX_MEMORY_GB overrides that). {remedy}"
    )


def _first_attribute(data: ModelData) -> ModelData:
    return replace(data, label=data.label[:, 0], observed=None, gold=None, n_attributes=1)


def infer(program: Program, data: ModelData, method: str, options: Options) -> Posterior:
    _check_memory(program, data, method, options)
    model = program.model
    closed = _CLOSED_FORMS.get(type(model), {})
    if method in closed:
        return closed[method](model, data, options)
    quick = closed.get("vb") or closed.get("map")
    brief = Options(seed=options.seed, max_iterations=500, progress=options.progress)
    fitted = quick(model, data, brief).values if quick else None
    if options.batch_size:
        from crowdjax.engines import minibatch

        return minibatch.fit_svi(program, data, fitted, options)
    from crowdjax.engines.starting import find_start

    start = find_start(program, data, fitted, options.seed)
    engine = getattr(import_module(f"crowdjax.engines.{_GENERAL[method]}"), f"fit_{method}")
    posterior: Posterior = engine(program, data, start, options)
    return posterior
