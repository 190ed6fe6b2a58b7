"""EM for the honesty mixture, with each truth summed out on a grid."""

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.posterior import Posterior, Run, normal_spread, normal_truth
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Evidence, Sizes
from crowdjax.core.units import HALF_RANGE
from crowdjax.models.honesty.program import HONESTY_PRIOR, HonestyMixture
from crowdjax.models.warm import FixedPoint, pinned, trimmed, verdicts

TRUTHS, _STEP = np.linspace(-HALF_RANGE, HALF_RANGE, 49, retstep=True)


@register
class GridEM(FixedPoint):
    """EM for the mode of each worker's log odds of honesty.

    It approximates twice: a truth's posterior, which can have several peaks, is kept on a grid of
    49 points, and a fit reports the Normal with that posterior's mean and variance.

    The belief has, by worker, the Beta parameters `right` and `wrong`.
    """

    name = "em"
    models = (HonestyMixture,)
    sweeps = 2  # one carries a new label to its worker, and the next to that worker's other tasks

    model: HonestyMixture

    def prior_belief(self, sizes: Sizes, /) -> Belief:
        right, wrong = (np.full(sizes.n_workers, n) for n in HONESTY_PRIOR)
        workers = {"right": right, "wrong": wrong, "score": 0 * right, "verdict": 0 * right}
        tasks = {"consensus": np.zeros((sizes.n_tasks, 1)), "precision": np.zeros(sizes.n_tasks)}
        return Belief(tasks, workers, {"typical": np.asarray(self.model.noise**-2.0)}, {})

    def sweep(self, belief: Belief, evidence: Evidence, /) -> Belief:
        """E: P(truth), shape (n_tasks, 49). M: add each label's chance of being honest."""
        right, wrong = (belief.workers[name][evidence.worker, None] for name in ("right", "wrong"))
        honest = right * jax.scipy.stats.norm.pdf(evidence.label, TRUTHS, self.model.noise)
        either = honest + wrong / (2 * HALF_RANGE)
        logits = evidence.by_task(jnp.log(either))
        if evidence.gold is not None:  # all the mass goes to the nearest point
            logits -= 1e9 * jnp.nan_to_num(jnp.abs(evidence.gold[:, None] - TRUTHS))
        posterior = jax.nn.softmax(logits)
        mean = posterior @ TRUTHS
        variance = posterior @ TRUTHS**2 - mean**2 + _STEP**2 / 12  # a cell's own variance
        right = evidence.by_worker((posterior[evidence.task] * honest / either).sum(axis=1))
        a, b = HONESTY_PRIOR
        return belief.updated(
            tasks={"consensus": mean[:, None], "precision": 1 / variance},
            workers={"right": a + right, "wrong": b + evidence.worker_labels - right},
        )

    def summarise(self, belief: Belief, evidence: Evidence, /) -> Belief:
        # A judgement: good is above the prior's mean, and bad is wrong twice as often as that.
        return belief.updated(workers=verdicts(belief.workers, good=0.8, bad=0.6))

    def finish(self, job: Job, start: Start, state: Belief, run: Run) -> Posterior:
        tasks, workers, *_ = trimmed(state, job.data)
        truth, sd = pinned(job.data.gold, tasks["consensus"][:, 0], tasks["precision"] ** -0.5)
        values, spread = {"truth": truth, "honesty": workers["score"]}, normal_spread(truth, sd)
        return Posterior("conditional", run, values, spread, factors=normal_truth(truth, sd))
