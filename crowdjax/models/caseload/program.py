"""The defaults for classes and for levels: who gets which tasks, and what workers get wrong alike.

    opinion ~ softmax(log base_rate + the mean caseload of the task's workers + features @ weights)
    label   ~ the task's lure, if it has one and the worker follows it; or else
              softmax(mixups[opinion] + leaning + (skill + knack[opinion]) for the opinion itself)
    truth   = opinion, or with probability `misled` a fresh draw from the base rate

Every trait is Normal about 0 with a learned spread. Where the labels show no difference between
workers the spreads shrink, and the answer is the vote, weighed against the base rate.

Only `caseload-full` has a trait that is worker by class by class. For the others, the cost is that
of labels times classes.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.nn import log_sigmoid
from jax.scipy.special import logit

from crowdjax.core.annotations import Kind
from crowdjax.core.arrays import Array, Axes, PyTree, Scalar, Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import (
    NonNegative,
    Positive,
)
from crowdjax.engines.runtime.rows import gather
from crowdjax.models.caseload.layout import Labels, weight_of, with_every_cell


class Trait(NamedTuple):
    """A Normal site about 0. Its sd, `<name>_sd`, is log-normal with this median and log sd."""

    median: float
    log_sd: float
    axes: tuple[str, ...]


# In log odds. The narrower priors were chosen on the public sets, and rule only where labels are
# few. Caseloads and features range from nothing to everything, so their priors are wide.
TRAITS = {
    "skill": Trait(0.9, 0.7, ("worker",)),
    "knack": Trait(0.2, 0.5, ("worker", "class")),
    "leaning": Trait(0.3, 0.5, ("worker", "answer")),
    "caseload": Trait(0.3, 1.5, ("worker", "class")),
    "mixups": Trait(0.5, 0.5, ("class", "answer")),
    "weights": Trait(0.1, 1.5, ("feature", "class")),
    "quirks": Trait(0.2, 1.0, ("worker", "class", "answer")),
}

LURES = {"lured": (0.6, 0.5), "following": (0.4, 0.3)}
"""The share of tasks with a lure, and of workers who then follow it: a median and a logit's sd."""

_MOST_MISLED = 0.4  # much beyond this, a common class would win tasks that nobody gave it
_FACE_WORTH = 20  # gold tasks that halve a label's face value


class Habits(NamedTuple):
    """How workers answer without a lure.

    log P(answer | class) = mixups[class, answer] + leaning[worker, answer]
    + lead[worker, class] if they are the same + any quirks[worker, class, answer]
    - log_total[worker, class].
    """

    mixups: Array
    leaning: Array
    lead: Array
    log_total: Array
    following: Array  # by worker, the log odds of following a lure
    lured: Scalar  # the share of tasks that have one
    quirks: Array | None = None


def vote_sums(votes: Array, gold: Array | None) -> tuple[Array, Array, Array, Array]:
    """From votes by task and class: the labels against the lead; those with a rival; the gold
    tasks; and those on which the crowd beats chance, less those on which it falls short."""
    xp, n = votes.__array_namespace__(), votes.sum(axis=1)
    dissent, compared = (n - votes.max(axis=1)).sum(), (n * (n > 1)).sum()
    if gold is None:
        return dissent, compared, 0 * dissent, 0 * dissent
    right = (votes * (gold[:, None] == xp.arange(votes.shape[1]))).sum(axis=1)
    known = ~xp.isnan(gold) & (n > 0)
    return dissent, compared, known.sum(), (xp.sign(right * votes.shape[1] - n) * known).sum()


def _share(name: str, median: Scalar, logit_sd: float) -> jax.Array:
    prior = dist.Normal(logit(median), logit_sd)
    return sample(name, dist.TransformedDistribution(prior, dist.transforms.SigmoidTransform()))


