import io
import os
import signal
import threading
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest

import crowdjax as cj
from crowdjax.core.model_data import ModelData
from crowdjax.core.options import Options
from crowdjax.core.protocols.algorithm import Stepped
from crowdjax.engines.runtime import loop
from crowdjax.engines.runtime.loop import iterate
from crowdjax.engines.runtime.shards import Shards
from tests.helpers import ratings


@dataclass(frozen=True)
class Shrink:
    factor: float = 0.99

    def __call__(self, inputs, state):
        return Stepped(state * self.factor, jnp.log(state), jnp.abs(state))


@pytest.mark.parametrize(
    ("step", "cap", "reason", "iterations"),
    [
        (Shrink(), 5000, "converged", 1376),
        (Shrink(), 700, "max_iterations", 700),
        (Shrink(-1.0), 700, "not_finite", 2),
    ],
)
def test_says_why_it_stopped(step, cap, reason, iterations, x64):
    _, run = iterate(step, (), 1.0, Options(), cap=cap, tolerance=1e-6)
    assert (run.stop_reason, len(run.trace)) == (reason, iterations)
    if step.factor > 0:
        np.testing.assert_allclose(run.trace, np.arange(iterations) * np.log(0.99), atol=1e-9)


def test_ctrl_c_stops_an_endless_loop(x64):
    iterate(Shrink(1.0), (), 1.0, Options(), cap=1, tolerance=0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        iterate(Shrink(1.0), (), 1.0, Options(), cap=10**15, tolerance=0)
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, True, True), (False, True, False), (True, False, False)],
)
def test_progress_needs_a_terminal(terminal, progress, shown, monkeypatch, x64):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(loop, "_QUIET_SECONDS", 0)
    iterate(Shrink(), (), 1.0, Options(progress=progress), cap=50, tolerance=0)
    assert ("Fitting" in stream.getvalue()) == shown


def test_a_few_more_rows_compile_nothing():
    cj.fit(ratings(n_tasks=27)[0], "m-cbs")
    compiled = loop._chunk._cache_size()
    cj.fit(ratings(n_tasks=29, n_workers=8)[0], "m-cbs")
    assert loop._chunk._cache_size() == compiled


@pytest.mark.parametrize("n", [1, 50, 20_000])
def test_packed_sums_equal_bincount_under_skewed_workloads(n, x64):
    random = np.random.default_rng(n)
    owner, index = random.zipf(1.5, n) % 300, random.integers(0, 40, n)
    y, table = random.normal(size=n), random.normal(size=(40, 2))
    whole = Shards(ModelData(owner, index, y, n_tasks=310, n_workers=40))
    packed = whole.pack(lambda part: (part.task, part.worker, part.label), 310, 40)
    x = packed.take(jnp.array(table[:, 0]))
    for ours, term in zip(packed.sums(x, x * packed.values[0]), [1, y], strict=True):
        np.testing.assert_allclose(ours, np.bincount(owner, table[index, 0] * term, 310), atol=1e-9)
    expected = np.bincount(owner, table[index, 1] * y, 310)
    np.testing.assert_allclose(packed.sum_rows_of(jnp.array(table))[:, 1], expected, atol=1e-9)
