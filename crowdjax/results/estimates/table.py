"""`Fit.estimate` and `Fit.contrast`: a question, checked, and its table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Protocol, get_args

import numpy as np
import pandas as pd

from crowdjax.core.solution import Result
from crowdjax.errors import DataError, count, listing, notice, quote
from crowdjax.io import cells
from crowdjax.io.keyed import Keyed
from crowdjax.kinds.truths import read_truths
from crowdjax.results.estimates import design, opinion, outcomes
from crowdjax.results.estimates.design import Design
from crowdjax.results.estimates.intervals import Intervals
from crowdjax.results.estimates.means import FEWEST_SHARING, Means, Terms
from crowdjax.results.estimates.quantiles import Quantiles
from crowdjax.results.tables import of_classes

Holds = Literal["on average", "each"]

_OPINION = (
    "Without gold, these intervals describe the crowd's opinion, and not the truth. A bias that "
    "the crowd shares cannot be seen. Give gold for some tasks, drawn at random."
)
_NOT_RANDOM = (
    "The gold tasks differ from the others in what the crowd makes of them, by more than chance "
    "allows. The intervals hold only if gold was drawn at random. Give its sampling weights, or "
    "estimate from a random sample."
)


class Answer(Protocol):
    """One statistic of every group."""

    def by_group(self) -> Intervals: ...

    def contrast(self, a: int, b: int) -> Intervals: ...


@dataclass(frozen=True, eq=False)
class Question:
    """What `Fit.estimate` was asked, of which fit.

    `blind` gives that fit without its gold, and `encoded` is `gold` that has been read already.
    """

    result: Result
    blind: Callable[[], Result]
    by: Keyed | None = None
    level: float = 0.9
    quantile: float | None = None
    shares: bool = False
    holds: Holds = "on average"
    generalise: bool = False
    gold: Keyed | None = None
    weights: Keyed | None = None
    encoded: np.ndarray | None = None

    def __post_init__(self) -> None:
        check_share("level", self.level)
        if self.holds not in get_args(Holds):
            raise DataError(f"holds must be one of {listing(get_args(Holds))}, not {self.holds!r}.")
        if not {"intervals", "classes"} & {*self.result.kind.shows}:
            raise self.result.kind.cannot("means or shares")
        if self.quantile is not None:
            check_share("quantile", self.quantile)
            if self.of_classes:
                raise DataError("A quantile is for numbers or levels, and not for class shares.")
        if self.of_classes:
            of_classes(self.result)

    @property
    def of_classes(self) -> bool:
        return self.shares or "classes" in self.result.kind.shows

    @property
    def terms(self) -> Terms:
        return Terms(self.level, self.holds == "each", self.generalise)

    @cached_property
    def groups(self) -> tuple[np.ndarray, pd.Index]:
        return design.read_groups(self.by, self.result.data)

    @cached_property
    def truths(self) -> np.ndarray:
        """The random sample of gold: task by attribute, NaN where unknown."""
        problem, data = self.result.problem, self.result.data
        values = np.full(problem.is_gold.shape, np.nan) if problem.gold is None else problem.gold
        if self.encoded is not None:
            values = self.encoded
        elif self.gold is not None:
            wider, values = read_truths(self.gold, data, "gold")
            if (wider.kind, wider.n_classes) != (data.kind, data.n_classes):
                raise DataError(
                    "This gold has values that the fit has no class for. Give it to cj.fit."
                )
        return np.asarray(values[: data.n_tasks].reshape(data.n_tasks, -1))

    @cached_property
    def designs(self) -> list[Design]:
        """One for each attribute."""
        (group, names), known = self.groups, ~np.isnan(self.truths).all(axis=1)
        weights = design.read_weights(self.weights, self.result.data, known)
        return [design.sampled(group, len(names), column, weights) for column in self.truths.T]

    @cached_property
    def crowd(self) -> Result:
        """A fit that has not seen the sample."""
        seen = self.result.is_gold.reshape(self.truths.shape) & ~np.isnan(self.truths)
        return self.blind() if seen.any() else self.result

    def answers(self) -> Iterator[tuple[Design, Answer]]:
        """For each class, or else each attribute."""
        result, terms = self.result, self.terms
        if self.of_classes:
            (own,), gold = self.designs, self.truths[self.designs[0].known, 0]
            if not len(gold):
                yield from ((own, answer) for answer in opinion.shares(result, own, terms))
                return
            for outcome in outcomes.of_each_class(self.crowd, gold):
                yield own, Means(outcome, own, terms)
            return
        for i, own in enumerate(self.designs):
            if not len(own.known):
                yield own, opinion.numbers(result, i, own, terms, self.quantile)
                continue
            single = self.crowd.kind.singles(self.crowd)[i]
            means = Means(outcomes.of_numbers(single, self.truths[own.known, i]), own, terms)
            levels = single.problem.levels
            yield own, means if self.quantile is None else Quantiles(means, self.quantile, levels)

    def estimate(self) -> pd.DataFrame:
        return self._table(self.groups[1], self._found(lambda answer: answer.by_group()), None)

    def contrast(self, a: Any, b: Any) -> pd.DataFrame:
        pair, names = self.pair(a, b), self.groups[1]
        found = self._found(lambda answer: answer.contrast(*pair)[:, None])
        if self.of_classes:  # so that it is the difference of the estimates, which sum to 1
            shares = _summing_to_one(self._found(lambda answer: answer.by_group()))[0]
            found = _holding(found, shares[pair[:1]] - shares[pair[1:]])
        return self._table(pd.Index([" - ".join(map(str, names[pair]))], name="group"), found, pair)

    def pair(self, a: Any, b: Any) -> list[int]:
        """The positions of two groups."""
        names = self.groups[1]
        pair = cells.positions_in(names, [a, b], cells.name_key).tolist()
        if min(pair) < 0:
            absent = quote(a if pair[0] < 0 else b)
            raise DataError(f"There is no group {absent}; the groups are {listing(names, 20)}.")
        if pair[0] == pair[1]:
            raise DataError(f"A contrast needs two different groups, not {quote(a)} twice.")
        return list(pair)

    def _found(self, ask: Callable[[Answer], Intervals]) -> Intervals:
        """The three figures, by group and by class or attribute."""
        return np.stack([ask(answer) for _, answer in self.answers()], axis=-1)

    def _table(self, names: pd.Index, found: Intervals, pair: list[int] | None) -> pd.DataFrame:
        data, index = self.result.data, names
        if self.of_classes:
            found = found if pair else _summing_to_one(found)
            index = pd.MultiIndex.from_product([names, of_classes(self.result)[1].rename("class")])
        elif data.attributes:
            index = pd.MultiIndex.from_product([names, pd.Index(data.attributes, name="attribute")])
        columns = dict(zip(("estimate", "lower", "upper"), found.reshape(3, -1), strict=True))
        for name in ("n_tasks", "n_gold"):
            counts = np.column_stack([getattr(own, name) for own in self.designs])
            counts = counts if pair is None else counts[pair].sum(axis=0)
            columns[name] = np.broadcast_to(counts, found.shape[1:]).ravel()
        table = pd.DataFrame(columns, index)
        table.attrs = {"level": self.level, "notes": (*self._notes(), *self.doubts)}
        return table

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """What may make the intervals wrong."""
        if not any(len(own.known) for own in self.designs):
            return ()
        tasks = self.crowd.tasks
        traits = [tasks[name] for name in ("confidence", "sd") if name in tasks]
        if self.of_classes:
            chances = self.crowd.probabilities
            traits += list(chances[:, np.argsort(-chances.sum(axis=0))[:10]].T)
        else:
            traits.append(tasks["consensus"])
        by_attribute = np.array(traits, float).reshape(len(traits), *self.truths.shape)
        random = (own.looks_random(by_attribute[..., i]) for i, own in enumerate(self.designs))
        return () if all(random) else (_NOT_RANDOM,)

    def _notes(self) -> Iterator[str]:
        with_gold = [own for own in self.designs if len(own.known)]
        if not with_gold:
            yield _OPINION
            return
        own, what = with_gold[0], "tasks like these" if self.generalise else "these tasks"
        basis = (
            f"The {100 * self.level:g}% intervals are for {what}. They rest on "
            f"{count(len(own.known), 'gold task')} drawn at random, and hold"
        )
        if self.terms.shares(own):
            yield (
                f"{basis} on average over the groups, which share strength. For intervals that "
                "hold for each group by itself, set holds (--holds) to 'each'."
            )
        else:
            why = f", as fewer than {FEWEST_SHARING} have gold" * (self.holds != "each")
            whose = (
                f"for each group by itself{why}" if own.n_groups > 1 else "however the crowd errs"
            )
            yield f"{basis} {whose}."
        if len(bare := self.groups[1][own.n_gold == 0]):
            how = "is all that is possible" if self.terms.each else "assumes it is like the others"
            yield f"There is no gold in {listing(bare)}. The interval of such a group {how}."
        pairs = zip(self.result.data.attributes or (), self.designs, strict=False)
        if lacking := [name for name, design in pairs if not len(design.known)]:
            yield f"There is no gold for {listing(lacking)}, so that is the crowd's opinion."


def told(table: pd.DataFrame) -> pd.DataFrame:
    """The table, once the user has been told what its intervals mean."""
    for note in table.attrs["notes"]:
        notice(note)
    return table


def check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise DataError(f"{name} must be between 0 and 1, such as 0.9, not {value!r}.")


def _summing_to_one(found: Intervals) -> Intervals:
    """Each class is estimated by itself. What they miss 1 by is shared out by their variances."""
    room = (found[2] - found[1]) ** 2 * (found[0] + 1e-12)
    part = room / room.sum(axis=-1, keepdims=True).clip(1e-300)
    shares = (found[0] + part * (1 - found[0].sum(axis=-1, keepdims=True))).clip(0)
    return _holding(found, shares / shares.sum(axis=-1, keepdims=True))


def _holding(found: Intervals, estimate: np.ndarray) -> Intervals:
    return np.stack([estimate, np.minimum(found[1], estimate), np.maximum(found[2], estimate)])
