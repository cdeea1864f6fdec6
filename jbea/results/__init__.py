"""What every answer is made of. Imports no JAX."""

from jbea.results.aliases import AnyArray, Arrays, Document, Function, Json, Named, PyTree
from jbea.results.errors import InputError, count, first_line, look_up, one_of
from jbea.results.estimate import Estimate, mean_of, rounded, score, with_error
from jbea.results.result import UNSAVED, Fault, Result, result
from jbea.results.status import Status

__all__ = [
    "UNSAVED",
    "AnyArray",
    "Arrays",
    "Document",
    "Estimate",
    "Fault",
    "Function",
    "InputError",
    "Json",
    "Named",
    "PyTree",
    "Result",
    "Status",
    "count",
    "first_line",
    "look_up",
    "mean_of",
    "one_of",
    "result",
    "rounded",
    "score",
    "with_error",
]
