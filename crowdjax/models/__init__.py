"""The built-in models. Each is a NumPyro program whose constructor sets its priors."""

from crowdjax.models.baselines import Mean, Median
from crowdjax.models.binary import MBinary
from crowdjax.models.caseload import Caseload
from crowdjax.models.caseload_lean import CaseloadLean
from crowdjax.models.caseload_ordinal import CaseloadOrdinal
from crowdjax.models.confusion import EBCC, DawidSkene, OneCoin, TwoCoin
from crowdjax.models.crossed import Crossed
from crowdjax.models.difficulty import GLAD, Welinder
from crowdjax.models.drift import HierarchicalDrift, OneCoinDrift
from crowdjax.models.features import Classifier, Regressor
from crowdjax.models.hierarchical import Hierarchical, HierarchicalDifficulty, HierarchicalSpammer
from crowdjax.models.kara import MABS, MAH, MCBS, MSH, Raykar
from crowdjax.models.multivariate import Multivariate, MultivariatePublished, MultivariateSpammer
from crowdjax.models.pooled import Ordinal, Pooled
from crowdjax.models.votes import Majority, WeightedMajority

__all__ = [
    "EBCC",
    "GLAD",
    "MABS",
    "MAH",
    "MCBS",
    "MSH",
    "Caseload",
    "CaseloadLean",
    "CaseloadOrdinal",
    "Classifier",
    "Crossed",
    "DawidSkene",
    "Hierarchical",
    "HierarchicalDifficulty",
    "HierarchicalDrift",
    "HierarchicalSpammer",
    "MBinary",
    "Majority",
    "Mean",
    "Median",
    "Multivariate",
    "MultivariatePublished",
    "MultivariateSpammer",
    "OneCoin",
    "OneCoinDrift",
    "Ordinal",
    "Pooled",
    "Raykar",
    "Regressor",
    "TwoCoin",
    "WeightedMajority",
    "Welinder",
]
