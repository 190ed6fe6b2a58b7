"""EM against the vote."""

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments import simulated
from experiments.lab import Lab, rows
from experiments.scoring import accuracy

# The slides' two worked examples: each task's labels, and the published result.
_LESIONS = {12: "0000", 32: "0100", 10: "1111", 11: "0011", 24: "0111", 23: "0010", 40: "0110"}
_SOFT_VOTES = [0.0, 0.25, 1.0, 0.5, 0.75, 0.25, 0.5]
_BREAST_MR, _HARD_VOTES = {10: "110", 22: "110"}, [1, 1]

_MALIGNANT, _BENIGN = 497, 1618
# Our own choices of sensitivity and specificity, as the slides' are lost with their figures.
_PANELS = {
    "mixed panel": ([0.9, 0.8, 0.6, 0.6, 0.55], [0.95, 0.85, 0.6, 0.65, 0.6]),
    "one expert": ([0.9, 0.6, 0.6, 0.6, 0.6], [0.9, 0.6, 0.6, 0.6, 0.6]),
}
_METHODS = {"vote": "majority", "EM": "two-coin"}


def votes(lab: Lab) -> None:
    """The worked examples of majority voting."""
    soft = cj.fit(_long(_LESIONS), "majority")
    table = {
        "P(malignant)": soft.probabilities[1],
        "published": _SOFT_VOTES,
        "tied": soft.tasks.tied,
    }
    lab.page.table("lesions", pd.DataFrame(table), "The soft vote of four radiologists.")
    hard = cj.fit(_long(_BREAST_MR), "majority").tasks[["consensus"]]
    table = hard.assign(published=_HARD_VOTES, biopsy=0)
    lab.page.table("breast-mr", table, "Two wrong radiologists outvote a right one.", 0)


def expert(lab: Lab) -> None:
    """EM against the vote, with a mixed panel and with one good expert."""
    lab.page.note(
        "**Simulated, and no reproduction.** The mammography set is not to hand. These panels have "
        f"its shape: 5 readers, {_MALIGNANT} malignant regions and {_BENIGN:,} benign ones."
    )
    truth = np.repeat([1, 0], [_MALIGNANT, _BENIGN])
    table, shown = {}, {}
    for name, real in _PANELS.items():
        real = np.array(real)
        panels = [simulated.panel(truth, *real, random) for random in lab.randoms(20)]
        for method, model in _METHODS.items():
            fits = [lab.fit(cj.read(labels, classes=[0, 1]), model) for labels in panels]
            scores = pd.DataFrame([fit.score(pd.Series(truth)) for fit in fits]).mean()
            misjudged = np.mean([np.abs(_readers(fit) - real) for fit in fits])
            table[name, method] = {**scores[["accuracy", "mcc", "auc"]], "readers": misjudged}
            shown.setdefault(name, {})[method] = fits[0]
    lab.page.table(
        "panels",
        rows(table, "simulated", "method"),
        f"Means of {len(panels)} simulated panels. readers is the mean absolute error of their "
        "sensitivities and specificities. Published, as figures: EM is better at both, and one "
        "expert is enough.",
        3,
    )
    titles = [f"{name} (simulated)" for name in _PANELS]
    with lab.page.figure("roc", "ROC curves of the consensus.", titles) as axes:
        for fits, ax in zip(shown.values(), axes, strict=True):
            cj.plot.roc(fits, pd.Series(truth), ax=ax)
    with lab.page.figure("readers", "The readers, as they are and as judged.", titles) as axes:
        for (name, fits), ax in zip(shown.items(), axes, strict=True):
            ax.plot(*_PANELS[name][::-1], "x", color="black", label="real")
            for method, fit in fits.items():
                ax.plot(*_readers(fit)[::-1], "o", alpha=0.7, label=method)
            ax.set(xlabel="specificity", ylabel="sensitivity", xlim=(0.5, 1.02), ylim=(0.5, 1.02))
            ax.legend(frameon=False)


def entailment(lab: Lab) -> None:
    """Recognising textual entailment, by the number of workers."""
    crowd = lab.sets.classes("snow-rte")
    labels, workers = crowd.data.to_frame(), crowd.data.workers

    def of_the_pool(n: int, random: np.random.Generator) -> pd.DataFrame:
        return labels[labels.worker.isin(random.choice(workers, n, replace=False))]

    def of_each_task(n: int, random: np.random.Generator) -> pd.DataFrame:
        return labels.sample(frac=1, random_state=random).groupby("task").head(n)

    cuts = {
        "workers in the pool": (of_the_pool, lab.pick([*range(20, 141, 20), 164], [80, 164])),
        "workers a task": (of_each_task, lab.pick(range(1, 11), [10])),
    }
    tables = {}
    for name, (cut, sizes) in cuts.items():
        found = {}
        for n in sizes:
            subsets = [cj.read(cut(n, random), classes=[0, 1]) for random in lab.randoms(50)]
            found[n] = {
                method: np.mean([accuracy(cj.fit(s, model), crowd.truth) for s in subsets])
                for method, model in _METHODS.items()
            }
        tables[name] = rows(found, name)
        lab.page.table(
            name.split()[-1],
            tables[name],
            f"Accuracy, as a mean of {len(subsets)} random subsets. A tie, or a task left with no "
            "label, counts half. The slides show only a figure.",
            3,
        )
    with lab.page.figure("accuracy", "The same, as curves.", ["snow-rte"] * 2) as panels:
        for table, ax in zip(tables.values(), panels, strict=True):
            table.plot(ax=ax, marker=".", ylabel="accuracy")


def _long(table: dict[int, str]) -> cj.Annotations:
    wide = pd.DataFrame([[int(label) for label in row] for row in table.values()], list(table))
    labels = wide.rename_axis(index="task", columns="worker").stack().rename("label").reset_index()
    return cj.read(labels, classes=[0, 1])


def _readers(fit: cj.Fit) -> np.ndarray:
    """Sensitivities and specificities: EM's own, or those against the winner of the vote."""
    if fit.model != "majority":
        return fit.workers[["sensitivity", "specificity"]].to_numpy().T
    labels = fit.data.to_frame()
    winner = labels.task.map(fit.tasks.consensus)
    return (
        (labels.label == winner).groupby([winner, labels.worker]).mean().unstack().to_numpy()[::-1]
    )
