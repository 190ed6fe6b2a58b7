"""Sequential labelling by Lindley's information."""

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments import simulated
from experiments.lab import Lab, rows, with_mean
from experiments.sets import POSITIVE_ABOVE, Crowd

N_TASKS, N_WORKERS = 100, 20

# Labels and accuracy. The slides give seq-random's labels only through Lindley's saving of 35%.
_SIMULATION = {
    "all 20 workers": (2000, 1.0),
    "5 workers a task": (500, 0.85),
    "seq-random": (675 / 0.65, np.nan),
    "lindley-avg": (675, np.nan),
}
_SEQUENTIAL = ["seq-random", "seq-welinder", "lindley-avg", "lindley-okg"]
_EMOTIONS = {
    "snow-anger": {"all": (1000, 0.96), "seq-random": (462, 0.97), "lindley-avg": (385, 0.96)},
    "snow-disgust": {"all": (1000, 1.0), "seq-random": (463, 0.99), "lindley-avg": (409, 1.0)},
    "snow-fear": {"all": (1000, 0.91), "seq-random": (427, 0.90), "lindley-avg": (385, 0.91)},
    "snow-joy": {"all": (1000, 0.89), "seq-random": (419, 0.89), "lindley-avg": (349, 0.89)},
    "snow-sadness": {"all": (1000, 0.94), "seq-random": (478, 0.93), "lindley-avg": (451, 0.95)},
    "snow-surprise": {"all": (1000, 0.91), "seq-random": (386, 0.91), "lindley-avg": (343, 0.91)},
}


def one_coin_crowd(accuracy: np.ndarray, random: np.random.Generator) -> Crowd:
    """Every worker's answer to every task, of which half are positive."""
    truth = np.arange(N_TASKS) % 2
    labels = simulated.panel(truth, accuracy, accuracy, random)
    return Crowd("simulated", cj.read(labels, classes=[0, 1]), pd.Series(truth))


def replay_once(crowd: Crowd, policy: object, seed: int, **options: object) -> cj.Replay:
    return cj.replay(crowd.data, policy, truth=crowd.truth, seed=seed, batch=1, **options)


def simulation(lab: Lab) -> None:
    """The sequential simulation: 100 tasks and 20 workers."""
    lab.page.note(
        "The crowds are simulated, as the slides' are. They say neither δ nor how accuracies were "
        "drawn; here δ = -0.01, and accuracies are uniform on each of two ranges."
    )
    policies, curves = lab.pick(_SEQUENTIAL, _SEQUENTIAL[::2]), {}
    for best in (0.9, 1.0):
        randoms = lab.randoms(20)
        crowds = [one_coin_crowd(r.uniform(0.5, best, N_WORKERS), r) for r in randoms]
        table = {
            name: {"labels": k * N_TASKS, "accuracy": np.mean([_fixed(c, k, lab) for c in crowds])}
            for name, k in (("all 20 workers", N_WORKERS), ("5 workers a task", 5))
        }
        name = f"simulated, accuracies 0.5 to {best}"
        for policy in policies:
            found = [replay_once(c, policy, lab.seed + i) for i, c in enumerate(crowds)]
            labels, error = pd.concat(one.stops for one in found)[["labels", "error"]].mean()
            table[policy] = {"labels": labels, "accuracy": 1 - error}
            runs = (one.curve.assign(run=i) for i, one in enumerate(found))
            curves.setdefault(name, {})[policy] = pd.concat(runs)
        ours = rows(table)
        ours["saving"] = 1 - ours.labels[policies] / ours.labels["seq-random"]
        theirs = pd.DataFrame(_SIMULATION, ["labels, published", "accuracy, published"]).T
        caption = f"Means of {len(crowds)} crowds: {name}. The saving is against seq-random."
        lab.page.table(f"up-to-{best}", ours.join(theirs), caption, 3)
    with lab.page.figure("curves", "The share of tasks wrong.", list(curves)) as panels:
        for by_policy, ax in zip(curves.values(), panels, strict=True):
            cj.plot.error_curves(by_policy, band=False, ax=ax)


def emotions(lab: Lab) -> None:
    """The six emotions: labels, accuracy and MCC, beside always answering "no"."""
    runs, crowds = lab.pick(20, 2), [crowd.binarised() for crowd in lab.emotions()]
    replays = {
        crowd: {
            policy: cj.replay(crowd.data, policy, truth=crowd.truth, runs=runs, seed=lab.seed)
            for policy in ("seq-random", "lindley-avg")
        }
        for crowd in crowds
    }
    for method, caption in (
        ("all", f"The one-coin model on every label, binarised at {POSITIVE_ABOVE}."),
        ("seq-random", f"Random selection to δ = -0.01; means of {runs} runs."),
        ("lindley-avg", "Selection by Lindley's information, likewise."),
    ):
        table = {c.name: _emotion(c, method, by.get(method)) for c, by in replays.items()}
        lab.page.table(method, with_mean(rows(table, "set")), caption, 3)
    caption = "The share of tasks wrong."
    with lab.page.figure("curves", caption, [crowd.name for crowd in crowds]) as panels:
        for (crowd, by_policy), ax in zip(replays.items(), panels, strict=True):
            cj.plot.error_curves(by_policy, ax=ax).set_ylim(0, 0.25)
            ax.axhline(crowd.truth.mean(), color="grey", linestyle="--", label='always "no"')
            for policy, marker in zip(by_policy, "x+", strict=True):
                labels, right = _EMOTIONS[crowd.name][policy]
                ax.plot(labels, 1 - right, marker, color="black", label=f"{policy}, published")
            ax.legend(frameon=False, fontsize="small")


def _fixed(crowd: Crowd, k: int, lab: Lab) -> float:
    labels = crowd.data.to_frame().groupby("task").sample(k, random_state=lab.seed)
    return cj.fit(cj.read(labels, classes=[0, 1]), "one-coin").score(crowd.truth)["accuracy"]


def _emotion(crowd: Crowd, method: str, found: cj.Replay | None) -> dict[str, float]:
    if found is None:
        labels, calls = crowd.data.n_labels, cj.fit(crowd.data, "one-coin").tasks[["consensus"]]
    else:
        labels, calls = found.stops.labels.mean(), found.consensus
    truth, theirs = crowd.truth[calls.index], _EMOTIONS[crowd.name][method]
    return {
        "labels": labels,
        "labels, published": theirs[0],
        "accuracy": calls.eq(truth, axis=0).mean(axis=None),
        "accuracy, published": theirs[1],
        'always "no"': 1 - truth.mean(),
        "MCC": calls.apply(lambda called: cj.metrics.mcc(truth, called)).mean(),
    }
