"""The files that came with two papers."""

from crowdjax.io.platforms.base import Platform


class Snow(Platform):
    """Snow, O'Connor, Jurafsky and Ng (2008)."""

    title = "one of Snow's files"
    task, worker, answer = "orig_id", "!amt_worker_ids", "response.*"


class KaraAges(Platform):
    """Kara et al.'s ages."""

    title = "one of Kara's files"
    task, worker, answer = "SampleID", "AnnotatorID", "age|tilt|pan"
    marks: tuple[str, ...] = ("Age",)


class KaraPoses(KaraAges):
    """Their head poses."""

    marks, has_attributes = ("Tilt", "Pan"), True
