"""Speed, memory and compilations of active labelling."""

import logging
import time
from unittest import mock

import jax
import numpy as np
import pandas as pd

import crowdjax as cj
from crowdjax.active.campaign import cache
from crowdjax.engines.runtime.prng import SplitMix
from experiments.benchmarks import measuring
from experiments.sets import Sets


def _best_scale(n: np.ndarray, cross: np.ndarray, square: np.ndarray) -> np.ndarray:
    """The better of the outer roots of m-cbs's cubic in w, in closed form."""
    b, c, d = n / 40 - 1, cross / 40, -square / 40
    q, r = (b * b - 3 * c) / 9, (2 * b**3 - 9 * b * c + 27 * d) / 54
    angle = np.arccos(np.clip(r / (q * np.sqrt(q)), -1, 1))
    three = -2 * np.sqrt(q) * np.cos(np.stack([angle, angle + 2 * np.pi]) / 3)
    s = -np.sign(r + (r == 0)) * np.cbrt(np.abs(r) + np.sqrt(np.maximum(r * r - q**3, 0)))
    w = np.maximum(np.where(r * r < q**3, three, s + np.where(s == 0, 0, q / s)) - b / 3, 1e-3)
    height = (40 - n) * np.log(w) - 40 * w + cross / w - square / (2 * w * w)
    return np.where(height[0] > height[1], w[0], w[1])


def _refit(
    state: np.ndarray, task: np.ndarray, worker: np.ndarray, y: np.ndarray, n_tasks: int
) -> tuple[np.ndarray, np.ndarray]:
    """Ten sweeps of `state`, whose rows are λ, a, w and b. Returns the truths and S_S."""
    precision, a, w, b = state
    n, sum_y, sum_yy = (np.bincount(worker, y**k, len(a)) for k in range(3))
    for _ in range(10):
        total = np.bincount(
            task, (precision * a / w)[worker] * y - (precision * b)[worker], n_tasks
        )
        score = np.bincount(task, precision[worker], n_tasks)
        truth = np.clip(total / np.where(score > 0, score, 1), -3, 3)
        x = truth[task]
        sum_x, sum_xx, sum_xy = (np.bincount(worker, v, len(n)) for v in (x, x * x, x * y))
        b = (a * sum_y / w - sum_x) / (n + 1 / (precision * 0.05**2))
        cross = sum_xy + b * sum_y
        w = _best_scale(n, precision * a * cross, precision * sum_yy)
        a = np.where(cross < -1e-9, -1.0, 1.0)
        error = sum_yy / w**2 - 2 * a * cross / w + sum_xx + 2 * b * sum_x + n * b**2
        precision = (0.4 + n) / (1.8 + error)
    flip = -1 if a[n > 0].sum() < 0 else 1
    state[:] = precision, np.where(n > 0, flip * a, 1), w, flip * b
    return flip * truth, score


def _best(values: np.ndarray, allowed: np.ndarray, prng: SplitMix) -> int:
    top = values[allowed].max()
    tied = np.flatnonzero(allowed & (values >= top - 1e-9 * abs(top)))
    return int(tied[prng.uniform(tied).argmax()])


def numpy_replay(data: cj.Annotations, truth: np.ndarray) -> tuple[list[int], list[float]]:
    """O-CBS+ on a scale of 0 to 100, with the random numbers of a replay's first run."""
    order = np.lexsort((data.worker, data.task))
    task, worker, y = data.task[order], data.worker[order], data.label[order] * 0.06 - 3
    state, bought, errors = np.outer([1.0, 1, 1, 0], np.ones(data.n_workers)), [], []
    seed, unbought = (
        np.random.SeedSequence([0, 0]).generate_state(1, np.uint64),
        np.ones(len(y), bool),
    )
    while True:
        rows = np.array(bought, int)
        x, score = _refit(state, task[rows], worker[rows], y[rows], data.n_tasks)
        errors.append(np.abs((x + 3) / 0.06 - truth).mean())
        live = (score < 10) & (np.bincount(task[unbought], minlength=len(x)) > 0)
        if not live.any():
            return list(order[bought]), errors
        prng, n = (
            SplitMix(seed).split(len(bought)).split(0),
            np.bincount(worker[rows], None, len(state.T)),
        )
        if (owed := unbought & (n == 1)[worker] & (score > 0)[task]).any():
            pair = _best(0 * y, owed, prng.split(3))
        else:
            pairs = np.flatnonzero(task == _best(-score, live, prng.split(1)))
            (precision, _, w, b), load = state[:, worker[pairs]], n[worker[pairs]]
            reach = np.clip(w * (b + 3), -3, 3) - np.clip(w * (b - 3), -3, 3)
            value = np.sqrt(precision * (1 + w * w) / (2 * np.pi)) * reach / w**2
            value *= load.clip(1) ** (-5 * np.count_nonzero(n) / max(len(rows), 1))
            explore = prng.split(0).uniform(0)[0] < 0.75 and (unbought[pairs] & (load == 0)).any()
            value = 1.0 * (load == 0) if explore else np.where(load == 0, -1, value)
            pair = pairs[_best(value, unbought[pairs], prng.split(2))]
        bought.append(pair)
        unbought[pair], state[:, worker[pair]] = False, (1, 1, 1, 0)


