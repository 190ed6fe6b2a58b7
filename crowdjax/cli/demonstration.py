"""`crowdjax demo`."""

import numpy as np
import pandas as pd
from rich.console import Console
from rich.table import Table

import crowdjax as cj
from crowdjax.results.flags import flag_workers, is_fault

# How many workers of each type, and their sites on the standardised scale.
_TYPES = {
    "good": (12, {"adverse": 0, "bias": 0.0, "precision": 5.0}),
    "adverse": (3, {"adverse": 1, "bias": 0.0, "precision": 5.0}),
    "biased": (3, {"adverse": 0, "bias": 1.0, "precision": 5.0}),
    "careless": (3, {"adverse": 0, "bias": 0.0, "precision": 0.1}),
}
_TASKS, _LABELS_PER_TASK, _SCALE = 400, 6, (0.0, 100.0)


def show(seed: int) -> None:
    """Simulate the crowd, and print each model's error and the workers that the fit distrusts."""
    types = np.repeat(list(_TYPES), [n for n, _ in _TYPES.values()])
    sites = pd.DataFrame([_TYPES[name][1] for name in types])
    crowd = cj.simulate(
        "m-cbs",
        n_tasks=_TASKS,
        n_workers=len(types),
        labels_per_task=_LABELS_PER_TASK,
        scale=_SCALE,
        sites={str(name): column for name, column in sites.items()} | {"scale": 1.0},
        seed=seed,
    )
    # The published prior on a bias is too tight to show one this large.
    fits = [cj.fit(crowd.data, model) for model in ("mean", "median", cj.models.MCBS(bias_sd=0.3))]
    console = Console(highlight=False)
    console.print(
        f"A simulated crowd rates {_TASKS} tasks from {_SCALE[0]:g} to {_SCALE[1]:g}, with "
        f"{_LABELS_PER_TASK} labels a task.\nIts workers: "
        f"{', '.join(f'{n} {name}' for name, (n, _) in _TYPES.items())}. The fit is not told who "
        "is which.\n"
    )
    errors = Table("model", "mean absolute error", title="Error against the truth")
    for fit in fits:
        errors.add_row(fit.model, f"{fit.score(crowd.truth)['mae']:.2f}")
    flags = flag_workers(fits[-1])
    workers = fits[-1].workers.assign(flag=flags, type=types)[is_fault(flags)]
    doubted = Table("worker", "bits a label", "why", "simulated as", title="Workers it distrusts")
    for worker, row in workers.sort_values("competence").iterrows():
        doubted.add_row(str(worker), f"{row['competence']:.2f}", row["flag"], row["type"])
    console.print(errors, doubted)
    console.print("Now try your own labels: crowdjax fit FILE --scale LO HI --out DIR")
