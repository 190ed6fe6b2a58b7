"""One fit over several processes, each of which reads only its own files of a Parquet data set.

Every task's labels must lie in one file. On one machine, this starts the processes itself:

    python inference/several_processes.py labels/ --out results/ --processes 2 --scale 0 100

On a cluster, run it once on each machine, with the address of the first and the machine's rank:

    python inference/several_processes.py labels/ --out results/ --scale 0 100 \\
        --processes 16 --coordinator FIRST_HOST:8476 --rank $SLURM_PROCID --checkpoint saved/

The coordinator has no authentication, so give it an address on a private network. If a process
dies the others stop; start them all again, and they resume from the checkpoint.
"""

import argparse
import os
import socket
import subprocess
import sys
from pathlib import Path


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("labels", type=Path, help="a folder of Parquet files")
    parser.add_argument("--out", type=Path, required=True, help="gets a file from each process")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--coordinator", help="HOST:PORT of the process of rank 0")
    parser.add_argument("--rank", type=int)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--kind", help="continuous, ordinal or categorical")
    parser.add_argument("--scale", type=float, nargs=2, metavar=("LO", "HI"))
    parser.add_argument("--tolerance", type=float)
    parser.add_argument("--max-iterations", type=int)
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--checkpoint-seconds", type=float, default=60.0)
    given = parser.parse_args()
    given.files = sorted(given.labels.glob("*.parquet"))
    if len(given.files) < given.processes:
        parser.error(f"{given.labels} needs a Parquet file for each of {given.processes} processes")
    if (given.rank is None) != (given.coordinator is None):
        parser.error("--rank and --coordinator go together")
    return given


def launch(processes: int) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, *sys.argv, "--coordinator", address, "--rank"]
    running = [subprocess.Popen([*command, str(rank)]) for rank in range(processes)]
    return max(abs(process.wait()) for process in running)


def work(given: argparse.Namespace) -> None:
    import jax
    import pyarrow.parquet

    import crowdjax as cj

    jax.distributed.initialize(
        given.coordinator,
        given.processes,
        given.rank,
        coordinator_bind_address=given.coordinator,  # by default it would listen everywhere
        cluster_detection_method="deactivate",
    )
    mesh = jax.sharding.Mesh(jax.devices(), ("tasks",))
    own = pyarrow.parquet.read_table(
        [str(path) for path in given.files[given.rank :: given.processes]]
    )
    names = ("tolerance", "max_iterations", "checkpoint", "checkpoint_seconds")
    try:
        data = cj.read(own, kind=given.kind, scale=given.scale)
        fit = cj.fit(data, given.model, mesh=mesh, **{name: getattr(given, name) for name in names})
    except (ConnectionError, cj.DataError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit would wait for the other processes
    given.out.mkdir(parents=True, exist_ok=True)
    fit.tasks.to_parquet(given.out / f"tasks-{given.rank}.parquet")


if __name__ == "__main__":
    arguments = parse()
    if arguments.rank is None:
        sys.exit(launch(arguments.processes))
    work(arguments)
