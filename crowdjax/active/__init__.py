"""Active labelling. A `Policy` is a score, a choice rule and a stopping rule; `policy` names some.

`crowdjax.Campaign` runs one live, and `crowdjax.replay` against recorded labels.
"""

from crowdjax.active.policies.named import Policy, policy
from crowdjax.active.policies.rules import AtRandom, BestPair, InTurn, Stop, WorstTask
from crowdjax.active.scores.cautious import Auto, Cautious
from crowdjax.active.scores.information import Information
from crowdjax.active.scores.published import Honesty, Kara, Lindley

__all__ = [
    "AtRandom",
    "Auto",
    "BestPair",
    "Cautious",
    "Honesty",
    "InTurn",
    "Information",
    "Kara",
    "Lindley",
    "Policy",
    "Stop",
    "WorstTask",
    "policy",
]
