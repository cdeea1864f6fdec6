"""Evolution strategies and samplers as Markov kernels, measured over thousands of chains."""

import lazy_loader

from jbea.report import display as _display
from jbea.results.result import Displayed as _Displayed

__version__ = "0.2.0"

# The public names are in `__init__.pyi`. Each loads on first use, so `import jbea` loads no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_Displayed._display = _display
