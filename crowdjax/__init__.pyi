from . import active, aggregation, datasets, metrics, models, plot
from .active.campaign.live import Campaign
from .active.replay.outcome import Replay
from .active.replay.run import replay
from .core.annotations import Annotations
from .core.model_data import ModelData
from .core.protocols.algorithm import Algorithm
from .core.protocols.calibrator import Calibrator
from .core.protocols.model import Model, model
from .core.protocols.registry import register
from .errors import ConsensusWarning, ConvergenceWarning, DataError, ModelError
from .fitting.checking import Check, check
from .fitting.comparison import compare
from .fitting.consensus import fit
from .fitting.simulation import Simulation, simulate
from .io.reading import read
from .report.page import write_report
from .results.diagnosis import Diagnostics
from .results.fitted import Fit, load
from .results.flags import flag_workers

__version__: str
__all__ = [
    "Algorithm",
    "Annotations",
    "Calibrator",
    "Campaign",
    "Check",
    "ConsensusWarning",
    "ConvergenceWarning",
    "DataError",
    "Diagnostics",
    "Fit",
    "Model",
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
    "register",
    "replay",
    "simulate",
    "write_report",
]
