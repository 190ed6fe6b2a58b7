"""A second `crowdjax fit` of a small file that has grown, against importing the libraries."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import crowdjax as cj
from experiments.benchmarks import measuring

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
                rounds.append(
                    [_run(c, folder) for c in (command, ["-c", "import jax, numpyro, pandas"])]
                )
        fit, imports = (min(times) for times in zip(*rounds[1:], strict=True))
        print(
            f"  {model}, {crowd.data.kind}: first {rounds[0][0]:.1f} s, later {fit:.2f} s, imports "
            f"alone {imports:.2f} s: {fit / imports:.2f} times."
        )


def _run(arguments: list[str], cache: str) -> float:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_COMP", "JAX_PERSIS"))}
    return measuring.seconds(
        lambda: subprocess.run(
            [sys.executable, *arguments],
            env=kept | {"CROWDJAX_CACHE": cache},
            check=True,
            capture_output=True,
        )
    )[1]
