"""The model of transcripts."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from crowdjax.core.arrays import Values
from crowdjax.core.model_data import ModelData
from crowdjax.core.problem import Problem
from crowdjax.core.protocols.registry import register
from crowdjax.core.protocols.settings import Positive
from crowdjax.kinds.structured import text
from crowdjax.models.structured.base import Alignment, Assembled, Task
from crowdjax.models.structured.slots import SlotModel, Slots

_DOUBTFUL = 0.9  # a word that is less likely than this
# A word's prior odds within its slot are 1 if no other task has it, as with most misspellings. If n
# tasks do, they are 4 n^-0.4, since a common word is the likelier mishearing. Each vote for a word
# that is spelled nearly alike adds up to 0.5 to the log odds.
_FAMILIAR, _COMMON, _NEAR = 4.0, -0.4, 0.5
_UNNAMED = 0.3  # the odds of a word that nobody typed
_MOST_INVENTING = -2.0  # in log odds


@register
@dataclass(frozen=True, kw_only=True)
class WordAlignment(SlotModel):
    """What `auto` uses for text. Words are aligned as in ROVER (Fiscus, 1997), and then weighed.

    Each word of the consensus is chosen by itself, so the whole may be better than any transcript.

    Args:
        worker_sd: the sd of workers' log odds of dropping, replacing or inserting a word.
        answer_sd: the same, among one worker's transcripts.
        shared_error: the share of the workers' disagreement that is taken off the confidence.
        variety: how far wrong words differ. Two are the same with a chance of 1 / (1 + variety).
    """

    variety: Positive = 3.0

    name = "word-alignment"
    kind = "text"
    reported = ("miss_rate", "swap_rate", "false_rate")
    crowd: ClassVar[dict[str, tuple[float, float]]] = {
        "miss": (-3.5, 0.5),
        "swap": (-2.5, 1.0),
        "invent": (-3.0, 0.1),
        "hard": (-1.5, 0.3),
        "hardness": (2.5, 0.2),
        "presence": (1.0, 3.0),
    }

    def _slips(self, data: ModelData, values: Values) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Inventions are bounded, or noisy workers are taken to invent every word together."""
        miss, swap, invent = super()._slips(data, values)
        return miss, swap, -jnp.logaddexp(-invent, -_MOST_INVENTING)

    def _align(self, problem: Problem, tasks: list[Task], worth: np.ndarray) -> Alignment:
        slots, places, uses = Slots(len(tasks)), [], Counter[str]()
        for at, task in enumerate(tasks):
            words = [answer.keys for answer in task.answers]
            uses.update({word for own in words for word in own})
            for place in text.align(words):
                said = [own[place[n]] if n in place else None for n, own in enumerate(words)]
                slots.add(at, task, said)
                places.append(place)
        seen = np.array([uses.get(key, 1) for key in slots.keys])
        odds = np.where(seen > 1, _FAMILIAR * seen**_COMMON, 1.0)
        arrays = slots.arrays(worth, odds, _UNNAMED, self.variety)
        arrays["prior"][: len(odds)] += _NEAR * _likeness(slots, worth)
        return Alignment(arrays, (slots, places, tasks))

    def _assemble(self, problem: Problem, alignment: Alignment, values: Values) -> Assembled:
        (slots, places, tasks), n = alignment.context, problem.data.n_tasks
        chances = slots.chances(values)
        best, rows, typed = slots.best(chances), [], [list[str]() for _ in tasks]
        for at, place, chosen in zip(slots.task, places, best.tolist(), strict=True):
            if (key := slots.keys[chosen]) is not None:
                given = ((tasks[at].answers[who], where) for who, where in place.items())
                forms = [own.typed[where] for own, where in given if own.keys[where] == key]
                rows.append(
                    (
                        at,
                        len(typed[at]),
                        (form := max(forms, key=forms.count)).strip(),
                        chances[chosen],
                    )
                )
                typed[at].append(form)
        words = pd.DataFrame(rows, columns=["task", "position", "word", "probability"])
        words["doubtful"] = words["probability"] < _DOUBTFUL
        wrong = np.bincount(slots.task, 1 - chances[best], n)
        confidence = 1 - wrong / np.array(list(map(len, typed))).clip(1)
        return Assembled(
            list(map(text.joined, typed)), confidence, words, slots.rates(problem, chances)
        )


def _likeness(slots: Slots, worth: np.ndarray) -> np.ndarray:
    """By candidate: how alike its spelling is to the slot's other words, summed over their votes.

    The slot's mean is taken off, so that this chooses among words, and not between them and none.
    """
    from rapidfuzz.distance import Levenshtein

    votes = np.bincount(np.array(slots.choice, int), worth[slots.label], len(slots.keys)).tolist()
    found: list[float] = []
    for first, last in pairwise([*slots.first, len(votes)]):
        words = list(zip(slots.keys[first + 1 : last], votes[first + 1 : last], strict=True))
        own = [
            sum(n * Levenshtein.normalized_similarity(a, b) for b, n in words if b != a)
            for a, _ in words
        ]
        found += [0.0, *(one - sum(own) / len(own) for one in own)]
    return np.array(found)
