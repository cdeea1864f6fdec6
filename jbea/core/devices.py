"""The devices of this process, as far as code below the engine must know them."""

from contextvars import ContextVar
from typing import ClassVar, Protocol

import jax
from jax import Device


class Hardware(Protocol):
    """What code below the engine may know of the engine's `Backend`."""

    is_accelerator: ClassVar[bool]


# What the code that is being traced will run on. `Backend.tracing` sets it.
TRACED_FOR: ContextVar[Hardware | None] = ContextVar("traced_for", default=None)


def traced_for_accelerator() -> bool:
    """Whether the code that is being traced will run on a GPU or a TPU.

    Such a device pays for each kernel that it launches, and for each array that it writes.
    """
    hardware = TRACED_FOR.get()
    return hardware is not None and hardware.is_accelerator


def local(platform: str | None = None) -> tuple[Device, ...]:
    return tuple(jax.local_devices(backend=platform))


def platform_of(device: Device) -> str:
    return str(device.platform)


def host_fallback(dtype: str) -> tuple[Device, ...]:
    """Returns the host's devices for float64 on a TPU, which only emulates it, and else none."""
    return local("cpu") if dtype == "float64" and platform_of(local()[0]) == "tpu" else ()
