"""The default policy on real sets."""

import crowdjax as cj
from experiments.lab import Lab, rows

_POLICIES = ["auto", "least-confident", "random"]
_BUDGETS = (1600, 2000, 2400, 3200)
_SHARES = {"movie-reviews": 0.3, "height-weight/height_cm": 0.2}


def report(lab: Lab) -> None:
    """The default policy against simple ones, and against buying every label."""
    options = {"runs": lab.pick(10, 2), "seed": lab.seed}
    lab.page.note(f"Means of {options['runs']} runs.")
    for name, crowd in lab.present(lab.sets.classes, ["snow-rte"]).items():
        found = {
            policy: cj.replay(crowd.data, policy, truth=crowd.truth, budget=_BUDGETS[-1], **options)
            for policy in lab.pick(_POLICIES, _POLICIES[:1])
        }
        table = {p: {n: 1 - r.error_at(n).mean() for n in _BUDGETS} for p, r in found.items()}
        caption = f"Accuracy on {name}, by how many of its {crowd.data.n_labels:,} labels are used."
        lab.page.table(name, rows(table, "policy"), caption, 3)
        with lab.page.figure(name, "The share of tasks wrong.", [name]) as (ax,):
            cj.plot.error_curves(found, ax=ax).set_ylim(0, 0.3)
    table = {}
    for name, crowd in lab.present(lab.sets.numbers, lab.pick(_SHARES, [])).items():
        budget = int(_SHARES[name] * crowd.data.n_labels)
        stops = cj.replay(crowd.data, truth=crowd.truth, budget=budget, **options).stops
        table[name] = {
            "budget, as a share": _SHARES[name],
            "used": stops.labels.mean() / crowd.data.n_labels,
            "auto": stops.error.mean(),
            "plain mean of all labels": cj.fit(crowd.data, "mean").score(crowd.truth)["mae"],
        }
    lab.page.table("numbers", rows(table, "set"), "Mean absolute error.", 3)
