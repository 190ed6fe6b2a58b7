"""Run by each of two processes: fits over both, against the same fits in this process alone."""

import argparse
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from tests.helpers import workbench

N_TASKS, CUT = 90, 38


def crowd(seed, first=0):
    """Tasks in rising order of truth, so that the two processes' labels are unlike."""
    random = np.random.default_rng(seed)
    truth, task = np.sort(random.normal(size=N_TASKS)), np.repeat(np.arange(N_TASKS), 5)
    worker = np.concatenate([random.permutation(9)[:5] + 2 * (t > 70) for t in range(N_TASKS)])
    worker[1] = worker[0]  # a repeat, in one process only
    seen = truth[task] + 0.1 * (worker % 3) + random.normal(size=len(task)) * (0.2 + worker / 20)
    names = [f"w{own}" for own in worker]
    return pd.DataFrame({"at": task, "task": task + first, "worker": names}).assign(
        label=(50 + 10 * seen).round(),
        other=(seen**2 + random.normal(size=len(task))).round(1),
        named=np.array(list("abc"))[np.digitize(seen, [-0.5, 1.2])],
        hint=(truth + random.normal(size=N_TASKS))[task],
        truth=truth[task],
    )


def fits(mesh, rank):
    new, old, found, alone = crowd(0), crowd(1, first=1000), {}, {}
    truth = new.groupby("task").truth.first()[[3, 9, 20, 30]]  # all in the first process
    numbers, words = 52 + 10 * truth, truth.map(lambda value: "b" if value > -1 else "a")

    def own(frame):
        return frame[(frame["at"] >= CUT) == rank]

    def tables(fit):
        asked = pd.DataFrame({"hint": [-1.0, 2.0]}, ["low", "high"])
        predicts = fit.data.features is not None and fit.data.classes is not None
        return pd.concat([fit.tasks, *[fit.predict(asked) for _ in range(predicts)]])

    def compare(name, reading, model="auto", priors=(None, None), **options):
        """One of the processes does the fit alone, once all the shared work is done."""
        reading = {"task": "task", "worker": "worker"} | reading
        part = cj.fit(cj.read(own(new), **reading), model, prior=priors[1], mesh=mesh, **options)
        found[name] = tables(part)
        alone[name] = lambda: tables(
            cj.fit(cj.read(new, **reading), model, prior=priors[0], **options)
        )

    groups = {"groups": {"w3": "g", "w4": "g", "w10": "g"}, "features": ["hint"]}
    of_numbers = {"label": "label", "kind": "continuous"}
    of_classes = {"label": "named", "kind": "categorical"}
    function = workbench("heavy_tailed")
    for name, reading, gold in (("numbers", of_numbers, numbers), ("classes", of_classes, words)):
        compare(f"{name} with gold, groups and features", reading | groups, gold=gold)
        reading = {"task": "task", "worker": "worker"} | reading
        whole, part = (
            cj.fit(cj.read(old, **reading)),
            cj.fit(cj.read(own(old), **reading), mesh=mesh),
        )
        compare(f"{name} after a whole fit", reading, priors=(whole, whole))
        compare(f"{name} after a fit in parts", reading, priors=(whole, part))
        if name == "numbers":
            compare("a function", reading, function, priors=(whole, whole), gold=gold)
            again = cj.fit(cj.read(crowd(2), **reading))
            compare("more labels of the same tasks", reading, priors=(again, again))
    compare("attributes", {"label": ["label", "other"]})

    with pytest.raises(cj.DataError, match="Split the data by task"):
        cj.fit(cj.read(new, task="task", **of_numbers), mesh=mesh)
    with pytest.raises(cj.ModelError, match="cannot learn from gold over several"):
        cj.fit(cj.read(own(new), task="task", **of_classes), "pooled", gold=words, mesh=mesh)
    return found, {
        name: alone[name]() for name in alone if (("classes" in name or "function" in name) == rank)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--coordinator")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--rank", type=int)
    given = parser.parse_args()
    jax.distributed.initialize(
        given.coordinator,
        given.processes,
        given.rank,
        coordinator_bind_address=given.coordinator,
        cluster_detection_method="deactivate",
    )
    found = fits(jax.sharding.Mesh(jax.devices(), ("tasks",)), given.rank)
    pd.to_pickle(found, given.out / f"tables-{given.rank}")
