"""The scores of Kara et al., of Raykar and Agrawal, and of Welinder and Perona."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from crowdjax.core.information import gaussian_information, mutual_information, negative_entropy
from crowdjax.core.protocols.model import Model
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.score import Belief, Score
from crowdjax.core.protocols.settings import PositivePair
from crowdjax.core.units import HALF_RANGE
from crowdjax.errors import ModelError
from crowdjax.models import MCBS, HonestyMixture, OneCoin, catalogue
from crowdjax.models.honesty.program import Noise
from crowdjax.models.kara.program import KaraModel, Worker


@register
@dataclass(frozen=True)
class Kara(Score):
    """S_S for tasks and S_A for workers, at the mode of one of Kara's models.

    Kara, Genc, Aran and Akarun, "Actively estimating crowd annotation consensus", JAIR 61 (2018).

    Args:
        model: `m-cbs`, `m-abs`, `m-sh`, `m-ah` or `raykar`, by name or configured. By default the
            campaign's model if it is one of those, and else `m-cbs`.
    """

    model: Any = None

    name = "kara"
    models = (MCBS, KaraModel)

    def __post_init__(self) -> None:
        if self.model is not None:
            object.__setattr__(self, "model", catalogue.resolve(self.model))
            if not isinstance(self.model, KaraModel):
                raise ModelError("Kara's scores need m-cbs, m-abs, m-sh, m-ah or raykar.")

    def bind(self, kind: str, model: Model | None, /) -> tuple[Score, Model | None]:
        """Choose its own model if it has one."""
        _, chosen = super().bind(kind, self.model or model)
        return Kara(chosen), chosen

    def gain(self, belief: Belief, task: jax.Array, worker: jax.Array, /) -> jax.Array:
        """The bits in a Normal label. The uniform prior counts as a Normal of the same variance."""
        own = {name: v[worker] for name, v in belief.workers.items() if name in Worker._fields}
        known = belief.tasks["precision"][task] + 3 / HALF_RANGE**2
        return jnp.asarray(gaussian_information(self.model.line(Worker(**own)).information / known))


@register
@dataclass(frozen=True)
class Lindley(Score):
    """The gain in a task's value V, its negative entropy, under the variational one-coin model.

    Raykar and Agrawal, "Sequential crowdsourced labeling as an epsilon-greedy exploration in a
    Markov decision process", AISTATS 2014; here for any number of classes.

    Args:
        optimistic: the gain from the best answer (`okg`), and not the expected gain (`avg`).
        accuracy_prior: θ ~ Beta(a, b).
    """

    optimistic: bool = False
    accuracy_prior: PositivePair = (2.0, 1.0)

    name = "lindley"
    models = (OneCoin,)

    def bind(self, kind: str, model: Model | None, /) -> tuple[Score, Model | None]:
        """Choose the one-coin model with its own prior."""
        return self, OneCoin(accuracy_prior=self.accuracy_prior)

    def gain(self, belief: Belief, task: jax.Array, worker: jax.Array, /) -> jax.Array:
        """The expected or the largest rise in V, in bits."""
        prior, accuracy = belief.tasks["probabilities"][task], belief.workers["score"][worker]
        channel = jnp.where(np.eye(len(prior)), accuracy, (1 - accuracy) / (len(prior) - 1))
        if not self.optimistic:
            return jnp.asarray(mutual_information(prior, channel))
        joint = channel * prior  # label by truth, as the channel is symmetric
        best = negative_entropy(joint / joint.sum(axis=1, keepdims=True)).max()
        return jnp.subtract(best, negative_entropy(prior))


@register
@dataclass(frozen=True)
class Honesty(Score):
    """The gain under Welinder and Perona's mixture of honest and random answers, `honesty`.

    Args:
        noise: the sd of an honest label, on the scale from -3 to 3.
    """

    noise: Noise = 0.6

    name = "honesty"
    models = (HonestyMixture,)

    def bind(self, kind: str, model: Model | None, /) -> tuple[Score, Model | None]:
        """Choose the mixture with its own noise."""
        return self, HonestyMixture(noise=self.noise)

    def gain(self, belief: Belief, task: jax.Array, worker: jax.Array, /) -> jax.Array:
        """The bits in an honest label, times the chance that it is one."""
        honest = gaussian_information(belief.shared["typical"] / belief.tasks["precision"][task])
        return jnp.multiply(belief.workers["score"][worker], honest)
