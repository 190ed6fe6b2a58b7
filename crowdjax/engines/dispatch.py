"""Choose a model's algorithm, refuse what it cannot do, and run it."""

from dataclasses import replace

from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.posterior import Posterior
from crowdjax.core.program import Program, analyse
from crowdjax.core.protocols.algorithm import Algorithm, Capability, Job
from crowdjax.core.protocols.kind import find_kind
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import by_name, registered
from crowdjax.engines import memory
from crowdjax.engines.blockwise import engine  # noqa: F401 (it registers itself)
from crowdjax.engines.general import map, nuts, svi, within_gibbs  # noqa: F401 (so do they)
from crowdjax.engines.runtime import driver
from crowdjax.errors import ModelError, quote

# Bytes that Python, the libraries and the compiler take, and that each label takes once it is
# read, encoded and packed. The benchmark `memory-guard` holds both against measured peaks.
_PROCESS, _LABEL = 5e8, 100


def methods_of(model: Model) -> tuple[str, ...]:
    """The methods that can fit the model, its default first."""
    return tuple(model.algorithms())


def choose_method(model: Model, method: str, options: Options) -> str:
    """The method to use. Raises `ModelError` if the model or an option rules it out."""
    offered = model.algorithms()
    if method == "auto":
        method = "svi" if options.wants_svi and "svi" in offered else next(iter(offered))
    if method not in offered:
        raise ModelError(
            f"{model.name} cannot be fitted by {quote(method)}. Its methods are "
            f"{', '.join(offered)}."
        )
    asked: dict[Capability, str | None] = {
        "guide": "A guide" if options.guide else None,
        "batch_size": "batch_size" if options.batch_size else None,
        "mesh": "be sharded over a mesh" if options.mesh is not None else None,
        "float32": "run in float32" if options.precision != "float64" else None,
    }
    for option, words in asked.items():
        if words and option not in offered[method].supports:
            able = [other for other in registered(Algorithm) if option in other.supports]
            general = (own for own in able if not own.models and own in offered.values())
            if engines := " or ".join(repr(other.name) for other in general):
                raise ModelError(f"{words} is for method {engines}, not {method!r}.")
            names = dict.fromkeys(vars(own).get("name") for other in able for own in other.models)
            raise ModelError(
                f"{model.name} by {method} cannot {words}. These can, by their default methods: "
                f"{', '.join(filter(None, names))}."
            )
    return method


def infer(program: Program, data: ModelData, method: str, options: Options) -> Posterior:
    """Fit the program, unless that would take more memory than there is."""
    needed, limit = bytes_needed(program, data, method, options), memory.available()
    if needed > limit:
        raise ModelError(
            f"{program.model.name} by {method} needs about {needed / 1e9:,.3g} GB for these "
            f"labels, and there is {limit / 1e9:.3g} GB (CROWDJAX_MEMORY_GB overrides that). "
            f"{_leaner(program.model, data, limit)}"
        )
    return driver.solve(program.model.algorithms()[method], Job(program, data, options))


def bytes_needed(program: Program, data: ModelData, method: str, options: Options) -> float:
    """An estimate of the process's peak during the fit."""
    own = program.model.algorithms()[method].memory(Job(program, data, options))
    return _PROCESS + _LABEL * (data.task if data.label is None else data.label).size + own


def _leaner(model: Model, data: ModelData, limit: float) -> str:
    """What would fit within the limit, in words."""
    plain = [by_name(Model)[name]() for name in ("one-coin", "majority", "m-cbs")]
    single = data
    if data.n_attributes > 1:
        single = replace(data, label=data.label[:, 0], observed=None, gold=None, n_attributes=1)
    others = plain[:2] if data.n_classes else plain[2:]
    others = others if find_kind(model.kind).default_model is None else []
    for other, seen in [(model, data), *((other, single) for other in others)] * (
        data.label is not None
    ):
        usual = methods_of(other)[0]
        if (size := bytes_needed(analyse(other, seen), seen, usual, Options())) <= limit:
            return f"{other.name} by {usual} would fit, in about {size / 1e9:.2g} GB."
    return "No model would fit; split the tasks into batches."
