"""Independent populations of the canonical BEA. Their disagreement is the reported error."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jbea.bea._canonical import canonical
from jbea.core.draws import Key, fold, key_words, wrap
from jbea.core.pytree import is_float
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat, shaped
from jbea.engine.batching.once import probe
from jbea.engine.ensemble import Ensemble
from jbea.engine.starts import as_starts
from jbea.models.distribution import Distribution
from jbea.models.model import Model, parameter_shapes
from jbea.results import InputError, PyTree

MOST_GENERATIONS = 500


def dimension(model: Model) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(parameter_shapes(model)))


def population_for(model: Model, population: int | None) -> int:
    return max(512, 64 * dimension(model)) if population is None else population


def no_likelihood_error(model: Model, points: int) -> InputError:
    return InputError(
        f"the model `{model.name}` is NaN or has zero likelihood at all {points:,} points drawn: "
        "check it, and its prior or bounds"
    )


@probe
def _draws_from(origin: Distribution, words: jax.Array) -> jax.Array:
    return jnp.asarray(jax.vmap(lambda each: ravel_pytree(origin.sample(wrap(each)))[0])(words))


def first_draws(model: Model, size: int, key: Key) -> tuple[np.ndarray, PyTree]:
    """Returns rows from the starting distribution, and one set of parameters, for its shape."""
    kinds = parameter_shapes(model)
    if not all(map(is_float, jax.tree.leaves(kinds))):
        raise InputError("the prior must be continuous: use bea.annealed on a finite space")
    draws = _draws_from(model.origin, fold(key_words(key), np.arange(size)).T).astype(float)
    return draws, shaped(draws[0].copy(), kinds)


class Islands:
    """Populations that advance one generation at a time, with their states on the host.

    They always work in float64, since a float32 sum over a million rows has a spacing of 0.125.

    Attributes:
        invalid: At how many points the likelihood has been NaN.
    """

    def __init__(self, model: Model, count: int, *, key: Key, **options: PyTree) -> None:
        self.kernel = canonical(model, shuffle=stream(key, Stream.PRELIMINARY), **options)
        starts = as_starts(None, None, count, self.kernel)
        self.ensemble = Ensemble(self.kernel, starts, key=key, dtype="float64")
        self.state: PyTree = self.ensemble.state  # a Population, in NumPy arrays
        self.invalid = 0

    @property
    def like(self) -> PyTree:
        """One set of parameters, for its shape."""
        return jax.tree.map(lambda leaf: leaf[0], self.state.position)

    @property
    def x(self) -> np.ndarray:
        """The individuals, with the axes (island, individual, coordinate)."""
        return flat(self.state.population, 2)

    @property
    def log_likelihood(self) -> np.ndarray:
        return np.asarray(self.state.scores.old + self.state.scores.new)

    @property
    def copies(self) -> np.ndarray:
        """How often each island counts the rows that it has, as a share of all rows."""
        model, data = self.kernel.model, self.state.data
        with np.errstate(all="ignore"):
            return np.asarray(
                data.size / model.rows / model.unit_power(self.log_likelihood.max(1), data.rows)
            )

    def generation(self, label: str, active: np.ndarray | None = None) -> None:
        window = self.ensemble.advance(1, label=label, active=active)
        self.state = self.ensemble.state
        self.invalid += int(window.health["nan"].sum(where=True if active is None else active))

    def evolve(self, slack: float = 0.0, *, rest: bool = False) -> Iterator[None]:
        """Yields after each generation, until all islands are within `slack` of their goal.

        With `rest`, an island that has arrived takes no more generations.
        """
        for _ in range(MOST_GENERATIONS):
            self.generation("evolving", ~self.arrived(slack) if rest else None)
            if not np.isfinite(self.log_likelihood).any():
                raise no_likelihood_error(self.kernel.model, self.log_likelihood.size)
            yield
            if self.arrived(slack).all():
                return

    def arrived(self, slack: float) -> np.ndarray:
        """Returns whether each island has all rows, at its goal's power less the share `slack`."""
        whole = (self.state.data.rows == self.kernel.model.rows) & (self.state.data.share == 1)
        return np.asarray(whole & (self.copies >= (1 - slack - 1e-12) * self.state.goal))

    def replace(self, **fields: PyTree) -> None:
        self.ensemble.state = self.state = self.state._replace(**fields)
