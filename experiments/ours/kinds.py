"""Comparisons, rankings and tags: on the real sets, and in simulations."""

import numpy as np
import pandas as pd
from scipy.special import expit

import crowdjax as cj
from experiments.lab import Lab, rows
from experiments.ours.models import OF_OTHER_KINDS

ITEMS = ["pair-reading", "pair-llmfao", "pair-ages", "rank-knowledge", "bestworst-words"]
TAGS = ["multi-medical", "multi-tweets"]

_CROWDS = {
    "alike": np.ones(10),
    "from 0.2 to 1.8": np.linspace(0.2, 1.8, 10),
    "30% guess and 10% reverse": np.array([1.0] * 6 + [0] * 3 + [-1]),
}
"""Each simulated worker's discrimination."""


def real(lab: Lab) -> None:
    """The defaults for comparisons, rankings and tags, beside a count and the best peer."""
    found, names = {}, lab.pick(ITEMS + TAGS, ITEMS[1:2])
    for name, (labels, truth) in lab.present(lab.sets.tables, names).items():
        for measure, figures in (_of_tags if name in TAGS else _of_items)(
            lab, labels, truth
        ).items():
            found[name, measure] = figures | {"best peer": _best_peer(lab, name, measure)}
    caption = "The count is each item's share of wins, or the tags that most workers ticked."
    lab.page.table("kinds", rows(found, "set", "measure"), caption, 4)


def _best_peer(lab: Lab, name: str, measure: str) -> float:
    """Of crowd-kit's, choix's and evalica's recorded figures, if those are to hand."""
    if not (file := lab.sets.folder / "../reference/peers-by-kind.csv").exists():
        return np.nan
    table = pd.read_csv(file).iloc[:, :4].set_axis(["set", "peer", "measure", "value"], axis=1)
    peers = table[~table["peer"].str.startswith("baseline")]
    return peers[(peers["set"] == name) & (peers["measure"] == measure)]["value"].max()


def _scores(lab: Lab, labels: pd.DataFrame, *others: str) -> dict[str, pd.Series]:
    data = cj.read(labels, outside="drop")
    _, a, b, result = data.label_kind.duels(data)
    wins = pd.Series(np.r_[result, -result]).groupby(data.tasks[np.r_[a, b]]).mean()
    named = {name: lab.fit(data, name).items["score"] for name in others if "left" in labels}
    return {"default": lab.fit(data).items["score"], "count": wins} | named


def _spearman(score: pd.Series, truth: pd.DataFrame) -> float:
    """The mean over any groups. An item with no label gets the median score."""
    table = truth.assign(score=truth["item"].map(score).fillna(score.median()))
    groups = table.groupby(table.get("group", 0 * table.index))
    return np.mean([own["score"].corr(own["truth"], "spearman") for _, own in groups])


def _of_items(lab: Lab, labels: pd.DataFrame, truth: pd.DataFrame | None) -> dict[str, dict]:
    found, others = {}, lab.pick(OF_OTHER_KINDS[1:4], [])
    if truth is not None:
        found["spearman"] = {
            k: _spearman(own, truth) for k, own in _scores(lab, labels, *others).items()
        }
    if truth is not None and "group" not in truth and not lab.quick:
        thin = [_scores(lab, labels.sample(frac=0.2, random_state=k)) for k in range(5)]
        found["spearman_thin"] = {
            k: np.mean([_spearman(t[k], truth) for t in thin]) for k in thin[0]
        }
    if "left" in labels and not lab.quick:
        seen = labels.sample(frac=0.8, random_state=0)
        held = labels.drop(seen.index).query("label != 'tie'")
        found["heldout_accuracy"] = {
            k: np.mean(
                (held["left"].map(own) > held["right"].map(own)) == (held["label"] == held["left"])
            )
            for k, own in _scores(lab, seen, *others).items()
        }
    return found


def _of_tags(lab: Lab, labels: pd.DataFrame, truth: pd.DataFrame) -> dict[str, dict]:
    """Over the tags that were judged, which in multi-medical are one or two of a task's."""
    data, truth, found = cj.read(labels, kind="tags"), truth.set_index("task"), {}
    for name, model in (("default", "auto"), ("count", "majority-tags")):
        chances = lab.fit(data, model).probabilities.loc[truth.index]
        real, judged = (
            cells.str.get_dummies().reindex(columns=chances.columns, fill_value=0).to_numpy(bool)
            for cells in (truth["truth"], truth.get("judged", truth["truth"]))
        )
        judged = judged if "judged" in truth else np.ones_like(judged)
        chance, real = chances.to_numpy()[judged], real[judged]
        said = chance > 0.5
        found[name] = {
            "micro_f1": 2 * (said & real).sum() / (said.sum() + real.sum()),
            "share of ticks wrong": np.mean(said != real),
            "share expected to be": np.minimum(chance, 1 - chance).mean(),
        }
    return pd.DataFrame(found).to_dict("index")


