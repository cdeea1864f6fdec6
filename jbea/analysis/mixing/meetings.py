"""Coupled pairs, run until they meet or have contracted; or why some do not."""

from typing import NamedTuple

import jax
import numpy as np

from jbea.analysis.mixing.exploration import explored
from jbea.analysis.mixing.giving_up import RUN_OFF, FrozenFollowers, Standstill
from jbea.analysis.mixing.marginals import marginal_fault
from jbea.analysis.mixing.pairs import Distant, Lagged, Met, lagged
from jbea.analysis.mixing.ridges import along_ridges
from jbea.analysis.target import PILOT, Target
from jbea.core.kernel import Transition
from jbea.core.precision import DType
from jbea.core.pytree import is_key
from jbea.core.streams import Stream, stream
from jbea.core.tracing import inputs_of
from jbea.core.vectors import flat
from jbea.engine.ahead_of_time import compile_ahead
from jbea.engine.cost import Budget
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.engine.stopping import until_stopped
from jbea.results import Fault, Function, Status

CHAINS = 32768
CONTRACTED = 1e-6  # of the least spread of a coordinate
_WIDEST = 30  # how much more widely than the chains the dispersed starts are spread
_BUDGETS, _LEAST_WAIT = 4, 1024  # after so many budgets, and steps, the first pairs are given up
BURN_INS = 64  # or, if they can only contract, after so many times the pilot's burn-in
_COARSE = 4  # dimensions, from which draws in float64 would take most of the time
OUTLIER = 16  # times the longest wait of the first pairs, after which a later pair is given up
_NARROW = (
    "The chain freezes in a part of the target that has mass, such as the neck of a funnel. Try a "
    "smaller step size, or other coordinates."
)
_COUPLE = "Supply a coupled_step, or take a sampler of jbea.mcmc, which has one."
_WEAK = (
    " Or the chain mixes well, and a maximal coupling does not draw far chains together: then "
    "write a coupled_step that does, for jbea.kernel."
)
_OUTSIDE = (
    " Or those starts are no states of the chain: give the kernel a log_density that is -inf "
    "outside its space, or an integer start if that space is finite."
)


class Origin(NamedTuple):
    """Where a set of pairs starts, in the words of a message, and the stream of its draws."""

    words: str
    part: Stream


OVERDISPERSED = Origin("from overdispersed starts", Stream.FIRST_PAIRS)
EXPLORED = Origin("from where another sampler finds the target's mass", Stream.EXPLORED_PAIRS)
FROM_THE_START = Origin("from the start", Stream.LAGGED_PAIRS)
AROUND_THE_TARGET = Origin("around the target", Stream.STATIONARY_PAIRS)


class Meetings(NamedTuple):
    waits: np.ndarray  # tau - L for each pair, but those that froze
    unmet: int
    budget: Budget  # for such pairs
    fault: Fault | None
    frozen: np.ndarray  # the places at which chains from far starts froze


