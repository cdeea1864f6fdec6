"""Linear algebra in batches too small to hang a CPU.

Before 0.11.1, jaxlib hands the parts of a large batch to XLA's threads, and waits for them on one
of those threads. When all of them wait so, as they do with a block on each core, none is left to
do the work. Each matrix is computed by itself, so a smaller batch changes no result.
"""

import math
from collections.abc import Iterable
from functools import partial

import jax
from jax import Array, Device, lax
from jax.extend.core import JaxprEqn

from jbea.core.devices import platform_of
from jbea.core.tracing import Trace, aval_of, holds
from jbea.engine.batching.interpreter import bind, bind_through, encloses, rerun
from jbea.results import Function

HANGS = jax.__version_info__ < (0, 11, 1)
_UNSPLIT = 200_000  # operations, below which jaxlib keeps a batch on its own thread
_MOST_WORK = (
    128  # operations for a matrix, over its longest side cubed: more than jaxlib ever counts
)
_ROUTINES = {
    *("cholesky", "lu", "triangular_solve", "tridiagonal_solve"),
    *("qr", "geqrf", "geqp3", "householder_product", "ormqr"),
    *("eig", "eigh", "svd", "schur", "hessenberg", "tridiagonal"),
}


def in_small_batches(function: Function, traces: Iterable[Trace], device: Device) -> Function:
    """Returns `function` with its large batches of matrices cut up, where they could hang.

    `traces` are the programs that it runs.
    """
    if (
        HANGS
        and platform_of(device) == "cpu"
        and any(holds(_is_routine, t.program) for t in traces)
    ):
        return partial(rerun, _apply, function)
    return function


def _is_routine(eqn: JaxprEqn) -> bool:
    return eqn.primitive.name in _ROUTINES


def _apply(eqn: JaxprEqn, *values: Array) -> list[Array]:
    if encloses(_is_routine, eqn):
        return bind_through(_apply, eqn, *values)
    if not _is_routine(eqn):
        return bind(eqn, *values)
    shapes = [aval_of(variable).shape for variable in eqn.invars]
    batch = max(shapes, key=len)[:-2]
    side = max(1, *(size for shape in shapes for size in shape[len(batch) :]))
    count, most = math.prod(batch), max(_UNSPLIT // (_MOST_WORK * side**3), 1)
    if count <= most:
        return bind(eqn, *values)
    rows = [x.reshape(count, *x.shape[len(batch) :]) for x in values]
    out = lax.map(lambda row: bind(eqn, *row), rows, batch_size=most)
    return [x.reshape(batch + x.shape[1:]) for x in out]
