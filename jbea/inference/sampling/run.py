"""One run of the sampler: temper, search for modes, settle, and check."""

import dataclasses
import math

import jax
import numpy as np

from jbea.core.draws import Key
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat
from jbea.inference.islands import MOST_GENERATIONS
from jbea.inference.modes.peaks import Peak
from jbea.inference.modes.search import MOST_COORDINATES, Known, find_modes
from jbea.inference.sampling import multimodal, tails
from jbea.inference.sampling.bridge_sampling import evidence_of
from jbea.inference.sampling.differences import ByDifferences
from jbea.inference.sampling.draws import (
    PosteriorDraws,
    SampleOptions,
    about_nan,
    check_edges,
    check_rounding,
    is_precise,
)
from jbea.inference.sampling.gradients import ByGradients, failure_of
from jbea.inference.sampling.origin import Origin
from jbea.inference.sampling.populations import Populations, Scheme, Stretch, temper
from jbea.models.supports import Chart
from jbea.numerics.bijectors import TailBijector
from jbea.results import Fault, PyTree, Status
from jbea.smc.jumps import WithJumps

_STRETCHES = 4  # whose draws are kept, at most
_DIVERGING = 2e-3  # a share of paths that shows a funnel, whose tails only look heavy
_AT_EDGES = 8192  # draws that are looked at for their distance from an edge
_RESOLVED = 1e-3  # of a standard deviation: the spacing of the floats that a transform may leave
_NOT_ARRIVED = (
    f"The populations had not taken in the data after {MOST_GENERATIONS} generations. Give the "
    "prior or `initial` a scale nearer the posterior's."
)
_CROWDED = (
    "The posterior has more modes than jumps can weigh. If labels can be exchanged, order them. "
    "Else narrow the prior, or use moves='differences'."
)
_UNSEARCHED = f"With over {MOST_COORDINATES:,} parameters, no other mode is sought."
_MAYBE = "The prior is improper, so the posterior may well have no finite mass there."
_COARSE = "The bounds are so much wider than the posterior that it is not resolved: narrow them."