@register
@dataclass(frozen=True, kw_only=True)
class Caseload(Model):
    """What `auto` uses for classes. A worker who saw only cats is not one who always says "cat".

    Args:
        face_value: the log odds that each of a task's five labels adds to the class that it names,
            whoever gave it. Without it a class may drift toward whatever else explains agreement,
            and a source that names one class or abstains would say nothing. Of n labels it is that
            times (5 / n)^0.6, or under five times n / 5, since a few labels may well all come from
            poor workers. It fades as gold takes over its job, and goes if gold shows that the
            crowd is mostly wrong.
        shared_error: the prior median of `misled` is this, times the share of labels that dissent
            from their task's vote, times the root of the share that follow a lure. Labels show how
            hard the tasks are and how far workers err alike; only gold shows the rest. 0 is for a
            crowd that is never wrong as one, such as a simulated one.
        skill_sd: the prior median of the sd of workers' skills, in log odds.

    Example:
        >>> import crowdjax as cj
        >>> crowd = cj.simulate("one-coin", n_tasks=40, n_workers=8, labels_per_task=6)
        >>> cj.fit(crowd.data).model
        'caseload'
    """

    face_value: NonNegative = 0.65
    shared_error: NonNegative = 5.0
    skill_sd: Positive = TRAITS["skill"].median

    name = "caseload"
    kind: ClassVar[Kind] = "categorical"
    default_method = "vb"
    unsuited = ("map",)
    uses = ("features", "groups")
    weighs = "worth"
    traits: ClassVar[tuple[str, ...]] = tuple(name for name in TRAITS if name != "quirks")
    lures: ClassVar[Mapping[str, tuple[float, float]]] = LURES
    typical_sites: ClassVar[Mapping[str, float]] = {"caseload_sd": 0.3}
    axes: ClassVar[Axes] = {"base_rate": ("class",)} | {
        name: tuple(axis for axis in trait.axes if axis != "worker")
        for name, trait in TRAITS.items()
    }

    def __call__(self, data: ModelData) -> None:
        n, tasks = data.n_classes, jnp.arange(data.n_tasks)
        labels, weight = with_every_cell(data), weight_of(data)
        sums = vote_sums(labels.votes, data.gold)
        values = self.parameters(data, sums)
        habits = self.habits(values)
        with data.worker_plate:
            numpyro.deterministic("accuracy", accuracy(values, habits))
        prior = class_prior(values, labels, data.features)
        with data.task_plate:
            opinion = sample("opinion", dist.Categorical(logits=prior))
            kept = (1 - values["misled"]) * jax.nn.one_hot(opinion, n)
            truth = sample("truth", dist.Categorical(kept + values["misled"] * values["base_rate"]))
        if data.label is None:
            _simulate_labels(data, habits, opinion)
            return
        rows = confusion(habits)
        with data.label_plate, numpyro.handlers.scale(scale=weight):
            sample("label", dist.Categorical(rows[data.worker, opinion[data.task]]), data.label)
        # The site above has each label by itself. This factor sums the lure out of them together.
        alone = labels.by_task.sum(jnp.log(rows[data.worker, :, data.label]))
        together = self.evidence(values, habits, labels, sums) - alone
        with data.task_plate:
            numpyro.factor("together", together[tasks, opinion])
            self._report(rows, labels, data.gold, opinion, truth)

    def _report(
        self, rows: Array, labels: Labels, gold: Array | None, opinion: Array, truth: Array
    ) -> None:
        """Any further sites of the task plate. A class is reported as it is."""

    def parameters(self, data: ModelData, sums: PyTree) -> Values:
        """Every continuous site. `sums` is what `vote_sums` gives."""
        n, values = data.n_classes, {}
        for name, shape in self.trait_shapes(data).items():
            _, log_sd, axes = TRAITS[name]
            sd = sample(f"{name}_sd", dist.LogNormal(np.log(self.usual_sd(name)), log_sd))
            own = shape[axes[0] == "worker" :]
            plate: Any = data.worker_plate if axes[0] == "worker" else nullcontext()
            with plate:
                values[name] = sample(name, dist.Normal(0.0, sd).expand(own).to_event(len(own)))
        values |= {
            "base_rate": sample("base_rate", dist.Dirichlet(jnp.ones(n))),
            "usual_skill": sample("usual_skill", dist.Normal(self.usual_skill(n), 1.0)),
        }
        values |= {name: _share(name, *prior) for name, prior in self.lures.items()}
        return values | {"misled": _share("misled", self.usually_misled(values, sums), 0.8)}

    def usual_sd(self, trait: str) -> float:
        return self.skill_sd if trait == "skill" else TRAITS[trait].median

    def trait_shapes(self, data: ModelData) -> dict[str, tuple[int, ...]]:
        sizes = {"worker": data.n_workers, "class": data.n_classes, "answer": data.n_classes}
        if data.features is not None:
            sizes["feature"] = data.features.shape[1]
        return {
            name: tuple(sizes[axis] for axis in TRAITS[name].axes)
            for name in self.traits
            if sizes.keys() >= {*TRAITS[name].axes}
        }

    def usually_misled(self, values: Values, sums: PyTree) -> Array:
        dissent = (sums[0] + 1) / (sums[1] + 5)  # with no label to compare, a usual 20%
        lured, following = (values.get(name, prior[0]) for name, prior in LURES.items())
        return (self.shared_error * dissent * jnp.sqrt(lured * following)).clip(1e-9, _MOST_MISLED)

    def usual_skill(self, n_classes: int) -> float:
        """About 80% right, however many classes there are."""
        return 1.5 + float(np.log(n_classes - 1))

    def nearness(self, n_classes: int) -> Scalar:
        """Class by answer: the log odds of each, before any trait."""
        return 0.0

    def _support(self, votes: Array) -> Array:
        """Task by class: how far the task's labels speak for each class, at face value."""
        return votes

    def habits(self, values: Values) -> Habits:
        n = len(values["mixups"])
        mixups, leaning = values["mixups"] + self.nearness(n), values["leaning"]
        lead = values["usual_skill"] + values["skill"][:, None] + values["knack"]
        odds, lean = jnp.exp(mixups), jnp.exp(leaning)
        total = lean @ jnp.where(jnp.eye(n), 0, odds).T + lean * odds.diagonal() * jnp.exp(lead)
        if (quirks := values.get("quirks")) is not None:
            quirks = jnp.where(jnp.eye(n), 0, quirks)  # the diagonal is the knack's
            total += (jnp.expm1(quirks) * odds * lean[:, None]) @ jnp.ones(n)
        # The skilled are less easily led, which is what tells a task's class from its lure.
        following = logit(values["following"]) - values["skill"]
        return Habits(mixups, leaning, lead, jnp.log(total), following, values["lured"], quirks)

    def evidence(self, values: Values, habits: Habits, labels: Labels, sums: PyTree) -> jax.Array:
        """Task by opinion: the log probability of the task's labels, and their face value."""
        (worker, label), n = labels[:2], len(habits.mixups)
        mixups, leaning, lead, log_total, following, lured, quirks = habits
        own = mixups.T[label] - log_total[worker] + leaning[worker, label][:, None]
        own += (label[:, None] == jnp.arange(n)) * lead[worker, label][:, None]
        own += 0 if quirks is None else quirks[worker, :, label]
        resisting = labels.by_task.sum(log_sigmoid(-following)[worker][:, None])
        # A lure multiplies the odds of the labels that name it. Any class may be the lure.
        pull = labels.by_cell.sum(jax.nn.softplus(following[worker][:, None] - own))
        peak = labels.over_cells.peak(jax.lax.stop_gradient(pull))
        peak = jnp.maximum(peak, -jax.lax.stop_gradient(resisting))  # so that no exp overflows
        odds = labels.over_cells.sum(jnp.exp(pull - gather(peak, labels.cell_task)))
        odds += labels.unnamed[:, None] * jnp.exp(-peak)
        shift = peak + resisting
        either = shift + jnp.log(lured / n * odds + (1 - lured) * jnp.exp(-shift))
        return labels.by_task.sum(own) + either + self._face(labels, sums)

    def _face(self, labels: Labels, sums: PyTree) -> Array:
        """Task by class: the face value of the task's labels."""
        # Three gold tasks more against the crowd than for it make it an even bet.
        left = jax.nn.sigmoid(3 + sums[3]) * _FACE_WORTH / (_FACE_WORTH + sums[2])
        n = labels.n.clip(1)
        left *= jnp.minimum(n / 5, (5 / n) ** 0.6)
        return self.face_value * left[:, None] * self._support(labels.votes)

    def confusion(self, values: Values, n_classes: int) -> np.ndarray:
        with jax.enable_x64(True):
            given = {name: jnp.array(value) for name, value in values.items()}
            return np.asarray(confusion(self.habits(given)))

    def worker_columns(self, values: Values) -> Values:
        return {"accuracy": values["accuracy"]} | dict.fromkeys({*self.traits} - {"skill"})

    def task_columns(self, values: Values) -> Values:
        return {"opinion": None}  # the mean of a class's index says nothing


