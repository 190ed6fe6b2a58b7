"""Reading simulated labels with text ids, 10 a task, from 5,000 workers."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

import crowdjax as cj
from experiments.benchmarks import measuring

PART = 5_000_000


def labels(start: int, n_labels: int, *, shuffled: bool, classes: bool) -> pa.Table:
    random = np.random.default_rng(start)
    task = np.arange(start, start + n_labels) // 10
    ids = {
        "task": random.permutation(task) if shuffled else task,
        "worker": random.integers(0, 5000, n_labels),
    }
    columns = {
        role: pc.binary_join_element_wise(role, pa.array(codes).cast(pa.string()), "-")
        for role, codes in ids.items()
    }
    if classes:
        label = pa.array(["cat", "dog", "eel"]).take(random.integers(0, 3, n_labels))
    else:
        label = random.normal(50, 20, n_labels).round(3)
    return pa.table(columns | {"label": label})


def by_pyarrow(path: Path) -> list[pa.ChunkedArray]:
    columns = pyarrow.csv.read_csv(path).columns
    return [column.dictionary_encode() for column in columns if column.type == pa.string()]


def speed(n_labels: int) -> None:
    """A CSV file of ten times the usual size, against pyarrow's reading and dictionary encoding."""
    for shuffled, classes in ((False, False), (True, False), (False, True)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "labels.csv"
            table = labels(0, 10 * n_labels, shuffled=shuffled, classes=classes)
            pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
            del table
            _compare(path, f"{'classes' if classes else 'numbers'}{', shuffled' * shuffled}")


def _compare(path: Path, title: str) -> None:
    times = []
    for _ in range(measuring.REPEATS):  # in turn, so that both meet the same load on the machine
        data, ours = measuring.seconds(lambda: cj.read(path))
        encoded, theirs = measuring.seconds(lambda: by_pyarrow(path))
        times.append((ours, theirs))
    if not np.array_equal(data.task, encoded[0].combine_chunks().indices):
        raise SystemExit("The results differ.")
    ours, theirs = np.min(times, axis=0)
    print(
        f"  {data.n_labels:,} {title}: crowdjax {ours:.2f} s, pyarrow {theirs:.2f} s: "
        f"{ours / theirs:.2f} times as long."
    )


def memory(n_labels: int) -> None:
    """A folder of Parquet parts of a hundred times the usual size."""
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, 100 * n_labels, PART):
            table = labels(start, min(PART, 100 * n_labels - start), shuffled=True, classes=False)
            pq.write_table(table, Path(folder) / f"part-{start // PART}.parquet")
        n_read, seconds, peak = measuring.in_fresh_process(_read, folder)
    print(f"  {n_read:,} labels in {seconds:.0f} s; the process peaks at {peak / 1e9:.1f} GB.")


def _read(folder: str) -> tuple[int, float, int]:
    data, seconds = measuring.seconds(lambda: cj.read(folder))
    return data.n_labels, seconds, measuring.peak_bytes()
