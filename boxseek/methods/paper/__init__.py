"""The 2015 paper's own protocol, on the agent's decision process.

Searches start from the whole image and then its corners, an SVM scores the regions, and the
observer may be a CNN on the box at every step.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
