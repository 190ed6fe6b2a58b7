"""Turn noisy crowd labels into a consensus, with its uncertainty.

The names in `__all__` are the public interface. They load on first use, so that importing the
package, or asking the command line for help, loads no JAX.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from crowdjax.installation import VERSION as _VERSION

__version__ = _VERSION

if TYPE_CHECKING:
    from crowdjax import active, aggregation, datasets, metrics, models, plot
    from crowdjax.active.campaign import Campaign
    from crowdjax.active.outcome import Replay
    from crowdjax.active.replaying import replay
    from crowdjax.data.annotations import Annotations
    from crowdjax.data.reading import read
    from crowdjax.errors import ConsensusWarning, ConvergenceWarning, DataError, ModelError
    from crowdjax.fitting.checking import Check, check
    from crowdjax.fitting.comparison import compare
    from crowdjax.fitting.consensus import fit
    from crowdjax.fitting.simulation import Simulation, simulate
    from crowdjax.models.contract import ModelData, model
    from crowdjax.report.page import write_report
    from crowdjax.results.diagnosis import Diagnostics
    from crowdjax.results.fitted import Fit, load
    from crowdjax.results.flags import flag_workers

__all__ = [
    "Annotations",
    "Campaign",
    "Check",
    "ConsensusWarning",
    "ConvergenceWarning",
    "DataError",
    "Diagnostics",
    "Fit",
    "ModelData",
    "ModelError",
    "Replay",
    "Simulation",
    "active",
    "aggregation",
    "check",
    "compare",
    "datasets",
    "fit",
    "flag_workers",
    "load",
    "metrics",
    "model",
    "models",
    "plot",
    "read",
    "replay",
    "simulate",
    "write_report",
]

_MODULES = ("active", "aggregation", "datasets", "metrics", "models", "plot")
_HOMES = {
    "active.campaign": ("Campaign",),
    "active.outcome": ("Replay",),
    "active.replaying": ("replay",),
    "data.annotations": ("Annotations",),
    "data.reading": ("read",),
    "errors": ("ConsensusWarning", "ConvergenceWarning", "DataError", "ModelError"),
    "fitting.checking": ("Check", "check"),
    "fitting.comparison": ("compare",),
    "fitting.consensus": ("fit",),
    "fitting.simulation": ("Simulation", "simulate"),
    "models.contract": ("ModelData", "model"),
    "report.page": ("write_report",),
    "results.diagnosis": ("Diagnostics",),
    "results.fitted": ("Fit", "load"),
    "results.flags": ("flag_workers",),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return _import_module(f"crowdjax.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f"crowdjax.{home}"), name)
    raise AttributeError(f"module 'crowdjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
