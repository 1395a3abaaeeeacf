"""Bayesian modelling of Bundesen's Theory of Visual Attention. Times are ms and rates Hz."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, so starting takes no time.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
