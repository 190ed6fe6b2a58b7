"""The default for classes where each worker has given enough labels to show habits of their own."""

from dataclasses import dataclass
from typing import ClassVar

from crowdjax.core.protocols.registry import register
from crowdjax.models.caseload.program import TRAITS, Caseload


@register
@dataclass(frozen=True, kw_only=True)
class CaseloadFull(Caseload):
    """`Caseload` with a whole confusion matrix for each worker, shrunk toward their other traits.

    A worker who calls most wolves "dog" then gives evidence for a wolf. The spread of these
    `quirks` is learned, so where workers have none, the answer is that of `Caseload`.

    Args:
        face_value, shared_error, skill_sd: as for `Caseload`.
    """

    name = "caseload-full"
    traits: ClassVar[tuple[str, ...]] = tuple(TRAITS)
