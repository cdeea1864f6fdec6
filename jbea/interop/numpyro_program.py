"""A NumPyro model with its arguments, and the means to run it under NumPyro's own handlers."""

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.distributions import support_of
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import Foreign, unwrapped
from jbea.core.pytree import pytree, static
from jbea.interop.numpyro_data import call, without_pandas
from jbea.results import Document, Function, InputError, PyTree

T = TypeVar("T")
Values = dict[str, Array]
Supply = Callable[[Document], PyTree]  # gives a site its value, or None to leave it as it is

# Only sites get out of NumPyro's `scan` and `cond`, so what we learn inside leaves as a site of our
# own. Its name is a tag and the name of the site that it is about, after the prefix of any scope.
JACOBIAN, FREE, STEP, REPLICATE = "<jacobian>", "<free>", "<step>", "<replicate>"
_TAGS = JACOBIAN, FREE, STEP, REPLICATE


@pytree
class Program:
    """A model whose arguments are bound. They are no leaves, as it may read sizes off its data."""

    name: str = static()
    call: Foreign

    @property
    def label(self) -> str:
        return f"the NumPyro model `{self.name}`"

    @property
    def function(self) -> Function:
        found: Function = unwrapped(self.call).args[0]
        return found

    def substituted(self, supply: Supply) -> Function:
        """Returns the model with the values of its sites from `supply`."""
        from numpyro import handlers

        def value(site: Document) -> PyTree:
            if site["type"] == "plate" and site["value"] is None:
                raise InputError(
                    f"the plate {site['name']!r} of `{self.name}` subsamples, so the model has no "
                    "one log density: leave subsample_size out"
                )
            if is_observed(site) and not isinstance(site["value"], Array | float | int):
                site["value"] = np.asarray(site["value"]).view()
            return supply(site)

        model: Function = handlers.substitute(unwrapped(self.call), substitute_fn=value)
        return model

    def _seeded(self, supply: Supply, key: Array | None = None) -> Function:
        """Without a `key`, whatever else it draws is the same in each run, as it is in NUTS."""
        from numpyro import handlers

        model = self.substituted(supply)
        fixed = ["sample", "plate", "control_flow"] if key is None else []
        seeded: Function = handlers.seed(model, 0 if key is None else key, hide_types=fixed)
        return seeded

    def trace(self, supply: Supply, key: Array | None = None) -> Document:
        """Returns NumPyro's trace of the sites."""
        from numpyro import handlers

        with attributing_errors(self.label):
            found: Document = handlers.trace(self._seeded(supply, key)).get_trace()
        return found

    def log_probs(self, supply: Supply) -> tuple[Values, Document]:
        """Returns NumPyro's log density of each site, and its trace."""
        from numpyro.infer.util import compute_log_probs

        with attributing_errors(self.label):
            found: tuple[Values, Document] = compute_log_probs(self._seeded(supply), (), {}, {})
        return found


def with_arguments(model: Function, args: PyTree, kwargs: PyTree, use: Callable[[Program], T]) -> T:
    """Returns `use(program)`. If the model cannot work with pandas' objects, it gets arrays."""

    def attempt(*parts: PyTree) -> T:
        return use(Program(name_of(model), Foreign(functools.partial(call, *parts))))

    try:
        return attempt(model, args, kwargs)
    except InputError:
        if (converted := without_pandas(model, args, kwargs)) is None:
            raise
    return attempt(*converted)


def is_latent(site: Document) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


def is_observed(site: Document) -> bool:
    """Whether the site has data or is a factor. Our own sites are neither."""
    return bool(site["type"] == "sample" and site["is_observed"]) and not is_tagged(site["name"])


def is_factor(site: Document) -> bool:
    return site["type"] == "sample" and name_of(base_of(site["fn"])) == "Unit"


def is_tagged(name: str) -> bool:
    return any(tag in name for tag in _TAGS)


def tagged(tag: str, found: dict[str, T]) -> dict[str, T]:
    """Returns the entries with this tag, each under the name of the site that it is about."""
    return {name.partition(tag)[2]: entry for name, entry in found.items() if tag in name}


def step_of(site: Document) -> Array | None:
    """Returns the number of the step, for a site that is being run inside NumPyro's `scan`."""
    step: Array | None = site.get("infer", {}).get("_scan_current_index")
    return step


def shape_of(site: Document) -> tuple[int, ...]:
    return tuple(site["fn"].shape(site["kwargs"]["sample_shape"]))


def _layers(law: PyTree) -> Iterator[PyTree]:
    """Yields a distribution, and those inside it for as long as it only masks or repeats them."""
    yield law
    if name_of(law) in ("MaskedDistribution", "ExpandedDistribution", "Independent"):
        yield from _layers(law.base_dist)


def base_of(law: PyTree) -> PyTree:
    return list(_layers(law))[-1]


def mask_of(law: PyTree, shape: tuple[int, ...]) -> Array | None:
    """Returns which entries of a value of this shape count, or None if the law has no mask."""
    masks = [
        jnp.reshape(layer._mask, jnp.shape(layer._mask) + (1,) * layer.event_dim)
        for layer in _layers(law)
        if name_of(layer) == "MaskedDistribution"
    ]
    return functools.reduce(jnp.logical_and, masks, jnp.ones(shape, bool)) if masks else None


def bijection(site: Document) -> PyTree:
    """Returns NumPyro's transform onto a site's support. It keeps independent entries apart."""
    from numpyro.distributions import biject_to, constraints

    if site["type"] == "param":
        return biject_to(site["kwargs"].get("constraint", constraints.real))
    try:
        return biject_to(support_of(site["fn"]))
    except NotImplementedError:
        raise InputError(
            f"NumPyro has no transform onto the support of the site {site['name']!r}, "
            f"{support_of(site['fn'])}: write it in free parameters (a direction, with "
            "ProjectedNormalReparam or as a normal vector over its length)"
        ) from None
