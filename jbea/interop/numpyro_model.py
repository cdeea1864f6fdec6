"""A NumPyro model as a `Model`: its latent sites are the prior, and the rest is one row of data."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.naming import Described, name_of
from jbea.core.adapters.peers import FROM_NUMPYRO
from jbea.core.adapters.probing import Foreign
from jbea.core.constants import NON_NEGATIVE, constant
from jbea.core.kernel import FreeDensity
from jbea.core.precision import own_switches, working_in
from jbea.core.pytree import Scalar, pytree, static
from jbea.core.vectors import entry_names
from jbea.interop.numpyro_sites import Sites, Values
from jbea.models.model import Model
from jbea.models.supports import Chart, Reparametrized
from jbea.results import Document, Function, InputError, PyTree

_BOX = 2.0  # chains start within this of 0 in each free coordinate, as in Stan and NumPyro
_ROW = np.zeros(1)


def _total(*terms: Values) -> Array:
    return jnp.asarray(sum(value for each in terms for value in each.values()), float)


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
class _Prior(_Named):
    """The prior of the latent sites.

    Without `volume` it leaves out the Jacobian, and so has the values of the parameters' own
    density in any coordinates.
    """

    free: bool = static()
    volume: bool = static(default=True)

    def log_prob(self, x: PyTree) -> Array:
        terms = self.sites.terms(x, free=self.free)
        return _total(terms.priors, terms.log_jacobians if self.volume else {})


@pytree
class _ProperPrior(_Prior):
    """The prior, with a wide normal in the free coordinates of each site that is improper."""

    def sample(self, key: Array) -> Values:
        return self.sites.draw(key, free=self.free)

    def log_prob(self, x: PyTree) -> Array:
        if not self.sites.improper:
            return super().log_prob(x)
        free = x if self.free else self.sites.free(x)
        terms = self.sites.terms(free, free=True)
        densities = {name: terms.priors[name] + terms.log_jacobians[name] for name in terms.priors}
        densities |= {
            name: self.sites.wide_normal_log_prob(free[name]) for name in self.sites.improper
        }
        return _total(densities) - (0 if self.free else _total(terms.log_jacobians))


@pytree
class _Likelihood(_Named):
    free: bool = static()

    def __call__(self, x: PyTree, row: Array) -> Array:
        return _total(self.sites.terms(x, free=self.free).likelihoods)


@pytree
class _Posterior(_Named, FreeDensity):
    power: Scalar

    def __call__(self, free: PyTree) -> Array:
        terms = self.sites.terms(free, free=True)
        return _total(terms.priors, terms.log_jacobians) + self.power * _total(terms.likelihoods)

    def natural(self, free: PyTree) -> Values:
        return self.sites.natural(free)

    def free(self, natural: PyTree) -> Values:
        return self.sites.free(natural)

    def draw_start(self, key: Array) -> Values:
        return self.sites.draw(key, free=True, box=_BOX)


@pytree
class _Chart(Chart):
    sites: Sites

    @property
    def needed(self) -> bool:
        return True

    def natural(self, free: PyTree) -> Values:
        return self.sites.natural(free)

    def free(self, natural: PyTree) -> Values:
        return self.sites.free(natural)

    def names(self, like: PyTree) -> list[str]:
        return [f"the free coordinate {name}" for name in entry_names(like)]


def _parts(sites: Sites, *, free: bool, volume: bool = True) -> Document:
    """Returns the arguments of a `Model`."""
    origin, is_origin = _ProperPrior(sites, free), volume and not sites.improper
    return {
        "prior": origin if is_origin else _Prior(sites, free, volume),
        "data": _ROW,
        "log_likelihood": _Likelihood(sites, free),
        "initial": None if is_origin else origin,
    }


@jax.tree_util.register_pytree_node_class
class NumPyroModel(Reparametrized):
    """What `from_numpyro` gives. Calling it gives the log density in free coordinates."""

    _FIELDS = (*Model._FIELDS, "sites", "observations")

    def __init__(self, sites: Sites) -> None:
        with working_in("float64"):
            self.sites, observations = sites.inspected()
        self.observations = Foreign(observations)
        with own_switches():
            super().__init__(**_parts(self.sites, free=False))

    @property
    def described(self) -> Document:
        return {"name": self.name, "built_in": False, "rows": self.observations.wrapped}

    def chart(self) -> Chart:
        return _Chart(self.prior, self.sites)

    def freed(self, *, volume: bool) -> Model:
        return Model(**_parts(self.sites, free=True, volume=volume))

    def posterior(self, power: Scalar = 1.0) -> Function:
        return _Posterior(self.sites, constant("power", power, NON_NEGATIVE))

    def __call__(self, free: PyTree) -> Array:
        return _Posterior(self.sites, 1.0)(free)

    def constrain(self, free: PyTree) -> Values:
        """Returns the latent and the deterministic sites, at a point in free coordinates."""
        return self.sites.natural(free)

    def unconstrain(self, values: PyTree) -> Values:
        """Returns the free coordinates of the latent sites' values."""
        return self.sites.free(values)


def from_numpyro(model: Function, /, *args: PyTree, **kwargs: PyTree) -> NumPyroModel:
    """Makes a model for `sample`, `fit` and any sampler of `model(*args, **kwargs)`.

    The work is done in unconstrained coordinates. Starts, positions and results hold the sites'
    own values under their names, the deterministic sites too. A sampler needs no start.

    For code of your own, the result is also a function: the log density in the free coordinates.
    Its `constrain` and `unconstrain` convert between the two.

    >>> import jbea, numpyro, numpyro.distributions as dist
    >>> def coin(heads):
    ...     p = numpyro.sample("p", dist.Beta(1, 1))
    ...     numpyro.sample("heads", dist.Binomial(10, p), obs=heads)
    >>> kernel = jbea.mcmc.mala(from_numpyro(coin, 8), 0.5)
    >>> round(jbea.expectation(kernel, None, lambda sites: sites["p"], key=0).mean.value, 2)
    0.75
    """
    if not callable(model) or isinstance(model, Model):
        raise InputError(
            f"from_numpyro takes the function that is the model, as in {FROM_NUMPYRO}; got "
            f"{type(model).__name__}"
        )
    return NumPyroModel(
        Sites(name_of(model), Foreign(functools.partial(_call, model, args, kwargs)))
    )


def _call(model: Function, args: PyTree, kwargs: PyTree) -> PyTree:
    """Calls the model on new views of its arrays.

    JAX would otherwise reuse its conversion of an array from a run in another precision.
    """

    def viewed(x: PyTree) -> PyTree:
        if type(x) is dict:
            return {name: viewed(entry) for name, entry in x.items()}
        return x.view() if isinstance(x, np.ndarray) else x

    return model(*map(viewed, args), **viewed(kwargs))
