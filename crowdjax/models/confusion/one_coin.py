"""The one-coin model's variational sweep, carried forward as labels arrive."""

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Evidence, Sizes, WarmStart
from crowdjax.models.confusion import dirichlet
from crowdjax.models.confusion.program import OneCoin
from crowdjax.models.confusion.updates import VB, Inputs, State, priors
from crowdjax.models.warm import as_rows, verdicts


@register
class OneCoinVB(VB, WarmStart):
    """The belief has, by worker, the Beta parameters `right` and `wrong`, and their `accuracy`."""

    models = (OneCoin,)
    supports = (*VB.supports, "warm_start")

    model: OneCoin

    def prior_belief(self, sizes: Sizes, /) -> Belief:
        right, wrong = (np.full(sizes.n_workers, float(n)) for n in self.model.accuracy_prior)
        workers = {"right": right, "wrong": wrong, "accuracy": right / (right + wrong)}
        tasks = {"probabilities": np.full((sizes.n_tasks, sizes.width), 1 / sizes.width)}
        shared = {"typical": np.ones(()), "class_counts": np.zeros(sizes.width)}
        return Belief(tasks, workers | {"score": 0 * right, "verdict": 0 * right}, shared, {})

    def sweep(self, belief: Belief, evidence: Evidence, /) -> Belief:
        (n_tasks, n_classes), n = belief.consensus.shape, evidence.worker_labels
        cell, labelled = evidence.task * n_classes + evidence.label, evidence.task_labels > 0
        by_cell, by_worker = as_rows(evidence, cell, n_tasks * n_classes)
        prior, seen = priors(self.model, n_classes), belief.shared["class_counts"]
        counts = {"worker": _beta(belief) - prior["worker"]}
        counts |= {"prevalence": seen} if "prevalence" in prior else {}
        inputs = Inputs(by_cell, by_worker, n, None, labelled, len(n))
        state = self.step(inputs, State(belief.consensus, counts, counts)).state
        right, wrong = (prior["worker"] + state.counts["worker"]).T
        shares = dirichlet.estimate(prior.get("prevalence", 1.0) + seen, variational=True)
        return belief.updated(
            tasks={"probabilities": jnp.where(labelled[:, None], state.belief, shares)},
            workers={"right": right, "wrong": wrong, "accuracy": right / (right + wrong)},
            shared={"class_counts": state.counts.get("prevalence", seen)},
        )

    def summarise(self, belief: Belief, evidence: Evidence, /) -> Belief:
        n_classes, logs = belief.consensus.shape[1], dirichlet.digamma(_beta(belief))
        lead, chance = logs[:, 0] - logs[:, 1] + np.log(n_classes - 1), 1 / n_classes
        # A judgement: a good worker is over half way from chance to perfect, a bad one under 30%.
        workers = verdicts(belief.workers, good=(1 + chance) / 2, bad=chance + 0.3 * (1 - chance))
        return belief.updated(workers=workers, shared={"typical": evidence.typical(abs(lead), 1.0)})


def _beta(belief: Belief) -> jax.Array:
    return jnp.stack([belief.workers["right"], belief.workers["wrong"]], axis=1)
