"""Notices for a column that was read as classes, and looks like something else."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pandas as pd

from crowdjax.core.protocols.kind import Cells
from crowdjax.errors import notice, quote
from crowdjax.io import cells
from crowdjax.io.platforms import answers

_NAME_IT = "name the right column with label (--label)"
_STRAY = re.compile(r"""^[\s"'“”‘’]+|[\s"'“”‘’.,;:!。、]+$""")
# Judgements. Fewer labels than this may all be the same, or all differ, by chance.
_ENOUGH, _ALONE = 6, 0.5


def tell_of_doubts(where: str, classes: pd.Index, label: np.ndarray) -> None:
    """Say what is odd about the classes of the column that is `where`, and what to do."""
    counts = np.bincount(label[label >= 0], minlength=len(classes))
    for doubt in _doubts([cells.id_key(name) for name in classes.tolist()], counts):
        notice(f"{where} {doubt}")
    tell_of_strays(where, classes)


def _doubts(classes: list[str], counts: np.ndarray) -> Iterator[str]:
    n_labels, n_alone = int(counts.sum()), int((counts == 1).sum())
    if nested := [name for name in classes if not isinstance(answers.parsed(name), str)]:
        yield (
            f"holds JSON, such as {quote(nested[0])}, and each different text became a class. Put "
            f"the answer in a column of its own, or {_NAME_IT}. For lists, set kind to tags."
        )
    elif mark := answers.joining_mark(classes, "\n;,|"):
        joined = next(name for name in classes if mark in name)
        yield (
            f"looks like ticked boxes, as in {quote(joined)}, and each combination became a class. "
            "To read the boxes, set kind (--kind) to tags."
        )
    elif n_alone >= _ENOUGH and n_alone > _ALONE * n_labels:
        yield (
            f"looks like free text or ids: {n_alone:,} of its {n_labels:,} labels stand only once. "
            f"If these are not classes, {_NAME_IT}. For transcripts, set kind (--kind) to text."
        )
    if len(classes) == 1 and n_labels >= _ENOUGH:
        yield f"has the one value {quote(classes[0])}. If that is not the answer, {_NAME_IT}."


def tell_of_strays(where: str, classes: pd.Index) -> None:
    """Name the classes or tags that may be one, spelled in two ways."""
    if alike := _alike([cells.id_key(name) for name in classes.tolist()]):
        notice(
            f"{where} has the classes {', '.join(alike[:4])}{', ...' * (len(alike) > 4)}, which "
            "were kept apart. If they mean the same, correct the cells; if not, declare them."
        )


def place(given: Cells) -> str:
    """Where the labels stand, as the subject of a notice."""
    table = given.table
    return table.name + (
        ", in its labels," if table.stacked else f", column {quote(given.labels[0])}"
    )


def _alike(classes: list[str]) -> list[str]:
    """Classes that differ only in stray punctuation, in how a letter is coded, or in a last 0."""
    seen: dict[str, str] = {}
    keys = (cells.loose_key(_STRAY.sub("", unicodedata.normalize("NFKC", c)) or c) for c in classes)
    firsts = (seen.setdefault(key, name) for key, name in zip(keys, classes, strict=True))
    return [f"{quote(a)} and {quote(b)}" for a, b in zip(firsts, classes, strict=True) if a != b]
