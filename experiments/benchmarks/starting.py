"""Small jobs in a new process, where importing and compiling are most of the wait."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import crowdjax as cj
from experiments.benchmarks import measuring
from experiments.sets import Sets

ROUNDS = 5


def speed(_: int) -> None:
    size = {"n_tasks": 100, "n_workers": 20, "labels_per_task": 9}
    numbers, classes = cj.simulate("m-cbs", **size, scale=(0, 100)), cj.simulate("one-coin", **size)
    for model, crowd in (("m-cbs", numbers), ("auto", numbers), ("auto", classes)):
        with tempfile.TemporaryDirectory() as folder:
            path, labels = Path(folder, "labels.csv"), crowd.data.to_frame()
            command, rounds = ["-m", "crowdjax", "fit", str(path), "--model", model], []
            for extra in range(ROUNDS + 1):
                labels[: 800 + 5 * extra].to_csv(path, index=False)
                rounds.append([_run(c, folder) for c in (command, ["-c", "import jax, pandas"])])
        fit, imports = (min(times) for times in zip(*rounds[1:], strict=True))
        print(
            f"  {model}, {crowd.data.kind}: first {rounds[0][0]:.1f} s, later {fit:.2f} s, imports "
            f"alone {imports:.2f} s: {fit / imports:.2f} times."
        )


def on_rte(_: int) -> None:
    """The command line with a warm cache, and the drop-in Dawid-Skene, on snow-rte."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.csv")
        Sets(download=True).classes("snow-rte").data.to_frame().to_csv(path, index=False)
        script = f"import pandas; DawidSkene().fit_predict(pandas.read_csv({str(path)!r}))"
        commands = [["-m", "crowdjax", "fit", str(path)], ["-c", "import jax, pandas"]]
        commands += [
            ["-c", f"from {package}.aggregation import DawidSkene; {script}"]
            for package in ("crowdjax", "crowdkit")
        ]
        rounds = [[_run(command, folder) for command in commands] for _ in range(ROUNDS)]
    fit, imports, ours, theirs = (min(times) for times in zip(*rounds[1:], strict=True))
    print(
        f"  crowdjax fit {fit:.2f} s, importing JAX and pandas {imports:.2f} s: "
        f"{fit / imports:.2f} times.\n  The drop-in {ours:.2f} s, crowd-kit {theirs:.2f} s: "
        f"{theirs / ours:.1f} times faster."
    )


def _run(arguments: list[str], cache: str) -> float:
    dropped = "JAX_COMP", "JAX_PERSIS", "PYTHONDONTWRITE"
    kept = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    return measuring.seconds(
        lambda: subprocess.run(
            [sys.executable, *arguments],
            env=kept | {"CROWDJAX_CACHE": cache},
            check=True,
            capture_output=True,
        )
    )[1]
