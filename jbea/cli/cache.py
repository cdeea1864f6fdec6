"""JAX's cache of compiled programs on disk, kept whole and within bounds."""

import atexit
import contextlib
import os
import re
import sys
import time
import warnings
from pathlib import Path

from jbea.engine.compile import SHELF
from jbea.results import PyTree

LARGEST = 256 * 2**20  # bytes: some thousands of programs
_COARSE = 2  # seconds, by which a file system may round a time
_TROUBLE = "Error (reading|writing) persistent compilation cache entry"


def enable() -> None:
    """Before JAX is imported. A folder that the user has named is theirs to bound."""
    own = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "jbea"
    folder = Path(os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(own)))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    if "://" not in os.environ["JAX_COMPILATION_CACHE_DIR"]:
        os.environ[SHELF] = os.environ["JAX_COMPILATION_CACHE_DIR"]
    if folder == own:
        atexit.register(_prune_if_grown, own, time.time() - _COARSE)
    _repair_on_warning(folder)


def close_shelf() -> None:
    """A user's code could change ours, which the programs on the shelf would not show."""
    os.environ.pop(SHELF, None)


def _prune_if_grown(folder: Path, since: float) -> None:
    with contextlib.suppress(OSError):  # another run may be at the same work
        if folder.stat().st_mtime >= since:
            prune(folder, LARGEST)


def prune(folder: Path, largest: int) -> None:
    """Keeps the entries that were used last."""
    entries = [(path.stat(), path) for path in folder.glob("jit_*-cache")]
    for facts, path in sorted(entries, key=lambda e: -max(e[0].st_atime, e[0].st_mtime)):
        if (largest := largest - facts.st_size) < 0:
            path.unlink()


def _repair_on_warning(folder: Path) -> None:
    """A run that is killed can leave half an entry, of which JAX warns but which it never replaces.

    It warns while it handles the error, and before it compiles. So an entry that is removed then
    is written anew.
    """
    show = warnings.showwarning

    def repair(message: Warning | str, *args: PyTree, **options: PyTree) -> None:
        trace = sys.exc_info()[2]
        if not (trace and re.match(_TROUBLE, str(message))):
            show(message, *args, **options)
        elif key := trace.tb_frame.f_locals.get("cache_key"):
            with contextlib.suppress(OSError):
                (folder / f"{key}-cache").unlink()

    warnings.filterwarnings("always", _TROUBLE)
    warnings.showwarning = repair