class Run:
    """Populations of `size`, which move by gradients or by differences.

    Args:
        starts: A user's points in the model's flat coordinates, from which to search for modes.

    Attributes:
        compression: If gradient moves met long tails, in which they are slow, a map that cuts them.
    """

    def __init__(
        self, origin: Origin, chart: Chart, options: SampleOptions, starts: np.ndarray, key: Key
    ) -> None:
        self.origin, self.chart, self.options, self.key = origin, chart, options, key
        self.posterior, self.starts = origin.posterior, origin.posterior.unconstrain(starts)
        self.names, self.remarks = chart.names(self.posterior.like), list[str]()
        self.peaks: list[Peak] = []
        self.outposts = self.starts[:0]
        self.compression: TailBijector | None = None

    def by_gradients(self, size: int) -> PosteriorDraws:
        scheme = ByGradients(self.posterior, self.origin.density.scale, self.options.passes)
        stretch, failure = self._settled(scheme, size)
        if self.options.population is not None:  # which is also the number of draws
            stretch = stretch.at(np.s_[:, -1:])
        values = [self._parameters(stretch.u)]
        while not (failure or self.options.population) and len(values) < _STRETCHES:
            if is_precise(np.hstack([flat(each, 3) for each in values])):
                break
            stretch = stretch.then(later := self.populations.move(scheme.steps))
            values.append(self._parameters(later.u))
            failure = failure_of(stretch, self.names, first=False)
        if not (stretch.share("divergent") > _DIVERGING or self.populations.modes):
            self.compression = tails.compression_for(stretch.rows(stretch.u))
        return self._checked(scheme, stretch, values, failure or self._coarse(stretch), size)

    def by_differences(self, size: int) -> PosteriorDraws:
        low, high = self.origin.bounds
        signs = np.where(low >= 0, 1, np.where(high <= 0, -1, 0))
        signs *= self.posterior.model.initial is None
        scheme = ByDifferences(self.posterior, self.origin.u, signs, self.options.passes)
        stretch, failure = self._settled(scheme, size)
        order = self._random(Stream.MODE_WEIGHTS).permutation(size)  # copies lie side by side
        stretch = stretch.at(np.s_[:, :, order])
        return self._checked(scheme, stretch, [self._parameters(stretch.u)], failure, 1)

    def _random(self, part: Stream) -> np.random.Generator:
        return np.random.default_rng(stream(self.key, part))

    def _parameters(self, u: np.ndarray) -> PyTree:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.chart.naturals(self.posterior.constrain(u), self.posterior.like)

    def _settled(self, scheme: Scheme, size: int) -> tuple[Stretch, str]:
        origin, shape = self.origin, (self.options.chains, size, len(self.names))
        self.populations = populations = Populations(
            scheme.kernel(), np.resize(origin.u, shape), self.key
        )
        populations.log_evidence += math.log(origin.possible)
        # A few rows may leave an improper prior improper, or allow what all rows rule out.
        grow = self.options.grow and self.posterior.model.initial is None and origin.possible == 1
        if not temper(populations, scheme, origin.spoiled, grow=grow):
            return populations.move(1), _NOT_ARRIVED
        stretch, root = scheme.warm_up(populations)
        if len(self.names) > MOST_COORDINATES:
            self.remarks.append(_UNSEARCHED)
        elif (stretch.u.std((0, 1, 2)) > 0).all() and not self._give_modes(scheme, stretch, root):
            return stretch, _CROWDED
        return scheme.settle(populations, self.names)

    @property
    def _log_mass(self) -> float:
        """What the selection weights make of the mass that the populations have found."""
        logs = self.populations.log_evidence
        return float(np.logaddexp.reduce(logs) - math.log(len(logs)))

    def _give_modes(self, scheme: Scheme, stretch: Stretch, root: np.ndarray) -> bool:
        """Searches for modes, and sets up jumps. It returns False if the moves cannot cope."""
        populations, random = self.populations, self._random(Stream.MODE_SEARCH)
        order = random.permutation(stretch.log_density.size)
        u, gradient = stretch.rows(stretch.u)[order], stretch.rows(stretch.gradient)[order]
        known = Known(u, root, self.origin.u, self.starts, self._log_mass)
        self.peaks, complete, self.outposts = find_modes(self.origin.density, known, random)
        if not complete:  # large populations may still hold them all, which is checked later
            return isinstance(scheme, ByDifferences)
        if modes := multimodal.with_the_rest(self.peaks, u, gradient, self._log_mass):
            kernel, shape = scheme.kernel(), populations.u.shape
            kernel = dataclasses.replace(
                kernel, move=WithJumps(kernel.move), modes=multimodal.mixture_of(modes)
            )
            u = multimodal.individuals_for(modes, shape[0] * shape[1], random).reshape(shape)
            populations.restart(kernel, u, stream(self.key, Stream.MODE_STARTS))
            populations.aim_at(0, populations.rows, 1.0)
            scheme.warm_up(populations)
        return True

    def _coarse(self, stretch: Stretch) -> str:
        """Between two bounds, a coordinate is resolved only as finely as the larger bound is."""
        sizes = np.abs(self.origin.bounds).max(0)
        if self.posterior.ends is None or not (both := np.isfinite(sizes)).any():
            return ""
        x, (low, _) = self.posterior.constrain(stretch.rows(stretch.u)), self.origin.bounds
        spacings = np.finfo(float).eps * np.maximum(np.abs(low), np.abs(x).max(0))
        return _COARSE if (spacings > _RESOLVED * x.std(0))[both].any() else ""

    def _fault(self, u: np.ndarray, rays: tails.Rays, *, settled: bool) -> Fault | None:
        """Returns what no other moves would mend: a posterior that floats cannot hold, or none."""
        origin, proper = self.origin, self.posterior.model.prior.proper
        fault = check_rounding(u, origin, self.names)
        if not (fault or proper) and (
            found := tails.improper(rays, u, origin.u, self.names, settled=settled)
        ):
            return found
        with np.errstate(over="ignore", invalid="ignore"):
            x = self.posterior.constrain(u[:: len(u) // _AT_EDGES + 1])
        fault = fault or check_edges(x, origin.bounds, self.posterior.like, self.chart)
        return fault if proper or not fault else fault._replace(message=f"{fault.message} {_MAYBE}")

    def _checked(
        self, scheme: Scheme, stretch: Stretch, values: list[PyTree], failure: str, strands: int
    ) -> PosteriorDraws:
        origin, populations, model = self.origin, self.populations, self.posterior.model
        u, chains = stretch.rows(stretch.u), self.options.chains
        draws = jax.tree.map(lambda *x: np.hstack(x).reshape(chains, -1, *x[0].shape[3:]), *values)
        rays = tails.rays_from(origin.density, u, self.outposts)
        fault = self._fault(u, rays, settled=not failure)
        evidence, estimable = None, None
        if not (fault or failure):
            weights = populations.log_evidence if isinstance(scheme, ByDifferences) else None
            found = evidence_of(
                origin, stretch, populations.modes, weights, self._random(Stream.EVIDENCE)
            )
            failure = found.failure or multimodal.lacking(self.peaks, u, found.log_mass)
            evidence = None if failure else found.estimate
            self.remarks.append(found.remark)
        if not (fault or failure):
            columns = flat(draws, 2).reshape(len(u), -1)
            estimable = tails.estimable_of(rays, columns, lambda u: flat(self._parameters(u), 1))
            if populations.modes:
                self.remarks.insert(0, multimodal.weights_of(populations.modes, u))
        return PosteriorDraws(
            moves=scheme.name,
            draws=draws,
            population=populations.u.shape[1],
            evaluations=populations.evaluations + origin.density.evaluations * model.rows,
            generations=populations.generations,
            fault=fault or (Fault(Status.UNCONVERGED, failure) if failure else None),
            evidence=evidence,
            estimable=estimable,
            remarks=(*self.remarks, about_nan(stretch.counts["nan"])),
            strands=strands,
        )
