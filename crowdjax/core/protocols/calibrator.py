"""`Calibrator`: what gold teaches after a fit.

A posterior believes its model, and no model of a crowd can see what the whole crowd gets wrong. A
calibrator allows for that, by a usual amount or by what gold shows.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from crowdjax.core.protocols.registry import Extension

if TYPE_CHECKING:
    from crowdjax.core.solution import Solution


class Calibrated(NamedTuple):
    """What `Calibrator.calibrate` returns.

    Attributes:
        solution: as it is to be reported.
        notes: what was done, in sentences for `Fit.notes`.
    """

    solution: "Solution"
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Calibrator(Extension):
    """A step between the posterior and what is reported, for some models and their subclasses.

    It moves draws and summaries together, as `Posterior.with_consensus` and
    `Posterior.with_probabilities` do, and says what it did.

    Attributes:
        models: the models that it serves. Of two that serve one model, the later registered wins.
        withholds_gold: whether the crowd is fitted without the gold, which is left to this.
        pools: whether it learns from the gold of all the processes of a fit, and not this one's
            alone. If not, a fit over several processes refuses gold.
        model: the model that was fitted.
    """

    models: ClassVar[tuple[type, ...]] = ()
    withholds_gold: ClassVar[bool] = False
    pools: ClassVar[bool] = False
    _built_in = ("crowdjax.models",)

    model: Any

    def calibrate(self, solution: "Solution", subject: str, /) -> Calibrated:
        """Calibrate one fitted program.

        Args:
            solution: the posterior, and its `problem`, which has the labels and the gold.
            subject: for the notes, " of height" where attributes are fitted in turn, or else "".

        Returns:
            The solution to report, and what was done to it.
        """
        raise NotImplementedError
