"""Irreducibility and aperiodicity, read off the proposal (ZPM 17 and 18)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jbea.analysis.subject import as_homogeneous
from jbea.engine.kernel import Kernel
from jbea.engine.pytree import describe
from jbea.results.result import Result

_REASONS = {
    "local": "The proposal density is positive near the present point (given a connected support).",
    "independent": "The proposal density is positive on the whole support.",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Irreducibility(Result):
    """None stands for a property that is assumed, since the kernel does not show it."""

    question = "irreducibility"

    irreducible: bool | None
    aperiodic: bool | None


def irreducibility(kernel: Kernel) -> Irreducibility:
    """Says whether the two properties are known, and why, or only assumed."""
    kernel = as_homogeneous(kernel)
    kind = getattr(getattr(kernel, "proposal", None), "kind", "other")
    found: Any = (True, True) if kind in _REASONS else (None, None)
    message = _REASONS.get(kind, "The kernel shows no proposal density, so both are assumed.")
    if kind == "finite":
        from scipy.sparse.csgraph import connected_components

        from jbea.analysis.spectrum import finite_chain

        moves = finite_chain(kernel).transitions > 1e-14
        irreducible = connected_components(moves)[0] == 1
        # A reversible chain has period 2 exactly if its two-step graph falls apart.
        found = bool(irreducible), bool(connected_components(np.dot(moves, moves))[0] == 1)
        message = "From the graph of the transition matrix."
    return Irreducibility(
        irreducible=found[0],
        aperiodic=found[1],
        message=message,
        nature="exact" if found[0] is not None else "assumption",
        settings={"kernel": describe(kernel)},
    )
