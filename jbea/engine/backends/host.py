"""This machine's cores and memory, and the compiler options that its JAX has."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import jax

from jbea.results import Json
from jbea.results.memory import limit

Options = dict[str, Json]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def memory() -> int:
    return limit()[0]


def threads() -> ThreadPoolExecutor:
    """Compiled code and the compiler release the interpreter's lock, so threads use all cores."""
    return _threads(os.getpid())


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores(), jax.local_device_count()) + 2, "jbea")


def supported(options: Options) -> Options:
    return {name: value for name, value in options.items() if _known(name, value)}


@functools.cache
def _known(option: str, value: str | int | bool) -> bool:
    try:
        jax.jit(lambda: (), compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
