"""Several processes give one process's answer."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax import pooling
from tests.helpers import ROOT, python, ratings, votes

ON_CPU = {"JAX_PLATFORMS": "cpu"}


def among_threads(work, parts):
    """`work` on each part, with threads standing in for processes."""
    barrier, board = threading.Barrier(len(parts), timeout=20), [None] * len(parts)

    def run(rank):
        def gather(values):
            board[rank] = values
            barrier.wait()
            stacked = np.stack(board)
            barrier.wait()
            return stacked

        with pooling.among(rank, gather):
            return work(parts[rank])

    with ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(run, range(len(parts))))


@pytest.mark.parametrize("seed", range(5))
def test_pooled_statistics_are_those_of_all_the_values(seed):
    random = np.random.default_rng(seed)
    values = (random.standard_cauchy(101) * 10.0 ** random.integers(-1, 9)).round(seed)
    shares = [0, 0.1, 0.5, 0.77, 1]

    def statistics(own):
        return np.r_[
            pooling.quantile(own, shares),
            pooling.ends(own),
            pooling.mean(own),
            pooling.sample(own, 9),
        ]

    wanted = np.r_[
        np.quantile(values, shares), values.min(), values.max(), values.mean(), values[::12]
    ]
    for found in among_threads(statistics, np.split(values, [17, 17])):
        np.testing.assert_allclose(found, wanted, rtol=1e-12)


def in_parts(labels, folder):
    (folder / "parts").mkdir()
    for number, part in labels.groupby(pd.factorize(labels.task)[0] % 4):
        part.to_parquet(folder / "parts" / f"{number}.parquet", index=False)
    return folder / "parts"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(*command):
    """Two processes, which are told where to meet."""
    meeting = ["--coordinator", f"127.0.0.1:{free_port()}", "--processes", "2"]
    return [spawn([*command, *meeting, "--rank", str(rank)]) for rank in range(2)]


def spawn(command, **env):
    return subprocess.Popen(
        [sys.executable, *command],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | ON_CPU | env,
        cwd=ROOT,
    )


def finish(processes):
    try:
        messages = [process.communicate(timeout=400)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), [m[-2000:] for m in messages]
    return messages


def tasks_in(folder):
    return pd.concat(cj.load(path).tasks for path in sorted(folder.glob("fit-*.crowdjax")))


@pytest.mark.slow
def test_every_option_gives_one_process_s_answer(tmp_path):
    finish(start("-m", "tests.in_processes", tmp_path))
    (first, alone), (second, rest) = (pd.read_pickle(tmp_path / f"tables-{n}") for n in "01")
    assert len(first) == 9
    for name in first:
        wanted, together = (alone | rest)[name], pd.concat([first[name], second[name]])
        assert set(together.index) == set(wanted.index)
        pd.testing.assert_frame_equal(
            together, wanted.loc[together.index], atol=1e-6, rtol=0, obj=name
        )


@pytest.mark.slow
def test_a_killed_launch_resumes_to_one_process_s_answer(tmp_path):
    parts, sweeps = in_parts(ratings(n_tasks=200, n_workers=30)[0], tmp_path), 1200
    with pytest.warns(cj.ConvergenceWarning):
        alone = cj.fit(cj.read(parts, scale=(0, 100)), tolerance=0, max_iterations=sweeps).tasks
    # With no tolerance the fit runs on to its cap, which leaves time to kill it.
    command = ["-m", "crowdjax", "launch", parts, "--out", tmp_path / "out", "--scale", "0", "100"]
    command += ["--tolerance", "0", "--max-iterations", str(sweeps)]
    command += ["--checkpoint", tmp_path / "saved", "--checkpoint-seconds", "0"]
    survivor, victim = start(*command)
    try:
        while len(list(tmp_path.glob("saved/*.npz"))) < 4:
            assert survivor.poll() is None, survivor.stderr.read()
            time.sleep(0.02)
        victim.send_signal(signal.SIGKILL)
        message = survivor.communicate(timeout=200)[1]
    finally:
        for process in (survivor, victim):
            process.kill()
            process.communicate()
    assert survivor.returncode == 1
    assert "one may have died" in message
    (message,) = finish([spawn([*command, "--processes", "2"])])
    assert message.count("Resuming from the checkpoint") == 2
    pd.testing.assert_frame_equal(tasks_in(tmp_path / "out"), alone, atol=1e-6, rtol=0)
    assert len(pd.read_csv(tmp_path / "out" / "tasks-1.csv")) == 100


@pytest.mark.slow
def test_a_launch_under_slurm_s_variables(tmp_path):
    parts, port = in_parts(votes()[0], tmp_path), free_port()
    command = [
        "-m",
        "crowdjax",
        "launch",
        parts,
        "--out",
        tmp_path / "out",
        "--kind",
        "categorical",
    ]
    step = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
    step |= {"JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    finish([spawn(command, **step, SLURM_PROCID=rank, SLURM_LOCALID=rank) for rank in "01"])
    alone = cj.fit(cj.read(parts, kind="categorical")).tasks
    np.testing.assert_allclose(tasks_in(tmp_path / "out").confidence, alone.confidence, atol=1e-6)


@pytest.mark.slow
def test_the_example_script_shares_workers_and_classes(tmp_path):
    labels = votes()[0]
    labels.loc[0, ["worker", "label"]] = "rare", 3  # each is seen by one process only
    script = ROOT / "inference" / "several_processes.py", in_parts(labels, tmp_path)
    finish(start(*script, "--out", tmp_path / "out", "--kind", "categorical"))
    alone = cj.fit(cj.read(labels, kind="categorical")).tasks
    together = pd.read_parquet(tmp_path / "out").sort_index()
    np.testing.assert_allclose(together.confidence, alone.confidence, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "with --processes"),
        (["--processes", "5"], "a Parquet file for each of 5"),
        (["--processes", "2", "--rank", "1"], "--coordinator needs a --rank"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(tmp_path, arguments, message):
    parts = in_parts(votes()[0], tmp_path)
    done = python(
        "-m", "crowdjax", "launch", str(parts), "--out", str(tmp_path / "out"), *arguments
    )
    assert done.returncode == 2
    assert message in done.stderr
