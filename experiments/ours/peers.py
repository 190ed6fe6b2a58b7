"""Other packages' estimators of classes, and figures that others published."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module, util

import pandas as pd

from experiments.lab import Lab
from experiments.scoring import accuracy_of
from experiments.sets import Crowd

# Its Wawa fails under current scikit-learn.
_CROWD_KIT = ["DawidSkene", "OneCoinDawidSkene", "GLAD"]
_MOST_FOR_GLAD = 100_000  # labels; it is slow
_PUBLISHED = ["bwa", "ibcc", "ebcc"]


def estimators(lab: Lab) -> dict[str, Callable[[Crowd], float]]:
    """Each gives its accuracy on a set, with its own default settings."""
    if util.find_spec("crowdkit") is None:
        lab.page.note('Left out: crowd-kit is not installed. It is in the extra "peers".')
        return {}
    names = lab.pick(_CROWD_KIT, _CROWD_KIT[:1])
    return {f"crowd-kit {name}": partial(_crowd_kit, name) for name in names}


def published(lab: Lab) -> pd.DataFrame:
    """By method and set, from the benchmark of Li, Rubinstein and Cohn, if that is to hand."""
    if not (file := lab.sets.folder / "../reference/categorical-accuracy.csv").exists():
        lab.page.note(f"Left out: the published accuracies of BWA, IBCC and EBCC, in {file}.")
        return pd.DataFrame()
    table = pd.read_csv(file, index_col="name")
    return pd.DataFrame({f"{m.upper()}, published": table[f"published_{m}"] for m in _PUBLISHED}).T


def _crowd_kit(name: str, crowd: Crowd) -> float:
    if name == "GLAD" and crowd.data.n_labels > _MOST_FOR_GLAD:
        return math.nan
    with warnings.catch_warnings(action="ignore"):  # of its own use of pandas
        estimator = getattr(import_module("crowdkit.aggregation"), name)()
        return accuracy_of(estimator.fit_predict_proba(crowd.data.to_frame()), crowd.truth)
