"""The built-in models. Each is a NumPyro program whose constructor sets its priors."""

from crowdjax.models.baselines.program import Mean, Median
from crowdjax.models.caseload.full import CaseloadFull
from crowdjax.models.caseload.lean import CaseloadLean
from crowdjax.models.caseload.ordinal import CaseloadOrdinal
from crowdjax.models.caseload.program import Caseload
from crowdjax.models.cautious.program import CautiousClasses, CautiousNumbers
from crowdjax.models.confusion.program import EBCC, DawidSkene, OneCoin, TwoCoin
from crowdjax.models.crossed.program import Crossed
from crowdjax.models.difficulty import GLAD, Welinder
from crowdjax.models.drift import HierarchicalDrift, OneCoinDrift
from crowdjax.models.features.program import Classifier, Regressor
from crowdjax.models.hierarchical.program import (
    Hierarchical,
    HierarchicalDifficulty,
    HierarchicalSpammer,
)
from crowdjax.models.honesty.program import HonestyMixture
from crowdjax.models.items.comparisons import BradleyTerry, CrowdBT, HierarchicalBT, Thurstone
from crowdjax.models.items.rankings import PlackettLuce
from crowdjax.models.kara.binary import MBinary
from crowdjax.models.kara.program import MABS, MAH, MCBS, MSH, Raykar
from crowdjax.models.mace.program import MACE
from crowdjax.models.multivariate.program import (
    Multivariate,
    MultivariatePublished,
    MultivariateSpammer,
)
from crowdjax.models.pooled.program import Ordinal, Pooled
from crowdjax.models.structured.boxes import BoxMatching
from crowdjax.models.structured.distance import Distance
from crowdjax.models.structured.masks import STAPLE
from crowdjax.models.structured.spans import SpanSequence
from crowdjax.models.structured.text import WordAlignment
from crowdjax.models.tags.program import HierarchicalTags, MajorityTags
from crowdjax.models.votes.program import Majority, WeightedMajority

__all__ = [
    "EBCC",
    "GLAD",
    "MABS",
    "MACE",
    "MAH",
    "MCBS",
    "MSH",
    "STAPLE",
    "BoxMatching",
    "BradleyTerry",
    "Caseload",
    "CaseloadFull",
    "CaseloadLean",
    "CaseloadOrdinal",
    "CautiousClasses",
    "CautiousNumbers",
    "Classifier",
    "Crossed",
    "CrowdBT",
    "DawidSkene",
    "Distance",
    "Hierarchical",
    "HierarchicalBT",
    "HierarchicalDifficulty",
    "HierarchicalDrift",
    "HierarchicalSpammer",
    "HierarchicalTags",
    "HonestyMixture",
    "MBinary",
    "Majority",
    "MajorityTags",
    "Mean",
    "Median",
    "Multivariate",
    "MultivariatePublished",
    "MultivariateSpammer",
    "OneCoin",
    "OneCoinDrift",
    "Ordinal",
    "PlackettLuce",
    "Pooled",
    "Raykar",
    "Regressor",
    "SpanSequence",
    "Thurstone",
    "TwoCoin",
    "WeightedMajority",
    "Welinder",
    "WordAlignment",
]
