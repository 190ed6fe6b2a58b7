"""Amazon Mechanical Turk."""

from crowdjax.io.platforms.base import Platform


class MTurk(Platform):
    """A batch of results."""

    title = "an MTurk batch"
    task, worker, answer = "HITId", "WorkerId", r"Answer\..*"
    unwanted = (("AssignmentStatus", "rejected", "rejected"), ("Reject", ".+", "rejected"))
    dates = "%a %b %d %H:%M:%S %z %Y"
