"""The devices of this process, as far as code below the engine must know them."""

from contextvars import ContextVar

import jax
from jax import Device


def local(platform: str | None = None) -> tuple[Device, ...]:
    return tuple(jax.local_devices(backend=platform))


def platform_of(device: Device) -> str:
    return str(device.platform)


def stand_ins(dtype: str) -> tuple[Device, ...]:
    """The host, for float64 on a TPU, which would only emulate it. Otherwise none."""
    return local("cpu") if dtype == "float64" and platform_of(local()[0]) == "tpu" else ()


# Whether what is being traced will run on an accelerator, which pays for each array that it writes.
FUSING = ContextVar("fusing", default=False)
