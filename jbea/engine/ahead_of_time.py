"""Compiling a kernel while the host is still finding its starts."""

import contextlib

from jbea.core.kernel import Transition
from jbea.core.precision import working_in
from jbea.engine.backend import local_backend
from jbea.engine.batching.plan import planned
from jbea.engine.batching.program import Program
from jbea.engine.starts import Starts
from jbea.results import InputError


def compile_ahead(kernel: Transition, starts: Starts, dtype: str) -> None:
    """Begins the program with which an `Ensemble` will trace a kernel that is not `batched`.

    Only the shapes of the arguments count. A fault in them is left for the ensemble to name.
    """
    backend = local_backend(dtype)
    with contextlib.suppress(InputError):
        plan, _ = planned(kernel, starts, None, dtype, backend)
        if not plan.batched:
            with working_in(dtype):
                Program(plan, 1, backend.batching(1), backend).under_vmap(1, traced=True)
