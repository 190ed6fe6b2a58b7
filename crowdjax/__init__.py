"""Turn noisy crowd labels into a consensus, with its uncertainty.

`__init__.pyi` lists the public names. They load on first use, so that importing the package, or
asking the command line for help, loads no JAX.
"""

import lazy_loader as _lazy

from crowdjax.installation import VERSION as _VERSION

__version__ = _VERSION
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
