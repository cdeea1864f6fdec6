"""A posterior in the groups that ArviZ reads, as an `xarray.DataTree`."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import numpy as np

from jbea.core.streams import round_of
from jbea.core.vectors import by_name
from jbea.inference.curves import curves
from jbea.inference.sampling.predictive import prior_draws, responses
from jbea.interop.numpyro_model import NumPyroModel
from jbea.interop.numpyro_predictive import Request, observed_sites, predictions
from jbea.models.bayesian import response_of
from jbea.models.families import Binomial
from jbea.models.model import Model
from jbea.models.regression import Regression
from jbea.results import InputError, PyTree

if TYPE_CHECKING:
    import xarray

_PRIOR_DRAWS = 1000
_AXES = ("chain", "draw")
_DATA = ("observed_data", "constant_data")  # the groups that have no such axes

Arrays = dict[str, np.ndarray]


class Groups:
    """Arrays by group and name, with all the draws along the first axis.

    Attributes:
        counted: For a variable with masked entries, the flat indices of the others, which remain.
        left_out: Why some groups are missing.
    """

    def __init__(self) -> None:
        self.arrays: dict[str, Arrays] = {}
        self.counted: dict[tuple[str, str], np.ndarray] = {}
        self.left_out: list[str] = []

    @contextlib.contextmanager
    def unless_refused(self, what: str) -> Iterator[None]:
        """A prior may be improper, a distribution may have no draws, and memory may be short."""
        try:
            yield
        except InputError as error:
            self.left_out.append(f"No {what}: {error}.")


def data_tree(model: Model, bayesian: Model, draws: PyTree, seed: int) -> "xarray.DataTree":
    """Returns all that the model can give. `bayesian` is the model with its priors."""
    import xarray

    chains, groups = len(jax.tree.leaves(draws)[0]), Groups()
    pooled = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), draws)
    groups.arrays["posterior"] = by_name(pooled)
    if isinstance(model, NumPyroModel):
        _add_sites(groups, model, pooled, seed)
    else:
        prior = None
        with groups.unless_refused("prior"):
            prior = prior_draws(bayesian, _PRIOR_DRAWS, seed)
        groups.arrays["prior"] = by_name(prior)
        if isinstance(model, Regression):
            _add_curve(groups, model, pooled, prior, seed)
        else:
            _add_rows(groups, model, pooled)

    def dataset(group: str, arrays: Arrays) -> "xarray.Dataset":
        variables = {}
        coordinates: Arrays = {}
        for (name, x), label in zip(arrays.items(), _labels(arrays), strict=True):
            axes = () if group in _DATA else _AXES
            if axes:
                x = x.reshape(1 if group.startswith("prior") else chains, -1, *x.shape[1:])
            own = [f"{label}_dim_{i}" for i in range(x.ndim - len(axes))]
            variables[label] = [*axes, *own], x
            coordinates |= dict(zip([*axes, *own], map(np.arange, x.shape), strict=True))
            if (group, name) in groups.counted:
                coordinates[own[0]] = groups.counted[group, name]
        return xarray.Dataset(variables, coordinates, {"inference_library": "jbea"})

    tree = xarray.DataTree.from_dict(
        {name: dataset(name, x) for name, x in groups.arrays.items() if x}
    )
    if groups.left_out:
        tree.attrs["left_out"] = " ".join(groups.left_out)
    return tree


def _labels(arrays: Arrays) -> list[str]:
    """Returns the names as a DataTree allows them: without "/", and none that of an axis."""
    labels: list[str] = []
    for name in arrays:
        label = name.replace("/", ".")
        while label in (*_AXES, *labels) or (label != name and label in arrays):
            label += "_"
        labels.append(label)
    return labels


def _add_rows(groups: Groups, model: Model, draws: PyTree) -> None:
    """A `bea.Model` does not say which of its columns are responses, nor how to draw new ones."""
    arrays, several = groups.arrays, isinstance(model.data, dict | tuple | list)
    arrays["observed_data"] = by_name(model.data) if several else {"y": model.data}
    with groups.unless_refused("log likelihood"):
        arrays["log_likelihood"] = {"y": curves(model.log_likelihood, draws, model.data)}
    if model.predict is not None:
        with groups.unless_refused("predictions"):
            arrays["predictions"] = {"y": curves(model.predict, draws, model.data)}


def _add_curve(groups: Groups, model: Regression, draws: PyTree, prior: PyTree, seed: int) -> None:
    """Binomial responses are given as counts, whose probabilities the log likelihood has."""
    response, data, random = response_of(model), model.data, np.random.default_rng(seed)

    def shown(y: np.ndarray) -> Arrays:
        return {"y": (y * model.weights).round() if isinstance(response.family, Binomial) else y}

    def new(draws: PyTree) -> Arrays:
        return shown(responses(model, draws, data["x"], model.rows, model.weights, random)[1])

    groups.arrays |= {"observed_data": shown(data["y"]), "constant_data": by_name(data["x"])}
    with groups.unless_refused("log likelihood or predictions"):
        groups.arrays["log_likelihood"] = {"y": curves(response, draws, data)}
        groups.arrays["posterior_predictive"] = new(draws)
        groups.arrays["prior_predictive"] = {} if prior is None else new(prior)


def _add_sites(groups: Groups, model: NumPyroModel, draws: PyTree, seed: int) -> None:
    sites, posterior, prior = {}, {}, {}
    with groups.unless_refused("log likelihood"):
        sites = observed_sites(model, draws)
    with groups.unless_refused("posterior predictions"):
        posterior = predictions(model, draws, Request(len(jax.tree.leaves(draws)[0]), seed))
    with groups.unless_refused("prior"):
        prior = predictions(model, None, Request(_PRIOR_DRAWS, round_of(seed, 1)))
    data = {name: site.data for name, site in sites.items() if site.data is not None}
    by_observation = {
        "log_likelihood": {name: site.log_likelihood for name, site in sites.items()},
        "observed_data": data,
        "posterior_predictive": {name: posterior[name] for name in data if name in posterior},
        "prior_predictive": {name: prior[name] for name in data if name in prior},
    }
    for group, arrays in by_observation.items():
        for name, x in list(arrays.items()):
            if (mask := sites[name].counted) is None or mask.all():
                continue
            draw_axes = () if group in _DATA else x.shape[:1]
            # An event counts if any of its entries does.
            kept = np.flatnonzero(mask.reshape(*x.shape[len(draw_axes) :], -1).any(-1))
            arrays[name], groups.counted[group, name] = x.reshape(*draw_axes, -1)[..., kept], kept
            if not kept.size:
                del arrays[name]
    groups.arrays |= by_observation
    groups.arrays["prior"] = by_name({name: x for name, x in prior.items() if name not in data})
