"""The multivariate model on the Head Pose set."""

import warnings

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments.kara import published
from experiments.kara.data import Rated, head_pose, model_for, title
from experiments.lab import Lab, rows

_JOINT = ["multivariate", "multivariate-published"]


def head_poses(lab: Lab) -> None:
    """Tilt and pan together: match curves, adverse workers, posterior variance and the bound."""
    crowd, joint = head_pose(lab), lab.pick(_JOINT, _JOINT[:1])
    models = {"mean": "mean", "m-cbs": model_for(crowd)} | {name: name for name in joint}
    fits = {name: lab.fit(crowd.data, model) for name, model in models.items()}
    lab.page.table(
        "errors",
        rows(
            {
                name: fit.score(crowd.truth).filter(regex="mae|coverage$")
                for name, fit in fits.items()
            }
        ),
        f"Errors in degrees on {title(crowd)}, and the coverage of 90% intervals. mae is "
        "Euclidean. The slides show only figures.",
    )
    parts = {"tilt": "tilt", "pan": "pan", "both": None}
    titles = [f"{title(crowd)}: {part}" for part in parts]
    with lab.page.figure("match", "Cumulative match curves.", titles) as panels:
        for attribute, ax in zip(parts.values(), panels, strict=True):
            cj.plot.cumulative_match(fits, crowd.truth, attribute=attribute, ax=ax)
    counts = {name: _adverse(fits[name]) for name in joint} | {"published": published.ADVERSE}
    caption = f"Workers of {title(crowd)}, by what they are found to reverse."
    if crowd.is_simulated:
        caption += " The simulation has the published numbers of each."
    lab.page.table("adverse", rows(counts), caption)
    _variance(lab, crowd, fits["multivariate"])
    _bound(lab, crowd, fits["multivariate"])


def _adverse(fit: cj.Fit) -> dict[str, int]:
    pattern = (fit.workers[["adverse[tilt]", "adverse[pan]"]] > 0.5) @ np.array([1, 2])
    return dict(zip(published.ADVERSE, np.bincount(pattern, minlength=4), strict=True))


def _variance(lab: Lab, crowd: Rated, fit: cj.Fit) -> None:
    gaps = fit.tasks.consensus.unstack() - crowd.truth
    squares = {"variance": (fit.tasks.sd**2).unstack(), "squared error": gaps**2}
    tasks = pd.DataFrame({n: by.sum(axis=1, skipna=False) for n, by in squares.items()}).dropna()
    quarter = pd.qcut(tasks.variance.rank(method="first"), 4, [1, 2, 3, 4]).rename("quarter")
    lab.page.table(
        "variance",
        tasks.groupby(quarter, observed=True).mean(),
        f"The tasks of {title(crowd)} in quarters by their posterior variance, summed over tilt "
        f"and pan. Its rank correlation with the error is {tasks.corr('spearman').iloc[0, 1]:.2f}.",
        1,
    )
    with lab.page.figure("variance", "Error against posterior variance.", [title(crowd)]) as (ax,):
        ax.scatter(tasks.variance, np.sqrt(tasks["squared error"]), s=10, alpha=0.6)
        ax.set(xlabel="posterior variance, degrees²", ylabel="distance from the truth, degrees")


def _bound(lab: Lab, crowd: Rated, fit: cj.Fit) -> None:
    caps = np.unique(np.geomspace(1, fit.n_iterations, lab.pick(12, 3)).round().astype(int))
    with warnings.catch_warnings(action="ignore", category=cj.ConvergenceWarning):
        early = {n: cj.fit(crowd.data, fit.model, max_iterations=int(n)) for n in caps}
    table = rows(
        {
            n: {"bound": one.trace[-1], **one.score(crowd.truth).filter(like="mae[")}
            for n, one in early.items()
        },
        "sweeps",
    )
    lab.page.table("bound", table, f"The bound and the errors on {title(crowd)}, sweep by sweep.")
    with lab.page.figure("bound", "The same, as curves.", [title(crowd)] * 2) as (left, right):
        cj.plot.trace(fit, ax=left)
        table.drop(columns="bound").plot(ax=right, marker=".", ylabel="degrees")
