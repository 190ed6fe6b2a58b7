"""Measures of error and of agreement, on plain arrays. `Fit.score` applies the first by task id.

A measure that is undefined, such as sensitivity where no truth is positive, is NaN.
"""

from crowdjax.metrics.alpha import Agreement, Level as Level, krippendorff_alpha
from crowdjax.metrics.coefficients import (
    Coefficient,
    cohen_kappa,
    fleiss_kappa,
    intraclass_correlation,
)
from crowdjax.metrics.scores import (
    accuracy,
    auc,
    cumulative_match,
    hits as hits,
    likeliest as likeliest,
    mae,
    mcc,
    quantise,
    rmse,
    sensitivity,
    specificity,
)

__all__ = [
    "Agreement",
    "Coefficient",
    "accuracy",
    "auc",
    "cohen_kappa",
    "cumulative_match",
    "fleiss_kappa",
    "intraclass_correlation",
    "krippendorff_alpha",
    "mae",
    "mcc",
    "quantise",
    "rmse",
    "sensitivity",
    "specificity",
]