class Pairing(NamedTuple):
    """A kernel's pairs. They take the target's positions, but may be of a form of its kernel."""

    target: Target
    kernel: Transition
    meets: bool
    dtype: DType

    @property
    def coarse(self) -> bool:
        return self.target.dim >= _COARSE

    @property
    def hidden(self) -> dict[int, str]:
        """The leaves that must be equal too. Our own couplings' states follow from positions."""
        coupling, plan = self.kernel.coupling(), self.target.chains.plan
        if not self.meets or (coupling.meets and not coupling.claimed):
            return {}
        if coupling.claimed:
            return plan.hidden
        paths = jax.tree.leaves_with_path(plan.state)
        read = inputs_of(plan.step.program, [True] * len(paths))[-1 - len(paths) : -1]
        return plan.hidden | {  # a key of the state's own is not the common one
            number: jax.tree_util.keystr(path, simple=True, separator=".")
            for number, (path, leaf) in enumerate(paths)
            if is_key(leaf) and read[number]
        }

    def own(self, size: int, part: Stream) -> np.ndarray:
        """Draws of the user's start."""
        target = self.target
        return target.vectors(target.ensemble(target.starts(size), part))

    def own_and_far(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the user's start, and as many overdispersed points."""
        far = along_ridges(self.target, self.target.dispersed(size, _WIDEST, Stream.FAR_STARTS))
        return self.own(size, Stream.FIRST_LEADERS), self.target.with_modes(far)

    def patience(self, budget: Budget, pairs: int, *, contracting: bool) -> int:
        """The steps after which pairs are given up, unless the user has said."""
        most = _BUDGETS * budget.over(pairs)
        most = min(most, BURN_INS * self.target.chains.steps) if contracting else most
        return max(most, _LEAST_WAIT)

    def starts(self, x: np.ndarray, y: np.ndarray) -> Starts:
        return Starts(None, (self.target.positions(x), self.target.positions(y)), None, len(x))

    @property
    def within(self) -> np.ndarray:
        """The distance in each coordinate at which a pair that can only contract is let go."""
        return np.full(self.target.dim, CONTRACTED * self.target.pilot().spread.min())

    def _distant(self, lag: int, within: np.ndarray, unit: np.ndarray) -> Distant:
        met = Met(np.array(lag, np.int32), tuple(self.hidden), None if self.meets else within)
        return Distant(self.kernel, met, unit, coarse=self.coarse)

    def _lagged(self, lag: int, within: np.ndarray) -> Lagged:
        """Pairs that can only contract take the program that will measure their distances."""
        if self.meets:
            return lagged(self.kernel, lag, tuple(self.hidden), coarse=self.coarse)
        return self._distant(lag, within, np.ones(self.target.dim))

    def distant(
        self,
        x: np.ndarray,
        y: np.ndarray,
        lag: int,
        origin: Origin,
        within: np.ndarray,
        unit: np.ndarray,
    ) -> Ensemble:
        """Pairs that are let go once they are `within` a distance or, if they can, have met."""
        kernel, key = self._distant(lag, within, unit), stream(self.target.seed, origin.part)
        return Ensemble(
            kernel, self.starts(x, y), key=key, dtype=self.dtype, traced=True, brief=True
        )

    def prepare(self) -> None:
        """Begins to compile what `meet` will run. It needs no pilot."""
        x = self.target.first[None].astype(float)
        kernel, starts = self._lagged(0, x[0]), self.starts(x, x)
        compile_ahead(kernel, starts, dtype=self.dtype, traced=not self.meets, brief=True)

    def contact(self, most: int | None) -> Meetings:
        """Pairs from one start would all meet inside one mode. These take one side from far out."""
        target, (own, far) = self.target, self.own_and_far(2 * PILOT)
        first = self.meet(own, far, 0, most, OVERDISPERSED)
        if first.fault or not len(first.frozen):
            return first
        # That is harmless if the target has no mass there, which another sampler can tell.
        most = most or max(OUTLIER * int(first.waits.max(initial=0)), _LEAST_WAIT)
        second = self.meet(own, explored(target, first.frozen, 2 * PILOT), 0, most, EXPLORED)
        if second.fault and second.fault.status in (Status.STUCK, Status.NOT_CONTRACTING):
            seen = second.fault.message.partition(" bound.")[0]
            second = second._replace(fault=Fault(Status.STUCK, f"{seen} bound. {_NARROW}"))
        return second._replace(frozen=first.frozen)

    def meet(
        self, x: np.ndarray, y: np.ndarray, lag: int, most: int | None, origin: Origin
    ) -> Meetings:
        """Runs the pairs, and tests the two laws of a coupling that is not our own."""
        target, starts, claimed = self.target, self.starts(x, y), self.kernel.coupling().claimed
        kernel, key = self._lagged(lag, self.within), stream(target.seed, origin.part)
        ensemble = Ensemble(
            kernel, starts, key=key, dtype=self.dtype, traced=not self.meets, brief=True
        )
        as_asked = bool(most)
        most = most or self.patience(ensemble.budget, len(x), contracting=not self.meets)
        awaited: Function = np.asarray if as_asked else Standstill(ensemble, most)
        watch = FrozenFollowers(
            target,
            self.kernel,
            ensemble,
            watching=origin == OVERDISPERSED and bool(target.density) and not target.discrete,
        )
        pairs = until_stopped(
            ensemble, lag, lag + most, "coupling", lambda going: awaited(watch(going))
        )
        waits, unmet = np.asarray(pairs.steps) - lag, ~pairs.stopped & ~watch.frozen
        waits, fault = waits[~watch.frozen], None
        if claimed:
            span = min(
                lag + int(waits.max(initial=0)), max(ensemble.budget.over(CHAINS), _LEAST_WAIT)
            )
            fault = marginal_fault(
                kernel, starts, span, key=stream(key, Stream.MARGINALS), dtype=self.dtype
            )
        if unmet.any() and not fault:
            ends = np.array([flat(self.kernel.position(side), 1)[unmet] for side in pairs.inner])
            fault = self.unmet(len(ends[0]), len(x), int(waits.max()), origin)
            fault = self._cause(fault, ends, list(self.hidden.values()))
        return Meetings(waits, int(unmet.sum()), ensemble.budget, fault, watch.places[watch.frozen])

    def unmet(self, unmet: int, size: int, steps: int, origin: Origin) -> Fault:
        seen = (
            f"{unmet:,} of {size:,} pairs {origin.words} had not "
            f"{'met' if self.meets else 'contracted'} after {steps:,} steps, which voids the bound."
        )
        unknown_space = not (self.target.density or self.target.discrete)
        hint = _OUTSIDE if origin == OVERDISPERSED and unknown_space else ""
        places = (
            "The target may have modes that the chain does not cross between, heavy tails, or a "
            "narrow part in which the chain sticks. Try another step size, or more steps."
        )
        if self.meets:
            weak = _WEAK if self.kernel.has_couplings_to_try else ""
            return Fault(Status.STUCK, f"{seen} {places}{hint}{weak}")
        return Fault(
            Status.NOT_CONTRACTING,
            f"{seen} A common key need not bring two chains together, even if they mix well. "
            f"{self.kernel.coupling().advice or _COUPLE} {places}{hint}",
        )

    def _cause(self, fault: Fault, ends: np.ndarray, hidden: list[str]) -> Fault:
        seen = fault.message.partition(" bound.")[0] + " bound."
        if (np.abs(ends - self.target.pilot().centre) / RUN_OFF > self.target.pilot().spread).any():
            return Fault(
                Status.UNSTABLE, f"{seen} Chains ran off: see whether the kernel is transient."
            )
        if hidden and (ends[0] == ends[1]).all(1).mean() > 1 / 2:
            names = " or ".join(f"`{name}`" for name in hidden)
            return fault._replace(
                message=f"{seen} Their positions are equal, but {names} is not, which the next "
                "steps read: a coupled_step must make the whole states equal."
            )
        return fault