def step(_: int) -> None:
    """A replayed O-CBS+ step on snow-anger, refit included, against a NumPy loop."""
    crowd = Sets(download=True).numbers("snow-anger")
    data, truth = crowd.data, crowd.truth
    with np.errstate(all="ignore"):
        theirs = measuring.time_baseline(lambda: numpy_replay(data, truth[data.tasks].values), 1)
    rows, errors = theirs.result
    baseline = theirs.per_sweep / len(errors)
    for runs in (1, 20):
        ours = measuring.time_baseline(
            lambda n=runs: cj.replay(data, "o-cbs+", truth=truth, runs=n), 1
        )
        first = ours.result.data(run=0)
        same = (
            np.array_equal(first.task, data.task[rows])
            and (first.worker == data.worker[rows]).all()
        )
        if not same or not np.allclose(ours.result.curve.query("run == 0").error, errors):
            raise SystemExit("The two loops differ.")
        each = ours.per_sweep / len(ours.result.curve)
        print(
            f"  runs={runs}: crowdjax {each * 1e6:.0f} µs a step, set-up and tables included; "
            f"NumPy {baseline * 1e6:.0f} µs: {baseline / each:.1f} times faster"
        )


def _simulated_answers(asked: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    accuracy = 0.55 + 0.4 * (asked.worker % 10) / 9
    return asked.assign(label=asked.task % 2 ^ (random.random(len(asked)) > accuracy))


def _ask_at_scale() -> tuple[float, float, int]:
    random = np.random.default_rng(0)
    task = np.repeat(np.arange(100_000), 2)
    pairs = pd.DataFrame({"task": task, "worker": random.integers(5000, size=len(task))})
    labels = _simulated_answers(pairs.drop_duplicates(), random)
    campaign = cj.Campaign(range(100_000), range(5000), labels=labels, classes=[0, 1])
    asked, first = measuring.seconds(lambda: campaign.ask(100))
    campaign.tell(_simulated_answers(asked, random))
    return first, measuring.seconds(lambda: campaign.ask(100))[1], measuring.peak_bytes()


def scale(_: int) -> None:
    """`ask(100)` over 100,000 tasks and 5,000 workers, with 200,000 simulated labels in hand."""
    first, later, peak = measuring.in_fresh_process(_ask_at_scale)
    print(f"  first {first:.1f} s; after a tell {later:.1f} s; peak memory {peak / 1e9:.2f} GB")


def serve(_: int) -> None:
    """`tell` of one label and `ask(1, worker=...)`, with a million simulated labels in hand."""
    random, task = np.random.default_rng(0), np.repeat(np.arange(200_000), 5)
    worker = (random.integers(5000, size=200_000)[:, None] + 997 * np.arange(5)).ravel() % 5000
    labels = _simulated_answers(pd.DataFrame({"task": task, "worker": worker}), random)
    campaign = cj.Campaign(range(200_000), range(5000), labels=labels, classes=[0, 1])
    asked = [campaign.ask(1, worker=0)]

    def turn() -> None:
        campaign.tell(_simulated_answers(asked[-1], random))
        asked.append(campaign.ask(1, worker=len(asked)))

    ours = np.median([measuring.seconds(turn)[1] for _ in range(9)])
    with mock.patch.object(cache, "_LARGE", np.inf):
        theirs = np.median([measuring.seconds(turn)[1] for _ in range(3)])
    print(
        f"  {ours * 1e3:.0f} ms; reading and sweeping all the labels again takes {theirs:.1f} s: "
        f"{theirs / ours:.0f} times faster"
    )


def growth(_: int) -> None:
    """A campaign of 4,000 tasks and 50 simulated workers, grown to 10,000 labels by hundreds."""
    compiled: list[str] = []

    def tally(record: logging.LogRecord) -> bool:
        compiled.extend([record.msg] * record.getMessage().startswith("Compiling"))
        return False

    for source in ("interpreters.pxla", "dispatch", "compiler"):
        logging.getLogger(f"jax._src.{source}").addFilter(tally)
    campaign = cj.Campaign(range(4000), range(50), classes=[0, 1], model="one-coin", budget=10_000)
    random, began = np.random.default_rng(0), time.perf_counter()
    with jax.log_compiles():
        while not campaign.done:
            campaign.tell(_simulated_answers(campaign.ask(100), random))
    seconds = time.perf_counter() - began
    print(f"  {campaign.spent:,.0f} labels, {len(compiled)} compilations, {seconds:.0f} s")
