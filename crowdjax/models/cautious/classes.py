"""Belief propagation for `CautiousClasses`."""

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.information import mutual_information
from crowdjax.core.posterior import Factor, Posterior, Run, discrete_truth
from crowdjax.core.protocols.algorithm import Job, Start
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Evidence, Sizes
from crowdjax.models.cautious import program
from crowdjax.models.cautious.program import CARE, CARE_PRIOR, CROWD_STRENGTH, WORKER_STRENGTH
from crowdjax.models.cautious.propagation import Propagation, stake
from crowdjax.models.warm import trimmed


@register
class ClassPropagation(Propagation):
    """Sum-product messages between each task's class and each worker's level of care.

    Given the other sites, they are exact where tasks and workers form no cycle. The other sites
    are point estimates. Those of the crowd are posterior means under expected counts. A worker's
    habit is the smoothed share of all their answers, careful or not, with the label in question
    left out.

    The belief has `care`, `habit` and `stake` by worker, and the crowd's sites in `shared`.
    """

    models = (program.CautiousClasses,)

    def prior_belief(self, sizes: Sizes, /) -> Belief:
        even, care = np.full(sizes.width, 1 / sizes.width), CARE @ CARE_PRIOR
        workers = {"care": np.full(sizes.n_workers, care), "score": np.zeros(sizes.n_workers)}
        workers |= {"habit": np.tile(even, (sizes.n_workers, 1)), "stake": workers["score"]}
        shared = {"prevalence": even, "careful": program.usual_confusion(sizes.width)}
        shared |= {"crowd": CARE_PRIOR, "typical": np.ones(())}
        shared["levels"] = np.tile(CARE_PRIOR, (sizes.n_workers, 1))
        tasks = {"probabilities": np.tile(even, (sizes.n_tasks, 1))}
        return Belief(tasks, workers, shared, {"care": np.full(sizes.n_labels, care)})

    def sweep(self, belief: Belief, evidence: Evidence, /) -> Belief:
        """Send each label's message to its task, shape (n_labels, n_classes), then to its worker.

        A message is linear in care, so a label need only keep the mean of its worker's care by
        their other labels.
        """
        shared, care = belief.shared, belief.labels["care"][:, None]
        n_classes = len(shared["prevalence"])
        habit, by_habit = _habits(evidence, n_classes)
        careful = shared["careful"].T[evidence.label]
        message = care * careful + (1 - care) * by_habit
        logits = jnp.log(shared["prevalence"]) + evidence.by_task(jnp.log(message))
        if (gold := evidence.gold) is not None:
            logits += jnp.log(jnp.isnan(gold)[:, None] | (gold[:, None] == np.arange(n_classes)))
        truth = jax.nn.softmax(logits)
        cavity = truth[evidence.task] / message  # what all the other labels say
        by_care = (cavity * careful).sum(axis=1, keepdims=True) / cavity.sum(axis=1, keepdims=True)
        likelihood = CARE * by_care + (1 - CARE) * by_habit
        levels, recent = self.levels(shared["crowd"], evidence, jnp.log(likelihood))
        elsewhere = levels[evidence.worker] / likelihood
        return belief.updated(
            tasks={"probabilities": truth},
            workers={"care": recent @ CARE, "habit": habit, "stake": stake(evidence, levels, CARE)},
            shared=_shared(evidence, truth, levels, cavity * care * careful) | {"levels": levels},
            labels={"care": (elsewhere * CARE).sum(axis=1) / elsewhere.sum(axis=1)},
        )

    def summarise(self, belief: Belief, evidence: Evidence, /) -> Belief:
        prevalence, care = belief.shared["prevalence"], belief.workers["care"]
        typical = evidence.typical(care, CARE @ CARE_PRIOR)
        return belief.updated(
            workers={"score": mutual_information(prevalence, confusion(belief, slice(None)))},
            shared={"typical": jnp.log1p(len(prevalence) * typical / (1 - typical))},
        )

    def absorb(
        self, belief: Belief, task: np.ndarray, worker: np.ndarray, label: np.ndarray, /
    ) -> Belief:
        """Each label updates its task's class, and its worker's care, by Bayes' rule."""
        truth, care = np.array(belief.tasks["probabilities"]), np.array(belief.workers["care"])
        levels = np.array(belief.shared["levels"])
        for i, j, answer in zip(task, worker, label, strict=True):
            careful, habit = belief.shared["careful"][:, answer], belief.workers["habit"][j, answer]
            joint = np.outer(levels[j], truth[i]) * (np.outer(CARE, careful - habit) + habit)
            levels[j], truth[i] = joint.sum(axis=1) / joint.sum(), joint.sum(axis=0) / joint.sum()
            care[j] = levels[j] @ CARE
        return belief.updated(
            tasks={"probabilities": truth}, workers={"care": care}, shared={"levels": levels}
        )

    def finish(self, job: Job, start: Start, state: Belief, run: Run) -> Posterior:
        data, (tasks, workers, shared, _) = job.data, trimmed(state, job.data)
        truth, levels = tasks["probabilities"], shared["levels"][: data.n_workers]
        answers = np.bincount(data.label, minlength=data.n_classes) + 1
        values = {name: shared[name] for name in ("prevalence", "careful", "crowd")}
        values |= {"care": workers["care"], "habit": workers["habit"]}
        values |= {"answers": answers / answers.sum(), "level": levels.argmax(axis=1)}
        factors = (*discrete_truth(truth), Factor(("level",), "categorical", (levels,)))
        return Posterior("conditional", run, values, probabilities=truth, factors=factors)


def confusion(belief: Belief, worker: jax.Array | slice) -> jax.Array:
    """P(label | truth) for a worker or a slice of them, shape (..., n_classes, n_classes)."""
    care, habit = belief.workers["care"][worker, None, None], belief.workers["habit"][worker, None]
    return jnp.asarray(care * belief.shared["careful"] + (1 - care) * habit)


def _habits(evidence: Evidence, n_classes: int) -> tuple[jax.Array, jax.Array]:
    """How often each worker gives each class; and each label's chance, with itself left out."""
    counts = jnp.zeros((len(evidence.worker_labels), n_classes))
    counts = counts.at[evidence.worker, evidence.label].add(evidence.weight)
    counts += WORKER_STRENGTH * (counts.sum(axis=0) + 1) / (counts.sum() + n_classes)
    totals = evidence.worker_labels + WORKER_STRENGTH
    own = counts[evidence.worker, evidence.label] - evidence.weight
    return counts / totals[:, None], (own / (totals[evidence.worker] - evidence.weight))[:, None]


def _shared(evidence: Evidence, truth: jax.Array, levels: jax.Array, careful: jax.Array) -> Values:
    """The mean of each of the crowd's Dirichlets, under expected counts.

    `careful` is the chance of each truth with the label given in care, shape (n_labels, n_classes).
    """
    n_classes = truth.shape[1]
    answers = jax.ops.segment_sum(careful * evidence.weight[:, None], evidence.label, n_classes)
    counts = {
        "prevalence": (evidence.task_labels > 0) @ truth + CROWD_STRENGTH,
        "crowd": (evidence.worker_labels > 0) @ levels + CROWD_STRENGTH * CARE_PRIOR,
        "careful": answers.T + program.CONFUSION_STRENGTH * program.usual_confusion(n_classes),
    }
    return {name: n / n.sum(axis=-1, keepdims=True) for name, n in counts.items()}
