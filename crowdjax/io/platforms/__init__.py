"""The exports of crowd platforms and survey tools: which columns matter, and which rows do not.

To add one, subclass `Platform` in a module of its own, and name that module below.
"""

from importlib import import_module

# Where a table has the columns of two platforms, the earlier reads it.
for _module in ("mturk", "crowdflower", "label_studio", "toloka", "papers", "surveys"):
    import_module(f"{__name__}.{_module}")
