"""What each public set is, who collected it, and which files hold it."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from crowdjax.core.annotations import Kind


class Pin(NamedTuple):
    """One file of a set, fixed by its commit and its checksum."""

    name: str
    repository: str
    commit: str
    path: str
    sha256: str

    @property
    def place(self) -> str:
        """Its path under a mirror, and under a cache too, so that a cache can serve as a mirror."""
        return f"{self.repository}/{self.commit}/{self.path}"


@dataclass(frozen=True)
class Entry:
    """A set. One with `attributes` is joined from others, which it names by attribute."""

    kind: Kind
    description: str
    credit: str
    scale: tuple[int, int] | None = None
    classes: Sequence[int] | None = None
    attributes: dict[str, str] | None = None


with files(__package__).joinpath("pins.csv").open(encoding="utf-8") as _file:
    PINS = [Pin(**row) for row in csv.DictReader(_file)]

_SNOW = (
    "Snow, O'Connor, Jurafsky and Ng, \"Cheap and fast - but is it good? Evaluating non-expert "
    'annotations for natural language tasks", EMNLP 2008.'
)
_AFFECT = (
    f"{_SNOW} The headlines and their truth are from Strapparava and Mihalcea, "
    '"SemEval-2007 task 14: Affective Text", 2007.'
)
_BENCHMARK = (
    'The files are from the benchmark of Li, Rubinstein and Cohn, "Truth inference at scale: a '
    'Bayesian model for adjudicating highly redundant crowd annotations", WWW 2019.'
)
_TOOLKIT = (
    'Shared through Venanzi, Parson, Rogers and Jennings, "The ActiveCrowdToolkit", HCOMP 2015. '
    + _BENCHMARK
)
_RODRIGUES = (
    'Rodrigues, Pereira and Ribeiro, "Learning from multiple annotators: distinguishing good from '
    f'random labelers", Pattern Recognition Letters 34 (2013). {_TOOLKIT}'
)
_ZHOU = (
    'Zhou, Platt, Basu and Mao, "Learning from the wisdom of crowds by minimax entropy", '
    f"NIPS 2012. {_BENCHMARK}"
)
_WELINDER = (
    'Welinder, Branson, Belongie and Perona, "The multidimensional wisdom of crowds", NIPS 2010. '
    + _BENCHMARK
)
_WANG = (
    'Wang, Kraska, Franklin and Feng, "CrowdER: crowdsourcing entity resolution", PVLDB 5 (2012). '
    + _BENCHMARK
)
_DEMARTINI = (
    'Demartini, Difallah and Cudré-Mauroux, "ZenCrowd: leveraging probabilistic reasoning and '
    f'crowdsourcing techniques for large-scale entity linking", WWW 2012. {_TOOLKIT}'
)
_EMOTIONS = {e: f"snow-{e}" for e in ("anger", "disgust", "fear", "joy", "sadness", "surprise")}


def _of_headlines(what: str, low: int = 0, attributes: dict[str, str] | None = None) -> Entry:
    description = f"{what} in a news headline, {low} to 100"
    return Entry("continuous", description, _AFFECT, (low, 100), attributes=attributes)


def _of_classes(what: str, credit: str, n_classes: int = 2, first: int = 0) -> Entry:
    classes = range(first, first + n_classes)
    return Entry("categorical", f"{what}, {n_classes} classes", credit, classes=classes)


SETS = {
    **{name: _of_headlines(emotion) for emotion, name in _EMOTIONS.items()},
    "snow-affect": _of_headlines("six emotions", attributes=_EMOTIONS),
    "snow-valence": _of_headlines("valence", low=-100),
    "snow-rte": _of_classes("whether one text entails another", _SNOW),
    "snow-temp": _of_classes("which of two events came first", _SNOW, first=1),
    "cf": _of_classes("sentiment about the weather", f"CrowdFlower. {_TOOLKIT}", 5),
    "ms": _of_classes("the genre of a piece of music", _RODRIGUES, 10),
    "sp": _of_classes("the sentiment of a sentence", _RODRIGUES),
    "bluebirds": _of_classes("the species of a bird", _WELINDER),
    "dog": _of_classes("the breed of a dog", _ZHOU, 4),
    "web": Entry("ordinal", "the relevance of a search result, 5 levels", _ZHOU, classes=range(5)),
    "product": _of_classes("whether two products are the same", _WANG),
    "zencrowd-all": _of_classes("whether a link fits an entity", _DEMARTINI),
}
