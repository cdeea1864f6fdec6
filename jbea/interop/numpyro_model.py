"""A NumPyro model as a `Model`: its latent sites are the prior, and the rest is one row of data."""

import math
import warnings

import jax
from jax import Array

from jbea.core.adapters.peers import FROM_NUMPYRO
from jbea.core.adapters.probing import Foreign
from jbea.core.constants import NON_NEGATIVE, constant
from jbea.core.precision import working_in
from jbea.core.pytree import Scalar, replace
from jbea.core.tracing import public
from jbea.interop.numpyro_parts import FreeModel, SiteChart, SitePosterior, model_parts
from jbea.interop.numpyro_program import Program, Values, with_arguments
from jbea.interop.numpyro_reduction import prior_factors, reduced, without_discrete, without_unread
from jbea.interop.numpyro_sites import Sites
from jbea.interop.numpyro_survey import Survey, survey
from jbea.models.model import Model, Source, Summary
from jbea.models.supports import Chart, Reparametrized
from jbea.results import Document, Function, InputError, PyTree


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
        super().__init__(**model_parts(sites, free=False))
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
        sites = replace(self.sites, unknowns=(*self.sites.unknowns, *params), maximizing=True)
        with working_in("float64"):
            sites = without_unread(sites, [n for n in self.survey.missing if n in self._names])
        return NumPyroModel(sites, self.unreduced, self.survey)

    def summary(self, best: float) -> Summary:
        """An angle has two coordinates, and is one parameter."""
        angles = sum(math.prod(each.shape) for each in self.sites.moving if each.angle)
        return Summary(best, concentrated=-angles)

    def chart(self) -> Chart:
        return SiteChart(self.prior, self.sites)

    def freed(self, *, volume: bool) -> Model:
        self._require_unknowns()
        return FreeModel(**model_parts(self.sites, free=True, volume=volume))

    def posterior(self, power: Scalar = 1.0) -> Function:
        self._require_unknowns()
        if remark := self._about_params():
            warnings.warn(remark, stacklevel=2)
        return SitePosterior(self.sites, constant("power", power, NON_NEGATIVE))

    def __call__(self, free: PyTree) -> Array:
        return SitePosterior(self.unreduced, 1.0)(free)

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
