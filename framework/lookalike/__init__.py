"""Draw a box round something in one picture, and find it all through a collection."""

import lazy_loader

# The public names are listed in __init__.pyi, and load when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
