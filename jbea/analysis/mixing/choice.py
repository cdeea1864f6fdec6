"""Which coupling a kernel's pairs take, and whether they meet by it or only contract."""

from typing import NamedTuple

import numpy as np

from jbea.analysis.mixing.equality import (
    equal_only_by_rounding,
    meet_by_a_common_key,
    takes_few_values,
)
from jbea.analysis.mixing.meetings import Meetings, Pairing
from jbea.analysis.target import Target
from jbea.core.adapters.naming import name_of
from jbea.core.kernel import Transition
from jbea.core.precision import DType
from jbea.core.streams import Stream, stream
from jbea.results import InputError, Status

_POINTS, _WIDEST = 64, 30  # at which a kernel looks at its proposal, and how widely they spread
_ONLY_ROUNDING = "has a coupled_step whose pairs only contract, until rounding makes them equal"
_NO_COUPLING = "has no coupled_step(first, second, key), and a common key does not join its pairs"


class Contact(NamedTuple):
    """The pairs that were chosen, what the first of them did, and a note for the message."""

    pairing: Pairing
    first: Meetings
    remark: str


def prepare_pairs(target: Target, distance: str | None, dtype: DType) -> None:
    """Begins to compile the pairs that `first_contact` will choose, where no trial decides that."""
    form = distance != "wasserstein" and target.kernel.meeting_form()
    kernel = form[0] if form else target.kernel
    meets = kernel.coupling().meets
    if not kernel.has_couplings_to_try and (meets or not target.discrete):
        Pairing(target, kernel, meets and distance != "wasserstein", dtype).prepare()


def first_contact(target: Target, distance: str | None, dtype: DType, most: int | None) -> Contact:
    """Chooses the pairs for a `distance`, and runs them from overdispersed starts."""
    kernel, remark = target.kernel, ""
    if distance != "wasserstein" and (form := kernel.meeting_form()):
        kernel, remark = form[0], f"The bound is for {form[1]}."
    if kernel.has_couplings_to_try:
        kernel, remark, first = _tried(target, kernel, dtype, most)
        if first and distance != "wasserstein":
            return Contact(Pairing(target, kernel, True, dtype), first, remark)
    pairing = Pairing(target, kernel, distance != "wasserstein", dtype)
    if pairing.meets and (lack := _lack(pairing, most)):
        pairing, said = pairing._replace(meets=False), f"`{name_of(kernel)}` {lack}"
        if distance == "total_variation":
            advice = kernel.coupling().advice or "Supply a coupled_step by which they meet."
            raise InputError(f"{said}. {advice} Or leave distance out, for a Wasserstein bound")
        remark = f"{said}." if lack == _ONLY_ROUNDING else remark
    return Contact(pairing, pairing.contact(most), remark)


def _lack(pairing: Pairing, most: int | None) -> str:
    """Why the pairs do not meet. It is empty if they do."""
    coupling = pairing.kernel.coupling()
    if coupling.claimed and equal_only_by_rounding(pairing, most):
        return _ONLY_ROUNDING
    return "" if coupling.meets or meet_by_a_common_key(pairing, most) else _NO_COUPLING


def _tried(
    target: Target, kernel: Transition, dtype: DType, most: int | None
) -> tuple[Transition, str, Meetings | None]:
    """The first of a kernel's couplings that is valid and meets, or else its last.

    On a finite set it is the one that meets soonest: a maximal coupling of the proposals does
    nothing for chains that are several moves apart, where a common key may draw them together.
    """
    points = target.positions(target.dispersed(_POINTS, _WIDEST, Stream.COUPLINGS))
    options = kernel.couplings_to_try(points, stream(target.seed, Stream.COUPLINGS))
    finite = takes_few_values(target)
    best: tuple[Transition, str, Meetings] | None = None
    for form, remark in reversed(options) if finite else options:
        pairing = Pairing(target, form, True, dtype)
        patience = int(best[2].waits.max(initial=1)) if best and not best[2].fault else most
        if _lack(pairing, patience):
            continue
        first = pairing.contact(patience)
        if first.fault and first.fault.status == Status.INVALID_COUPLING:
            continue
        if not best or _slowness(first) < _slowness(best[2]):
            best = form, remark, first
        if not finite:
            break
    return best or (*options[-1], None)


def _slowness(first: Meetings) -> tuple[bool, float]:
    return first.fault is not None, float(np.mean(first.waits))
