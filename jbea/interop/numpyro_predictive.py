"""Predictions of a NumPyro model, and the log likelihood of each observation, by NumPyro itself.

An observed site is drawn anew from its own law, and the sites after it still see its data. So a
site that was observed in order to fix it, such as a covariate, stays fixed.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.draws import Key, key_words, wrap
from jbea.core.precision import working_in
from jbea.core.tracing import Trace
from jbea.engine.batching.once import probe
from jbea.interop.numpyro_model import NumPyroModel
from jbea.interop.numpyro_program import (
    REPLICATE,
    Program,
    Values,
    base_of,
    is_factor,
    is_latent,
    is_observed,
    is_tagged,
    mask_of,
    shape_of,
    step_of,
    tagged,
    with_arguments,
)
from jbea.interop.numpyro_sites import Sites
from jbea.results import Document, InputError, PyTree, one_of
from jbea.results.memory import require_memory

_BYTES = 24  # for one number of a result: on the device, on the host, and while it is made


class Request(NamedTuple):
    """What to predict.

    Attributes:
        arguments: The model's new positional and keyword arguments, or None for its own.
        redraw: The latent sites to draw from their prior, given the others.
    """

    draws: int
    key: Key
    noise: bool = True
    arguments: tuple[PyTree, PyTree] | None = None
    redraw: Collection[str] = ()


class Observed(NamedTuple):
    """An observed site. Its data have as many axes as its log likelihood, and those of an event."""

    data: np.ndarray | None  # None for a factor
    counted: np.ndarray | None  # which entries no mask hides
    log_likelihood: np.ndarray  # with the draws along the first axis


def predictions(model: NumPyroModel, posterior: PyTree, request: Request) -> Document:
    """Returns draws of each site that `posterior` does not give. With None they are the prior's."""
    names = [each.name for each in model.sites.moving]
    redrawn = {one_of("site to redraw", name, names) for name in request.redraw}
    if posterior is None:
        redrawn = set(names)
    elif request.arguments:  # whose missing entries are others
        redrawn |= model.survey.missing.keys()
    for each in model.sites.moving:
        if each.name in redrawn and (not each.proper or each.angle):
            raise InputError(
                f"the site {each.name!r} of `{model.name}` has no prior to draw from: it is flat, "
                "masked, scaled or under CircularReparam"
            )
    given = {
        each.name: np.flip(posterior[each.name], 1) if each.backward else posterior[each.name]
        for each in model.sites.moving
        if each.name not in redrawn
    }

    def predict(program: Program) -> Document:
        def run(given: Values, words: Array) -> Document:
            return _predictive(model, program, given, wrap(words), request)

        return _within_memory(run, given, key_words(request.key))

    if request.arguments is None:
        return predict(model.sites.program)
    return with_arguments(model.sites.program.function, *request.arguments, predict)


def _within_memory(function: PyTree, *args: PyTree) -> Document:
    """Returns `function(*args)` in float64, unless the result is too large."""
    with working_in("float64"):
        trace = Trace(function, *args)
    size = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(trace.out))
    require_memory(_BYTES * size, f"{size:,} numbers", "ask for fewer draws")
    found: Document = probe(lambda *args: trace(*args))(*args)
    return found


def _predictive(
    model: NumPyroModel, program: Program, given: Values, key: Array, request: Request
) -> Document:
    import numpyro
    from numpyro.infer import Predictive

    shapes = {each.name: each.shape for each in model.sites.moving if each.name in given}
    factors = set()

    def supply(site: Document) -> PyTree:
        name = site["name"]
        if is_latent(site) and name in shapes:
            _require_same_shape(program, site, shapes[name])
        elif is_latent(site) and name in model.survey.observations and not request.noise:
            return _response(site, shape_of(site), noise=False)
        elif is_observed(site) and is_factor(site):
            factors.add(name)
        elif is_observed(site):
            shape = jnp.broadcast_shapes(jnp.shape(site["value"]), shape_of(site))
            numpyro.deterministic(REPLICATE + name, _response(site, shape, noise=request.noise))
        return None

    with attributing_errors(program.label):
        predictive = Predictive(program.substituted(supply), given, num_samples=request.draws)
        sites = predictive(key)
    found = {name: x for name, x in sites.items() if not is_tagged(name) and name not in factors}
    found |= tagged(REPLICATE, sites)
    for name in [name for name in found if response_name(name, sites.keys() | given) != name]:
        whole = name.removesuffix("_observed")
        found[whole] = found.pop(name)
        found.pop(f"{whole}_unobserved", None)
    return found


def response_name(name: str, sites: Collection[str]) -> str:
    """Returns the name that the user gave a site, which `obs_mask` may have split in two."""
    whole = name.removesuffix("_observed")
    return whole if whole != name and f"{whole}_unobserved" in sites else name


def _response(site: Document, shape: tuple[int, ...], *, noise: bool) -> Array:
    """Returns a new value of a site, with an independent draw for each entry of its data."""
    import numpyro

    law = site["fn"]
    try:
        if not noise:
            return jnp.broadcast_to(law.mean, shape)
        law = law.expand(shape[: len(shape) - law.event_dim])
        return jnp.asarray(law.sample(numpyro.prng_key()))
    except NotImplementedError:
        raise InputError(
            f"the site {site['name']!r} cannot be predicted, as its distribution, "
            f"{name_of(base_of(law))}, has no {'sample' if noise else 'mean'}"
        ) from None


def _require_same_shape(program: Program, site: Document, old: tuple[int, ...]) -> None:
    """A scan may grow longer, and NumPyro then draws the further steps."""
    if (old := old if step_of(site) is None else old[1:]) != shape_of(site):
        raise InputError(
            f"the latent site {site['name']!r} of `{program.name}` has the shape {old} in the "
            f"posterior, and {shape_of(site)} with the new arguments: to draw it anew from its "
            f"prior, pass redraw=[{site['name']!r}]"
        )


def observed_sites(model: NumPyroModel, posterior: PyTree) -> dict[str, Observed]:
    """Returns the observed sites, and any factor that has a term for each of several rows."""
    sites = model.sites
    given = {each.name: posterior[each.name] for each in sites.moving}
    found = _within_memory(lambda given: _pointwise(sites, given), given)
    names = [*model.survey.observations, *model.survey.missing]
    return {
        response_name(name, names): Observed(**found[name])
        for name in model.survey.observations
        if name in found and name not in sites.prior_factors
    }


def _pointwise(sites: Sites, given: Values) -> Document:
    def observed(values: Values) -> Document:
        trace = sites.program.trace(sites.natural_supply(values))
        return {name: site for name, site in trace.items() if is_observed(site)}

    def log_likelihoods(values: Values) -> Values:
        """As NumPyro's `log_likelihood`, which cannot take a stand-in for a site summed out."""
        return {name: s["fn"].log_prob(s["value"]) for name, s in observed(values).items()}

    terms, found = jax.lax.map(log_likelihoods, given), {}
    for name, site in observed(jax.tree.map(lambda x: x[0], given)).items():
        data = counted = None
        shape = terms[name].shape[1:]
        if not is_factor(site):
            data = jnp.broadcast_to(site["value"], shape + site["fn"].event_shape)
            counted = mask_of(site["fn"], data.shape)
        elif math.prod(shape) < 2:
            continue
        else:
            counted = mask_of(site["fn"], (*shape, 1))
        found[name] = {"data": data, "counted": counted, "log_likelihood": terms[name]}
    return found
