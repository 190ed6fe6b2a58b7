"""Light hierarchical models, made to be refitted after every label.

A worker's reliability is one of a few levels, and the crowd's shares of the levels are learned. So
a worker of whom little is known is taken for a typical one.

The grids and strengths are judgements. They were set once, for all data, on the replays of
snow-rte, movie-reviews and height-weight that the experiment `ours-active` repeats.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from crowdjax.core.arrays import Axes, Values
from crowdjax.core.model_data import ModelData, sample
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Constraint

HalfLife = Annotated[float, Constraint(lambda labels: labels > 0, "above 0")]

CARE = np.array([0.0, 0.2, 0.4, 0.6, 0.75, 0.88, 0.98])
CARE_PRIOR = np.array([0.1, 0.08, 0.12, 0.18, 0.2, 0.2, 0.12])
CORRELATIONS = np.array([-0.9, -0.5, 0.0, 0.35, 0.6, 0.75, 0.86, 0.93, 0.98])
CORRELATION_PRIOR = np.array([0.01, 0.01, 0.08, 0.1, 0.17, 0.21, 0.2, 0.14, 0.08])
# A stronger prior resists the first few labels better, and adapts to an unusual crowd later.
CROWD_STRENGTH = 10.0  # in workers or tasks: the weight of each prior on what the crowd shares
CONFUSION_STRENGTH = 30.0  # in labels
WORKER_STRENGTH = 4.0  # in labels: how far a worker's habits are shrunk toward the crowd's
TAILS = 5.0  # the degrees of freedom of a numeric label


def usual_confusion(n_classes: int) -> np.ndarray:
    """The prior mean of a careful answer, truth by label: 6% of them are slips, to any class."""
    return 0.94 * np.eye(n_classes) + 0.06 / n_classes


@dataclass(frozen=True, kw_only=True)
class CautiousModel(Model):
    """What the two models share."""

    half_life: HalfLife = 20.0

    default_method = "bp"
    unsuited = ("map", "svi", "nuts")

    def _level(self, data: ModelData, levels: np.ndarray, prior: np.ndarray) -> jax.Array:
        crowd = sample("crowd", dist.Dirichlet(CROWD_STRENGTH * jnp.asarray(prior)))
        with data.worker_plate:
            return jnp.asarray(levels)[sample("level", dist.Categorical(crowd))]

    def worker_columns(self, values: Values) -> Values:
        return {"level": None}  # an index into the grid


@register
@dataclass(frozen=True, kw_only=True)
class CautiousClasses(CautiousModel):
    """A worker takes care with some probability, and otherwise answers from habit.

    Careful answers follow one confusion matrix for the whole crowd.

    Args:
        half_life: in a campaign whose labels have times, a label counts half as much toward the
            choice of its worker once that worker has given this many more. A fit ignores it.
    """

    name = "cautious-classes"
    kind = "categorical"
    axes: ClassVar[Axes] = {
        "prevalence": ("class",),
        "careful": ("class", "answer"),
        "answers": ("answer",),
        "habit": ("answer",),
    }

    def __call__(self, data: ModelData) -> None:
        one, usual = jnp.ones(data.n_classes), jnp.asarray(usual_confusion(data.n_classes))
        prevalence = sample("prevalence", dist.Dirichlet(CROWD_STRENGTH * one))
        careful = sample("careful", dist.Dirichlet(CONFUSION_STRENGTH * usual).to_event(1))
        answers, care = sample("answers", dist.Dirichlet(one)), self._level(data, CARE, CARE_PRIOR)
        with data.worker_plate:
            numpyro.deterministic("care", care)
            habit = sample("habit", dist.Dirichlet(WORKER_STRENGTH * answers))
        with data.task_plate:
            truth = sample("truth", dist.Categorical(prevalence))
        with data.label_plate:
            own = care[data.worker, None]
            chances = own * careful[truth[data.task]] + (1 - own) * habit[data.worker]
            sample("label", dist.Categorical(chances), obs=data.label)

    def confusion(self, values: Values, n_classes: int) -> np.ndarray:
        care = values["care"][:, None, None]
        return np.asarray(care * values["careful"] + (1 - care) * values["habit"][:, None])


@register
@dataclass(frozen=True, kw_only=True)
class CautiousNumbers(CautiousModel):
    """A worker's labels have a mean, a spread and a correlation with the truth, and heavy tails.

    Only overlap can show a correlation, so one who always answers near the middle does not pass
    for precise. A fit takes several attributes in turn. A campaign takes them together, and also
    learns how their truths are correlated.

    Args:
        half_life: as for `CautiousClasses`.
    """

    name = "cautious-numbers"
    typical_sites: ClassVar = {"centre": 0, "slope": 1, "usual_spread": 1, "mean_variance": 0.1}

    def __call__(self, data: ModelData) -> None:
        centre, vague = sample("centre", dist.Normal(0.0, 1.0)), dist.LogNormal(0.0, 1.0)
        slope, usual = sample("slope", vague), sample("usual_spread", vague)
        variance = sample("mean_variance", vague)
        correlation = self._level(data, CORRELATIONS, CORRELATION_PRIOR)
        with data.worker_plate:
            numpyro.deterministic("correlation", correlation)
            mean = sample("mean", dist.Normal(centre, jnp.sqrt(variance)))
            # The log of an sd that is estimated from n labels has the variance 1 / 2n.
            spread = sample("spread", dist.LogNormal(jnp.log(usual), (2 * WORKER_STRENGTH) ** -0.5))
        with data.task_plate:
            z = (sample("truth", dist.Normal(centre, slope)) - centre) / slope
        with data.label_plate:
            r, sd = correlation[data.worker], spread[data.worker]
            expected = mean[data.worker] + sd * r * z[data.task]
            sample("label", dist.StudentT(TAILS, expected, sd * jnp.sqrt(1 - r**2)), obs=data.label)
