"""A model that has only bounds, given priors so that it has a posterior."""

from collections.abc import Mapping

import jax
import numpy as np

from jbea.models.distribution import as_distribution
from jbea.models.model import Model
from jbea.models.parameters import BoundedModel, given_ends
from jbea.models.priors import Restricted, log_uniform, support_ends, uniform
from jbea.models.regression import LeastSquares, Mean, Regression, Response, scale_name, scale_range
from jbea.numerics.bounds import Ends
from jbea.results import InputError, PyTree, one_of


def response_of(model: Regression) -> Response:
    """Returns the response with its whole density. An unknown error size becomes a parameter."""
    old = model.response
    unknown = isinstance(model, LeastSquares)
    scale = scale_name(model.prior.parts | old.fixed) if unknown else old.scale
    return Response(old.curve, old.family, old.fixed, scale)


def with_priors(model: Model, priors: PyTree) -> Model:
    """A parameter that `priors` does not name is uniform between its bounds."""
    if not isinstance(model, BoundedModel):
        if priors:
            raise InputError("the model has its own prior: priors belong to a curve or a formula")
        return model
    if not isinstance(priors := priors or {}, Mapping):
        raise InputError("priors must be a dict from a parameter's name to its prior")
    response = response_of(model) if isinstance(model, Regression) else None
    ends = {name: given_ends(part) for name, part in model.prior.parts.items()}
    if response and response.scale:
        ends[response.scale] = np.array(0.0), np.array(np.inf)
        priors = {response.scale: log_uniform(*scale_range(model.data)), **priors}
    for name in priors:
        one_of("parameter, in the priors,", name, ends)
    both = {name: _prior(name, priors.get(name), pair) for name, pair in ends.items()}
    prior = {name: part for name, (part, _) in both.items()}
    initial = {name: start for name, (part, start) in both.items() if start is not part}
    function = response or model.log_likelihood
    made = Model(
        prior, model.data, function, initial=initial or None, predict=response and Mean(response)
    )
    made.source = model.source
    return made


def _prior(name: str, given: PyTree, ends: Ends) -> tuple[PyTree, PyTree]:
    """Returns the prior within the bounds, and a proper distribution to start from."""
    box = uniform(*ends) if np.isfinite(ends).all() else None
    own = given is not None and as_distribution(given, f"prior of {name}")
    if not (own and own.proper):
        if box is None:
            raise InputError(
                f"{name} needs two bounds or a proper prior, as in --bounds {name}=0:10 or --prior "
                f"'{name}=normal(0,10)': without, the posterior of a curve may not exist"
            )
        return (box if given is None else Restricted(given, *ends)), box
    drawn = jax.eval_shape(own.sample, jax.eval_shape(jax.random.key, 0))
    if drawn.shape != ends[0].shape:
        raise InputError(f"{name} has the shape {ends[0].shape}, but its prior {drawn.shape}")
    low, high = support_ends(given)
    if np.any((low >= ends[1]) | (high <= ends[0])):
        raise InputError(f"the prior of {name} lies outside its bounds")
    if np.all((low >= ends[0]) & (high <= ends[1])):
        return given, given
    return Restricted(given, *ends), box or given
