"""How much memory this process may take, and the refusal of what would take more."""

import contextlib
import functools
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from jbea.results.errors import InputError, first_line

_RUNTIME = 2**29  # bytes that Python, JAX and its compiler hold
_RESERVED = 2 * 2**30  # of address space that they take, mostly for threads
_EXHAUSTED = re.compile("RESOURCE_EXHAUSTED|Out of memory|std::bad_alloc")
_PROC = Path("/proc/self")


def limit() -> tuple[int, str]:
    """The bytes that there are for arrays, and who has no more."""
    import psutil

    limits = [(psutil.virtual_memory().total, _RUNTIME, "this machine")]
    limits += [(size, _RUNTIME, "this container or job") for size in _of_control_groups(_PROC)]
    limits += [(size, _RUNTIME, "this Slurm job") for size in _of_slurm()]
    limits += [(size, _RESERVED, "this process (see ulimit)") for size in _of_process()]
    return min((max(size - taken, size // 8), owner) for size, taken, owner in limits)


@functools.cache
def _of_control_groups(proc: Path) -> list[int]:
    """Linux's, of both versions. The limit of any group above this process holds too."""
    found = []
    with contextlib.suppress(OSError):
        groups = [line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (proc / "mountinfo").read_text().splitlines()]
        for kind, controller, name in (
            ("cgroup2", "", "memory.max"),
            ("cgroup", "memory", "memory.limit_in_bytes"),
        ):
            paths = [Path(path) for _, names, path in groups if controller in names.split(",")]
            places = [(fields[3], Path(fields[4])) for fields in mounts if fields[-3] == kind]
            for path, (root, place) in itertools.product(paths, places):
                inside = path.relative_to(root) if path.is_relative_to(root) else Path()
                for folder in (inside, *inside.parents):
                    with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                        found.append(int((place / folder / name).read_text()))
    return found


def _of_slurm() -> list[int]:
    """It may enforce a limit by polling, with no control group. 0 stands for the whole node."""
    node, core, cores = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return [megabytes * 2**20] if (megabytes := node or core * cores) else []


def _of_process() -> list[int]:
    if sys.platform == "win32":
        return []
    import resource

    sizes = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return [size for size in sizes if size != resource.RLIM_INFINITY]


def require_memory(needed: float, what: str, advice: str, device: int | None = None) -> None:
    """Refuses what would not fit on the host, or in a device with so many bytes."""
    room, owner = (device, "a device") if device else limit()
    if needed > room:
        raise InputError(
            f"{what} would take {needed / 2**30:,.1f} GiB of memory, and {owner} has room for "
            f"{room / 2**30:,.1f} GiB: {advice}"
        )


@contextlib.contextmanager
def refusing_exhaustion() -> Iterator[None]:
    """For what no estimate foresaw, such as the memory that other programs hold."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_exhaustion(error):
            raise
        room, owner = limit()
        raise InputError(
            f"the memory ran out, where {owner} has room for {room / 2**30:,.1f} GiB "
            f"({first_line(error):.100}): use fewer chains, or a smaller problem"
        ) from error


def is_exhaustion(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_EXHAUSTED.search(str(error)))
