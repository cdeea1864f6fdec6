"""Computations outside an ensemble, compiled once for each trace."""

import functools

import jax
import numpy as np
from jax.stages import Compiled

from jbea.core.precision import cast, working_in
from jbea.core.pytree import shapes
from jbea.core.tracing import Trace, once, process_cache
from jbea.engine import deadline
from jbea.engine.backend import local_backend, threads
from jbea.engine.batching.callbacks import with_wide_callbacks
from jbea.engine.batching.lapack import in_small_batches
from jbea.results import Function, PyTree


def executable(function: Function, args: PyTree, purpose: str, device: int = 0) -> Function:
    """Returns `function` compiled for arguments like these, for one device that has float64.

    Unlike `jax.jit`, it keys its programs on the trace, and so sees a change in what a user's
    function reads. `purpose` chooses the compiler's options, as in `Backend.options`.
    The compiler works on another core, and only the first call waits for it.

    Args:
        device: Its number among those of this process.
    """
    backend = local_backend("float64")
    with backend.tracing():
        trace = Trace(function, *args)
    entry = process_cache((trace.key, backend, purpose, device))  # the program, and its trace
    if not (entry and entry[1].intact):
        where = sharding_on(backend.devices[device])
        run = in_small_batches(with_wide_callbacks(trace, [trace]), [trace], backend.devices[0])
        jitted = jax.jit(lambda x: jax.tree.leaves(run(x)), in_shardings=where, out_shardings=where)
        lowered = jitted.lower(jax.tree.leaves(shapes(args)))
        entry[:] = threads().submit(lowered.compile, backend.options(purpose)), trace
    compiling, structure = entry[0], jax.tree.structure(trace.out)

    @functools.cache
    def program() -> Compiled:
        found: Compiled = compiling.result()
        backend.require_room(found)
        return found

    def call(*args: PyTree) -> PyTree:
        deadline.check()
        return jax.tree.unflatten(structure, program()(jax.tree.leaves(args)))

    return call


def program_of(function: Function, args: PyTree, purpose: str = "plain") -> Function:
    """Returns the `executable` for such arguments, which is made once for each kind of them."""
    return once(function, args, lambda: executable(function, args, purpose))


def compiled(function: Function, purpose: str = "plain") -> Function:
    """Returns `function`, which is made an `executable` once for each kind of arguments."""

    @functools.wraps(function)
    def call(*args: PyTree) -> PyTree:
        return program_of(function, args, purpose)(*args)

    return call


def probe(function: Function) -> Function:
    """Makes a small one-off computation run compiled, in float64, and return NumPy arrays."""
    run = compiled(function, "quick")

    @functools.wraps(function)
    def call(*args: PyTree) -> PyTree:
        with working_in("float64"):
            return jax.device_get(run(*cast(args, "float64")))

    return call


def sharding_on(device: jax.Device) -> jax.sharding.Sharding:
    """Returns the sharding of an array that lies whole on one device."""
    sharding: jax.sharding.Sharding = jax.device_put(np.int32(0), device).sharding
    return sharding
