"""Programs that hold only jbea's code, kept on disk under what decides their traces.

JAX's own cache is keyed on the lowered program, and tracing and lowering take longer than a small
analysis runs. The command line opens the shelf, and closes it before it runs a user's file.
"""

import contextlib
import functools
import hashlib
import io
import math
import os
import pickle
import platform
import threading
import zlib
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
from jax.stages import Compiled, Lowered

import jbea
from jbea.core.border.probing import all_ours
from jbea.core.files import write_whole
from jbea.core.pytree import kind_of
from jbea.engine.backends.backend import CPU, Backend
from jbea.engine.backends.host import Options
from jbea.engine.compile import SHELF
from jbea.results import PyTree

_APART: Options = {"xla_embed_ir_in_executable": False}  # the default, which only changes the key
_WORTH_CACHING = "jax_persistent_cache_min_compile_time_secs"
_LOCK, _COMPILING = threading.Lock(), list[float]()  # its usual value, once for each compilation


@functools.cache
def source_digest() -> str:
    code = hashlib.sha256()
    for path in sorted(Path(jbea.__file__).parent.rglob("*.py")):
        code.update(path.read_bytes())
    return code.hexdigest()[:12]


@functools.cache
def _setting() -> str:
    """All else that a program depends on. A home folder may serve unlike machines."""
    config: PyTree = np.show_config("dicts")
    machine = platform.node(), platform.machine(), config.get("SIMD Extensions")
    versions = source_digest(), jax.__version__, version("jaxlib"), np.__version__
    flags = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    return repr((machine, versions, [item for item in flags if "CACHE" not in item[0]]))


def place_of(tree: PyTree, backend: Backend, *how: object) -> Path | None:
    """Of a program for these arguments, if it can be kept."""
    leaves, structure = jax.tree.flatten(tree)
    folder, plain = os.environ.get(SHELF), isinstance(backend, CPU) and len(backend.devices) == 1
    if not (
        folder
        and plain
        and jax.config.values["jax_enable_compilation_cache"]
        and all_ours(structure)
    ):
        return None
    pickler = pickle.Pickler(code := io.BytesIO())
    pickler.fast = True  # so that the bytes do not depend on which equal objects are the same
    try:
        pickler.dump(structure)
    except (pickle.PicklingError, AttributeError, TypeError):  # a function without a name
        return None
    shapes = repr(([kind_of(leaf) for leaf in leaves], jax.enable_x64.value, how, _setting()))
    return Path(
        folder, f"jit_jbea-{hashlib.sha256(code.getvalue() + shapes.encode()).hexdigest()}-cache"
    )


def taken(place: Path | None) -> tuple[Compiled, PyTree] | None:
    """The program, and what was put beside it. A damaged entry counts as none."""
    from jax.experimental.serialize_executable import deserialize_and_load

    with contextlib.suppress(Exception):
        if place:
            parts, beside = pickle.loads(zlib.decompress(place.read_bytes()))
            return deserialize_and_load(*parts), beside
    return None


def admitted(place: Path | None, lowered: Lowered) -> Path | None:
    """A program that calls a library is not kept: lowering it is what loads that library."""
    return place if place and "custom_call" not in lowered.as_text() else None


def compiled_for(place: Path | None, lowered: Lowered, options: Options) -> Compiled:
    """What JAX has loaded from its cache cannot be saved again: the copy would lack its code.

    So one for the shelf has a key of its own there, under which nothing is written.
    """
    if place is None:
        return lowered.compile(options)
    with _LOCK:
        _COMPILING.append(_COMPILING[0] if _COMPILING else jax.config.values[_WORTH_CACHING])
        jax.config.update(_WORTH_CACHING, math.inf)
    try:
        return lowered.compile(options | _APART)
    finally:
        with _LOCK:
            usual = _COMPILING.pop()
            jax.config.update(_WORTH_CACHING, math.inf if _COMPILING else usual)


def put(place: Path | None, program: Compiled, beside: PyTree = None) -> None:
    from jax.experimental.serialize_executable import serialize

    with contextlib.suppress(Exception):  # as for a full disk
        if place:
            content = zlib.compress(pickle.dumps((serialize(program), beside)), 1)
            place.parent.mkdir(parents=True, exist_ok=True)
            write_whole(place, content)
