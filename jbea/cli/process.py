"""The process that a command runs in: its cache of programs, and its standard streams.

A stream may be missing, full, or a pipe that nobody reads.
"""

import contextlib
import io
import os
import sys
from pathlib import Path

from typing_extensions import Buffer

_LARGEST = 256 * 2**20  # bytes of the cache: some thousands of programs
_WORTH_KEEPING = 0.05  # seconds of compilation; most of a command's programs take under JAX's 1


def enable_cache() -> None:
    """Switches on JAX's persistent cache of compiled programs. Call it before JAX is imported.

    A cache that the user has set up is left as it is.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(home / "jbea" / "programs")
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_LARGEST))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", str(_WORTH_KEEPING))


class _Forgiving(io.FileIO):
    """A notice that cannot be shown must not end a run."""

    def write(self, data: Buffer, /) -> int:
        with contextlib.suppress(OSError):
            return super().write(data)
        return memoryview(data).nbytes


def prepare_streams() -> None:
    """A missing stream goes nowhere. Else the next file to be opened would take its number."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(1, "w", closefd=False))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if not (sys.stderr and sys.stderr.isatty() and os.name == "nt"):  # whose console is no file
        raw = _Forgiving(2, "w", closefd=False)
        sys.stderr = io.TextIOWrapper(
            raw, sys.stdout.encoding, "backslashreplace", None, True, True
        )


def say(value: object) -> None:
    """Prints it. A reader may leave early; after any other failure it goes to standard error."""
    try:
        print(value, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would fail again as it exits
        if not isinstance(error, BrokenPipeError):
            print(value, file=sys.stderr)
            raise
