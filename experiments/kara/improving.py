"""O-CBS: improving a consensus that starts from two random labels a task."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

import crowdjax as cj
from crowdjax.active import Policy
from experiments.kara import published
from experiments.kara.data import for_active, model_for, title
from experiments.kara.replays import Replays, draw, errors_at, replay, unending
from experiments.lab import Lab, rows
from experiments.sets import Crowd

_START, _MIDWAY, _END = 2, 4, 6  # labels a task
_TIGHT = cj.models.MCBS(precision_shape=20, precision_rate=15)
_FIGURES_ONLY = "The slides show only figures."


def subsets(lab: Lab) -> None:
    """O-CBS from starting subsets."""
    replays = _compare(lab, {"O-CBS": unending("o-cbs")})
    sizes = {}
    for crowd, by_name in replays.items():
        if theirs := published.SUBSETS.get(crowd.name):
            sizes[title(crowd), "ours"] = _overlaps(by_name["O-CBS"])
            sizes[title(crowd), "published"] = dict(zip(_OVERLAPS, theirs, strict=True))
    caption = "The starting subsets, and the percentage of labels that two of them share."
    lab.page.table("subsets", rows(sizes, "set", ""), caption)
    table = pd.DataFrame({n: errors_at(replays, n)["O-CBS"] for n in (_START, _MIDWAY, _END)})
    table["all"] = [_error_of_all(crowd) for crowd in replays]
    lab.page.table("errors", table, f"Mean absolute error by labels a task. {_FIGURES_ONLY}")
    draw(lab, replays, "Error as O-CBS adds labels.")


def task_score(lab: Lab) -> None:
    """The effect of choosing tasks by S_S."""
    names = {"random task": "o-cbs-random", "lowest S_S": "o-cbs-random-worker"}
    replays = _compare(lab, {way: unending(name) for way, name in names.items()})
    caption = (
        f"Mean absolute error at {_MIDWAY} labels a task, each from a random worker. Published, as "
        "figures: S_S helps."
    )
    lab.page.table("errors", errors_at(replays, _MIDWAY), caption)
    draw(lab, replays, "Error with and without S_S.")
    if lab.quick or not (emotions := lab.emotions()):
        return
    priors = {"published": None, "tight": _TIGHT}
    table = {}
    for prior, model in priors.items():
        policies = {way: unending(name, model=model) for way, name in names.items()}
        found = _compare(lab, policies, emotions)
        table[prior] = pd.DataFrame({n: errors_at(found, n).mean() for n in range(3, _END + 1)})
    lab.page.table(
        "priors",
        pd.concat(table, names=["prior on λ", ""]),
        "Means over the emotions, by labels a task. With few labels, one busy worker's λ can run "
        "high, and S_S then takes their tasks as known. λ ~ Gamma(20, rate 15) prevents that.",
    )


def suppression(lab: Lab) -> None:
    """The effect of dominance suppression φ on error and on workloads."""
    strengths = lab.pick((0, 1, 3, 5, 7), (1, 5))
    policies = {f"φ = {phi}": unending("o-cbs", suppression=phi) for phi in strengths}
    if not lab.quick:
        policies["least loaded"] = unending("o-cbs-least-loaded")
        policies["all random"] = unending("o-cbs-random")
    replays = _compare(lab, policies | {"random worker": unending("o-cbs-random-worker")})
    lab.page.table(
        "errors",
        errors_at(replays, _MIDWAY),
        f"Mean absolute error at {_MIDWAY} labels a task. Published, as figures: 5 and 7 are best, "
        "and a small φ is worse than the baselines.",
    )
    draw(lab, replays, "Error by φ.")
    shares = {
        title(crowd): {name: _busiest_share(crowd, found) for name, found in by_name.items()}
        for crowd, by_name in replays.items()
    }
    lab.page.table(
        "workloads",
        rows(shares, "set"),
        f"The share of the labels given by the busiest tenth of the workers, at {_START + 1} "
        "labels a task. Published, as figures: suppression evens out the early workloads.",
    )
    crowd, by_name = next(iter(replays.items()))
    titles = [f"{title(crowd)}, at {n} labels a task" for n in (_START + 1, _END)]
    with lab.page.figure("workloads", "Workloads by φ, in the first run.", titles) as panels:
        for n, ax in zip((_START + 1, _END), panels, strict=True):
            for name, found in by_name.items():
                ax.plot(_workloads(crowd, found, 0, n), label=name)
            ax.set(xlabel="workers, from the busiest down", ylabel="labels given")
            ax.legend(frameon=False)


def _compare(lab: Lab, policies: dict[str, Policy], crowds: Sequence[Crowd] = ()) -> Replays:
    """Run by run, every policy starts from the same subset."""
    crowds = crowds or (lab.quick and lab.emotions()) or for_active(lab)
    return {
        crowd: {
            name: replay(lab, crowd, policy, start=_START, budget=_budget(crowd))
            for name, policy in policies.items()
        }
        for crowd in crowds
    }


def _budget(crowd: Crowd) -> int:
    return (_END - _START) * crowd.data.n_tasks


_OVERLAPS = ("size", "least", "mean", "most")


def _overlaps(found: cj.Replay) -> dict[str, float]:
    given = found.bought[found.bought.start].groupby("run")
    starts = [set(zip(run.task, run.worker, strict=True)) for _, run in given]
    shared = [100 * len(a & b) / len(a) for a, b in combinations(starts, 2)]
    values = len(starts[0]), min(shared), np.mean(shared), max(shared)
    return dict(zip(_OVERLAPS, values, strict=True))


def _error_of_all(crowd: Crowd) -> float:
    return cj.fit(crowd.data, model_for(crowd)).score(crowd.truth)["mae"]


def _workloads(crowd: Crowd, found: cj.Replay, run: int, labels_a_task: int) -> np.ndarray:
    worker = found.data(run, labels_a_task * crowd.data.n_tasks).worker
    return np.sort(np.bincount(worker, minlength=crowd.data.n_workers))[::-1]


def _busiest_share(crowd: Crowd, found: cj.Replay) -> float:
    loads = np.sum([_workloads(crowd, found, run, _START + 1) for run in found.stops.index], axis=0)
    return loads[: round(len(loads) / 10)].sum() / loads.sum()
