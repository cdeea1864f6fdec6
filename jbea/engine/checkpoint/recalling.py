"""Work outside any ensemble, which a checkpoint keeps under a digest of what it was given.

It has no place in the journal's sequence. So after an edit or an upgrade it is simply done again.
"""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jbea.engine.checkpoint import journal, recognition
from jbea.engine.deadline import Interrupted
from jbea.results import Arrays


def recalled(
    what: str,
    given: Sequence[ArrayLike],
    compute: Callable[[], Arrays],
    holds: Callable[[Arrays], bool],
) -> Arrays:
    """Returns what `compute` gave for the same `given` numbers, if that still `holds`."""
    if (kept := journal.current()) is None:
        return compute()
    digest = hashlib.sha256(recognition.current_versions().encode())
    for array in map(np.asarray, given):
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    label = f"{what} {digest.hexdigest()[:24]}"
    if (found := kept.lookup(label)) is None or not holds(found):
        kept.add(label, found := compute())
        if kept.stopping:
            raise Interrupted
    return {name: array.copy() for name, array in found.items()}
