"""Passive labelling: the models of numbers on the Age set."""

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments import simulated
from experiments.kara import published
from experiments.kara.data import YEARS, age, head_pose, in_units, title
from experiments.lab import Lab, rows

_MIDDLE = 4
_GOLD = 20


def sizes(lab: Lab) -> None:
    """The data sets and their workloads."""
    ages, poses = age(lab), head_pose(lab)
    crowds = [ages, poses, *lab.present(lab.sets.numbers, ["snow-affect"]).values()]
    table = {
        (title(crowd), what): {"ours": getattr(crowd.data, f"n_{what}"), "published": theirs}
        for crowd in crowds
        for what, theirs in zip(
            ("labels", "tasks", "workers"), published.SIZES[crowd.name], strict=True
        )
    }
    lab.page.table("sizes", rows(table, "set", "count"), "Sizes.")
    for crowd, owner, theirs in (
        (ages, "worker", published.AGE_WORKLOADS),
        (poses, "worker", simulated.POSE_WORKLOADS),
        (poses, "task", simulated.POSE_TASK_LOADS),
    ):
        ours = crowd.data.to_frame()[owner].value_counts().value_counts()
        loads = pd.DataFrame({"ours": ours, "published": theirs}).sort_index().fillna(0).astype(int)
        caption = f"In {title(crowd)}, how many {owner}s have so many labels."
        lab.page.table(f"{crowd.name}-{owner}s", loads.rename_axis("labels"), caption)
    lab.page.note("The published workloads of Age add up to 651 workers and 10,034 labels.")
    with lab.page.figure("workloads", "Workloads.", [title(c) for c in crowds]) as panels:
        for crowd, ax in zip(crowds, panels, strict=True):
            cj.plot.workloads(crowd.data, ax=ax)


def errors(lab: Lab) -> None:
    """Mean absolute error by model, and cumulative match curves."""
    crowd = age(lab)
    fits = _fits(lab, crowd.data)
    ours = {name: fit.score(crowd.truth)["mae"] for name, fit in fits.items()}
    table = pd.DataFrame({"ours": ours}).assign(published=published.AGE_ERRORS["all"])
    lab.page.table("errors", table, f"Mean absolute error in years, on {title(crowd)}.")
    with lab.page.figure("match", "Cumulative match curves.", [title(crowd)]) as (ax,):
        cj.plot.cumulative_match(fits, crowd.truth, ax=ax)
    titles = [f"{name}, on {title(crowd)}" for name in fits]
    with lab.page.figure("consensus", "The consensus against the truth.", titles) as panels:
        for fit, ax in zip(fits.values(), panels, strict=True):
            cj.plot.consensus(fit, crowd.truth, ax=ax)


def binarised(lab: Lab) -> None:
    """Young or old: binarised labels against a binarised consensus, and the threshold."""
    crowd, middle = age(lab), in_units(_MIDDLE, YEARS)
    labels, young = crowd.data.to_frame(), crowd.truth < middle
    votes = cj.read(labels.assign(label=labels.label < middle), classes=[False, True])
    calls = {"welinder": lab.fit(votes, "welinder").tasks.consensus}
    consensus = {name: fit.tasks.consensus for name, fit in _fits(lab, crowd.data).items()}
    calls |= {name: values < middle for name, values in consensus.items()}
    calls["always young"] = young | True
    table = rows({name: _agreement(young, called) for name, called in calls.items()})
    table = table.join(published.AGE_BINARISED.add_suffix(", published"))
    lab.page.table(
        "binarised",
        table[
            [name + suffix for name in published.AGE_BINARISED for suffix in ("", ", published")]
        ],
        f"Finding the young in {title(crowd)}: those under the middle rating, {middle} years. "
        "Only welinder is given binarised labels.",
        3,
    )
    thresholds = np.arange(2, 6.51, 0.125)
    wrong = pd.DataFrame(
        {
            name: [young.ne(values[young.index] < in_units(t, YEARS)).mean() for t in thresholds]
            for name, values in consensus.items()
        },
        thresholds,
    )
    best = pd.DataFrame({"threshold": wrong.idxmin(), "share wrong": wrong.min()})
    caption = f"The rating that best splits the consensus on {title(crowd)}. Published: about 5."
    lab.page.table("thresholds", best, caption, 3)
    with lab.page.figure("threshold", "The effect of the threshold.", [title(crowd)]) as (ax,):
        wrong.plot(ax=ax, xlabel="threshold, as a rating", ylabel="share wrong", ylim=(0, 0.25))


