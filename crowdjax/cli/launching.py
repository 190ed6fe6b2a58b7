"""`crowdjax launch`: one fit over several processes, on this machine or on a cluster."""

import os
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import crowdjax as cj
from crowdjax.cli import options as shared, output
from crowdjax.cli.commands import app
from crowdjax.cli.model_files import find_model
from crowdjax.cli.options import Reading, files_in, forwards, read_labels
from crowdjax.errors import DataError, count

_FILES = "tasks-{}.csv", "workers-{}.csv", "fit-{}.crowdjax"
_GRACE_SECONDS = 3.0  # for the others to say why they stop, once one process has failed


@app.command()
@forwards(
    "method gold same_tasks exclude seed max_iterations tolerance precision checkpoint "
    "checkpoint_seconds"
)
def launch(
    folder: Annotated[Path, Argument(help="Parquet files, each with all of its tasks' labels.")],
    reading: Reading,
    out: Annotated[Path, Option(metavar="DIR", help="Gets each process's tables and fit.")],
    processes: Annotated[
        int | None, Option(min=1, help="How many to start here. Under srun, leave it out.")
    ] = None,
    model: shared.ModelName = "auto",
    prior: Annotated[
        Path | None, Option(help="A saved fit, or the --out of a launch of as many processes.")
    ] = None,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="On another cluster: where rank 0 listens.")
    ] = None,
    rank: Annotated[int | None, Option(min=0, help="With --coordinator: this one's rank.")] = None,
    device_id: Annotated[int | None, Option(hidden=True)] = None,
    neutralise: shared.Neutralise = True,
    **options: Any,
) -> None:
    """Fit one model over several processes, each of which reads only its own files."""
    from crowdjax.io.formats.streams import Share

    in_slurm = coordinator is None and processes is None and "SLURM_STEP_NODELIST" in os.environ
    n = int(os.environ["SLURM_NTASKS"]) if in_slurm else processes
    if n is None:
        raise DataError(
            "Say how many processes to start, with --processes; or run this under srun."
        )
    if (rank is None) != (coordinator is None) or (rank or 0) >= n:
        raise DataError("--coordinator needs a --rank from 0 to one less than --processes.")
    earlier = _check_folders(folder, out, prior, n, files_in(reading | options))
    chosen = find_model(model)
    if coordinator is None and not in_slurm:
        raise Exit(_start_here(n))
    mesh, rank = _join(coordinator, n, rank, device_id)
    try:
        data = read_labels(Share(folder, rank, n), reading, [chosen])
        old = cj.load(earlier[rank]) if earlier else None
        _deliver(cj.fit(data, chosen, prior=old, mesh=mesh, **options), out, rank, n, neutralise)
    except (ConnectionError, DataError) as error:
        output.say(f"Error: {error}")
        sys.stderr.flush()
        os._exit(2 if isinstance(error, DataError) else 1)  # JAX would wait for the others


def _check_folders(
    folder: Path, out: Path, prior: Path | None, n: int, inputs: list[Path]
) -> list[Path]:
    """Refuse what would fail after the work, or mix two fits. Returns each process's prior."""
    from crowdjax.io.formats.columnar import parts_of
    from crowdjax.io.notes import muted

    with muted():
        if not folder.is_dir() or len(parts_of(folder, str(folder))) < n:
            raise DataError(
                f"{folder} must be a folder with a Parquet file for each of {n} processes."
            )
    earlier = [] if prior is None else [prior] * n
    if prior is not None and prior.is_dir():
        earlier = [prior / _FILES[2].format(rank) for rank in range(n)]
        if set(earlier) != (found := set(prior.glob(_FILES[2].format("*")))):
            raise DataError(
                f"{prior} has {count(len(found), 'fit')}, and not one for each of "
                f"{n} processes. Launch as many as before."
            )
    names = [name.format(rank) for name in _FILES for rank in range(n)]
    output.check_folder(out, names, [*earlier, *inputs])
    if (out / _FILES[0].format(n)).exists():
        raise DataError(f"{out} has the results of more than {n} processes. Choose another --out.")
    return earlier


def _start_here(n: int) -> int:
    """Run this command once for each rank, and give the exit status. If one fails, all stop."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "crowdjax", *sys.argv[1:], "--coordinator", address]
    running = [
        subprocess.Popen([*command, "--rank", str(rank), "--device-id", str(rank)])
        for rank in range(n)
    ]
    try:
        while None in (codes := [own.poll() for own in running]) and not any(codes):
            time.sleep(0.1)
        time.sleep(_GRACE_SECONDS * (None in codes))
    finally:
        for process in running:
            process.kill()
            process.wait()
    if any(code and code < 0 for code in codes):
        output.say("Error: a process was killed. With --checkpoint, the same command resumes.")
    return 2 if 2 in codes else int(any(codes))


def _join(coordinator: str | None, n: int, rank: int | None, device: int | None) -> tuple[Any, int]:
    """The mesh of every process's devices, and this one's rank."""
    import jax

    jax.distributed.initialize(
        coordinator,
        n,
        rank,
        local_device_ids=device,
        coordinator_bind_address=coordinator,  # by default it would listen everywhere
        cluster_detection_method="slurm" if coordinator is None else "deactivate",
    )
    return jax.sharding.Mesh(jax.devices(), ("tasks",)), jax.process_index()


def _deliver(fit: "cj.Fit", out: Path, rank: int, n: int, neutralise: bool) -> None:
    from crowdjax.results import storage

    files: list[Any] = [fit.tasks, fit.workers, partial(storage.write, fit.contents)]
    names = [name.format(rank) for name in _FILES]
    output.write_folder(out, dict(zip(names, files, strict=True)), neutralise)
    first = [
        f"Fitted {fit.model} by {fit.method} in {count(n, 'part')}.",
        *fit.notes,
    ]
    for line in first * (rank == 0):
        output.say(line)
    output.say(f"Wrote {', '.join(names)} in {out}, for {count(fit.data.n_tasks, 'task')}.")
