from .dawid_skene import DawidSkene as DawidSkene, OneCoinDawidSkene as OneCoinDawidSkene
from .embeddings import HRRASA as HRRASA, RASA as RASA, ClosestToAverage as ClosestToAverage
from .latent import GLAD as GLAD, MACE as MACE
from .measures import (
    accuracy_on_aggregates as accuracy_on_aggregates,
    alpha_krippendorff as alpha_krippendorff,
    consistency as consistency,
    entropy_threshold as entropy_threshold,
    uncertainty as uncertainty,
)
from .multilabel import BinaryRelevance as BinaryRelevance
from .pairwise import BradleyTerry as BradleyTerry, NoisyBradleyTerry as NoisyBradleyTerry
from .segmentations import (
    SegmentationEM as SegmentationEM,
    SegmentationMajorityVote as SegmentationMajorityVote,
    SegmentationRASA as SegmentationRASA,
)
from .spectral import KOS as KOS, MMSR as MMSR
from .texts import ROVER as ROVER, TextHRRASA as TextHRRASA, TextRASA as TextRASA
from .voting import (
    GoldMajorityVote as GoldMajorityVote,
    MajorityVote as MajorityVote,
    Wawa as Wawa,
    ZeroBasedSkill as ZeroBasedSkill,
)
