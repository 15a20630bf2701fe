"""How far back can a recurrent network learn, and why?"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so `rnnlab --help` skips JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