def class_prior(values: Values, labels: Labels, features: Array | None) -> jax.Array:
    """Task by class: the log probability of each opinion, given who labelled the task."""
    logits = jnp.log(values["base_rate"])
    if "caseload" in values:
        summed = labels.by_task.sum(values["caseload"][labels.worker])
        logits += summed / labels.n.clip(1)[:, None]
    if features is not None:
        logits += features @ values["weights"]
    return jnp.broadcast_to(jax.nn.log_softmax(logits), (len(labels.n), logits.shape[-1]))


def _unlured(habits: Habits) -> jax.Array:
    logits = habits.mixups + habits.leaning[:, None] - habits.log_total[..., None]
    logits += 0 if habits.quirks is None else habits.quirks
    return jnp.exp(logits + habits.lead[..., None] * jnp.eye(len(habits.mixups)))


def _with_lures(habits: Habits, chances: Array) -> jax.Array:
    """The chances of a worker's answers, over tasks with and without a lure."""
    led = habits.lured * jax.nn.sigmoid(habits.following)
    return jnp.asarray(((1 - led) * chances.T + led / len(habits.mixups)).T)


def confusion(habits: Habits) -> jax.Array:
    """Worker by opinion by label."""
    return _with_lures(habits, _unlured(habits))


def accuracy(values: Values, habits: Habits) -> jax.Array:
    """By worker: how often they would give the opinion, on classes at the base rate."""
    recall = jnp.exp(habits.mixups.diagonal() + habits.leaning + habits.lead - habits.log_total)
    return _with_lures(habits, recall @ values["base_rate"])


def _simulate_labels(data: ModelData, habits: Habits, opinion: Array) -> None:
    """With no labels to sum them out of, the lures are drawn."""
    with data.task_plate:
        has_lure = sample("has_lure", dist.Bernoulli(habits.lured))
        lure = sample("lure", dist.Categorical(logits=jnp.zeros(data.n_classes)))
    led = (has_lure[data.task] * jax.nn.sigmoid(habits.following)[data.worker])[:, None]
    own = _unlured(habits)[data.worker, opinion[data.task]]
    chances = (1 - led) * own + led * jax.nn.one_hot(lure[data.task], data.n_classes)
    with data.label_plate:
        sample("label", dist.Categorical(chances))
