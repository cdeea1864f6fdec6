"""The sites of a NumPyro model, as functions of its parameters or of free coordinates."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.naming import name_of
from jbea.core.pytree import pytree, static
from jbea.interop.numpyro_coordinates import Unknown, ring_log_prob, ring_penalty
from jbea.interop.numpyro_program import (
    FREE,
    JACOBIAN,
    Program,
    Supply,
    Values,
    base_of,
    bijection,
    is_latent,
    is_observed,
    is_tagged,
    mask_of,
    shape_of,
    step_of,
    tagged,
)
from jbea.results import Document, InputError, PyTree


class Terms(NamedTuple):
    """The parts of the log density, from one run of the model.

    Attributes:
        jacobian: What free coordinates add to the prior. As in NumPyro, a mask or a scale that is
            around a site applies to it too.
        origin: The log density of `Sites.draw`, in free coordinates.
        volume: What they add to that.
    """

    prior: Array
    jacobian: Array
    likelihood: Array
    origin: Array
    volume: Array


def _total(terms: PyTree) -> Array:
    return jnp.asarray(sum(jnp.sum(term) for term in terms), float)


@pytree
class Sites:
    """A model, and what is known of its sites.

    Attributes:
        prior_factors: The factors that stand for a prior, as `CircularReparam` makes them.
        omitted: Missing responses that no density reads, which are summed out, and the
            deterministic sites that follow from them.
        maximizing: Whether the likelihood holds the points that stand for angles on the circle.
    """

    program: Program
    unknowns: tuple[Unknown, ...] = static()
    prior_factors: tuple[str, ...] = static(default=())
    omitted: tuple[str, ...] = static(default=())
    maximizing: bool = static(default=False)

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def moving(self) -> list[Unknown]:
        """The unknowns that have free coordinates."""
        return [each for each in self.unknowns if each.active != ()]

    def _checked(self, values: PyTree, name: str, shape: tuple[int, ...]) -> Array:
        if not isinstance(values, dict) or name not in values:
            raise InputError(
                f"a position of `{self.name}` is a dict with each latent site, and this has no "
                f"{name!r}; or give no start, and one is drawn"
            )
        if jnp.shape(values[name]) not in ((), shape):
            raise InputError(f"{name} must have the shape {shape}, got {jnp.shape(values[name])}")
        return jnp.broadcast_to(jnp.asarray(values[name], float), shape)

    def _free_values(self, free: PyTree) -> Values:
        return {x.name: self._checked(free, x.name, x.free_shape) for x in self.moving}

    def _unconstrained(self, free: Values) -> Values:
        return {x.name: x.expanded(free.get(x.name, jnp.zeros(0))) for x in self.unknowns}

    def _supply(self, given: Values, *, free: bool, jacobians: bool = False) -> Supply:
        """Gives the sites their values, or those at unconstrained coordinates if `free`."""
        partial = {each.name for each in self.unknowns if each.active is not None}

        def supply(site: Document) -> PyTree:
            name, step = site["name"], step_of(site)
            if name not in given:
                return stand_in(site) if is_latent(site) and name in self.omitted else None
            x = given[name] if step is None else given[name][step]
            if not free:
                return x
            value = bijection(site)(x)
            if jacobians and is_latent(site):
                _add_jacobian(site, x, value, masked=name in partial)
            return value

        return supply

    def natural_supply(self, natural: PyTree) -> Supply:
        """Gives the sites their values. Deterministic ones among those are ignored."""
        given = {x.name: x.in_order(self._checked(natural, x.name, x.shape)) for x in self.moving}
        supply = self._supply(given, free=False)
        idle = {each.name for each in self.unknowns} - given.keys()
        return lambda site: stand_in(site) if site["name"] in idle else supply(site)

    def _split(self, log_probs: Values, trace: Document) -> tuple[Array, Array]:
        """Returns the log prior and the log likelihood."""
        priors = [x.name for x in self.unknowns if x.name in log_probs] + list(self.prior_factors)
        observed = [name for name in log_probs if is_observed(trace[name]) and name not in priors]
        return _total(map(log_probs.get, priors)), _total(map(log_probs.get, observed))

    def terms(self, free: PyTree) -> Terms:
        free = self._free_values(free)
        supply = self._supply(self._unconstrained(free), free=True, jacobians=True)
        log_probs, trace = self.program.log_probs(supply)
        prior, likelihood = self._split(log_probs, trace)
        jacobians, factors = tagged(JACOBIAN, log_probs), tagged(JACOBIAN, trace)

        def unscaled(site: Document | None) -> PyTree:
            if site is None or site["scale"] is None:
                return log_probs[site["name"]] if site else 0.0
            return site["fn"].log_prob(site["value"])

        points = [free[each.name] for each in self.moving if each.angle]
        rings = list(map(ring_log_prob, points))
        if self.maximizing:
            likelihood += _total(map(ring_penalty, points))
        origins: list[PyTree] = []
        volumes: list[PyTree] = list(rings)
        for each in self.moving:
            factor = factors.get(each.name)
            if each.wide:
                origins.append(each.wide_log_prob(free[each.name]))
                volumes.append(base_of(factor["fn"]).log_factor if factor else 0.0)
            else:
                volumes.append(unscaled(factor))
                origins += [unscaled(trace[each.name]), volumes[-1]]
        jacobian = _total([*rings, *(jacobians[x.name] for x in self.moving if x.name in factors)])
        return Terms(prior, jacobian, likelihood, _total(origins), _total(volumes))

    def densities(self, natural: PyTree) -> tuple[Array, Array]:
        """Returns the log prior and the log likelihood at the sites' own values."""
        log_probs, trace = self.program.log_probs(self.natural_supply(natural))
        prior, likelihood = self._split(log_probs, trace)
        for each in self.moving:
            if is_latent(site := trace[each.name]):
                inside = site["fn"].support(site["value"]) | (each.active is not None)
                inside &= jnp.all(jnp.abs(site["value"]) <= math.pi) if each.angle else True
                prior = jnp.where(jnp.all(inside), prior, -jnp.inf)
        return prior, likelihood

    def natural(self, free: PyTree) -> Values:
        """Returns the unknowns and the deterministic sites, as floats."""
        given = self._unconstrained(self._free_values(free))
        trace = self.program.trace(self._supply(given, free=True))
        found = {
            name: site["value"]
            for name, site in trace.items()
            if site["type"] == "deterministic" and name not in self.omitted and _is_real(site)
        }
        for each in self.moving:
            found[each.name] = jnp.reshape(trace[each.name]["value"], each.shape)
            whole = found.get(each.name.removesuffix("_unobserved"))
            if each.active and whole is not None and jnp.shape(whole) == each.shape:
                # Where nothing is missing, it shows the data.
                found[each.name] = jnp.where(jnp.isnan(whole), found[each.name], whole)
        return {name: jax.tree.map(lambda x: jnp.asarray(x, float), found[name]) for name in found}

    def free(self, natural: PyTree) -> Values:
        """Returns the free coordinates of the unknowns' values."""
        given = self.natural_supply(natural)
        names = {each.name for each in self.moving}

        def supply(site: Document) -> PyTree:
            value = given(site)
            if site["name"] in names:
                _record(site, bijection(site).inv(value))
            return value

        return self._recorded(self.program.trace(supply), self.moving)

    def _recorded(self, trace: Document, unknowns: list[Unknown]) -> Values:
        recorded = {name: site["value"] for name, site in tagged(FREE, trace).items()}
        for each in unknowns:
            if each.name not in recorded:  # as the model blocks deterministic sites
                recorded[each.name] = bijection(site := trace[each.name]).inv(site["value"])
        return {x.name: x.reduced(x.in_order(recorded[x.name])) for x in unknowns}

    def draw(self, key: Array) -> Values:
        """Returns a start in free coordinates: each site from its own law or from a wide one."""
        import numpyro

        wide, own = ([x for x in self.moving if x.wide == flag] for flag in (True, False))
        drawn = {x.name: x.draw_wide(jax.random.fold_in(key, n)) for n, x in enumerate(wide, 1)}
        if not own:
            return drawn
        given = self._supply({x.name: x.expanded(drawn[x.name]) for x in wide}, free=True)
        names = {each.name for each in own}

        def supply(site: Document) -> PyTree:
            if site["name"] not in names:
                value = given(site)
                return stand_in(site) if value is None and is_latent(site) else value
            transform = bijection(site)
            value = site["fn"].sample(numpyro.prng_key(), site["kwargs"]["sample_shape"])
            x = _finite(transform.inv(jnp.asarray(value, float)))
            _record(site, x)
            return transform(x)

        trace = self.program.trace(supply, jax.random.fold_in(key, 0))
        return drawn | self._recorded(trace, own)


