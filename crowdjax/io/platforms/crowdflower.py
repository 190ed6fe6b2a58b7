"""CrowdFlower, which became Appen."""

from crowdjax.io.platforms.base import TRUE, Platform


class CrowdFlower(Platform):
    """The full report, with a row for each judgement."""

    title = "a CrowdFlower or Appen report"
    task, worker, answer = "_unit_id", "_worker_id", r"(?!_|orig_|.*_gold(_reason)?$).*"
    has_bare_inputs = True
    unwanted = (("_tainted", TRUE, "tainted"),)
    dates = "%m/%d/%Y %H:%M:%S"
