"""The estimators of texts, embeddings and masks, beside crowd-kit's."""

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.aggregation import HRRASA, ROVER, TextHRRASA, TextRASA
from tests import structured

pytestmark = pytest.mark.filterwarnings("ignore:::crowdkit.*")

TEXTS, TRUTH = structured.transcripts(n_words=6)
TEXTS = TEXTS.rename(columns={"label": "text"})


def encode(text):
    return np.array([0.1 + text.count(letter) for letter in "bdfgklmnprstaeiou"])


EMBEDDED = TEXTS.rename(columns={"text": "output"}).assign(embedding=TEXTS.text.map(encode))


@pytest.fixture(scope="module")
def crowdkit():
    from crowdkit import aggregation

    return aggregation


def test_rover(crowdkit):
    ours, theirs = (own(str.split, " ".join).fit_predict(TEXTS) for own in (ROVER, crowdkit.ROVER))
    assert (ours.name, ours.index.name) == (theirs.name, theirs.index.name)
    assert (ours == theirs).mean() > 0.85  # ties between alignments fall differently
    assert (ours == TRUTH).mean() >= (theirs == TRUTH).mean()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("RASA", {}), ("ClosestToAverage", {"distance": lambda a, b: np.abs(a - b).sum()})],
)
def test_embeddings(name, settings, crowdkit):
    ours, theirs = (getattr(own, name)(**settings) for own in (cj.aggregation, crowdkit))
    found = [own.fit_predict(EMBEDDED) for own in (ours, theirs)]
    pd.testing.assert_series_equal(*(own.output for own in found), check_dtype=False)
    assert list(found[0]) == list(found[1])
    np.testing.assert_allclose(*(np.sort(own.scores_.score) for own in (ours, theirs)), atol=1e-4)


def test_text_rasa(crowdkit):
    theirs = crowdkit.TextRASA(encode).fit_predict(TEXTS, None)
    ours = TextRASA(encode).fit_predict(TEXTS)
    pd.testing.assert_series_equal(ours, theirs, check_dtype=False)


def test_hrrasa_prefers_the_better_workers_and_outputs():
    estimator = HRRASA(calculate_ranks=True)
    found = estimator.fit_predict(EMBEDDED).output
    assert (found == TRUTH).mean() > 1.5 * (TEXTS.text == TEXTS.task.map(TRUTH)).mean()
    assert estimator.skills_.idxmin() == "w5"
    ranks = estimator.ranks_.groupby(TEXTS.text == TEXTS.task.map(TRUTH))["rank"].mean()
    assert ranks[True] > ranks[False]
    assert TextHRRASA(encode).fit_predict(TEXTS).tolist() == found.tolist()
    odd = TEXTS[TEXTS.text != TEXTS.task.map(TRUTH)].groupby("task").text.first()[:2]
    assert TextHRRASA(encode).fit_predict(TEXTS, odd)[odd.index].tolist() == odd.tolist()


@pytest.mark.parametrize("name", ["SegmentationMajorityVote", "SegmentationEM", "SegmentationRASA"])
def test_masks(name, crowdkit):
    labels = structured.masks()[0].rename(columns={"label": "segmentation"})
    settings = {"tol": -np.inf} if name == "SegmentationEM" else {}  # they stop by different rules
    both = (getattr(own, name)(**settings) for own in (cj.aggregation, crowdkit))
    ours, theirs = (own.fit_predict(labels) for own in both)
    assert (ours.name, ours.index.name) == (theirs.name, theirs.index.name)
    np.testing.assert_array_equal(np.stack(ours), np.stack(theirs))
    labels.at[0, "segmentation"] = np.eye(3, dtype=bool)
    with pytest.raises(cj.DataError, match="task '0' has masks of the shapes"):
        getattr(cj.aggregation, name)().fit(labels)
