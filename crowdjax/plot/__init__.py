"""Figures. Each function draws on `ax`, or on a new figure, and returns the matplotlib `Axes`.

`truth` is whatever `Fit.score` takes, and gold tasks are left out as they are there. A fit of
several attributes is drawn one `attribute` at a time. Ids and classes are never read as maths.
"""

from crowdjax.plot.of_answers import answers
from crowdjax.plot.of_groups import forest
from crowdjax.plot.of_items import leaderboard
from crowdjax.plot.of_runs import error_curves, ranks, trace, workloads
from crowdjax.plot.of_tasks import consensus, cumulative_match, roc
from crowdjax.plot.of_workers import competence, confusion, sensitivity_specificity, worker

__all__ = [
    "answers",
    "competence",
    "confusion",
    "consensus",
    "cumulative_match",
    "error_curves",
    "forest",
    "leaderboard",
    "ranks",
    "roc",
    "sensitivity_specificity",
    "trace",
    "worker",
    "workloads",
]