def stand_in(site: Document) -> Array:
    """Returns some value in the support of a site, for one whose value does not matter."""
    return jnp.asarray(site["fn"].support.feasible_like(jnp.zeros(shape_of(site))))


def _finite(x: Array) -> Array:
    """Moves a draw that was rounded onto the edge of its support to the last float inside."""
    edge = math.floor(-math.log(jnp.finfo(x.dtype).tiny))
    return jnp.nan_to_num(x, nan=edge, posinf=edge, neginf=-edge)


def _is_real(site: Document) -> bool:
    leaves = jax.tree.leaves(site["value"])
    unfit = any(isinstance(x, str) or jnp.iscomplexobj(x) for x in leaves)
    return bool(leaves) and not unfit and not is_tagged(site["name"])


def _record(site: Document, unconstrained: Array) -> None:
    import numpyro

    numpyro.deterministic(FREE + site["name"], unconstrained)


def _add_jacobian(site: Document, x: Array, value: Array, *, masked: bool) -> None:
    """Adds ln of the Jacobian as a factor, under the site's own handlers, as NumPyro does.

    Args:
        masked: Whether to leave out the entries that the site's mask hides.
    """
    import numpyro

    if name_of(transform := bijection(site)) == "IdentityTransform":
        return
    terms = transform.log_abs_det_jacobian(x, value)
    if masked and (mask := mask_of(site["fn"], value.shape)) is not None:
        terms = jnp.where(mask.any(tuple(range(terms.ndim, mask.ndim))), terms, 0)
    event = range(value.ndim - site["fn"].event_dim, terms.ndim)
    numpyro.factor(JACOBIAN + site["name"], jnp.sum(terms, tuple(event)))
