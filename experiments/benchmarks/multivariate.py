"""The multivariate model at d = 2, on simulated crowds with 10 labels a task and 200 a worker."""

import jax
import numpy as np
from scipy.special import softmax

import crowdjax as cj
from crowdjax.core.problem import pose
from crowdjax.kinds.inputs import model_data
from crowdjax.models.multivariate import updates as multivariate
from experiments.benchmarks import measuring

SWEEPS = 10
MODEL = cj.models.Multivariate()


def crowd(n_labels: int) -> cj.ModelData:
    n_workers = n_labels // 200
    size = {"n_tasks": n_labels // 10, "n_workers": n_workers, "labels_per_task": 10}
    pattern = np.where(np.arange(n_workers) % 6 == 0, 2, 0)
    labels = cj.simulate(MODEL, **size, sites={"pattern": pattern}).data
    return model_data(pose(labels, "continuous", None, True))


def numpy_sweeps(data: cj.ModelData) -> np.ndarray:
    """The same updates on the same sums. It leaves out the bound, which ours computes."""
    task, worker = data.task.astype(np.intp), data.worker.astype(np.intp)
    y, n_workers, k = np.ascontiguousarray(data.label.T), data.n_workers, 1 / MODEL.mapping_variance
    means = np.array(
        [np.diag(signs) @ np.eye(2, 3) for signs in [(1, 1), (-1, 1), (1, -1), (-1, -1)]]
    )
    sums = np.zeros((n_workers, 5, 5))  # of vv', with v = (y, x, 1)

    def put(a: int, b: int, values: np.ndarray | None) -> None:
        sums[:, a, b] = sums[:, b, a] = np.bincount(worker, values, n_workers)

    for a, b, values in [(0, 0, y[0] ** 2), (0, 1, y[0] * y[1]), (1, 1, y[1] ** 2), (4, 4, None)]:
        put(a, b, values)
    put(0, 4, y[0])
    put(1, 4, y[1])
    q = multivariate.start(data).quadratic[:n_workers]
    for _ in range(SWEEPS):
        by_entry = np.ascontiguousarray(q.transpose(1, 2, 0))
        h = [
            -np.bincount(task, r[0][worker] * y[0] + r[1][worker] * y[1] + r[4][worker])
            for r in by_entry[2:4]
        ]
        a, b, c = (np.bincount(task, by_entry[i, j][worker]) for i, j in [(2, 2), (2, 3), (3, 3)])
        a, c = a + MODEL.truth_sd**-2, c + MODEL.truth_sd**-2
        det = a * c - b * b
        mean = np.array([c * h[0] - b * h[1], a * h[1] - b * h[0]]) / det
        for i, j, cofactor in [(0, 0, c), (0, 1, -b), (1, 1, a)]:
            put(2 + i, 2 + j, (cofactor / det + mean[i] * mean[j])[task])
        for i in range(2):
            x = mean[i][task]
            for j, values in [(0, x * y[0]), (1, x * y[1]), (4, x)]:
                put(j, 2 + i, values)
        spread = np.linalg.inv(k * np.eye(3) + sums[:, 2:, 2:])
        target = k * means + sums[:, None, :2, 2:]
        mapping = target @ spread[:, None]
        squares = (
            (1 / MODEL.precision_scale + k) * np.eye(2)
            + sums[:, None, :2, :2]
            - mapping @ target.mT
        )
        freedom = 2 + MODEL.extra_freedom + sums[:, 4, 4, None]
        weight = freedom * softmax(-freedom / 2 * np.linalg.slogdet(squares)[1], axis=1)
        residual = np.concatenate([np.broadcast_to(np.eye(2), squares.shape), -mapping], axis=-1)
        q = (weight[..., None, None] * residual.mT @ np.linalg.solve(squares, residual)).sum(axis=1)
        q[:, 2:, 2:] += 2 * spread
    return mean.T


def _ours(data: cj.ModelData) -> measuring.Timing:
    inputs, start = multivariate.prepare(data), multivariate.start(data)
    return measuring.time_compiled(multivariate.Sweep(MODEL), inputs, start, SWEEPS)


def speed(n_labels: int) -> None:
    data = crowd(n_labels)
    ours, theirs = _ours(data), measuring.time_baseline(lambda: numpy_sweeps(data), SWEEPS)
    print(f"  {n_labels:,} labels.")
    gap = np.abs(ours.result.mean[: data.n_tasks] - theirs.result).max()
    measuring.report(ours, theirs, "NumPy", gap)


def growth(n_labels: int) -> None:
    for size in (n_labels // 10, n_labels * 3 // 10, n_labels):
        seconds, held, peak = measuring.in_fresh_process(_footprint, crowd(size))
        print(
            f"  {size:>9,} labels: {seconds / size * 1e9:.0f} ns a label for a sweep, which holds "
            f"{held / size:.0f} bytes a label. The process peaks at {peak / 1e6:.0f} MB."
        )


def _footprint(data: cj.ModelData) -> tuple[float, int, int]:
    with jax.enable_x64(True):
        seconds, peak = _ours(data).per_sweep, measuring.peak_bytes()
        arguments = multivariate.prepare(data), multivariate.start(data)
        sizes = jax.jit(multivariate.Sweep(MODEL)).lower(*arguments).compile().memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes
    return seconds, held, peak
