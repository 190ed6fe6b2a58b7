"""Lindley selection where workers have prices, and where they may refuse."""

import numpy as np
import pandas as pd

import crowdjax as cj
from experiments.lab import Lab, rows
from experiments.raykar.sequential import N_TASKS, N_WORKERS, one_coin_crowd, replay_once
from experiments.sets import Crowd

_ACCURACY = (0.6, 0.95)
_NO_RESULT = "The slides give the formula and no result."
_BATCH = 10


def costs(lab: Lab) -> None:
    """Costs: the better a worker, the dearer."""
    weights = {f"gain less {w} × price": w for w in lab.pick((0.001, 0.01, 0.1), (0.001,))}
    weights |= lab.pick({"prices ignored": 0, "gain over price": None}, {})
    policies = {name: cj.active.policy("lindley-avg", cost_weight=w) for name, w in weights.items()}
    found = {name: [] for name in policies}
    for run, random in enumerate(randoms := lab.randoms(20)):
        accuracy = np.sort(random.uniform(*_ACCURACY, N_WORKERS))
        crowd, prices = one_coin_crowd(accuracy, random), pd.Series(np.geomspace(1, 20, N_WORKERS))
        for name, replays in found.items():
            replays.append(replay_once(crowd, policies[name], lab.seed + run, costs=prices))
    table = {
        name: pd.concat(one.stops for one in replays)[["labels", "cost", "error"]].mean()
        for name, replays in found.items()
    }
    lab.page.table(
        "costs",
        rows(table, "reward"),
        f"Means of {len(randoms)} simulated crowds, whose accuracies are uniform on "
        f"{_ACCURACY[0]} to {_ACCURACY[1]} and whose prices rise with them from 1 to 20. "
        + _NO_RESULT,
        3,
    )
    with lab.page.figure("costs", "Error against money.", ["simulated"]) as (ax,):
        curves = {
            name: pd.concat(r.curve.assign(run=i, labels=r.curve.cost) for i, r in enumerate(runs))
            for name, runs in found.items()
        }
        cj.plot.error_curves(curves, band=False, ax=ax)
        ax.set(xlabel="money spent", ylabel="share wrong")


def acceptance(lab: Lab) -> None:
    """A pull marketplace, where a request may be refused."""
    found = {}
    for run, random in enumerate(randoms := lab.randoms(20, 1)):
        crowd = one_coin_crowd(random.uniform(*_ACCURACY, N_WORKERS), random)
        chance = pd.Series(random.uniform(0.1, 1, N_WORKERS))
        pairs = crowd.data.to_frame()
        accepted = pairs[random.random(len(pairs)) < pairs.worker.map(chance)]
        declared = {
            "reward × acceptance": chance,
            "acceptance ignored": None,
            "reward ÷ acceptance, as printed": chance.min() / chance,
        }
        for name, told in declared.items():
            found.setdefault(name, []).append(_campaign(crowd, accepted, told, lab.seed + run))
    table = rows({name: pd.DataFrame(runs).mean() for name, runs in found.items()})
    lab.page.table(
        "acceptance",
        table,
        f"Means of {len(randoms)} simulated crowds, whose workers accept 10% to 100% of requests. "
        f"Requests go out {_BATCH} at a time, and a refused one is not repeated. {_NO_RESULT}",
        3,
    )
    with lab.page.figure("acceptance", "Requests made.", ["simulated"]) as (ax,):
        parts = {"accepted": table.labels, "refused": table.requests - table.labels}
        pd.DataFrame(parts).plot.barh(ax=ax, stacked=True, xlabel="requests")
        ax.legend(frameon=False, ncols=2, loc="upper center")
        ax.set_ylim(top=len(table))


def _campaign(
    crowd: Crowd, accepted: pd.DataFrame, told: pd.Series | None, seed: int
) -> dict[str, float]:
    options = {"model": "one-coin", "policy": "lindley-avg", "classes": [0, 1], "seed": seed}
    campaign = cj.Campaign(range(N_TASKS), range(N_WORKERS), acceptance=told, **options)
    requests = 0
    while len(asked := campaign.ask(_BATCH)):
        requests += len(asked)
        campaign.tell(asked.merge(accepted))
        campaign.cancel(reopen=False)
    right = campaign.fit.score(crowd.truth)["accuracy"]
    return {"requests": requests, "labels": campaign.spent, "accuracy": right}
