"""From the original files to tables of task, worker and label."""

import io
from dataclasses import dataclass, field

import pandas as pd

from crowdjax.core.annotations import Annotations
from crowdjax.datasets import sets
from crowdjax.datasets.downloads import Folder, contents
from crowdjax.errors import DataError, listing, quote, suggestion
from crowdjax.io.reading import read

Tables = tuple[pd.DataFrame, pd.Series | pd.DataFrame]

_SNOW_COLUMNS = {"orig_id": "task", "!amt_worker_ids": "worker", "response": "label"}


@dataclass(frozen=True, eq=False)
class Dataset:
    """A public set of crowd labels. `fetch` makes one.

    Attributes:
        name: its name in the catalogue.
        labels: a row for each label, with `task`, `worker` and `label` (or a column for each
            attribute), in the original's order. Workers are renamed w001, w002, ... in order of
            first appearance.
        truth: a Series by task, or a DataFrame with a column for each attribute.
        data: the labels, read with their kind and their scale or classes, for `crowdjax.fit`.
        credit: who collected them, and what to cite.
    """

    name: str
    labels: pd.DataFrame = field(repr=False)
    truth: pd.Series | pd.DataFrame = field(repr=False)
    data: Annotations
    credit: str


def catalogue() -> pd.DataFrame:
    """List the sets that `fetch` knows. Nothing is downloaded.

    Returns:
        A row for each set, indexed by name, with the columns `kind`, `description` and `credit`.

    Example:
        >>> catalogue().loc["snow-anger", "description"]
        'anger in a news headline, 0 to 100'
    """
    rows = [(name, e.kind, e.description, e.credit) for name, e in sets.SETS.items()]
    return pd.DataFrame(rows, columns=["name", "kind", "description", "credit"]).set_index("name")


def fetch(
    name: str, *, cache: Folder | None = None, mirror: Folder | None = None, download: bool = True
) -> Dataset:
    """Load a public set, downloading what the cache lacks. Every file's SHA-256 is checked.

    Args:
        name: one of `catalogue().index`.
        cache: the folder to keep the files in; by default `datasets` in `$CROWDJAX_CACHE`, or else
            in the user's cache folder (`~/.cache/crowdjax` on Linux). If that variable or `cache`
            is empty, nothing is kept.
        mirror: an address or a folder that holds the files as `owner/repository/commit/path`, as
            a cache does; by default `$CROWDJAX_MIRROR`, or else GitHub.
        download: whether a file that is missing or damaged may be fetched.

    Returns:
        The labels, their truth and their credit.

    Raises:
        DataError: naming the cause and the remedy, and where to put the files by hand.
    """
    if not isinstance(name, str) or (entry := sets.SETS.get(name)) is None:
        guess, known = suggestion(str(name).lower(), sets.SETS), listing(sets.SETS, len(sets.SETS))
        raise DataError(f"There is no data set {quote(name)}. {guess}The sets are {known}.")
    parts = list(entry.attributes.values()) if entry.attributes else [name]
    pins = [pin for part in parts for pin in sets.PINS if pin.name == part]
    files = [io.BytesIO(content) for content in contents(pins, cache, mirror, download)]
    if entry.attributes:
        labels, truth = _joined(dict(zip(entry.attributes, map(_snow, files), strict=True)))
    else:
        labels, truth = _snow(*files) if pins[0].path.endswith(".tsv") else _benchmark(*files)
    labels["worker"] = [f"w{code + 1:03d}" for code in pd.factorize(labels["worker"])[0]]
    label = list(entry.attributes) if entry.attributes else "label"
    data = read(labels, label=label, kind=entry.kind, scale=entry.scale, classes=entry.classes)
    return Dataset(name, labels, truth, data, entry.credit)


def _snow(file: io.BytesIO) -> Tables:
    """Snow et al.'s layout, in which every row repeats its task's truth."""
    table = pd.read_csv(file, sep="\t").rename(columns=_SNOW_COLUMNS | {"gold": "truth"})
    truth = table.groupby("task", sort=False)["truth"].first()
    return table[list(_SNOW_COLUMNS.values())].copy(), truth


def _benchmark(labels: io.BytesIO, truth: io.BytesIO) -> Tables:
    """Li, Rubinstein and Cohn's layout: a file of labels and a file of truths."""
    given, known = (pd.read_csv(file).rename(columns={"item": "task"}) for file in (labels, truth))
    return given, known.set_index("task")["truth"]


def _joined(parts: dict[str, Tables]) -> Tables:
    """Sets in which the same workers labelled the same tasks, as the attributes of one."""
    labels = {a: given.set_index(["task", "worker"])["label"] for a, (given, _) in parts.items()}
    truths = {a: truth for a, (_, truth) in parts.items()}
    given, known = (pd.concat(columns, axis=1, sort=False) for columns in (labels, truths))
    return given.reset_index(), known
