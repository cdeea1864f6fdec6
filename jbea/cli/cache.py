"""JAX's persistent cache of compiled programs, switched on for the command line."""

import os
from pathlib import Path

_LARGEST = 256 * 2**20  # bytes: some thousands of programs
_WORTH_KEEPING = 0.05  # seconds of compilation; most of a command's programs take under JAX's 1


def enable() -> None:
    """Call it before JAX is imported. A cache that the user has set up is left as it is."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(home / "jbea" / "programs")
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_LARGEST))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", str(_WORTH_KEEPING))
