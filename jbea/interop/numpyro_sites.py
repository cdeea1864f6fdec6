"""The sites of a NumPyro model, as functions of its parameters or of free coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jbea.core.adapters.distributions import is_proper, transform_of
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.probing import Foreign
from jbea.core.pytree import pytree, static
from jbea.results import Document, InputError, PyTree

_FLAT_SD = 10.0  # in free coordinates, of the normal that stands in for an improper prior
Values = dict[str, Array]


class Terms(NamedTuple):
    """The terms of the log density, each under the name of its site."""

    values: Values  # of the latent and the deterministic sites
    priors: Values
    log_jacobians: Values  # ln of the Jacobian from the free coordinates
    likelihoods: Values


def is_latent(site: Document) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


@pytree
class Sites:
    """A NumPyro model whose arguments are bound.

    They are no leaves, as a model may read sizes off its data.
    """

    name: str = static()
    model: Foreign
    improper: tuple[str, ...] = static(default=())

    def visit(self, supply: Callable[[Document], PyTree]) -> Document:
        """Runs the model, with the value of each latent site from `supply(site)`."""
        from numpyro import handlers

        def value(site: Document) -> PyTree:
            if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
                raise InputError(
                    f"the plate {site['name']!r} of `{self.name}` subsamples, so the model has no "
                    "one log density: leave subsample_size out"
                )
            return supply(site) if is_latent(site) else None

        with attributing_errors(f"the NumPyro model `{self.name}`"):
            substituted = handlers.substitute(self.model.wrapped, substitute_fn=value)
            found: Document = handlers.trace(substituted).get_trace()
        return found

    def _given(self, values: PyTree, site: Document, *, free: bool) -> Array:
        name, shape = site["name"], _shape(site, free=free)
        if not isinstance(values, dict) or name not in values:
            raise InputError(
                f"a position of `{self.name}` is a dict with each latent site, and this has no "
                f"{name!r}; or give no start, and one is drawn"
            )
        if jnp.shape(values[name]) not in ((), shape):
            raise InputError(f"{name} must have the shape {shape}, got {jnp.shape(values[name])}")
        return jnp.broadcast_to(values[name], shape)

    def terms(self, values: PyTree, *, free: bool) -> Terms:
        log_jacobians = {}

        def supply(site: Document) -> Array:
            given = self._given(values, site, free=free)
            if not free:
                return given
            x = (transform := transform_of(site["fn"]))(given)
            log_jacobians[site["name"]] = jnp.sum(transform.log_abs_det_jacobian(given, x))
            return jnp.asarray(x)

        found = Terms({}, {}, log_jacobians, {})
        for name, site in self.visit(supply).items():
            if is_latent(site) or site["type"] == "deterministic":
                found.values[name] = jnp.asarray(site["value"], float)
            if site["type"] == "sample":
                side = found.priors if is_latent(site) else found.likelihoods
                side[name] = self._log_prob(site, checked=is_latent(site) and not free)
        return found

    def _log_prob(self, site: Document, *, checked: bool) -> Array:
        with attributing_errors(f"the site {site['name']!r} of `{self.name}`"):
            terms = site["fn"].log_prob(site["value"])
            total = jnp.sum(terms if site["scale"] is None else site["scale"] * terms)
            inside = jnp.all(site["fn"].support(site["value"])) if checked else True
        return jnp.where(inside, total, -jnp.inf)

    def natural(self, free: PyTree) -> Values:
        return self.terms(free, free=True).values

    def free(self, natural: PyTree) -> Values:
        """Returns the free coordinates of the latent sites. Deterministic ones are ignored."""
        return _unconstrained(self.visit(lambda site: self._given(natural, site, free=False)))

    def draw(self, key: Array, *, free: bool, box: float | None = None) -> Values:
        """Returns a draw from the prior or, with `box`, from a box of free coordinates about 0."""
        drawn: Values = {}

        def supply(site: Document) -> Array:
            nonlocal key
            (key, own), name, shape = jax.random.split(key), site["name"], _shape(site, free=True)
            if box is None and name not in self.improper:
                return jnp.asarray(site["fn"].sample(own, site["kwargs"]["sample_shape"]), float)
            drawn[name] = (
                _FLAT_SD * jax.random.normal(own, shape)
                if box is None
                else jax.random.uniform(own, shape, float, -box, box)
            )
            return jnp.asarray(transform_of(site["fn"])(drawn[name]))

        sites = self.visit(supply)
        if free:
            return _unconstrained(sites) | drawn
        return {name: site["value"] for name, site in sites.items() if is_latent(site)}

    def wide_normal_log_prob(self, free: Array) -> Array:
        """Returns the log density that `draw` gives an improper site."""
        return jnp.sum(jax.scipy.stats.norm.logpdf(free, scale=_FLAT_SD))

    def inspected(self) -> tuple["Sites", int]:
        """Returns the sites with the improper ones named, and how many numbers are observed.

        It refuses a model that jbea cannot sample.
        """
        improper, sizes = [], []

        def supply(site: Document) -> Array:
            if site["fn"].support is not None and site["fn"].support.is_discrete:
                raise InputError(
                    f"the site {site['name']!r} of `{self.name}` is discrete and not observed: "
                    "pass its data, or sum it out, as MixtureSameFamily does"
                )
            if not is_proper(site["fn"]):
                improper.append(site["name"])
            return jnp.asarray(transform_of(site["fn"])(jnp.zeros(_shape(site, free=True))))

        sites = self.visit(supply)
        if not any(map(is_latent, sites.values())):
            raise InputError(f"`{self.name}` has no latent site: no numpyro.sample without obs")
        for name, site in sites.items():
            if site["type"] == "sample" and site["is_observed"]:
                _require_possible(self.name, name, site)
                sizes.append(jnp.size(site["value"]))
        return Sites(self.name, self.model, tuple(improper)), sum(sizes)


def _require_possible(model: str, name: str, site: Document) -> None:
    masked = "Masked" in type(site["fn"]).__name__
    if not masked and jnp.isnan(jnp.asarray(site["value"])).any():
        raise InputError(
            f"the data of the site {name!r} of `{model}` hold NaN: drop those rows, or mask them"
        )


def _shape(site: Document, *, free: bool) -> tuple[int, ...]:
    shape = site["fn"].shape(site["kwargs"]["sample_shape"])
    return tuple(transform_of(site["fn"]).inverse_shape(shape) if free else shape)


def _unconstrained(sites: Document) -> Values:
    latent = {name: site for name, site in sites.items() if is_latent(site)}
    return {name: transform_of(site["fn"]).inv(site["value"]) for name, site in latent.items()}
