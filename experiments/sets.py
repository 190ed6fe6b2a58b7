"""The real data: from a folder where it is there, and else from `crowdjax.datasets`."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

import crowdjax as cj

FOLDER = Path(os.environ.get("CROWDJAX_DATA", "../shared/data"))

EMOTIONS = ["anger", "disgust", "fear", "joy", "sadness", "surprise"]
SCALES = {f"snow-{name}": (0, 100) for name in [*EMOTIONS, "affect"]}
SCALES["snow-valence"] = (-100, 100)

LEVELS = dict.fromkeys(["art-price-dealers", "art-price-lay"], (0, 3))
LEVELS |= {f"llm-summeval-{name}": (1, 5) for name in ("coherence", "consistency", "relevance")}
"""Sets of ordinal levels whose truths are numbers, with their scales."""

PROBABILITIES = ["prob-eviction", "prob-ncaa", "prob-science-easy", "prob-science-hard"]
"""Forecasts, whose truths are outcomes of 0 or 1."""

SCALES |= LEVELS | dict.fromkeys(["becker-percent", "gurcay-percent"], (0, 100))
SCALES |= dict.fromkeys(["coins-nested", "coins-symmetric", *PROBABILITIES], (0, 1))

NUMBERS = [*(f"snow-{name}" for name in [*EMOTIONS, "valence"]), "movie-reviews"]
NUMBERS += ["height-weight/height_cm", "height-weight/weight_kg"]
"""Ten problems. A name after a slash is one attribute of its set."""

CLASSES = ["cf", "ms", "sp", "zencrowd-all", "product", "bluebirds", "dog", "snow-rte", "web"]
"""The nine sets that the benchmark of Li, Rubinstein and Cohn also has."""

MORE_NUMBERS = ["becker-counts", "becker-percent", "calories", "coins-nested", "coins-symmetric"]
MORE_NUMBERS += ["groceries", "gurcay-percent", "m3-monthly", "m3-yearly", *LEVELS]
"""Fourteen further sets of numbers and levels."""

ALL_CLASSES = [*CLASSES, "snow-temp", "fact-eval", "llm-judge", "dermatologists", "frogs"]
ALL_CLASSES += ["llm-cebab-aspects", "llm-mtbench", "llm-wax", "medical-cause", "medical-treat"]
ALL_CLASSES += [f"objects-{name}" for name in ("silhouette", "sketch", "stylized")]
ALL_CLASSES += [f"quiz-{name}" for name in ("chinese", "english", "medicine")]
"""Twenty-five sets of classes."""

_SOURCES = {
    "snow": "snow-",
    "active-crowd-toolkit": "cf$|ms$|sp$|zencrowd",
    "zhou": "dog$|web$",
    "prelec": "art-price|dermatologists",
    "alt-test": "llm-(?!judge)",
    "palley": "calories|coins|groceries|prob-ncaa",
    "becker": "becker|gurcay",
}


def source_of(name: str) -> str:
    """Sets from one source are siblings: they share workers, tasks or a way of asking."""
    found = (source for source, pattern in _SOURCES.items() if re.match(pattern, name))
    return next(found, name.partition("-")[0])


POSITIVE_ABOVE = 50
"""Where both papers binarise the emotions."""


class AbsentError(Exception):
    """A set is not to hand."""


@dataclass(frozen=True, eq=False)
class Crowd:
    """Labels, ready to fit, and their truth by task."""

    name: str
    data: cj.Annotations
    truth: Any

    def binarised(self) -> "Crowd":
        labels = self.data.to_frame()
        data = cj.read(labels.assign(label=labels.label > POSITIVE_ABOVE), classes=[False, True])
        return replace(self, data=data, truth=self.truth > POSITIVE_ABOVE)


class Sets:
    """`folder` has a folder for each set, with `labels.csv` and, if there is one, `truth.csv`."""

    def __init__(self, folder: Path = FOLDER, download: bool = False) -> None:
        self.folder, self.download = folder, download
        self.absent: dict[str, str] = {}

    def numbers(self, name: str, **options: Any) -> Crowd:
        """With its scale declared, if it has one, unless `options` for `cj.read` say otherwise."""
        whole, _, attribute = name.partition("/")
        labels, truth = self._tables(whole)
        columns = list(labels.columns.drop(["task", "worker"]))
        label = attribute or (columns if len(columns) > 1 else columns[0])
        options = {"kind": "continuous", "scale": SCALES.get(whole)} | options
        data = cj.read(labels, label=label, **options)
        return Crowd(attribute or name, data, truth[attribute] if attribute else truth)

    def classes(self, name: str) -> Crowd:
        """Without exact duplicate rows, as the published figures have it."""
        labels, truth = self._tables(name)
        if name == "llm-judge":  # three of its labels are no class of its own
            labels = labels.assign(label=labels.label.clip(0, 3))
        return Crowd(name, cj.read(labels.drop_duplicates(), kind="categorical"), truth)

    def as_stated(self, name: str) -> Crowd:
        """Numbers or levels, as the set's source has it."""
        return self.numbers(name, kind="ordinal" if name in LEVELS else "continuous")

    def levels(self, name: str, **options: Any) -> Crowd:
        judges = {"scale": (0, 3), "outside": "clip"} if name == "llm-judge" else {}
        return self.numbers(name, kind="ordinal", **judges, **options)

    def tables(self, name: str) -> list[Any]:
        """The labels and any truth, as their files have them. An empty cell is empty text."""
        if not (folder := self.folder / name).exists():
            self.absent[name] = f"Left out: {name}, which is not in {self.folder}."
            raise AbsentError(self.absent[name])
        files = folder / "labels.csv", folder / "truth.csv"
        return [pd.read_csv(f, keep_default_na=False) if f.exists() else None for f in files]

    def _tables(self, name: str) -> tuple[pd.DataFrame, Any]:
        if not (labels := self.folder / name / "labels.csv").exists():
            return self._fetched(name)
        if not (truth := self.folder / name / "truth.csv").exists():
            return pd.read_csv(labels), None
        return pd.read_csv(labels), pd.read_csv(truth, index_col="task").squeeze("columns")

    def _fetched(self, name: str) -> tuple[pd.DataFrame, Any]:
        reason = "and cj.datasets has no original of it."
        if name not in self.absent and name in cj.datasets.catalogue().index:
            try:
                fetched = cj.datasets.fetch(name, download=self.download)
            except cj.DataError as error:
                why = error if self.download else "It is not in the cache, and --offline is set."
                reason = f"and could not be fetched. {why}"
            else:
                return fetched.labels, fetched.truth
        message = f"Left out: {name} is not in {self.folder}, {reason}"
        raise AbsentError(self.absent.setdefault(name, message))
