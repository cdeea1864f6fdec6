"""The sampler's populations as the host sees them, and their way from the origin to the data."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import jax
import numpy as np

from jbea.core.draws import Key
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import Starts
from jbea.inference.islands import MOST_GENERATIONS
from jbea.numerics.mixtures import NormalMixture
from jbea.results import Function, PyTree
from jbea.smc.posterior import BLOCK, Stage
from jbea.smc.sampler import COUNTED, SMC, Individuals
from jbea.smc.tempering import GROWTH, largest_increment

_LOST = 15  # the log evidence by which a trapped population falls short of the best
SNAPSHOTS = 32  # that are kept of a stretch, at most


class Stretch(NamedTuple):
    """The states during a run of moves, with the axes (population, snapshot, individual, ...)."""

    u: np.ndarray  # the sampler's coordinates
    gradient: np.ndarray
    log_density: np.ndarray  # of the posterior, on the rows of the present stage
    counts: dict[str, int]  # those of `COUNTED`, and the `moves` of individuals

    def rows(self, field: np.ndarray) -> np.ndarray:
        return field.reshape(self.log_density.size, -1)

    def share(self, name: str) -> float:
        """Returns how often something was counted, for each move of an individual."""
        return self.counts[name] / self.counts["moves"]

    def at(self, index: PyTree) -> "Stretch":
        return Stretch(self.u[index], self.gradient[index], self.log_density[index], self.counts)

    def then(self, later: "Stretch") -> "Stretch":
        u, gradient, density = map(np.hstack, zip(self[:3], later[:3], strict=True))
        counts = {name: count + later.counts[name] for name, count in self.counts.items()}
        return Stretch(u, gradient, density, counts)


class Populations:
    """Independent populations of one SMC kernel, with their state on the host.

    Args:
        u: The individuals, with the axes (population, individual, coordinate).

    Attributes:
        evaluations: How often one row of data has been evaluated at one point.
        log_evidence: Each population's estimate, from its selection weights so far.
    """

    def __init__(self, kernel: SMC, u: np.ndarray, key: Key) -> None:
        self.evaluations, self.generations, self.log_evidence = 0, 0, np.zeros(len(u))
        self.restart(kernel, u, key)

    def restart(self, kernel: SMC, u: np.ndarray, key: Key) -> None:
        """Goes on with another kernel and other individuals."""
        self.kernel, self.rows = kernel, kernel.posterior.model.rows
        self._ensemble = Ensemble(kernel, Starts(None, u, None, len(u)), key=key, dtype="float64")
        self.state: PyTree = self._ensemble.state

    @property
    def individuals(self) -> Individuals:
        return self.kernel.individuals(self.state.table)

    @property
    def u(self) -> np.ndarray:
        return np.asarray(self.individuals.position)

    @property
    def modes(self) -> NormalMixture | None:
        modes: NormalMixture | None = jax.tree.map(lambda x: x[0], self.state.modes)
        return modes

    def set(self, **shared: PyTree) -> None:
        """Gives all populations the same value of some fields of their state."""
        each = jax.tree.map(lambda x: np.broadcast_to(x, (len(self.u), *np.shape(x))), shared)
        self.state = self.state._replace(**each)

    def aim_at(self, seen: int, rows: int, share: float, increment: float = 0.0) -> None:
        stage = Stage(np.int32(seen), np.int32(rows), share)
        self.set(stage=stage, increment=increment, stale=True)

    def discard(self, unfit: Function) -> None:
        """Gives no density to the individuals that are `unfit`, if the fittest is one of them."""
        terms, u = self.individuals.terms, self.u.reshape(-1, self.u.shape[-1])
        if unfit(u[[terms.gain.argmax()]])[0]:
            flags = unfit(u).reshape(terms.gain.shape)
            self.state = self.state._replace(table=self.individuals.without(flags).table)

    def replace_lost(self) -> None:
        """Gives the individuals of the others to each population that has next to no mass.

        A small one can be trapped whole in a poor local mode, which its own selection cannot mend.
        """
        lost = self.log_evidence < self.log_evidence.max() - _LOST
        sources = np.arange(len(lost))
        sources[lost] = np.resize(sources[~lost], lost.sum())
        self.state = self.state._replace(table=self.state.table[sources])
        self.log_evidence = self.log_evidence[sources]

    def move(self, steps: int, label: str = "moving at the final target") -> Stretch:
        self.set(counts=np.zeros(len(COUNTED)))
        self._ensemble.state = self.state
        window = self._ensemble.advance(steps, thin=max(steps // SNAPSHOTS, 1), label=label)
        self.state, self.generations = self._ensemble.state, self.generations + steps
        chains, size = self.u.shape[:2]
        totals = np.rint(size * self.state.counts.sum(0)).astype(int).tolist()
        counts = dict(zip(COUNTED, totals, strict=True)) | {"moves": steps * chains * size}
        self.evaluations += counts["evaluations"] * int(self.state.stage.rows[0])
        seen = self.kernel.individuals(window.trace)
        return Stretch(seen.position, seen.gradient, seen.terms.after, counts)


class Scheme(ABC):
    """How the host runs one kind of move: how it tunes it, and how long it lets it work."""

    name: str

    @abstractmethod
    def kernel(self) -> SMC: ...

    @abstractmethod
    def generation(self, populations: Populations) -> bool:
        """Moves the populations on their way. It returns whether the moves worked."""

    @abstractmethod
    def warm_up(self, populations: Populations) -> tuple[Stretch, np.ndarray]:
        """Tunes the moves to the posterior. It returns draws, and a root of their covariance."""

    @abstractmethod
    def settle(self, populations: Populations, names: list[str]) -> tuple[Stretch, str]:
        """Returns the draws, and a message if they are no sample of the posterior."""


def temper(populations: Populations, scheme: Scheme, spoiled: Function, *, grow: bool) -> bool:
    """Takes in the data, and selects and moves after each part. It returns whether it arrived.

    `spoiled` tells at which rows rounding has made the density meaningless. Such an individual
    may seem far fitter than all others, and is not selected.
    """
    stages, seen, share = stage_ends(populations.rows, grow=grow), 0, 0.0
    populations.aim_at(seen, stages[0], share)
    for _ in range(MOST_GENERATIONS):
        if not scheme.generation(populations):  # the moves are first made to work
            continue
        if share == 1:
            seen, share = stages.pop(0), 0.0
            if not stages:
                return True
            populations.aim_at(seen, stages[0], share)
            continue
        populations.discard(spoiled)
        gains, before = populations.individuals.terms.gain, share
        share = next_share(gains, before)
        populations.aim_at(seen, stages[0], share, share - before)
        total = np.logaddexp.reduce((share - before) * gains, 1)
        populations.log_evidence += total - math.log(gains.shape[1])
    return False


def stage_ends(rows: int, *, grow: bool) -> list[int]:
    """Returns the rows that each stage has. All but the last hold whole blocks."""
    ends = [rows]
    while grow and ends[0] >= GROWTH * BLOCK:
        ends.insert(0, ends[0] // GROWTH // BLOCK * BLOCK)
    return ends


def next_share(gains: np.ndarray, present: float) -> float:
    """All populations have one share, so their individuals count together."""
    if not len(possible := gains[np.isfinite(gains)]):
        return present
    gaps = possible - possible.max()
    done, increment = largest_increment(lambda amount: amount * gaps, np.float64(1 - present))
    return 1.0 if done else present + float(increment)
