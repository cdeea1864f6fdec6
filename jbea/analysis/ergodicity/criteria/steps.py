"""Necessary conditions that the probes of the drift cannot see. They need nothing but steps."""

import numpy as np

from jbea.analysis.ergodicity.case import KernelCase
from jbea.analysis.ergodicity.criteria.samplers import local
from jbea.analysis.ergodicity.criterion import Outcome, Proves, criterion
from jbea.analysis.ergodicity.drift import sticking
from jbea.analysis.ergodicity.probes import steps
from jbea.core.proposal import GradientLed, SymmetricIncrements
from jbea.core.vectors import entry_names


def _open(case: KernelCase) -> bool:
    return local(case) and not case.refuted


@criterion(KernelCase, Proves.NECESSARY, lambda case: _open(case) and not case.tails)
def keeps_pulling(case: KernelCase) -> Outcome | None:
    if not (pulls := steps.fading_pull(case.pilot, np.array(case.drift.radii))):
        return None
    case.add("the pull back stays far out", False, pulls[1], f"down from {pulls[0]:.2g}")
    return Outcome(
        False,
        "Far out the steps stay bounded and their pull toward the centre tends to 0, from "
        f"{pulls[0]:.2g} to {pulls[1]:.2g}, as on a tail that is heavier than any exponential.",
    )


@criterion(KernelCase, Proves.NECESSARY, lambda case: _open(case) and case.tails)
def moves_near_an_edge(case: KernelCase) -> Outcome | None:
    assert case.tails
    for shares in steps.moves_near_edges(case.pilot, case.tails):
        if sticky := sticking(shares.tolist()):
            case.add(
                "moves stay frequent near an edge", False, sticky[1], f"down from {sticky[0]:.2g}"
            )
            return Outcome(
                False,
                "Toward an edge of the support, the chance of moving tends to 0: it falls from "
                f"{sticky[0]:.2g} to {sticky[1]:.2g}. Sample in coordinates that have no edge.",
            )
    return None


@criterion(
    KernelCase,
    Proves.NECESSARY,
    lambda c: _open(c) and c.tails and not c.proposes(SymmetricIncrements, GradientLed),
)
def leaves_its_orbit(case: KernelCase) -> Outcome | None:
    assert case.tails
    if (axis := steps.orbiting(case.pilot, case.tails)) is None:
        return None
    name = entry_names(case.pilot.like)[axis]
    case.add("chains leave their first orbit", False, None, f"in {name}")
    return Outcome(
        False,
        f"From any start, {name} comes back to its first value, so the chain is reducible or "
        "periodic. A path of HMC may be a multiple of half a period: change the step size.",
    )


@criterion(
    KernelCase,
    Proves.NECESSARY | Proves.PREMISE,
    lambda c: _open(c) and not c.proposes(SymmetricIncrements) and not c.drift.overflow_radius,
)
def never_overshoots(case: KernelCase) -> Outcome | None:
    """Drift on a finite range of radii proves nothing beyond it."""
    if not (found := steps.beyond(case.pilot, case.tails, case.drift.radii[-1])):
        return None
    held, fate = {
        "rejected": (False, "every one is rejected: the chance of moving tends to 0"),
        "thrown": (False, "they throw the chain further out: it is transient"),
        "growing": (None, "they still do, so any drift that was seen may not last"),
    }[found.fate]
    case.add("steps never overshoot", held, found.radius, "the radius")
    reason = f"Far out the steps grow faster than the radius. At radius {found.radius:.3g}, {fate}."
    return Outcome(held, reason)
