"""What an experiment is given."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments.page import Page
from experiments.sets import EMOTIONS, AbsentError, Crowd, Sets

T = TypeVar("T")


@dataclass(frozen=True)
class Lab:
    """The data, the page to write on, the seed, and whether to be quick."""

    sets: Sets
    page: Page
    seed: int = 0
    quick: bool = False

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def randoms(self, full: int, quick: int = 2) -> list[np.random.Generator]:
        """One for each repeat."""
        return np.random.default_rng(self.seed).spawn(self.pick(full, quick))

    def present(self, load: Callable[[str], T], names: Iterable[str]) -> dict[str, T]:
        """What `load` makes of each set that is to hand. The page tells of the others."""
        found = {}
        for name in names:
            try:
                found[name] = load(name)
            except AbsentError as absent:
                self.page.note(str(absent))
        return found

    def fit(self, data: cj.Annotations, model: Any = "auto", **options: Any) -> cj.Fit:
        """Seeded. A fit that strays or does not converge is used as it is, and the page says so."""
        with warnings.catch_warnings(record=True) as caught:
            fit = cj.fit(data, model, seed=self.seed, **options)
        for warning in caught:
            if warning.category is cj.ConsensusWarning:
                self.page.note(f"On `{data!r}`, {str(warning.message).partition('. ')[0]}.")
            elif warning.category is not cj.ConvergenceWarning:
                warnings.warn(warning.message, stacklevel=2)
        if not fit.converged:
            self.page.note(f"Not converged ({fit.stop_reason}): {fit.model} on `{data!r}`.")
        return fit

    def emotions(self) -> list[Crowd]:
        names = (f"snow-{emotion}" for emotion in self.pick(EMOTIONS, EMOTIONS[:1]))
        return list(self.present(self.sets.numbers, names).values())


def rows(by_name: dict[Any, Any], *names: str) -> pd.DataFrame:
    """A table from a dict or Series for each row. `names` are those of the keys' parts."""
    table = pd.DataFrame([dict(row) for row in by_name.values()], pd.Index(list(by_name)))
    return table.rename_axis(list(names)) if names and len(table) else table


def with_mean(table: pd.DataFrame) -> pd.DataFrame:
    if len(table) < 2:
        return table
    return pd.concat([table, table.mean(skipna=False).to_frame("mean").T]).rename_axis(
        table.index.name
    )
