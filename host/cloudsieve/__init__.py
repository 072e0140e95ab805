"""On-board cloud screening and HTJ2K coding, checked bit for bit.

`__init__.pyi` lists the functions that the commands call. Each is imported on first use, so that
importing the package, and so ``cloudsieve --help``, stays instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
