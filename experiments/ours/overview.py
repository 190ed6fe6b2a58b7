"""The README's picture."""

import numpy as np

import crowdjax as cj
from experiments.lab import Lab, rows

_SIZE = {"n_tasks": 100, "n_workers": 14, "scale": (0, 100)}
# Two workers answer in reverse, two are careless and two are biased.
_WORKERS = {
    "adverse": np.isin(range(14), [3, 9]),
    "precision": np.where(np.isin(range(14), [5, 12]), 0.2, np.linspace(2, 9, 14)),
    "bias": 0.9 * np.isin(range(14), [1, 7]),
    "scale": 1.0,
}


def picture(lab: Lab) -> None:
    """One simulated crowd: the consensus, whom to trust, and what to buy."""
    crowd = cj.simulate("m-cbs", **_SIZE, labels_per_task=10, sites=_WORKERS, seed=lab.seed)
    fit, mean = cj.fit(crowd.data), cj.fit(crowd.data, "mean")
    scores = rows({"default": fit.score(crowd.truth), "plain mean": mean.score(crowd.truth)})
    lab.page.table("errors", scores[["mae", "coverage"]], "A simulated crowd, rating 0 to 100.")
    options = {"truth": crowd.truth, "budget": 600, "runs": lab.pick(20, 2), "seed": lab.seed}
    replays = {
        name: cj.replay(crowd.data, cj.active.policy(policy, tau=None), **options).curve
        for name, policy in lab.pick({"crowdjax": "auto", "at random": "random"}, {}).items()
    }
    titles = ["The consensus", "Whom to trust", "Which label to buy next"][: 2 + bool(replays)]
    with lab.page.figure("overview", "The same crowd.", titles) as panels:
        style = {"s": 14, "color": "darkgrey", "marker": "x", "linewidths": 1}
        panels[0].scatter(crowd.truth, mean.tasks.consensus, label="plain mean", **style)
        cj.plot.consensus(fit, crowd.truth, ax=panels[0])
        cj.plot.competence(fit, ax=panels[1]).set_ylabel("worker")
        if replays:
            curves = {name: curve[curve.labels >= 150] for name, curve in replays.items()}
            cj.plot.error_curves(curves, ax=panels[2]).set_ylabel("mean absolute error")
