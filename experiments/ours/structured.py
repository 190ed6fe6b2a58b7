"""Spans, boxes and transcripts on the real sets, and masks in simulation."""

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

import crowdjax as cj
from crowdjax import aggregation
from experiments.lab import Lab, rows
from experiments.ours import outlines

KINDS = {"spans-ner": "spans", "boxes-braylan": "boxes", "text-speech": "text"}
_OF_MASKS = "SegmentationMajorityVote", "SegmentationEM", "SegmentationRASA"


def real(lab: Lab) -> None:
    """The defaults for spans, boxes and text, beside one worker, a vote and crowd-kit."""
    scores, doubts = {}, {}
    for name, tables in lab.present(lab.sets.tables, lab.pick(KINDS, ["boxes-braylan"])).items():
        (labels, truth), kind = tables, KINDS[name]
        data, truth = cj.read(labels, kind=kind), truth.set_index("task")["truth"]
        fit, one = lab.fit(data), labels.sample(frac=1, random_state=lab.seed)
        found = {"default": fit.tasks["consensus"]}
        found["one worker"] = one.groupby("task")["label"].first()
        if not lab.quick:
            found["distance"] = lab.fit(data, "distance").tasks["consensus"]
            found |= _rivals(lab, name, labels)
        parts = {"all": truth, "left out": truth.loc[data.tasks[1::2]]}
        for part, known in ({"all": truth} if kind == "boxes" else parts).items():
            scores[name, part] = {k: _score(data, own, known) for k, own in found.items()}
        tasks = fit.tasks.loc[truth.index]
        error = data.label_kind.distance(tasks["consensus"], truth)
        lowest = np.argsort(tasks["confidence"].to_numpy(), stable=True)[: len(tasks) // 10]
        doubts[name] = {"expected error": 1 - tasks["confidence"].mean(), "error": error.mean()}
        doubts[name]["times that, in the least sure tenth"] = error[lowest].mean() / error.mean()
    caption = "F1, or the word error rate. Half of the spans and texts were left out of tuning."
    lab.page.table("structured", rows(scores, "set", "tasks"), caption, 4)
    caption = "A task's error is 1 less its F1, or the share of its words that are wrong."
    lab.page.table("confidence", rows(doubts, "set"), caption, 3)


def _score(data: cj.Annotations, found: pd.Series, truth: pd.Series) -> float:
    kind = data.label_kind
    both = (kind.unpack(map(kind.stored, own)) for own in (truth, found.reindex(truth.index)))
    return next(iter(kind.measures(*both).values()))


def _rivals(lab: Lab, name: str, labels: pd.DataFrame) -> dict[str, pd.Series]:
    from crowdkit import aggregation as theirs

    if KINDS[name] == "text":
        both = {"vote": aggregation.ROVER, "crowd-kit": theirs.ROVER}
        return {k: by_rover(own, labels) for k, own in both.items()}
    if KINDS[name] != "spans":
        return {}
    lengths = pd.read_csv(lab.sets.folder / name / "tasks.csv", index_col=0)["length"]
    lengths = lengths.loc[labels["task"].unique()]
    tokens, found = _as_tokens(labels, lengths), {}
    for key, estimator in (("vote", theirs.MajorityVote), ("crowd-kit", theirs.DawidSkene)):
        tags = estimator().fit_predict(tokens).sort_index().to_numpy()
        each = np.split(tags, lengths.to_numpy().cumsum()[:-1])
        found[key] = pd.Series([list(_spans_in(own)) for own in each], lengths.index)
    return found


def by_rover(estimator: type, labels: pd.DataFrame) -> pd.Series:
    """It is given words in lower case, without punctuation."""
    rover = estimator(lambda text: re.findall(r"[\w']+", text.lower()), " ".join)
    return rover.fit_predict(labels.rename(columns={"label": "text"}))


def _as_tokens(labels: pd.DataFrame, lengths: pd.Series) -> pd.DataFrame:
    """Each token is a task, and its label a BIO tag."""
    first, found = lengths.cumsum() - lengths, []
    for task, worker, spans in labels.itertuples(index=False):
        tags = ["O"] * lengths[task]
        for start, end, name in json.loads(spans):
            tags[start:end] = [f"B-{name}"] + [f"I-{name}"] * (end - start - 1)
        found += [(first[task] + at, worker, tag) for at, tag in enumerate(tags)]
    return pd.DataFrame(found, columns=labels.columns)


def _spans_in(tags: Iterable[str]) -> Iterator[list]:
    """An I that continues nothing is dropped, which scores better than starting a span there."""
    span = None
    for at, tag in enumerate([*tags, "O"]):
        if span and tag != f"I-{span[1]}":
            yield [span[0], at, span[1]]
            span = None
        span = (at, tag[2:]) if tag.startswith("B") else span


def masks(lab: Lab) -> None:
    """The default for masks on simulated outlines, beside each of crowd-kit's methods."""
    from crowdkit import aggregation as theirs

    found = {}
    for design in lab.pick(outlines.DESIGNS, ["careless"]):
        for n_workers in lab.pick([5, 25], [5]):
            each = []
            for random in lab.randoms(5, 1):
                seed = int(random.integers(1000, 2**31))  # the settings were tuned on smaller ones
                labels, truth = outlines.simulate(design, seed=seed, n_workers=n_workers)
                frame = labels.rename(columns={"label": "segmentation"})
                own = {"default": lab.fit(cj.read(labels, kind="mask")).tasks["consensus"]}
                own |= {name: getattr(theirs, name)().fit_predict(frame) for name in _OF_MASKS}
                each.append({k: outlines.mean_iou(v, truth) for k, v in own.items()})
            found[design, n_workers] = pd.DataFrame(each).mean()
    caption = "Mean IoU over 40 simulated images, each of which five of the workers outline."
    lab.page.table("masks", rows(found, "design", "workers"), caption, 4)
