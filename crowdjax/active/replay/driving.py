"""The host's part in a replay: it starts the runs, and does what compiled steps cannot."""

import math
from dataclasses import dataclass
from operator import itemgetter

import jax
import numpy as np

from crowdjax.active import beliefs
from crowdjax.active.policies.market import Tally
from crowdjax.active.replay.buying import Buy, Record, RunState
from crowdjax.core.annotations import Annotations
from crowdjax.core.options import Options
from crowdjax.core.protocols.score import Sizes
from crowdjax.engines.runtime.loop import iterate, repeat, to_host
from crowdjax.models.warm import counts

# By default a run refreshes its belief at most this often: enough for a smooth curve. A whole refit
# costs far more than a warm start's sweeps, so there are fewer of those.
_REFRESHES, _REFITS = 1000, 20


def is_known(gold: np.ndarray) -> np.ndarray:
    """By task, whether it has gold."""
    return np.asarray(~np.isnan(gold).reshape(len(gold), -1).all(axis=1))


@dataclass(frozen=True)
class Replayer:
    """Runs one policy against one record. `gold` is as `Problem` has it."""

    bound: beliefs.Bound
    data: Annotations
    record: Record
    options: Options
    gold: np.ndarray | None

    def run(self, starts: list[np.ndarray], money: float, batch: int | None) -> list[RunState]:
        """Take every run to its end.

        Args:
            starts: for each run, the pairs that it starts from.
            money: what each may spend.
            batch: labels bought between refits, or None for the default.

        Returns:
            The last state of each.
        """
        policy, algorithm = self.bound.before_labels(self.data.kind)
        data, warm = self.data, self.bound.algorithm is not None
        usual = data.n_labels / _REFRESHES if warm else self.record.most / _REFITS
        step, model = Buy(policy, batch or math.ceil(usual) or 1, algorithm), algorithm.model
        slots = max(min(len(starts[0]) + self.record.most, data.n_labels), 1)
        sizes = Sizes(data.n_tasks, data.n_workers, slots, beliefs.width(model, data))
        belief, truth, runs = algorithm.prior_belief(sizes), self.record.truth, []
        consensus = belief.consensus if truth.ndim == 1 else np.zeros(truth.shape)
        units = np.zeros(sizes.width), np.ones(sizes.width)
        tests = None if self.gold is None else is_known(self.gold) - 1
        for index, rows in enumerate(starts):
            by_task = counts(data.task[rows], data.n_tasks)
            by_worker = counts(data.worker[rows], data.n_workers)
            unbought, errors = counts(rows, data.n_labels) == 0, np.full(slots + 1, np.nan)
            loads = by_task, 0 * by_task, by_worker, 0 * by_worker
            tally = Tally._make([unbought, *loads, money, tests])
            bought = np.pad(rows, (0, slots - len(rows))), len(rows), len(rows), by_worker > 0
            seed = np.random.SeedSequence([self.options.seed, index]).generate_state(1, np.uint64)
            runs.append(RunState(belief, consensus, tally, *bought, errors, *units, seed[0], -1))
        # A refit's belief holds its own program, so runs that refit cannot share a step.
        groups = [runs] if warm else [[run] for run in runs]
        return [last for group in groups for last in self._finished(step, group)]

    def _finished(self, step: Buy, runs: list[RunState]) -> list[RunState]:
        """Take single steps for as long as the host has work between them, and then the rest."""
        data, record, turn, warm = self.data, self.record, 0, self.bound.algorithm is not None
        on_a_line = data.classes is not None or "threshold" in data.label_kind.options
        while any(run.reason < 0 for run in runs):
            runs = [self._standardised(step, run) for run in runs]
            if not warm and runs[0].n:
                step, runs = Buy(self.bound.policy, step.batch, None), [self._refitted(runs[0])]
            state = jax.tree.map(lambda *leaves: np.stack(leaves), *runs), turn
            unsettled = any(run.n < beliefs.LABELS_FOR_UNITS and run.reason < 0 for run in runs)
            if warm and on_a_line and (beliefs.has_scale(data) or not unsettled):
                state, _ = iterate(step, record, state, self.options, cap=1 << 62, tolerance=0.5)
            else:
                state, _ = repeat(step, record, state, 1, None)
            (stacked, turn), before = to_host(state), runs
            runs = [jax.tree.map(itemgetter(index), stacked) for index in range(len(runs))]
            for old, run in zip(before, runs, strict=True) if not on_a_line else ():
                np.asarray(run.errors)[old.n] = self._distance(np.ravel(run.consensus))
        return runs

    def _standardised(self, step: Buy, run: RunState) -> RunState:
        """Without a scale, units come from the first labels bought, just as in a campaign."""
        if step.algorithm is None:
            return run
        n, model = min(run.n, max(beliefs.LABELS_FOR_UNITS, run.n_start)), step.algorithm.model
        first = self.data.take(np.asarray(run.bought[:n]))
        units = beliefs.units(first, model.kind, model.observed_range) or run
        return run._replace(centre=0 * run.centre + units.centre, step=0 * run.step + units.step)

    def _refitted(self, run: RunState) -> RunState:
        data, seed = self.data.take(np.asarray(run.bought[: run.n])), self.options.seed
        fit = beliefs.refit((data, self.gold), self.bound.model, seed, None)
        sizes = Sizes(data.n_tasks, data.n_workers, 0, 0)
        belief = beliefs.of_fit(self.bound.policy.score, fit, sizes, seed)
        if self.record.truth.ndim == 1:
            return run._replace(belief=belief, consensus=belief.consensus)
        numbers = np.column_stack([own.consensus for own in fit.contents.parts])
        return run._replace(belief=belief, consensus=numbers)

    def _distance(self, consensus: np.ndarray) -> float:
        """The error by the kind's own measure, where labels are neither classes nor on a line."""
        kind, truth = self.data.label_kind, np.ravel(self.record.truth)
        both = (kind.decode(self.data, values[~np.isnan(truth)]) for values in (truth, consensus))
        return float(np.mean(kind.distance(*both)))
