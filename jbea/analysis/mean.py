"""The stationary mean of an observable, as an estimand."""

import chex
import jax
import jax.numpy as jnp

from jbea.analysis.checks import CHECKS
from jbea.analysis.checks.check import Check
from jbea.analysis.checks.floats import MeanResolved
from jbea.analysis.checks.spread import ObservableVaries, PathsDiffer, SpreadRemains
from jbea.analysis.density.check import density_check_apart
from jbea.analysis.driver.driver import Reading
from jbea.analysis.driver.estimand import stuck_share
from jbea.analysis.driver.survey import Average
from jbea.analysis.target import Target
from jbea.core.adapters.adoption import as_homogeneous
from jbea.core.adapters.functions import attributing_errors, expecting
from jbea.core.adapters.naming import describe, name_of
from jbea.core.adapters.probing import as_pytree, fields_of
from jbea.core.draws import Key
from jbea.core.kernel import Transition
from jbea.core.pytree import pytree, static
from jbea.engine.batching.plan import derived_leaves
from jbea.engine.starts import Starts, as_starts
from jbea.engine.window import Window
from jbea.results import AnyArray, Document, Fault, Function, InputError, PyTree, Status, look_up

Observable = Function | str


@pytree
class Watch:
    """The observable, and the position, which must settle too, without what follows from it."""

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
        derived = derived_leaves(state)
        position = jax.tree.map(lambda x: None if id(x) in derived else x, kernel.position(state))
        return {"value": value, "position": position}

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
            return of_position(self.function, kernel, state)


def of_position(function: Function, kernel: Transition, state: PyTree) -> PyTree:
    """A user's function of the position. If that will not do for it, it is given the state."""
    try:
        return function(kernel.position(state))
    except (AttributeError, KeyError, TypeError) as error:
        try:
            return function(state)
        except Exception:
            if isinstance(error, AttributeError):
                raise
            raise error from None


class MeanOf(Average):
    """The stationary mean of an observable, for a time-homogeneous kernel."""

    name = "mean"
    watch: Watch
    constant_parts = ()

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

    def samples(self, window: Window) -> PyTree:
        return window.moments["value"].mean

    def checks(self) -> list[Check]:
        of_a_sampler = [PathsDiffer()] if self.kernel.log_density else []
        of_a_function = [ObservableVaries()] if self.watch.function else []
        return [MeanResolved(), SpreadRemains(), *of_a_sampler, *CHECKS, *of_a_function]

    def verified(self, kernel: Transition, reading: Reading, key: Key) -> Reading:
        patience = 2 * (reading.burn_in or 0)
        fault, bias, remark = density_check_apart(
            kernel, lambda: Target(kernel, self._start, self._starts, key, patience)
        )
        return Reading(fault) if fault else reading._replace(bias=bias, remark=remark)

    def settled(self, earlier: Window, later: Window) -> bool:
        return super().settled(earlier, later) and bool(later.moves.all())

    def unsettled(self, steps: int, earlier: Window, later: Window) -> Fault:
        return stuck_share(steps, later) or Fault(
            Status.UNCONVERGED,
            f"After {steps:,} steps the chains had not forgotten where they had been. They are "
            "slow, trapped in different modes, or have no stationary distribution. Raise "
            "max_burn_in, or change the step size.",
        )
