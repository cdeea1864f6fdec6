"""Work outside any ensemble, which a checkpoint keeps under a digest of what it was given.

It has no place in the journal's sequence. So after an edit or an upgrade it is simply done again.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jbea.engine.checkpoint import journal, recognition
from jbea.engine.checkpoint.parts import hashed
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
    arrays = (f"{x.dtype}{x.shape}".encode() + x.tobytes() for x in map(np.asarray, given))
    label = f"{what} {hashed([recognition.current_versions().encode(), *arrays])}"
    if (found := kept.lookup(label)) is None or not holds(found):
        kept.add(label, found := compute())
        if kept.stopping:
            raise Interrupted
    return {name: array.copy() for name, array in found.items()}
