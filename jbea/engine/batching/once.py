"""Computations outside an ensemble, compiled once for each trace."""

import functools

import jax
import numpy as np
from jax.stages import Compiled
from jax.tree_util import PyTreeDef

from jbea.core.precision import cast, working_in
from jbea.core.pytree import shapes
from jbea.core.tracing import Trace, once, process_cache
from jbea.engine.backend import local_backend
from jbea.engine.batching.callbacks import with_wide_callbacks
from jbea.engine.batching.lapack import in_small_batches
from jbea.results import Function, PyTree


def compiled(function: Function, *, quick: bool = False) -> Function:
    """Returns `function` compiled, for one device that has float64.

    Unlike `jax.jit`, it keys its programs on the trace, and so sees a change in what a user's
    function reads.
    """

    def prepare(args: PyTree) -> tuple[Compiled, PyTreeDef]:
        backend = local_backend("float64")
        with backend.tracing():
            trace = Trace(function, *args)
        entry = process_cache((trace.key, backend, quick))  # the program, and its trace
        if not (entry and entry[1].intact):
            where = sharding_on(backend.devices[0])
            run = in_small_batches(with_wide_callbacks(trace, [trace]), [trace], backend.devices[0])
            jitted = jax.jit(
                lambda x: jax.tree.leaves(run(x)), in_shardings=where, out_shardings=where
            )
            lowered = jitted.lower(jax.tree.leaves(shapes(args)))
            entry[:] = lowered.compile(backend.options("quick" if quick else "plain")), trace
        backend.require_room(entry[0])
        return entry[0], jax.tree.structure(trace.out)

    @functools.wraps(function)
    def call(*args: PyTree) -> PyTree:
        program, structure = once(function, args, lambda: prepare(args))
        return jax.tree.unflatten(structure, program(jax.tree.leaves(args)))

    return call


def probe(function: Function) -> Function:
    """Makes a small one-off computation run compiled, in float64, and return NumPy arrays."""
    run = compiled(function, quick=True)

    @functools.wraps(function)
    def call(*args: PyTree) -> PyTree:
        with working_in("float64"):
            return jax.device_get(run(*cast(args, "float64")))

    return call


def sharding_on(device: jax.Device) -> jax.sharding.Sharding:
    """Returns the sharding of an array that lies whole on one device."""
    sharding: jax.sharding.Sharding = jax.device_put(np.int32(0), device).sharding
    return sharding
