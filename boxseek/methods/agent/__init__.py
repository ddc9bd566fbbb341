"""The agent of Caicedo and Lazebnik (2015): its decision process, network, losses and search.

Boxes in this package are fractions of the image's width and height.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
