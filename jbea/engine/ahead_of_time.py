"""Compiling a kernel on another core, while the host traces or runs what comes before it."""

import contextlib

from jbea.core.kernel import Transition
from jbea.core.precision import DType, float_type, working_in
from jbea.engine.backend import local_backend
from jbea.engine.batching.plan import planned
from jbea.engine.batching.program import Program
from jbea.engine.starts import Starts
from jbea.results import Function


def compile_ahead(
    kernel: Transition,
    starts: Starts,
    *,
    dtype: DType,
    batching: str | None = None,
    observe: Function | None = None,
    traced: bool = False,
    brief: bool = False,
) -> None:
    """Begins the programs with which an `Ensemble` of these arguments will take its first steps.

    Only the shapes of arrays count. Any fault is left for that ensemble to meet and to name, since
    the analysis may have a better reason to refuse before then.
    """
    dtype, backend = float_type(dtype), local_backend(dtype)
    if backend.is_accelerator:  # whose programs depend on the numbers of chains and steps
        return
    with contextlib.suppress(Exception), working_in(dtype):
        plan, _ = planned(kernel, starts, observe, dtype, backend)
        width = backend.block_width(plan.cost, starts.chains, alone=not plan.batched)
        program = Program(plan, width, batching or backend.batching(width), backend)
        program.prepare(traced=traced, brief=brief and not batching)
