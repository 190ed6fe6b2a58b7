"""`fit.predict`: the truth of tasks that have features and no labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crowdjax.core.model_data import LABELS, TASKS
from crowdjax.core.posterior import likeliest, normal_spread
from crowdjax.core.problem import Problem
from crowdjax.core.program import Program
from crowdjax.core.protocols.model import Model
from crowdjax.core.solution import Solution
from crowdjax.engines import predictive
from crowdjax.errors import DataError, listing
from crowdjax.io import keyed
from crowdjax.kinds.inputs import model_data, standardise_features
from crowdjax.models.crossed import ridge
from crowdjax.models.crossed.program import Crossed

_DRAWS = 200


def predict(
    model: Model, problem: Problem, parts: Sequence[Solution], source: keyed.Keyed
) -> pd.DataFrame:
    if problem.data.features is None or "features" not in model.uses:
        raise DataError(
            "To predict new tasks, read the labels with features= and fit a model that uses them, "
            "such as the default."
        )
    features = keyed.read_features(
        source, problem.data._task_column, names=list(problem.data.features.columns)
    )
    if features.empty:
        raise DataError(f"There is no task to predict; give rows of {listing(features.columns)}.")
    tables = [_predict(model, part, features) for part in parts]
    if not (attributes := problem.data.attributes):
        return tables[0]
    rows = np.stack([table.to_numpy() for table in tables], axis=1).reshape(-1, tables[0].shape[1])
    index = pd.MultiIndex.from_product([features.index, attributes], names=["task", "attribute"])
    return pd.DataFrame(rows, index, tables[0].columns)


def _predict(model: Model, part: Solution, features: pd.DataFrame) -> pd.DataFrame:
    problem, program = part.problem, Program(model, part.sites)
    fitted, given = model_data(problem), standardise_features(features, problem)
    if isinstance(model, Crossed):  # its truths are fixed effects, with no prior to predict from
        line = ridge.regress(fitted.features, part.posterior.reported)
        mean = line.predict(given).clip(
            *(fitted.bounds if fitted.bounds is not None else (None, None))
        )
        moments = np.stack([mean, mean**2 + line.variance])
    else:
        data = replace(predictive.one_label(fitted), features=given, n_tasks=len(features))
        draws = predictive.flatten(program, part.posterior.sample(_DRAWS, 0), new_labels=True)
        shared = {k: d for k, d in draws.items() if program[k].plate not in (TASKS, LABELS)}
        moments = predictive.truth_before_labels(program, data, shared)
    if program["truth"].role == "discrete":
        classes = problem.data.classes
        assert classes is not None
        best = classes.take(likeliest(moments).argmax(axis=1)).array
        columns = {"consensus": best, "confidence": moments.max(axis=1)}
        columns |= {f"probability[{c}]": p for c, p in zip(classes, moments.T, strict=True)}
        return pd.DataFrame(columns, features.index)
    mean, sd = moments[0], np.sqrt((moments[1] - moments[0] ** 2).clip(0))
    _, lower, upper, _ = normal_spread(mean, sd)
    columns = {
        "consensus": part.in_units(mean),
        "sd": part.sd_in_units(mean, sd),
        "lower": part.in_units(lower),
        "upper": part.in_units(upper),
    }
    index = features.index.repeat(mean[0].size)
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)
