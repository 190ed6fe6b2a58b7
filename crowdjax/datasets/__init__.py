"""Public crowd data, fetched from its hosts on first use. The package holds none of it.

`catalogue()` lists the sets and `fetch(name)` gives one. They state no licence, so credit their
collectors and do not redistribute them.
"""

from crowdjax.datasets.fetching import Dataset, catalogue, fetch

__all__ = ["Dataset", "catalogue", "fetch"]
