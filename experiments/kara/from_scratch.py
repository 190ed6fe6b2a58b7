"""O-CBS+: labelling from nothing, against two rivals, and when to stop."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import crowdjax as cj
from experiments.kara import published
from experiments.kara.data import Rated, for_active, title
from experiments.kara.replays import draw, errors_at, replay, unending
from experiments.lab import Lab, rows
from experiments.sets import POSITIVE_ABOVE, Crowd

_COMPARED_AT = 3  # labels a task
# The slides do not say where O-CBS+'s emotions are split. Their figures lie nearer to those of this
# split, which is a rating of 4.5 on the other sets' scale of 1 to 7, than to those of 50.
_ABOVE_THE_MIDDLE = 100 * 3.5 / 6


def exploration(lab: Lab) -> None:
    """The effect of the chance E of trying a new worker."""
    chances = lab.pick((0.1, 0.25, 0.5, 0.75), (0.1, 0.75))
    policies = {f"E = {e}": unending("o-cbs+", exploration=e) for e in chances}
    if not lab.quick:
        policies["random"] = unending("o-cbs-random")
    replays = {
        crowd: {name: replay(lab, crowd, policy) for name, policy in policies.items()}
        for crowd in for_active(lab)
    }
    lab.page.table(
        "errors",
        errors_at(replays, _COMPARED_AT),
        f"Mean absolute error at {_COMPARED_AT} labels a task. Published, as figures: exploring "
        "helps, and a larger E helps more.",
    )
    draw(lab, replays, "Error by E.", fewest=1.5)
    crowd = next((c for c in replays if c.name == "snow-anger"), next(iter(replays)))
    with lab.page.figure("arrivals", "When workers are first asked.", [title(crowd)]) as (ax,):
        for name, found in replays[crowd].items():
            is_new = ~found.bought.duplicated(["run", "worker"])
            position = found.bought.groupby("run").cumcount() + 1
            ax.plot(is_new.groupby(position).mean().cumsum(), label=name)
        ax.set(xlabel="labels spent", ylabel="workers asked so far")
        ax.legend(frameon=False)


def rivals(lab: Lab) -> None:
    """O-CBS+ against Welinder-Perona and Raykar-Agrawal."""
    crowds = for_active(lab)
    pairs = {c: (_rival(lab, c), _measured(lab, c, unending("o-cbs+"))) for c in crowds}
    tables: dict[bool, dict[tuple[str, str], dict[str, float]]] = {True: {}, False: {}}
    for crowd, (rival, ours) in pairs.items():
        labels, error = rival.stops[["labels", "error"]].mean()
        at_target = _quality(crowd, ours.error_at(labels).mean())
        found = labels, _quality(crowd, error), at_target, ours.labels_to_reach(error)
        names = "rival: labels", "quality", "O-CBS+: quality at those", "labels for that quality"
        for source, values in (("ours", found), ("published", published.RIVALS[crowd.name])):
            row = dict(zip(names, values, strict=True))
            tables[isinstance(crowd, Rated)][title(crowd), source] = row
    caption = "Against Welinder and Perona. Quality is the mean absolute error."
    lab.page.table("welinder-perona", rows(tables[True], "set", ""), caption)
    caption = (
        f"Against Raykar and Agrawal, who get labels binarised at {POSITIVE_ABOVE}. Quality is the "
        "percentage right. An empty cell was never reached."
    )
    lab.page.table("raykar-agrawal", rows(tables[False], "set", ""), caption)
    shares = {
        title(crowd): {
            "ours": 100 * ours.labels_to_reach(_error_of_the_mean(crowd)) / crowd.data.n_labels,
            "published": published.SHARE_TO_MATCH_THE_MEAN[crowd.name],
        }
        for crowd, (_, ours) in pairs.items()
        if isinstance(crowd, Rated)
    }
    caption = "The percentage of the labels with which O-CBS+ matches the plain mean of them all."
    lab.page.table("mean", rows(shares, "set"), caption, 0)
    caption = "The curve of O-CBS+, and where the rival stops."
    with lab.page.figure("curves", caption, [title(crowd) for crowd in crowds]) as panels:
        for (crowd, (rival, ours)), ax in zip(pairs.items(), panels, strict=True):
            _draw_curve(crowd, ours, ax)
            ax.plot(*rival.stops[["labels", "error"]].mean(), "o", label="rival")
            _mark_published(crowd, [published.RIVALS[crowd.name][:2]], "rival, published", ax)


def stopping(lab: Lab) -> None:
    """Stopping once every task's S_S is over τ, for τ of 8, 10 and 12."""
    crowds = for_active(lab)
    stops = {
        crowd: {
            tau: _measured(lab, crowd, cj.active.policy("o-cbs+", tau=tau))
            for tau in published.STOPS[crowd.name]
        }
        for crowd in crowds
    }
    for name, rated, caption in (
        ("errors", True, "Labels used, and the mean absolute error."),
        ("accuracies", False, f"Labels used, and the percentage right, split at {POSITIVE_ABOVE}."),
    ):
        table = {
            (title(crowd), tau): _at_the_stop(crowd, found, *published.STOPS[crowd.name][tau])
            for crowd, by_tau in stops.items()
            for tau, found in by_tau.items()
            if isinstance(crowd, Rated) == rated
        }
        lab.page.table(name, rows(table, "set", "τ"), caption)
    caption = "The curve of O-CBS+, and where it stops at τ = 8, 10 and 12."
    with lab.page.figure("stops", caption, [title(crowd) for crowd in crowds]) as panels:
        for (crowd, by_tau), ax in zip(stops.items(), panels, strict=True):
            _draw_curve(crowd, _measured(lab, crowd, unending("o-cbs+")), ax)
            points = [found.stops[["labels", "error"]].mean() for found in by_tau.values()]
            ax.plot(*np.transpose(points), "o", label="stops")
            _mark_published(crowd, published.STOPS[crowd.name].values(), "published", ax)


