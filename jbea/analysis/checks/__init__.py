"""The checks that every average goes through, after any that its question has of its own.

Importing a check here puts it on the list, in this order.
"""

# isort: off
from jbea.analysis.checks.check import Check
from jbea.analysis.checks.floats import Finite as Finite
from jbea.analysis.checks.floats import NoStepUndone as NoStepUndone
from jbea.analysis.checks.floats import AcceptanceResolved as AcceptanceResolved
from jbea.analysis.checks.spread import FiniteVariance as FiniteVariance
from jbea.analysis.checks.spread import SpreadShared as SpreadShared

CHECKS: tuple[Check, ...] = tuple(
    kind() for kind in list(vars().values()) if isinstance(kind, type) and kind is not Check
)
