"""The kind `text`: transcripts, which are compared word by word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from crowdjax.core.arrays import Values
from crowdjax.core.protocols.registry import register
from crowdjax.io import cells
from crowdjax.kinds.structured.base import Structured
from crowdjax.wording import brief

MOST_CHARACTERS = 100_000
"""In one label: about two hours of speech."""

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# Over each character's sort. An apostrophe in a word, or a point in a number, is part of it.
_WORD = re.compile(r"um*|[wd](?:[wdm]|'(?=[wd])|(?<=d)\.(?=d))*")
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_COMPARED = 12  # other answers, by which an answer is judged to be central


class _Sorts(dict[int, str]):
    """For `str.translate`: w for a letter, d for a digit, m for a mark upon one, and u for a letter
    of a script without spaces, which counts as a word."""

    def __missing__(self, code: int) -> str:
        group = unicodedata.category(char := chr(code))[0]
        sort = {"L": "w", "N": "d", "M": "m"}.get(group, " ")
        sort = "u" if sort == "w" and unicodedata.name(char, "").startswith(_UNSPACED) else sort
        self[code] = {"'": "'", ".": ".", ",": ".", ":": "."}.get(
            char.translate(_APOSTROPHES), sort
        )
        return self[code]


_SORTS = _Sorts()


class Words(NamedTuple):
    """A text's words as they are compared, and as they were typed with their punctuation."""

    keys: tuple[str, ...]
    typed: tuple[str, ...]


@register
class Text(Structured):
    """Letter case and punctuation are kept, but are no disagreement."""

    name = "text"
    noun = "transcripts"
    blank = ""
    default_model = "word-alignment"

    def parse(self, cell: Any) -> Any:
        if not isinstance(cell, str | int | float | np.generic):
            raise ValueError(f"is a {type(cell).__name__}, and not text")
        if len(text := cells.id_key(cell)) > MOST_CHARACTERS:
            raise ValueError(f"is longer than the limit of {MOST_CHARACTERS:,} characters")
        return text

    def prepared(self, plain: Any) -> Words:
        """What stands between two words goes with the first, up to its last space."""
        spans = [word.span() for word in _WORD.finditer(plain.translate(_SORTS))]
        cuts = [0] * bool(spans)
        for (_, end), (start, _) in zip(spans, spans[1:], strict=False):  # noqa: RUF007
            cuts.append(plain.rfind(" ", end, start) + 1 or start)
        typed = (plain[a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=False))
        return Words(tuple(_key(plain[a:b]) for a, b in spans), tuple(typed))

    def gap(self, a: Any, b: Any) -> float:
        """The words to change, as a share of the longer text's."""
        return edits(a.keys, b.keys) / max(len(a.keys), len(b.keys), 1)

    def measures(self, truths: list[Any], found: list[Any]) -> Values:
        wrong = np.array([edits(a.keys, b.keys) for a, b in zip(truths, found, strict=True)])
        n = np.array([len(own.keys) for own in truths])
        return {"wer": 100 * np.mean(wrong / n.clip(1)), "accuracy": np.mean(wrong == 0)}

    def summary(self, answer: Any) -> str:
        return brief(answer or "(none)", 60)


@lru_cache(1 << 16)
def _key(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_APOSTROPHES)).casefold()


def joined(typed: Sequence[str]) -> str:
    """Words from several texts as one, with a space wherever two would run together."""
    parts = []
    for word, following in zip(typed, [*typed[1:], ""], strict=False):
        ends = (word[-1] + following[:1]).translate(_SORTS)
        touch = "u" not in ends and (ends[0] != " " or word[-1] not in "-–—/") and ends[1:]
        parts.append(word + " " * bool(touch and not word[-1].isspace()))
    return "".join(parts).strip()


def edits(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    """The fewest words to insert, delete or replace."""
    from rapidfuzz.distance import Levenshtein

    return int(Levenshtein.distance(a, b))


def align(texts: Sequence[Sequence[Hashable]]) -> list[dict[int, int]]:
    """Slots in order. Each has, for the texts with a word there, that word's position.

    Every text is aligned with the most central one. What they insert between two of its words is
    then aligned among themselves in the same way.
    """
    from rapidfuzz.distance import Levenshtein

    slots: list[dict[int, int]] = []
    pending: list[Any] = [[(who, 0, len(text)) for who, text in enumerate(texts) if len(text)]]
    while pending:
        if isinstance(stretches := pending.pop(), dict):
            slots.append(stretches)
        elif stretches:
            each = [tuple(texts[who][first:last]) for who, first, last in stretches]
            others, times = each[:: len(each) // _COMPARED + 1], Counter(each)
            centre = min(times, key=lambda own: (sum(edits(own, o) for o in others), -len(own)))
            found: list[Any] = [{} if at % 2 else [] for at in range(2 * len(centre) + 1)]
            for (who, first, _), own in zip(stretches, each, strict=True):
                for tag, a, b, c, d in Levenshtein.opcodes(centre, own).as_list():
                    if tag == "insert":
                        found[2 * a].append((who, first + c, first + d))
                    for step in range(min(b - a, d - c)):
                        found[2 * (a + step) + 1][who] = first + c + step
            pending += reversed(found)
    return slots
