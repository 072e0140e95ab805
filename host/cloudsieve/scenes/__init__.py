"""Scenes as users have them, read into what a camera's frame store would hold.

The names in `__init__.pyi` are imported on first use, so that the ground loads no reader.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
