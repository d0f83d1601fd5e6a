"""Who writes programs: the protocol, chat models, and the loop that has an answer mended."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
