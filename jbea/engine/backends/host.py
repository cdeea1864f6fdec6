"""This machine's cores and memory, and the compiler options that its JAX has."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import psutil

from jbea.results import InputError, Json

Options = dict[str, Json]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def memory() -> int:
    return int(psutil.virtual_memory().total)


def threads() -> ThreadPoolExecutor:
    """Compiled code and the compiler release the interpreter's lock, so threads use all cores."""
    return _threads(os.getpid())


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores(), jax.local_device_count()) + 2, "jbea")


def require_memory(needed: float, what: str, advice: str, device: int | None = None) -> None:
    """Refuses what would not fit on the host, or in a device with so many bytes."""
    if needed > (available := device or memory()):
        raise InputError(
            f"{what} would take {needed / 2**30:,.1f} GiB of memory, and "
            f"{'a device' if device else 'this machine'} has {available / 2**30:,.1f} GiB: {advice}"
        )


def supported(options: Options) -> Options:
    return {name: value for name, value in options.items() if _known(name, value)}


@functools.cache
def _known(option: str, value: str | int | bool) -> bool:
    try:
        jax.jit(lambda: (), compiler_options={option: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
