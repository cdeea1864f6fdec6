"""A search for one step size at which a strategy acts otherwise, as on `old >= floor > new`.

Runs at a few far scales show a plain floor, but pass by such a rule. So short runs are made at
every scale, close enough together for some of them to cross it.
"""

import math
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jbea.core.adapters.probing import all_ours, unwrapped
from jbea.core.strategy import PeerStrategy
from jbea.results import Document, PyTree

DEEPEST = 52  # halvings of the scale: all digits of float64, and a square still fits float32
_PHASES = 8  # the most scales within one halving, for runs that shrink slowly
_NUMBERS = 2**13  # of a state, times those scales
_TRIES, _REPEATS = 8, 2  # with other draws. A rank that rounding has turned does not repeat

# From a scale near 1, powers of two and a key: a counterexample among the runs at their products,
# which has that power as its "scale", and the doublings by which a run changes its scale.
Twins = Callable[[float, Sequence[float], int], tuple[Document | None, float]]


def may_have_a_threshold(strategy: PyTree) -> bool:
    """Whether it is a user's. The clamps of an adapted library are known."""
    return not (
        all_ours(jax.tree.structure(strategy)) or isinstance(unwrapped(strategy), PeerStrategy)
    )


def at_a_threshold(twins: Twins, width: int, size: int, deepest: int = DEEPEST) -> Document | None:
    """Returns a counterexample to scale invariance, if one repeats with other draws.

    Args:
        width: How many powers of two `twins` takes at once.
        size: The numbers in a state.
    """
    reach = twins(1.0, [1.0] * width, 0)[1]
    needed = math.ceil(1 / reach) if reach > 1 / _PHASES else _PHASES
    phases = max(min(needed, _NUMBERS // size), 1)
    factors = 0.5 ** np.arange(1, width * math.ceil(deepest / width) + 1).reshape(-1, width)
    for key, (phase, row) in enumerate(np.ndindex(phases, len(factors))):
        near = 0.5 ** (phase / phases)
        if example := twins(near, factors[row].tolist(), key)[0]:
            same = [example["scale"]] * width
            again = (twins(near, same, key + 1 + n)[0] for n in range(_TRIES))
            if sum(map(bool, again)) >= _REPEATS:
                return example
    return None
