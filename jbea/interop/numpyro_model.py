"""A NumPyro model as a `Model`: its latent sites are the prior, and the rest is one row of data."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.distributions import OwnDistribution
from jbea.core.adapters.naming import Described
from jbea.core.adapters.peers import FROM_NUMPYRO
from jbea.core.adapters.probing import Foreign
from jbea.core.constants import NON_NEGATIVE, constant
from jbea.core.kernel import FreeDensity
from jbea.core.precision import working_in
from jbea.core.pytree import Scalar, pytree, replace, static
from jbea.core.tracing import public
from jbea.core.vectors import entry_names
from jbea.interop.numpyro_program import Program, Values, with_arguments
from jbea.interop.numpyro_reduction import prior_factors, reduced, without_discrete, without_unread
from jbea.interop.numpyro_sites import Sites
from jbea.interop.numpyro_survey import Survey, survey
from jbea.models.model import Model, Source
from jbea.models.supports import Chart, Reparametrized
from jbea.results import Document, Function, InputError, PyTree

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
class _Posterior(_Named, FreeDensity):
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
class _Chart(Chart):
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


def _parts(sites: Sites, *, free: bool, volume: bool = True) -> Document:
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
class _FreeModel(Model):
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


@jax.tree_util.register_pytree_node_class
class NumPyroModel(Reparametrized):
    """What `from_numpyro` gives. Calling it gives NumPyro's log density in free coordinates.

    Attributes:
        sites: In the coordinates that jbea works in.
        unreduced: In NumPyro's own.
    """

    _FIELDS = (*Model._FIELDS, "sites", "unreduced", "_survey")

    def __init__(self, sites: Sites, unreduced: Sites, found: Survey) -> None:
        self.sites, self.unreduced = sites, unreduced
        self._survey = Foreign(lambda: found)  # a closure, so that its masks are no leaves
        super().__init__(**_parts(sites, free=False))
        angles = (
            f"The model has the period 2 pi in {each.name}, which is given between -pi and pi."
            for each in sites.unknowns
            if each.angle
        )
        self.source = Source(" ".join(filter(None, (self._about_params(), *angles))), {})

    @property
    def survey(self) -> Survey:
        found: Survey = self._survey()
        return found

    @property
    def described(self) -> Document:
        """A factor or a scale leaves the number of observations open, and the data are one row."""
        counts = [
            count
            for name, count in self.survey.observations.items()
            if name not in self.sites.prior_factors
        ]
        rows = 1 if None in counts else int(sum(filter(None, counts)))
        return {"name": self.name, "built_in": False, "rows": rows}

    def _about_params(self) -> str:
        if not (held := [name for name in self.survey.params if name not in self._names]):
            return ""
        return (
            f"As in NumPyro's samplers, each param is held at its first value: {', '.join(held)}. "
            "To infer one, make it a numpyro.sample; to choose its value, use handlers.substitute."
        )

    @property
    def _names(self) -> list[str]:
        return [each.name for each in self.sites.moving]

    def _require_unknowns(self) -> None:
        if not self._names:
            hint = ". Only `fit` estimates a numpyro.param" if self.survey.params else ""
            raise InputError(
                f"`{self.name}` has no latent site: no numpyro.sample without obs{hint}"
            )

    def for_maximum(self) -> Model:
        """Its params are estimated, and its missing responses are integrated out."""
        params = []
        for name, unknown in self.survey.params.items():
            if unknown is None:
                raise InputError(
                    f"the param {name!r} of `{self.name}` cannot be estimated, as it is a tree of "
                    "arrays or is inside a scan or a cond: declare each array on its own, outside"
                )
            params += [] if name in self._names else [unknown]
        # A maximum needs no proper posterior, and a point in the plane has a coordinate too many.
        unknowns = [
            each._replace(angle=False, proper=False) if each.angle else each
            for each in self.sites.unknowns
        ]
        sites = replace(self.sites, unknowns=(*unknowns, *params))
        with working_in("float64"):
            sites = without_unread(sites, [n for n in self.survey.missing if n in self._names])
        return NumPyroModel(sites, self.unreduced, self.survey)

    def chart(self) -> Chart:
        return _Chart(self.prior, self.sites)

    def freed(self, *, volume: bool) -> Model:
        self._require_unknowns()
        return _FreeModel(**_parts(self.sites, free=True, volume=volume))

    def posterior(self, power: Scalar = 1.0) -> Function:
        self._require_unknowns()
        if remark := self._about_params():
            warnings.warn(remark, stacklevel=2)
        return _Posterior(self.sites, constant("power", power, NON_NEGATIVE))

    def __call__(self, free: PyTree) -> Array:
        return _Posterior(self.unreduced, 1.0)(free)

    def constrain(self, free: PyTree) -> Values:
        """Returns the latent and the deterministic sites, at a point in free coordinates."""
        return self.unreduced.natural(free)

    def unconstrain(self, values: PyTree) -> Values:
        """Returns the free coordinates of the latent sites' values."""
        return self.unreduced.free(values)


@public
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
    with working_in("float64"):
        return with_arguments(model, args, kwargs, _surveyed)


def _surveyed(program: Program) -> NumPyroModel:
    found = survey(program)
    sites = without_discrete(Sites(program, tuple(found.latent), prior_factors(found)), found)
    made = NumPyroModel(reduced(sites, found), sites, found)
    if not found.params:
        made._require_unknowns()
    return made