def _measured(lab: Lab, crowd: Crowd, policy: cj.active.Policy) -> cj.Replay:
    """As the slides measure it: the emotions by the share of tasks on the wrong side of 50."""
    options = {} if isinstance(crowd, Rated) else {"threshold": POSITIVE_ABOVE}
    return replay(lab, crowd, policy, **options)


def _rival(lab: Lab, crowd: Crowd) -> cj.Replay:
    if isinstance(crowd, Rated):
        return replay(lab, crowd, cj.active.policy("welinder-perona"))
    return replay(lab, crowd.binarised(), cj.active.policy("lindley-avg"))


def _quality(crowd: Crowd, error: float) -> float:
    return error if isinstance(crowd, Rated) else 100 * (1 - error)


def _error_of_the_mean(crowd: Crowd) -> float:
    return cj.fit(crowd.data, "mean").score(crowd.truth)["mae"]


def _at_the_stop(crowd: Crowd, found: cj.Replay, labels: float, quality: float) -> dict[str, float]:
    name = "error" if isinstance(crowd, Rated) else "right"
    row = {"labels": found.stops.labels.mean(), "labels, published": labels}
    row |= {name: _quality(crowd, found.stops.error.mean()), f"{name}, published": quality}
    if not isinstance(crowd, Rated):
        known = crowd.truth[found.consensus.index]
        truth, calls = known > POSITIVE_ABOVE, found.consensus > POSITIVE_ABOVE
        higher = (found.consensus > _ABOVE_THE_MIDDLE).eq(known > _ABOVE_THE_MIDDLE, axis=0)
        row[f"right at {_ABOVE_THE_MIDDLE:.1f}"] = 100 * higher.mean(axis=None)
        row['always "no"'] = 100 * (1 - truth.mean())
        row["MCC"] = calls.apply(lambda called: cj.metrics.mcc(truth, called)).mean()
    return row


def _draw_curve(crowd: Crowd, found: cj.Replay, ax: Axes) -> None:
    curve = found.curve[found.curve.labels >= 1.5 * crowd.data.n_tasks]
    cj.plot.error_curves({"O-CBS+": curve}, ax=ax)
    ax.set_ylabel("mean absolute error" if isinstance(crowd, Rated) else "share wrong")


def _mark_published(crowd: Crowd, points: Iterable[Any], name: str, ax: Axes) -> None:
    """Published points have no place on a simulated crowd's curve."""
    if not getattr(crowd, "is_simulated", False):
        labels, quality = np.transpose(list(points))
        error = quality if isinstance(crowd, Rated) else 1 - quality / 100
        ax.plot(labels, error, "x", color="black", label=name)
    ax.legend(frameon=False, fontsize="small")
