"""The check that a kernel keeps its declared density, by itself and inside every analysis."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from jbea.analysis.density.bias import Bias, bias_of
from jbea.analysis.density.handover import Outcome, hand_over, prepare_handover
from jbea.analysis.density.reference import NoMoves, moves_in, with_declared_ends
from jbea.analysis.target import Target
from jbea.core.adapters.naming import name_of
from jbea.core.draws import Key
from jbea.core.kernel import Kernel, Transition
from jbea.core.vectors import entry_names
from jbea.engine.questions import checked, question
from jbea.mcmc.constrained import Constrained
from jbea.results import Arrays, Fault, InputError, PyTree, Result, Status, result

R = TypeVar("R", bound=Result)
_SLIPS = (
    "Look for a slip in a conditional, a missing Hastings term or Jacobian, or a log_density that "
    "is not -inf outside the chain's space. If the bias is by design, declare biased=True."
)


class DensityCheck(NamedTuple):
    """What an analysis takes from the check.

    Attributes:
        fault: Why it must give no number, if it must not.
        bias: Only of a sampler that is biased by design.
        remark: For its message.
    """

    fault: Fault | None = None
    bias: Bias | None = None
    remark: str = ""


@result
class TargetCheck(Result):
    """Whether a kernel keeps its `log_density`. One that fails to has the status `wrong_target`.

    Attributes:
        holds: None if that could not be tested. A bias too small to show is not seen: `excluded`
            says how small.
        bias: Of each coordinate's mean and variance.
        excluded: The sizes that no coordinate's bias exceeds, under `"mean"` and `"variance"`.
    """

    question = "check_target"

    holds: bool | None = None
    bias: Bias | None = None
    excluded: dict[str, float] | None = None


@question("check_target")
def check_target(
    kernel: Kernel,
    start: PyTree = None,
    *,
    key: Key,
    starts: PyTree = None,
    time_limit: float | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
) -> TargetCheck:
    """Tests whether a kernel's chains settle in the distribution of its `log_density`.

    The other analyses run this test by themselves, unless the kernel is one of ours that is exact.

    Args:
        kernel: Any time-homogeneous kernel that has a `log_density`.
        start, starts: As in `jbea.run`.

    >>> from jbea import bea, mcmc
    >>> found = check_target(mcmc.ula(bea.normal_target, 1.0), 0.0, key=0)
    >>> found.holds, round(float(found.bias.variance.value[0]), 1)
    (False, 1.0)
    """
    target = Target(kernel, start, starts, key)
    if not target.density:
        raise InputError(
            f"`{name_of(target.kernel)}` declares no density to check: give it a log_density"
        )
    return replace(_judged(target.kernel, _measured(target)), settings=target.settings())


def density_check(target: Target) -> DensityCheck:
    """For an analysis of this target."""
    if not needs_check(target.kernel):
        return DensityCheck()
    return _for_an_analysis(target.kernel, _measured(target))


def prepare_density_check(target: Target) -> None:
    """Begins to compile the chains of `density_check`, those of the pilot first."""
    target.prepare_pilot()
    if needs_check(target.kernel):
        prepare_handover(target)


def density_check_apart(kernel: Transition, make_target: Callable[[], Target]) -> DensityCheck:
    """For an analysis that has no target of its own, so that all the work is only a check."""
    if not needs_check(kernel):
        return DensityCheck()
    return _for_an_analysis(kernel, checked("a target", lambda: _measured(make_target())))


def with_density_check(found: R, target: Target) -> R:
    """A result whose figures are true of the kernel whatever it keeps, with the check's status."""
    fault, _, remark = density_check(target)
    status, said = fault if fault and fault.status == Status.WRONG_TARGET else (None, remark)
    return replace(found, status=status or found.status, message=f"{said} {found.message}".strip())


def needs_check(kernel: Transition) -> bool:
    sampler = kernel.kernel if isinstance(kernel, Constrained) else kernel
    return bool(sampler.log_density) and not sampler.exact


def _text(words: str) -> np.ndarray:
    return np.frombuffer(words.encode(), np.uint8)


