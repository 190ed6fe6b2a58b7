"""What further labels would do to a campaign's belief, by simulating typical ones."""

from dataclasses import dataclass

import jax
import numpy as np
from scipy.special import entr, softmax

from crowdjax.active.campaign.state import CampaignState
from crowdjax.active.costs import pair_keys
from crowdjax.active.policies.named import Policy
from crowdjax.core.posterior import draw_categories
from crowdjax.core.protocols.score import Belief, Score

_SAMPLE = 2000  # tasks that are simulated. With fewer, each is simulated several times.
_MOST_LABELS = 30  # for a task, where nothing else limits them
_STEP = 0.1  # of the tasks get a label at a time


@jax.jit(static_argnums=0)
def _precisions(score: Score, belief: Belief, tasks: jax.Array) -> jax.Array:
    """As they are, and with one more label."""
    each = jax.vmap(jax.vmap(score.quality, (None, 0, None)), (None, None, 0))
    return each(belief, tasks, jax.numpy.arange(2.0))


@dataclass
class Tasks:
    """The open tasks without gold, or a sample of them, as arrays by task.

    Attributes:
        known: probabilities by class, or else precisions.
        gain: what a typical label adds: one log odds for all, or each one's precision.
        load: the labels that each has.
        room: how many more it can get.
        scale: how many of the campaign's tasks each stands for.
    """

    known: np.ndarray
    gain: np.ndarray
    load: np.ndarray
    room: np.ndarray
    scale: float = 1.0

    @property
    def errors(self) -> np.ndarray:
        """The chance that a class is wrong; or a number's sd, in the belief's own unit."""
        if self.known.ndim == 2:
            return np.asarray(1 - self.known.max(axis=1))
        return np.asarray(self.known.clip(0.1) ** -0.5)  # a vague prior would swamp the mean

    def settled(self, policy: Policy) -> np.ndarray:
        """By the policy's stopping rule."""
        stop, discrete = policy.stop, self.known.ndim == 2
        quality = -entr(self.known).sum(axis=1) / np.log(2) if discrete else self.known
        sure = quality >= ((stop.delta if discrete else stop.tau) or np.inf)
        return np.asarray(
            (sure & (self.load >= stop.min_labels)) | (self.load >= (stop.max_labels or np.inf))
        )

    def sample(self, random: np.random.Generator) -> "Tasks":
        rows = np.resize(random.permutation(len(self.load)), _SAMPLE)
        gain = self.gain[rows] if self.gain.ndim else self.gain
        return Tasks(
            self.known[rows], gain, self.load[rows], self.room[rows], len(self.load) / _SAMPLE
        )

    def label(self, rows: np.ndarray, random: np.random.Generator) -> None:
        """Give each of these tasks a label, drawn as the belief expects."""
        self.load[rows] += 1
        self.room[rows] -= 1
        if self.known.ndim == 1:
            self.known[rows] += self.gain[rows]
            return
        channel = softmax(self.gain * np.eye(self.known.shape[1]), axis=1)
        joint = (
            self.known[rows] * channel[draw_categories(random, 1, self.known[rows] @ channel)[0]]
        )
        self.known[rows] = joint / joint.sum(axis=1, keepdims=True)


@jax.enable_x64(True)
def open_tasks(policy: Policy, belief: Belief, state: CampaignState) -> Tasks:
    """All of them."""
    rows, n = np.flatnonzero(state.tasks.active & ~state.is_gold), len(state.tasks)
    load = np.bincount(state.labels["task"][state.counted], minlength=n)
    room = np.minimum(_pairs_left(state), (policy.stop.max_labels or _MOST_LABELS) - load).clip(0)
    if belief.discrete:
        known, gain = np.asarray(belief.consensus)[rows], np.asarray(belief.shared["typical"])
    else:
        every = np.arange(len(belief.consensus))
        now, later = np.asarray(_precisions(policy.score, belief._replace(labels={}), every))
        known, gain = now[rows], (later - now)[rows]
    return Tasks(known, gain, load[rows], room[rows])


def _pairs_left(state: CampaignState) -> np.ndarray:
    """By task, how many workers can still be asked."""
    n, askable = len(state.tasks), state.askable
    if not state.settings["chooses"]:
        return np.full(n, _MOST_LABELS)
    used = np.append(pair_keys(state.labels["task"], state.labels["worker"]), state.closed)
    keys = np.setdiff1d(state.offered, used) if state.settings["restricted"] else np.unique(used)
    task, worker = np.divmod(keys, 1 << 32)
    counts = np.bincount(
        task[np.append(askable, False)[worker.clip(max=len(askable))]], minlength=n
    )
    return counts if state.settings["restricted"] else askable.sum() - counts


def to_settle(tasks: Tasks, policy: Policy) -> float:
    """The labels that the stopping rule will take."""
    own, bought = tasks.sample(random := np.random.default_rng(0)), 0
    while len(rows := np.flatnonzero(~own.settled(policy) & (own.room > 0))):
        own.label(rows, random)
        bought += len(rows)
    return bought * own.scale


def curve(tasks: Tasks) -> tuple[np.ndarray, np.ndarray]:
    """Further labels, each bought where it helps most; and the share of the error that is left."""
    own, labels = tasks.sample(random := np.random.default_rng(0)), [0.0]
    errors = [own.errors.mean()]
    while len(rows := np.flatnonzero(own.room > 0)) and errors[-1] > errors[0] / 100:
        worth = own.errors if own.known.ndim == 2 else own.errors**3 * own.gain
        rows = rows[np.argsort(-worth[rows], kind="stable")[: int(_STEP * _SAMPLE)]]
        own.label(rows, random)
        labels.append(labels[-1] + len(rows) * own.scale)
        errors.append(own.errors.mean())
    return np.array(labels), np.minimum.accumulate(errors) / max(errors[0], 1e-300)
