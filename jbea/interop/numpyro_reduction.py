"""What a NumPyro model's density does not depend on, and so must not be left to drift.

Each reduction is tested. A model that has no candidate for one costs nothing here.
"""

import math

import jax
import numpy as np
from jax import Array

from jbea.core.pytree import replace
from jbea.core.tracing import Trace, inputs_of
from jbea.engine.batching.once import probe
from jbea.interop.numpyro_coordinates import Unknown
from jbea.interop.numpyro_program import Values, is_latent, step_of
from jbea.interop.numpyro_sites import Sites, Terms, stand_in
from jbea.interop.numpyro_survey import Survey
from jbea.results import Document, InputError, PyTree

_POINTS, _FEWEST = 32, 4  # at which a test is made, and of which so many must have a density
_FAR = 10.0  # the standard deviation of a change that should not matter
_TURNS = 3  # the most by which an angle is turned, either way
_ROUNDING = 1e-9  # relatively, of a log density


def reduced(sites: Sites, found: Survey) -> Sites:
    """Returns the sites without their idle entries, and with their angles on the circle.

    A masked entry is idle if no density changes with it. If one does, its prior is flat.
    """
    test = _Invariance(sites)

    def judged(each: Unknown) -> Unknown:
        if (mask := found.masks.get(each.name)) is not None:
            if found.missing.get(each.name) or test.ignores(each, ~mask):
                idle = each._replace(active=tuple(np.flatnonzero(mask).tolist()))
                # A flat site that enters nothing is a mistake, and stays improper.
                if mask.any() or each.name in found.missing:
                    return idle
            return each._replace(proper=False, wide=True)
        if each.name in found.flat and test.has_period(each):
            return each._replace(angle=True, proper=_factor_of(each) in sites.prior_factors)
        return each

    new: Sites = replace(sites, unknowns=tuple(map(judged, sites.unknowns)))
    return new


def prior_factors(found: Survey) -> tuple[str, ...]:
    """Returns the names of the factors in which `CircularReparam` has put a site's prior."""
    names = (_factor_of(each) for each in found.latent if each.name.endswith("_unwrapped"))
    return tuple(name for name in names if name in found.observations)


def _factor_of(each: Unknown) -> str:
    return each.name.removesuffix("_unwrapped") + "_factor"


class _Invariance:
    """Tests whether a change of one site leaves the density as it is, at many random points."""

    def __init__(self, sites: Sites) -> None:
        self.sites, self.random = sites, np.random.default_rng(0)

    def _unchanged(self, name: str, change: np.ndarray) -> bool:
        points = {
            each.name: self.random.uniform(-2, 2, (_POINTS, *each.free_shape))
            for each in self.sites.unknowns
        }
        before = _log_densities(self.sites, points)
        after = _log_densities(self.sites, points | {name: points[name] + change})
        close = np.isclose(after, before, _ROUNDING, _ROUNDING, equal_nan=True)
        return bool(np.isfinite(before).sum() >= _FEWEST and close.all())

    def ignores(self, each: Unknown, entries: np.ndarray | bool) -> bool:
        change = self.random.normal(0, _FAR, (_POINTS, *each.free_shape))
        return self._unchanged(each.name, change * entries)

    def has_period(self, each: Unknown) -> bool:
        turns = self.random.integers(-_TURNS, _TURNS + 1, (_POINTS, *each.free_shape))
        return self._unchanged(each.name, 2 * math.pi * turns) and not self.ignores(each, True)


@probe
def _log_densities(sites: Sites, points: Values) -> Array:
    terms: Terms = jax.lax.map(sites.terms, points)
    return terms.prior + terms.likelihood


def without_unread(sites: Sites, names: list[str]) -> Sites:
    """Sums out those of the named latent sites on which no other density depends.

    Each then integrates to 1. The trace shows what depends on what, so nothing is computed.
    """
    if not names:
        return sites
    names, unknowns = sorted(names), {each.name: each for each in sites.unknowns}
    natural = {name: np.zeros(each.shape) for name, each in unknowns.items()}

    def run(marks: Values, natural: Values) -> Document:
        def supply(site: Document) -> PyTree:
            name, step = site["name"], step_of(site)
            if name in marks:
                return (value := stand_in(site)) + marks[name].astype(value.dtype)
            if name in natural:
                return natural[name] if step is None else natural[name][step]
            return stand_in(site) if is_latent(site) else None

        log_probs, trace = sites.program.log_probs(supply)
        recorded = {n: s["value"] for n, s in trace.items() if s["type"] == "deterministic"}
        return {"densities": log_probs, "recorded": recorded}

    trace = Trace(run, dict.fromkeys(names, np.zeros(())), natural)

    def read_by(group: str, name: str) -> set[str]:
        flags = jax.tree.map(lambda _: False, trace.out)
        flags[group][name] = jax.tree.map(lambda _: True, flags[group][name])
        inputs = inputs_of(trace.program, jax.tree.leaves(flags))
        return {each for each, used in zip(names, inputs, strict=False) if used and each != name}

    unread = set(names).difference(*(read_by("densities", name) for name in trace.out["densities"]))
    following = [name for name in trace.out["recorded"] if read_by("recorded", name) & unread]
    new: Sites = replace(
        sites,
        unknowns=tuple(each for each in sites.unknowns if each.name not in unread),
        omitted=(*sites.omitted, *sorted(unread), *following),
    )
    return new


def without_discrete(sites: Sites, found: Survey) -> Sites:
    """Sums out missing counts that nothing reads, and refuses any other discrete latent site."""
    sites = without_unread(sites, [name for name in found.discrete if name in found.missing])
    for name in found.discrete:
        if name not in sites.omitted:
            raise InputError(
                f"the site {name!r} of `{sites.name}` is discrete and not observed: pass its "
                "data, or sum it out, as MixtureSameFamily does"
            )
    return sites