def _answered(
    asked: pd.DataFrame, truth: np.ndarray, gain: np.ndarray, random: np.random.Generator
) -> pd.DataFrame:
    gap = gain[asked["worker"]] * (truth[asked["left"]] - truth[asked["right"]])
    won = random.random(len(asked)) < expit(gap)
    return asked.assign(label=np.where(won, asked["left"], asked["right"]))


def _at_random(
    kind: str, n: int, truth: np.ndarray, gain: np.ndarray, random: np.random.Generator
) -> pd.DataFrame:
    worker = random.integers(len(gain), size=n)
    sets = np.argsort(random.random((n, len(truth))), axis=1)[:, :4]
    if kind == "comparison":
        asked = pd.DataFrame({"worker": worker, "left": sets[:, 0], "right": sets[:, 1]})
        return _answered(asked, truth, gain, random)
    seen = gain[worker, None] * truth[sets] + random.gumbel(size=sets.shape)
    order = np.take_along_axis(sets, np.argsort(-seen), axis=1)
    return pd.DataFrame({"worker": worker, "ranking": order.tolist()})


def intervals(lab: Lab) -> None:
    """The intervals of scores and ranks on simulated crowds, and the order beside a count's."""
    found = {}
    for kind, n in lab.pick({"comparison": 2000, "ranking": 600}, {"comparison": 2000}).items():
        for crowd, gain in _CROWDS.items():
            each = []
            for random in lab.randoms(40, 4):
                truth = pd.Series(random.normal(0, 1.5, 50))
                labels = _at_random(kind, n, truth.to_numpy(), gain, random)
                items = lab.fit(cj.read(labels, kind=kind)).items.sort_index()
                rank, centred = truth.rank(ascending=False), truth - truth.mean()
                each.append(
                    {
                        "scores covered": centred.between(items["lower"], items["upper"]).mean(),
                        "ranks covered": rank.between(
                            items["rank_lower"], items["rank_upper"]
                        ).mean(),
                    }
                    | {k: own.corr(truth, "spearman") for k, own in _scores(lab, labels).items()}
                )
            found[kind, crowd] = pd.DataFrame(each).mean()
    caption = "50 simulated items. The last two columns are Spearman's correlation with the truth."
    lab.page.table("intervals", rows(found, "labels", "workers"), caption, 3)


def active(lab: Lab) -> None:
    """How many chosen comparisons of 100 simulated items match 2,000 random ones."""
    found = {}
    for sd in lab.pick([1, 2], [2]):
        for crowd, gain in list(_CROWDS.items())[lab.pick(slice(None), slice(1, 2))]:
            chosen, plain = [], []
            for seed, random in enumerate(lab.randoms(8, 1)):
                truth, curve = pd.Series(random.normal(0, sd, 100)), {}
                for _ in range(lab.pick(3, 1)):
                    labels = _at_random("comparison", 2000, truth.to_numpy(), gain, random)
                    plain.append(lab.fit(cj.read(labels)).score(truth)["spearman"])
                terms = {"budget": lab.pick(1600, 1000), "seed": seed}
                live = cj.Campaign(range(100), range(10), kind="comparison", **terms)
                while len(asked := live.ask(200)):
                    live.tell(_answered(asked, truth.to_numpy(), gain, random))
                    curve[live.spent] = live.fit.score(truth)["spearman"]
                chosen.append(pd.Series(curve))
            mean, goal = pd.concat(chosen, axis=1).ffill().mean(axis=1).cummax(), np.mean(plain)
            found[sd, crowd] = {"2,000 at random": goal, "1,000 chosen": mean[1000]}
            found[sd, crowd]["share needed"] = (
                np.interp(goal, mean, mean.index, right=np.nan) / 2000
            )
    caption = "Spearman's correlation with the simulated truth. Comparisons come in rounds of 200."
    lab.page.table("pairs", rows(found, "sd of scores", "workers"), caption, 3)
