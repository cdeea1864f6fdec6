"""The prior, the origin, the likelihood and the chart of a NumPyro model, as jbea takes them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.distributions import OwnDistribution
from jbea.core.adapters.naming import Described
from jbea.core.kernel import FreeDensity
from jbea.core.pytree import Scalar, pytree, static
from jbea.core.vectors import entry_names
from jbea.interop.numpyro_program import Values
from jbea.interop.numpyro_sites import Sites
from jbea.models.model import Model
from jbea.models.supports import Chart
from jbea.results import Document, PyTree

_BOX = 2.0  # chains start within this of 0 in each free coordinate, as in Stan and NumPyro
_LAST_DECADES = 1e-250  # a posterior that has mass below this has more below the least float
_ROW = np.zeros(1)


@pytree
class _Named(Described):
    sites: Sites

    @property
    def name(self) -> str:
        return self.sites.name

    @property
    def described(self) -> Document:
        return {"name": self.name, "built_in": False}


@pytree
class _Prior(_Named, OwnDistribution):
    """The prior of the latent sites.

    Without `volume` it leaves out the Jacobian, and so has the values of the parameters' own
    density in any coordinates.
    """

    free: bool = static()
    volume: bool = static(default=True)

    @property
    def proper(self) -> bool:
        return self.volume and all(each.proper for each in self.sites.moving)

    def log_prob(self, x: PyTree) -> Array:
        if not self.free:
            return self.sites.densities(x)[0]
        terms = self.sites.terms(x)
        return terms.prior + terms.jacobian if self.volume else terms.prior


@pytree
class _Origin(_Named, OwnDistribution):
    """The prior, with a wide law in place of each site that cannot serve as a start."""

    free: bool = static()

    @property
    def proper(self) -> bool:
        return True

    def sample(self, key: Array) -> Values:
        free = self.sites.draw(key)
        if self.free:
            return free
        return {name: value for name, value in self.sites.natural(free).items() if name in free}

    def log_prob(self, x: PyTree) -> Array:
        terms = self.sites.terms(x if self.free else self.sites.free(x))
        return terms.origin if self.free else terms.origin - terms.volume


@pytree
class _Likelihood(_Named):
    free: bool = static()

    def __call__(self, x: PyTree, row: Array) -> Array:
        return self.sites.terms(x).likelihood if self.free else self.sites.densities(x)[1]


@pytree
class SitePosterior(_Named, FreeDensity):
    power: Scalar

    def __call__(self, free: PyTree) -> Array:
        terms = self.sites.terms(free)
        return terms.prior + terms.jacobian + self.power * terms.likelihood

    def natural(self, free: PyTree) -> Values:
        return self.sites.natural(free)

    def free(self, natural: PyTree) -> Values:
        return self.sites.free(natural)

    def draw_start(self, key: Array) -> Values:
        keys = jax.random.split(key, len(self.sites.moving))
        return {
            each.name: jax.random.uniform(own, each.free_shape, float, -_BOX, _BOX)
            for each, own in zip(self.sites.moving, keys, strict=True)
        }


@pytree
class SiteChart(Chart):
    sites: Sites

    @property
    def needed(self) -> bool:
        return True

    def natural(self, free: PyTree) -> Values:
        return self.sites.natural(free)

    def free(self, natural: PyTree) -> Values:
        return self.sites.free(natural)

    def there_and_back(self, free: PyTree) -> Values:
        """A value in the last decades of the floats counts as lost. An angle has no edge."""

        def lost(x: Array) -> Array:
            size = jnp.abs(x)
            extreme = (size > 0) & (size < _LAST_DECADES) | (size > 1 / _LAST_DECADES)
            return jnp.where(extreme, jnp.nan, x)

        angles = {each.name: free[each.name] for each in self.sites.moving if each.angle}
        return self.free(jax.tree.map(lost, self.natural(free))) | angles

    def names(self, like: PyTree) -> list[str]:
        return [f"the free coordinate {name}" for name in entry_names(like)]


def model_parts(sites: Sites, *, free: bool, volume: bool = True) -> Document:
    """Returns the arguments of a `Model`."""
    origin = _Origin(sites, free)
    is_origin = volume and all(each.proper and not each.wide for each in sites.moving)
    return {
        "prior": origin if is_origin else _Prior(sites, free, volume),
        "data": _ROW,
        "log_likelihood": _Likelihood(sites, free),
        "initial": None if is_origin else origin,
    }


@jax.tree_util.register_pytree_node_class
class FreeModel(Model):
    """A NumPyro model in free coordinates."""

    def log_densities(self, parameters: PyTree) -> tuple[Array, Array, Array]:
        """All three come from one run of the model."""
        prior = self.prior.parts
        terms = prior.sites.terms(parameters)
        log_prior = terms.origin
        if self.initial is not None:
            log_prior = terms.prior + terms.jacobian if prior.volume else terms.prior
        log_prior, origin = (
            jnp.where(jnp.isnan(x), -jnp.inf, x) for x in (log_prior, terms.origin)
        )
        return log_prior, origin, terms.likelihood
