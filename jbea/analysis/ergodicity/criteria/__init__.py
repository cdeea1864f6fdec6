"""The criteria of geometric ergodicity, in the order in which they are tried."""

import importlib

from jbea.analysis.ergodicity.criterion import Criterion

_MODULES = [  # one line for each
    "strategies",
    "samplers",
    "steps",
    "forgetting",  # last, since it may withdraw a proof
]
CRITERIA = [
    found
    for name in _MODULES
    for found in vars(importlib.import_module(f"{__name__}.{name}")).values()
    if isinstance(found, Criterion)
]
