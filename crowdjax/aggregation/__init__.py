"""Estimators and measures with crowd-kit's names, arguments and attributes.

Change `from crowdkit.aggregation import DawidSkene` to `from crowdjax.aggregation import
DawidSkene`. A DataFrame is taken as it is: ids and labels that differ in any way are different.

Example:
    >>> import pandas as pd
    >>> from crowdjax.aggregation import DawidSkene
    >>> labels = pd.DataFrame({"task": 1, "worker": list("abc"), "label": ["no", "yes", "yes"]})
    >>> DawidSkene().fit_predict(labels).tolist()
    ['yes']
"""

import lazy_loader as _lazy

# `__init__.pyi` lists the names. They load on first use, as some need no JAX.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
