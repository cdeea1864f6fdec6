"""Necessary conditions that the probes of the drift cannot see. They need nothing but steps."""

from collections.abc import Callable

import numpy as np

from jbea.analysis.ergodicity.criteria.cases import KernelCase
from jbea.analysis.ergodicity.criteria.criterion import (
    Condition,
    Criterion,
    Finding,
    Proves,
    criterion,
)
from jbea.analysis.ergodicity.probes import steps
from jbea.analysis.ergodicity.probes.steps import sticking
from jbea.core.proposal import GradientLed, SymmetricIncrements
from jbea.core.vectors import entry_names


def _necessary(applies: Callable[[KernelCase], object]) -> Callable[..., Criterion]:
    return criterion(
        KernelCase, Proves.NECESSARY, lambda case: case.local and applies(case), unless_refuted=True
    )


@_necessary(lambda case: not case.tails)
def keeps_pulling(case: KernelCase) -> Finding | None:
    if not (pulls := steps.fading_pull(case.target, np.array(case.drift.radii))):
        return None
    return Finding(
        False,
        "Far out the steps stay bounded and their pull toward the centre tends to 0, from "
        f"{pulls[0]:.2g} to {pulls[1]:.2g}, as on a tail that is heavier than any exponential.",
        [Condition("the pull back stays far out", False, pulls[1], f"down from {pulls[0]:.2g}")],
    )


@_necessary(lambda case: case.tails)
def moves_near_an_edge(case: KernelCase) -> Finding | None:
    assert case.tails
    for shares in steps.moves_near_edges(case.target, case.tails):
        if sticky := sticking(shares.tolist()):
            best, last = sticky
            return Finding(
                False,
                "Toward an edge of the support, the chance of moving tends to 0: it falls from "
                f"{best:.2g} to {last:.2g}. Sample in coordinates that have no edge.",
                [
                    Condition(
                        "moves stay frequent near an edge", False, last, f"down from {best:.2g}"
                    )
                ],
            )
    return None


@_necessary(lambda case: case.tails and not case.proposes(SymmetricIncrements, GradientLed))
def leaves_its_orbit(case: KernelCase) -> Finding | None:
    assert case.tails
    if (axis := steps.orbiting(case.target, case.tails)) is None:
        return None
    name = entry_names(case.target.like)[axis]
    return Finding(
        False,
        f"From any start, {name} comes back to its first value, so the chain is reducible or "
        "periodic. A path of HMC may be a multiple of half a period: change the step size.",
        [Condition("chains leave their first orbit", False, None, f"in {name}")],
    )


def _may_overshoot(case: KernelCase) -> bool:
    return case.local and not case.proposes(SymmetricIncrements) and not case.drift.overflow_radius


@criterion(KernelCase, Proves.NECESSARY | Proves.PREMISE, _may_overshoot, unless_refuted=True)
def never_overshoots(case: KernelCase) -> Finding | None:
    """Drift on a finite range of radii proves nothing beyond it."""
    if not (found := steps.beyond(case.target, case.tails, case.drift.radii[-1])):
        return None
    held, fate = {
        "rejected": (False, "every one is rejected: the chance of moving tends to 0"),
        "thrown": (False, "they throw the chain further out: it is transient"),
        "growing": (None, "they still do, so any drift that was seen may not last"),
    }[found.fate]
    return Finding(
        held,
        f"Far out the steps grow faster than the radius. At radius {found.radius:.3g}, {fate}.",
        [Condition("steps never overshoot", held, found.radius, "the radius")],
    )
