"""The caseload models learn from gold within the fit, so all that is left is to say what."""

from crowdjax import pooling
from crowdjax.core.protocols.calibrator import Calibrated, Calibrator
from crowdjax.core.protocols.registry import register
from crowdjax.core.solution import Solution
from crowdjax.errors import count
from crowdjax.models.caseload.program import Caseload


@register
class MisledShare(Calibrator):
    """States the share of tasks on which the whole crowd is taken to be wrong."""

    name = "misled-share"
    models = (Caseload,)
    pools = True

    def calibrate(self, part: Solution, subject: str, /) -> Calibrated:
        if "consensus" in part.posterior.values:  # levels are reported as a number
            return Calibrated(part)
        n = int(pooling.total(part.problem.is_gold.sum()))
        share = float(part.posterior.values["misled"])
        why = f"judging from {count(n, 'gold task')}" if n else "as is usual with this much dissent"
        note = f"Probabilities allow that the whole crowd is misled on {share:.0%} of tasks, {why}."
        return Calibrated(part, (note,))