def _measured(target: Target) -> Arrays:
    """In arrays, which a checkpoint can hold: what `hand_over` finds, or why it is `untested`."""
    prepare_density_check(target)
    pilot = target.pilot()
    if pilot.fault:
        return {"untested": _text(pilot.fault.message), "status": _text(pilot.fault.status)}
    moves = moves_in(with_declared_ends(pilot.space, target.log_densities), pilot.spread)
    if isinstance(moves, NoMoves):
        cause = f"No exact sampler is known to stay in the chain's space, since {moves.cause}."
        return {"untested": _text(cause), "status": _text(Status.UNTESTED)}
    units = pilot.deviations  # measured out here, since the analysis may use them too
    names = {"names": _text("\n".join(entry_names(target.like)))}
    names["lattice"] = np.array(any(len(v) > 2 for v in pilot.space.values if v is not None))
    return checked("a handover", lambda: hand_over(target, moves, units)) | names


def _judged(kernel: Transition, found: Arrays) -> TargetCheck:
    def text(name: str) -> str:
        return found[name].tobytes().decode()

    if "untested" in found:
        return TargetCheck(status=Status(text("status")), message=text("untested"))
    name, outcome = f"`{name_of(kernel)}`", Outcome(int(found["outcome"]))
    wrong = f"{name} does not keep its log_density"
    if outcome == Outcome.OUTSIDE:
        seen = f"{float(found['outside']):.0%} of its draws lie where that is -inf or NaN"
        return TargetCheck(status=Status.WRONG_TARGET, message=f"{wrong}: {seen}.", holds=False)

    bias, settled = bias_of(found, text("names").split("\n")), bool(found["settled"])
    if outcome == Outcome.UNREACHED:
        message = (
            f"The chains of {name} have not reached all of its target: an exact sampler finds mass "
            f"that they miss, so that {bias}. Give starts in every mode, or try other steps."
        )
        return TargetCheck(status=Status.STUCK, message=message)
    if outcome == Outcome.SHIFTED and not kernel.biased:
        message = f"{wrong}: {_seen(bias, settled)}. {_SLIPS}"
        shown = bias if settled else None
        return TargetCheck(status=Status.WRONG_TARGET, message=message, holds=False, bias=shown)
    if not settled:
        message = "The exact sampler that it is compared with was too slow to settle."
        holds = False if outcome == Outcome.SHIFTED else None
        return TargetCheck(status=Status.UNCONVERGED, message=message, holds=holds)
    mean, variance = map(_rounded_up, bias.excluded())
    message = (
        f"{name} keeps its log_density as far as can be seen: no coordinate's mean is off by over "
        f"{mean:g} standard deviations, nor its variance by over {100 * variance:g}%."
    )
    if found["lattice"]:
        message += " That is on the range of values that its chains took."
    return TargetCheck(
        holds=outcome == Outcome.KEPT,
        bias=bias,
        excluded={"mean": mean, "variance": variance},
        message=f"{name} is biased by design: {bias}." if kernel.biased else message,
    )


def _seen(bias: Bias, settled: bool) -> str:
    if any((np.abs(each.value) > 4 * each.stderr).any() for each in (bias.mean, bias.variance)):
        return f"{bias}{'' if settled else ', or more'}"
    return "the means and variances are about right, but the correlations or the shapes are not"


def _rounded_up(size: float) -> float:
    """To two digits."""
    if not 0 < size < math.inf:
        return size
    digits = 1 - math.floor(math.log10(size))
    return round(math.ceil(size * 10**digits) / 10**digits, digits)  # type: ignore[no-any-return]


def _for_an_analysis(kernel: Transition, found: Arrays) -> DensityCheck:
    check = _judged(kernel, found)
    if check.status == Status.WRONG_TARGET or ("outcome" in found and check.status == Status.STUCK):
        return DensityCheck(Fault(check.status, check.message))
    own_law = "All figures are about its own stationary distribution, and not about its target."
    if check.status != Status.OK:
        doubt = f"Whether `{name_of(kernel)}` keeps its log_density could not be tested."
        if kernel.biased:
            doubt = f"`{name_of(kernel)}` is biased by design, by how much could not be measured."
        return DensityCheck(remark=f"{doubt} {check.message} {own_law}")
    if kernel.biased:
        return DensityCheck(bias=check.bias, remark=f"{check.message} {own_law}")
    return DensityCheck(remark=check.message)