def global_bias(lab: Lab) -> None:
    """Removing a bias that the whole crowd shares."""
    crowd = age(lab)
    gold = crowd.truth.sample(_GOLD, random_state=lab.seed)
    rest, plain = crowd.truth.drop(gold.index), lab.fit(crowd.data, "m-cbs")
    offset = (plain.tasks.consensus - gold).mean() * 6 / np.ptp(YEARS)
    fits = {
        "m-cbs": plain,
        "m-cbs, prior mean from gold": lab.fit(crowd.data, cj.models.MCBS(bias_mean=offset)),
        "m-cbs, gold pinned": lab.fit(crowd.data, "m-cbs", gold=gold),
    }
    if not lab.quick:
        fits |= {"auto": lab.fit(crowd.data), "auto, with gold": lab.fit(crowd.data, gold=gold)}
    gaps = {name: (fit.tasks.consensus - rest).dropna() for name, fit in fits.items()}
    lab.page.table(
        "bias",
        rows({n: {"mean error": g.mean(), "absolute": g.abs().mean()} for n, g in gaps.items()}),
        f"In years, on {title(crowd)} less {_GOLD} gold tasks. On those m-cbs is {offset:+.2f} "
        "ratings off, which becomes the prior mean of b. The slides show only a figure.",
    )
    shown = list(fits)[:2]
    caption = f"Before and after, on {title(crowd)}."
    with lab.page.figure("bias", caption, [f"{n}\n{title(crowd)}" for n in shown]) as panels:
        for name, ax in zip(shown, panels, strict=True):
            cj.plot.consensus(fits[name], rest, ax=ax)


def halves(lab: Lab) -> None:
    """The best half of the workers by S_A, against the worst half."""
    crowd = age(lab)
    labels, workers = crowd.data.to_frame(), lab.fit(crowd.data, "m-cbs").workers
    is_best = labels.worker.map(workers.kara_score > workers.kara_score.median())
    table = {}
    for half, chosen in (("best half", is_best), ("worst half", ~is_best)):
        fits = _fits(lab, cj.read(labels[chosen], scale=YEARS))
        table[half] = pd.Series({name: f.score(crowd.truth)["mae"] for name, f in fits.items()})
        table[f"{half}, published"] = published.AGE_ERRORS[half][list(fits)]
    lab.page.table(
        "halves",
        pd.DataFrame(table),
        f"Mean absolute error in years on {title(crowd)}, over the tasks that each half labelled.",
    )
    own = (labels.label - labels.task.map(crowd.truth)).abs().groupby(labels.worker).mean()
    with lab.page.figure("scores", "Each worker's score and error.", [title(crowd)]) as (ax,):
        ax.scatter(workers.kara_score, own[workers.index], s=10, alpha=0.6)
        ax.axvline(workers.kara_score.median(), color="grey", linestyle="--")
        ax.set(xlabel="S_A; the line splits the halves", ylabel="mean absolute error, years")


def _fits(lab: Lab, data: cj.Annotations) -> dict[str, cj.Fit]:
    return {name: lab.fit(data, name) for name in lab.pick(published.MODELS, ["mean", "m-cbs"])}


def _agreement(truth: pd.Series, called: pd.Series) -> dict[str, float]:
    measures = (getattr(cj.metrics, name.lower()) for name in published.AGE_BINARISED)
    found = (measure(truth, called[truth.index]) for measure in measures)
    return dict(zip(published.AGE_BINARISED, found, strict=True))
