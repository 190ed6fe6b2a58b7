"""`Fit`: the one result of every model and method."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from html import escape
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowdjax import metrics
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import check_whole
from crowdjax.core.posterior import CONVERGED, IntervalKind
from crowdjax.core.problem import Problem
from crowdjax.core.solution import Result
from crowdjax.errors import DataError, ModelError, count, notice
from crowdjax.io.keyed import Keyed
from crowdjax.io.tables import Source
from crowdjax.kinds.structured import writing
from crowdjax.kinds.structured.base import Structured
from crowdjax.results import diagnosis, files, items, prediction, scoring, storage, tables
from crowdjax.results.estimates.error import ExpectedError, expected_error
from crowdjax.results.estimates.table import Holds, Question, told
from crowdjax.wording import brief, number, printable

if TYPE_CHECKING:
    import xarray as xr

# What a fit shows of itself: as many rows as pandas' `head`, in cells that suit a terminal's width.
_ROWS, _LONGEST = 5, 24
_COLUMNS = "consensus", "score", "level", "sd", "lower", "upper", "rank", "confidence", "n_labels"
_MORE = "See .{}s and .workers, or cj.write_report(fit, 'report.html')."


class Fit:
    """A consensus, its uncertainty, and what was learned about the workers.

    `crowdjax.fit` and `crowdjax.load` make one. Tables are worked out when first asked for, and
    may be edited: nothing else reads them.

    Attributes:
        contents: all that it is made from, for code that extends the package.
    """

    def __init__(
        self,
        contents: storage.Contents,
        refit: "Callable[..., Fit] | None" = None,
        solve: Callable[[storage.Contents, Problem], Result] | None = None,
    ) -> None:
        self.contents, self._refit, self._solve = contents, refit, solve

    @property
    def model(self) -> str:
        """The model's name; never `auto`, but what it chose."""
        return self.contents.name

    @property
    def method(self) -> str:
        """The algorithm's name; never `auto`, but what it chose."""
        return self.contents.method

    @property
    def notes(self) -> tuple[str, ...]:
        """In sentences: what `auto` chose, what gold and groups did, and what intervals mean."""
        return self.contents.notes

    @property
    def data(self) -> Annotations:
        """The labels that were fitted."""
        return self.contents.problem.own

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """By task, and attribute if there are several.

        Numbers have `consensus`, `sd`, `lower` and `upper` (a 90% interval) in the user's units,
        and ordinal labels also `level`. Classes have `consensus` and `confidence`, as do tags,
        whose consensus is a list, and spans, boxes, text and masks. Then come `n_labels` and the
        model's own task sites.
        """
        return self.contents.result.tasks.copy()

    @cached_property
    def items(self) -> pd.DataFrame:
        """For comparisons and rankings: by item, from the best down.

        `score`, `sd`, `lower` and `upper` (a 90% interval); `rank`, `rank_lower` and `rank_upper`,
        where 1 is the best; and `n_labels`. Items that never meet are ranked apart, by `group`.
        """
        return items.items_table(self.contents.result)

    @cached_property
    def details(self) -> pd.DataFrame:
        """For structured labels: by task, each span, box or word with its `probability`.

        Spans and boxes include candidates that were not `kept`, and a box has an sd for each edge.
        Words that are unsure are `doubtful`. For masks, `probability` is an array by pixel. Under
        the model `distance`, each answer has a row with its `error`.
        """
        return writing.details(self.contents.result)

    @cached_property
    def workers(self) -> pd.DataFrame:
        """By worker: `n_labels`, `competence` in bits, and the model's own standardised sites."""
        return self.contents.workers.copy()

    @cached_property
    def probabilities(self) -> pd.DataFrame | None:
        """Task by class or by tag, or None if the truth is a number."""
        if self.contents.parts[0].probabilities is None or (classes := self.data.classes) is None:
            return None
        chances = self.contents.result.probabilities.copy()
        return pd.DataFrame(chances, self.data.tasks, classes.rename("class"))

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """For several attributes: each truth's covariance in the user's units; `.loc[task]`.

        It is diagonal where attributes were fitted one by one, or by `map`.
        """
        return tables.covariance_table(self.contents.result)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """For classes: P(label | truth), by worker and truth; `fit.confusion.loc[worker]`."""
        return self.contents.confusion.copy()

    @cached_property
    def prevalence(self) -> pd.DataFrame:
        """For classes: each one's `prevalence`, with a 90% interval from `lower` to `upper`.

        These are the figures of `estimate`, so any gold is taken to be a random sample.
        """
        question = self._ask(shares=True)
        table = question.estimate().droplevel("group").rename(columns={"estimate": "prevalence"})
        for doubt in question.doubts:
            notice(doubt)
        return table[["prevalence", "lower", "upper"]]

    @cached_property
    def expected_error(self) -> ExpectedError:
        """The share of wrong tasks, or the mean absolute error, to expect where there is no gold.

        Its `sentence` says what it rests on. With gold, the model is fitted two to five more
        times, each without a part of it.
        """
        return expected_error(self.contents.result, self._again)

    @cached_property
    def sites(self) -> "xr.Dataset":
        """Every site's mode or posterior mean, on the standardised scale."""
        from crowdjax.results import export

        return export.site_values(self.contents)

    @property
    def task_scores(self) -> pd.Series:
        """Kara's S_S: the precision of each numeric truth on the standardised scale."""
        units, tasks = self.contents.problem.units, self.contents.result.tasks
        if units is None or "intervals" not in self.contents.result.kind.shows:
            raise DataError(f"Task scores are for models of numbers, and {self.model} is not one.")
        at = units.standardise(tasks["consensus"].to_numpy().reshape(-1, units.step.size))
        step = np.broadcast_to(units.slope(at), at.shape).ravel()
        return ((step / tasks["sd"]) ** 2).rename("task_score")

    @property
    def interval_kind(self) -> IntervalKind:
        """`posterior`; `conditional` on the workers' values, and too narrow; `standard error`."""
        return self.contents.parts[0].posterior.interval_kind

    @property
    def stop_reason(self) -> str:
        """`converged`, `max_iterations`, `not_finite`, `collapsed`, `stalled` or `poor_mixing`."""
        reasons = (part.posterior.run.stop_reason for part in self.contents.parts)
        return next((reason for reason in reasons if reason != CONVERGED), CONVERGED)

    @property
    def converged(self) -> bool:
        """Whether `stop_reason` is `converged`."""
        return self.stop_reason == CONVERGED

    @property
    def trace(self) -> np.ndarray:
        """The objective after each iteration: a log density, or a bound for `vb` and `svi`."""
        traces = [part.posterior.run.trace for part in self.contents.parts]
        longest = max(map(len, traces))
        return np.sum([np.pad(t, (0, longest - len(t)), "edge") for t in traces], axis=0)

    @property
    def n_iterations(self) -> int:
        """The length of `trace`."""
        return len(self.trace)

    def beats(self, a: Any, b: Any) -> Any:
        """The probability that a typical worker prefers item `a` to item `b`, ties aside.

        It allows for the uncertainty of the scores, and takes sides and covariates to be even.

        Args:
            a, b: two items; or either or both may be a list.

        Returns:
            A probability, or an array with one for each pair.
        """
        return items.beats(self.contents, a, b)

    def outranks(self, a: Any, b: Any) -> Any:
        """The probability that item `a` has a higher true score than item `b`.

        Args:
            a, b: as for `beats`.

        Returns:
            A probability, or an array with one for each pair.
        """
        return items.outranks(self.contents, a, b)

    def quantise(self, levels: ArrayLike) -> pd.Series:
        """A numeric consensus, moved to the nearest of `levels`.

        Args:
            levels: the numbers to choose from.

        Returns:
            The level of each row of `tasks`.
        """
        consensus = self._numeric_consensus()
        return pd.Series(metrics.quantise(consensus, levels), consensus.index, name="level")

    def binarise(self, threshold: float) -> pd.Series:
        """Whether a numeric consensus is above `threshold`.

        Args:
            threshold: in the labels' units.

        Returns:
            A boolean for each row of `tasks`.
        """
        return self._numeric_consensus() > threshold

    def score(
        self, truth: Keyed, *, threshold: float | None = None, positive: Any = None
    ) -> pd.Series:
        """Measure the consensus against known truths, leaving gold tasks out.

        Args:
            truth: a Series or dict by task, or a DataFrame or file with a `task` column.
            threshold: for numbers, also score whether consensus and truth are above this.
            positive: the class for sensitivity, specificity and AUC; of two, the second by default.

        Returns:
            The figures by name: `n_tasks`; for numbers `mae`, `rmse` and `coverage`; for classes
            `accuracy`, `mcc`, `log_loss` and others; for tags `micro_f1` and others; for items
            `spearman` and `pair_accuracy`; for spans and boxes `f1`; for text `wer`; and for masks
            `iou`.
        """
        return scoring.score(self.contents.result, truth, threshold, positive)

    def estimate(
        self,
        by: Keyed | None = None,
        *,
        level: float = 0.9,
        quantile: float | None = None,
        shares: bool = False,
        holds: Holds = "on average",
        generalise: bool = False,
        gold: Keyed | None = None,
        weights: Keyed | None = None,
    ) -> pd.DataFrame:
        """Each group's mean truth, or its share of each class, with an interval.

        With gold that was drawn at random, the interval holds however wrong the crowd or the
        model is. Without gold it describes the crowd's opinion. A notice says which, as does the
        table's `attrs["notes"]`. The first call fits the model again, without its gold.

        Args:
            by: each task's group: a Series, dict or file by task, or the name of a covariate.
            level: the probability that an interval holds the truth.
            quantile: for numbers or levels, this quantile in place of the mean; 0.5 is the median.
            shares: for ordinal labels, each level's share in place of the mean.
            holds: `on average` over the groups, which then share strength; or for `each` group by
                itself, which is wider.
            generalise: whether the intervals are for new tasks like these, and not for these alone.
            gold: a random sample of truths, in place of the fit's own gold.
            weights: for each gold task, 1 / its chance of being drawn. By default all of a group's
                tasks had the same chance.

        Returns:
            `estimate`, `lower`, `upper`, `n_tasks` and `n_gold`. There is a row for each group,
            or one for `all`, and within it for each class or attribute.
        """
        asked = by, level, quantile, shares, holds, generalise, gold, weights
        return told(self._ask(*asked).estimate())

    def contrast(self, by: Keyed, a: Any, b: Any, **options: Any) -> pd.DataFrame:
        """Group `a` minus group `b`, with an interval.

        Args:
            by: each task's group, as for `estimate`.
            a, b: two of the groups.
            options: any of `estimate`'s keywords.

        Returns:
            The columns of `estimate`, in one row, or in one for each class or attribute. The
            counts are of both groups together.
        """
        return told(self._ask(by, **options).contrast(a, b))

    def predict(self, features: Keyed) -> pd.DataFrame:
        """The truth of new tasks from their features alone, laid out like `tasks`.

        For classes there is also a column `probability[class]` for each.

        Args:
            features: a DataFrame or file by task, with the columns that were fitted.

        Returns:
            A row for each new task, and attribute if there are several.
        """
        with jax.enable_x64(True):
            return prediction.predict(self.contents, features)

    def update(
        self, more_labels: Annotations | Source, *, gold: Keyed | None = None, **options: Any
    ) -> "Fit":
        """Fit these labels together with this fit's own, starting from where it ended.

        The result is that of a fresh fit of them all, with the same model, method, gold and
        options. If `auto` chose the model, it chooses again. This fit stays as it is.

        Args:
            more_labels: what `read` returned, or a path or DataFrame, which is read as the first
                labels were. A task or worker id that both have means the same one.
            gold: further known truths.
            options: any of `fit`'s keywords from `seed` on, in place of those given to it.

        Returns:
            A new fit, whose tables have this one's rows first.
        """
        if self._refit is None:
            raise ModelError("Only a fit from cj.fit or cj.load can be updated.")
        return self._refit(self.contents, more_labels, gold, options)

    def diagnostics(self) -> diagnosis.Diagnostics:
        """R-hat, effective sample size and divergences, and any problem in words.

        Returns:
            The figures and the problems.
        """
        return diagnosis.diagnose(self.contents.parts)

    def to_arviz(
        self,
        *,
        log_likelihood: bool | None = None,
        posterior_predictive: bool | None = None,
        prior_predictive: bool | None = None,
        draws: int | None = None,
        seed: int = 0,
    ) -> Any:
        """The fit for ArviZ: an `InferenceData` on its 0.x line, and a `DataTree` from 1.0 on.

        Args:
            log_likelihood, posterior_predictive, prior_predictive: whether to compute that group.
                By default each is computed only if draws times labels is at most 10 million. With
                the last comes the group `prior`; both need priors that can be drawn from.
            draws: about how many in all. By default every stored draw, or 1,000 new ones.
            seed: for every random choice.

        Returns:
            The groups `posterior`, `observed_data` and `constant_data`, a sampler's `sample_stats`,
            and those asked for. Truths and labels are in the user's units.
        """
        from crowdjax.results import export

        if draws is not None:
            check_whole("draws", draws, 1)
        wanted = {"log_likelihood": log_likelihood, "posterior_predictive": posterior_predictive}
        wanted["prior_predictive"] = prior_predictive
        with jax.enable_x64(True):
            return export.to_arviz(self.contents, wanted, draws, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the labels, tables and draws to one file, atomically. It holds no code.

        Args:
            path: the file, which `crowdjax.load` opens.
        """
        files.replace_files({path: partial(storage.write, self.contents)})

    def to_jsonl(self, path: str | os.PathLike[str]) -> None:
        """Write the consensus of structured labels as JSON Lines, with a record for each task.

        Args:
            path: the file. A mask is written in COCO's run-length encoding.
        """
        files.replace_files({path: writing.as_lines(self.contents.result)})

    def to_coco(self, path: str | os.PathLike[str]) -> None:
        """Write the consensus of boxes as a COCO file, with each box's probability as its `score`.

        Args:
            path: the file. Each task's id is its image's `file_name`.
        """
        files.replace_files({path: writing.as_coco(self.contents.result)})

    def __repr__(self) -> str:
        headline, table, sentences = self._summary()
        lines = [f"<Fit: {headline}>", *table.to_string(index=False).splitlines(), *sentences]
        return "\n  ".join(lines)

    def _repr_html_(self) -> str:
        """A notebook typesets what stands between dollar signs, except in these classes."""
        headline, table, sentences = self._summary()
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>Fit:</strong> {escape(headline)}</p>{table.to_html(index=False, border=0)}"
            f"{''.join(f'<p>{escape(sentence)}</p>' for sentence in sentences)}</div>"
        ).replace("$", "<span>$</span>")

    def _summary(self) -> tuple[str, pd.DataFrame, list[str]]:
        """A headline, the first tasks as text, and the sentences to follow them."""
        data, result = self.data, self.contents.result
        headline = (
            f"{printable(self.model)} by {self.method}; {count(data.n_labels, 'label')}, "
            f"{count(data.n_tasks, data.noun)}, {count(data.n_workers, 'worker')}; "
            f"{'converged' if self.converged else f'NOT converged ({self.stop_reason})'}"
        )
        ranked = "ranks" in result.kind.shows
        head = (items.items_table(result) if ranked else result.tasks).head(_ROWS).filter(_COLUMNS)
        if isinstance(kind := result.kind, Structured):
            head = head.assign(consensus=head["consensus"].map(kind.summary))
        spelled = ["level", *["consensus"] * ("classes" in result.kind.shows)]
        table = head.reset_index().map(brief, longest=_LONGEST)
        for name in head.select_dtypes(float).columns.difference(spelled):
            table[name] = [number(value, 4) for value in head[name]]
        hidden, more = len(result.tasks) - _ROWS, _MORE.format("item" if ranked else "task")
        footer = f"... and {count(hidden, 'more row')}. {more}" if hidden > 0 else more
        return headline, table, [*map(printable, self.notes), footer]

    def _ask(self, *arguments: Any, **options: Any) -> Question:
        return Question(self.contents.result, lambda: self._blind, *arguments, **options)

    @cached_property
    def _blind(self) -> Result:
        return self._again(replace(self.contents.problem, gold=None))

    def _again(self, problem: Problem) -> Result:
        if self._solve is None:
            raise ModelError("Only a fit from cj.fit or cj.load can be fitted without its gold.")
        return self._solve(self.contents, problem)

    def _numeric_consensus(self) -> pd.Series:
        if "intervals" not in self.contents.result.kind.shows:
            raise DataError("This consensus is already a class, or is no number; see fit.tasks.")
        return self.contents.result.tasks["consensus"]
