"""Standard output and error, which may be missing, full, or a pipe that nobody reads."""

import contextlib
import io
import os
import sys

from typing_extensions import Buffer


class _Forgiving(io.FileIO):
    """A notice that cannot be shown must not end a run."""

    def write(self, data: Buffer, /) -> int:
        with contextlib.suppress(OSError):
            return super().write(data)
        return memoryview(data).nbytes


def prepare() -> None:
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
