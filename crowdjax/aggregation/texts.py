"""Estimators of texts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import pandas as pd

from crowdjax.aggregation import frames
from crowdjax.aggregation.embeddings import HRRASA, RASA, gleu
from crowdjax.kinds.structured.base import column_of
from crowdjax.kinds.structured.text import align

_TEXT = "text"


@dataclass
class ROVER:
    """Fiscus's vote on aligned words (ASRU, 1997). A tie goes to the longest word.

    Args:
        tokenizer: a function from a text to a list of words.
        detokenizer: the reverse.
        silent: accepted and unused, as there is no progress bar.
    """

    tokenizer: Callable[[str], list[str]]
    detokenizer: Callable[[list[str]], str]
    silent: bool = True

    def fit(self, data: pd.DataFrame) -> Self:
        """Align each task's texts, and vote.

        Args:
            data: the columns `task` and `text`.

        Returns:
            The estimator, with `texts_` set.
        """
        frame = frames.columns_of(data, ["task", _TEXT], _TEXT)
        (tasks, groups), given, found = frames.by_task(frame), frame[_TEXT].tolist(), []
        for rows in groups:
            texts, chosen = [self.tokenizer(given[row]) for row in rows], []
            for slot in align(texts):
                votes = Counter(texts[who][at] for who, at in slot.items())
                n, _, word = max((n, len(word), word) for word, n in votes.items())
                chosen += [word] * (n >= len(texts) - len(slot))
            found.append(self.detokenizer(chosen))
        self.texts_ = pd.Series(found, tasks, name="agg_text")
        return self

    def fit_predict(self, data: pd.DataFrame) -> pd.Series:
        """Fit, and give each task's text.

        Args:
            data: as for `fit`.

        Returns:
            `texts_`, indexed by task.
        """
        return self.fit(data).texts_


class TextRASA:
    """`RASA` on texts, which it embeds. It has that estimator's attributes too.

    Args:
        encoder: a function from a text to a vector.
        n_iter, tol, alpha: as for `RASA`.
    """

    def __init__(
        self,
        encoder: Callable[[str], Any],
        n_iter: int = 100,
        tol: float = 1e-5,
        alpha: float = 0.05,
    ) -> None:
        self.encoder, self._inner = encoder, RASA(n_iter, tol, alpha)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inner, name)

    def fit(self, data: pd.DataFrame, true_objects: pd.Series | None = None) -> Self:
        """Embed the texts, and pick one for each task.

        Args:
            data: the columns `task`, `worker`, and `text` or `output`.
            true_objects: some tasks' true texts, indexed by task.

        Returns:
            The estimator, with `texts_` set.
        """
        name = "output" if "output" in data and _TEXT not in data else _TEXT
        frame, embed = frames.columns_of(data, ["task", "worker", name], name), cache(self.encoder)
        frame = frame.assign(output=frame[name], embedding=column_of(map(embed, frame[name])))
        known = None
        if true_objects is not None:
            known = pd.Series(column_of(map(embed, true_objects)), true_objects.index)
        self.texts_ = self._inner.fit_predict(frame, known)["output"].rename("agg_text")
        return self

    def fit_predict(self, data: pd.DataFrame, true_objects: pd.Series | None = None) -> pd.Series:
        """Fit, and give each task's text.

        Args:
            data, true_objects: as for `fit`.

        Returns:
            `texts_`, indexed by task.
        """
        return self.fit(data, true_objects).texts_

    def fit_predict_scores(
        self, data: pd.DataFrame, true_objects: pd.Series | None = None
    ) -> pd.DataFrame:
        """Fit, and give every text's distance from its task's embedding.

        Args:
            data, true_objects: as for `fit`.

        Returns:
            As `RASA.fit_predict_scores`.
        """
        return self.fit(data, true_objects)._inner.scores_


class TextHRRASA(TextRASA):
    """`HRRASA` on texts, which it embeds. It has that estimator's attributes too.

    Args:
        encoder: a function from a text to a vector.
        n_iter, tol, lambda_emb, lambda_out, alpha, calculate_ranks, output_similarity: as for
            `HRRASA`.
    """

    def __init__(
        self,
        encoder: Callable[[str], Any],
        n_iter: int = 100,
        tol: float = 1e-5,
        lambda_emb: float = 0.5,
        lambda_out: float = 0.5,
        alpha: float = 0.05,
        calculate_ranks: bool = False,
        output_similarity: Callable[[Any, Any], float] = gleu,
    ) -> None:
        settings = n_iter, tol, lambda_emb, lambda_out, alpha, calculate_ranks, output_similarity
        self.encoder, self._inner = encoder, HRRASA(*settings)
