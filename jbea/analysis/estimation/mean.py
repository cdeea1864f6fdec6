"""The stationary mean of an observable, as an estimand."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jbea.analysis.estimation.estimand import Average
from jbea.analysis.estimation.settling import columns, settled
from jbea.core.adapters.adoption import as_kernel
from jbea.core.adapters.functions import attributing_errors, expecting
from jbea.core.adapters.naming import describe, name_of
from jbea.core.adapters.probing import as_pytree, fields_of
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.engine.run import ROUNDED
from jbea.engine.starts import Starts, as_starts
from jbea.engine.window import Window
from jbea.numerics.kish import kish_ess
from jbea.results import AnyArray, Document, Fault, Function, InputError, PyTree, Status, look_up

LEAST_KISH_ESS = 10  # chains that must share the spread of a mean, for its error to be trusted
_GRAIN = 2 * float(np.finfo(np.float32).eps)  # of a mean: rounding moves it by a quarter of this
_ROUNDINGS = 1024  # that a chain may gather in its steps
_LINGERING = 256  # steps after which an observable that is not finite is no effect of the start

Observable = Function | str


@pytree
class Watch:
    """The observable, and the position, which must settle too."""

    function: Function | None
    field: str | None = static()
    single: bool = static()

    def __call__(self, kernel: Transition, state: PyTree) -> dict[str, PyTree]:
        value = self._value(kernel, state)
        if not isinstance(value, int | float | AnyArray):
            raise InputError(f"the observable must give an array, got {type(value).__name__}")
        value = jnp.asarray(value)
        value = value.reshape(()) if value.size == 1 else value
        with expecting(f"the observable must give one number, got shape {value.shape}"):
            chex.assert_rank(value, 0 if self.single else value.ndim)
        return {"value": value, "position": kernel.position(state)}

    def _value(self, kernel: Transition, state: PyTree) -> PyTree:
        position, info = kernel.position(state), kernel.info(state)
        if self.function is None:
            reported = {"position": position, "accepted": info.accepted, "log_eta": info.log_eta}
            known = (
                info.health
                | fields_of(state)
                | {n: x for n, x in reported.items() if x is not None}
            )
            return look_up("field of the state", self.field, known)
        with attributing_errors(f"the observable `{name_of(self.function)}`"):
            try:
                return self.function(position)
            except (AttributeError, KeyError, TypeError) as error:
                try:
                    return self.function(state)
                except Exception:
                    if isinstance(error, AttributeError):
                        raise
                    raise error from None


class MeanOf(Average):
    """The stationary mean of an observable, for a time-homogeneous kernel."""

    name = "mean"
    watch: Watch

    def __init__(
        self,
        kernel: object,
        start: PyTree,
        observable: object,
        starts: PyTree,
        *,
        single: bool = True,
    ) -> None:
        if not (callable(observable) or isinstance(observable, str)):
            raise InputError(
                "observable must be a function, or the name of a field of the state such as "
                f"'accepted' or 'squared_jump'; got {observable!r:.40}"
            )
        self.kernel, self._start, self._starts = as_homogeneous(kernel), start, starts
        name = observable if isinstance(observable, str) else None
        self.watch = Watch(as_pytree(observable) if name is None else None, name, single)

    def settings(self) -> Document:
        return {
            "kernel": describe(self.kernel),
            "start": describe(self.starts(1).point),
            "observable": self.watch.field or describe(self.watch.function),
        }

    def starts(self, chains: int) -> Starts:
        return as_starts(self._start, self._starts, None, self.kernel).repeated(chains)

    def samples(self, window: Window) -> np.ndarray:
        return np.asarray(window.moments["value"].mean)

    def settled(self, earlier: Window, later: Window) -> bool:
        return settled(earlier, later) and bool(later.moves.all())

    def hopeless(self, earlier: Window, later: Window) -> bool:
        return (
            not np.isfinite(self.samples(later)).all() and later.moments["value"].steps > _LINGERING
        )

    def fault(self, window: Window, dtype: str, *, final: bool = False) -> Fault | None:
        means, steps = self.samples(window), window.moments["value"].steps
        if not np.isfinite(means).all():
            return Fault(
                Status.NOT_FINITE, "The observable is NaN or infinite where the chains go."
            )
        if window.health["undone"].any():
            return Fault(Status.UNSTABLE, "The step gave NaN or overflowed. Check the kernel.")
        if "rounding" in window.health and window.health["rounding"].mean() > ROUNDED * steps:
            return Fault(Status.IMPRECISE, f"Rounding decides what is accepted, in {dtype}.")
        if dtype == "float32" and _finer_than_float32(window):
            return Fault(
                Status.IMPRECISE,
                "The position or the observable is so far from 0, for its spread, that the "
                "rounding of float32 would outweigh the standard error. Use dtype float64.",
            )
        if self.kernel.log_density and _one_path(window):
            return Fault(
                Status.STUCK,
                "All chains take one and the same path, up to rounding, so they do not sample the "
                "target. A path of HMC may be a multiple of half a period: change the step size.",
            )
        sharing = kish_ess((means - means.mean(0)) ** 2)
        carried = (sharing > 0) & (sharing < min(len(means) / 16, LEAST_KISH_ESS))
        if final and carried.any():
            return Fault(
                Status.HEAVY_TAILED,
                "A few chains carry the whole spread of the observable, so no error can be given. "
                "It has heavy tails or is a rare event: use more steps, or a bounded observable.",
            )
        return None

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        if (frozen := np.mean(later.moves == 0)) > 0:
            seen = f"{frozen:.1%} of the chains did not move in the last {steps // 2:,} steps"
            return Fault(Status.STUCK, f"{seen}. Check the start and the step size.")
        return Fault(
            Status.UNCONVERGED,
            f"After {steps:,} steps the chains had not forgotten where they had been. They are "
            "slow, trapped in different modes, or have no stationary distribution. Raise "
            "max_burn_in, or change the step size.",
        )


def _one_path(window: Window) -> bool:
    position = jax.tree.leaves(window.moments["position"])
    grain = _ROUNDINGS * np.finfo(float).eps
    return all(np.all(m.last.std(0) <= grain * np.abs(m.last).mean(0)) for m in position)


def _finer_than_float32(window: Window) -> bool:
    """All chains share the rounding of the kernel's constants, so their spread cannot show it."""
    means = columns(window)
    stderrs = means.std(0) / len(means) ** 0.5
    return bool(np.any((np.ptp(means, axis=0) > 0) & (stderrs < _GRAIN * np.abs(means.mean(0)))))


def as_homogeneous(candidate: object) -> Transition:
    if not (kernel := as_kernel(candidate)).homogeneous:
        raise InputError(
            f"`{name_of(kernel)}` has a schedule, so it has no stationary distribution. Freeze it: "
            "give bea.annealed numbers for its temperature and scale, or take one data size with "
            "bea.random_walk(model.posterior(power), scale)"
        )
    return kernel
