"""The canonical BEA (Algorithm 2.1): its choices, checked and filled in."""

import functools
from collections.abc import Sequence

import jax

from jbea.bea._annealed import TEMPERS
from jbea.core import limits
from jbea.core.constants import constant
from jbea.core.pytree import Scalar
from jbea.models.model import Model, as_model, parameter_shapes
from jbea.models.supports import chart_of, freed
from jbea.results import InputError, count, one_of
from jbea.smc.moves import SWEEPS
from jbea.smc.operators import SELECTIONS, VARIATIONS
from jbea.smc.population import Canonical, Charted
from jbea.smc.schedules import Schedule, as_schedule

FIRST_ROWS = 256


def canonical(
    model: Model,
    *,
    population: int = 256,
    offspring: int | None = None,
    variation: str | Sequence[str] = "metropolis",
    selection: str = "proportional",
    size: Schedule | None = None,
    temperature: Schedule | None = None,
    power: Scalar = 1.0,
    temper: str = "likelihood",
    moves: int = SWEEPS,
    grow: bool = True,
    shuffle: int | None = 0,
    passes: int = 1,
) -> Canonical:
    """A population that takes in data, varies, and is selected by its posterior fitness.

    Metropolis variation with proportional selection, the default, is a sequential Monte Carlo
    sampler: its population follows the posterior. Every other choice optimizes but does not
    sample. The kernel's `samples` tells which. The state's `position` is the best so far.

    Args:
        population: M, the individuals.
        offspring: L, the variations in each generation; by default 2 M. A sampler varies M.
        variation: `"metropolis"`, `"prior"` (a draw from the revised prior), `"mutation"` or
            `"crossover"`; or several, applied in turn, with Metropolis moves last.
        selection: `"proportional"`, `"truncation"` or `"tournament"`.
        size: The rows that count, as a number or a schedule; past the last row, copies.
        temperature: A number or a schedule. Without this and `size`, the schedule is automatic:
            each generation adds as much as leaves half the population effective.
        power: Of the likelihood, where the automatic schedule ends.
        temper: With `"posterior"`, a power above 1 applies to the prior too.
        moves: The most Metropolis sweeps in one generation.
        grow: False makes the automatic schedule anneal on all rows from the start.
        shuffle: The seed that orders the rows, or None to keep their order.
        passes: The factor on the sweeps after which a population has forgotten its start, and on
            `moves`. With 1 it may lag behind its target; `jbea.sample` takes 2, and checks.
    """
    model = as_model(model)
    names = (variation,) if isinstance(variation, str) else tuple(variation) or ("",)
    for name in names:
        one_of("variation", name, ["metropolis", *VARIATIONS])
    chart = chart_of(model)
    samples = names == ("metropolis",) and selection == "proportional"
    model = freed(model, volume=samples)
    population = count("population", population, least=2, most=limits.INDIVIDUALS)
    offspring = 2 * population if offspring is None else count("offspring", offspring, population)
    if "metropolis" in names:
        dim = sum(x.size for x in jax.tree.leaves(parameter_shapes(model)))
        if population % 2 or offspring % 2 or population < 2 * dim + 4:
            raise InputError(f"population and offspring must be even, and at least {2 * dim + 4}")
    if size is not None or temperature is not None:
        size = as_schedule("size", model.rows if size is None else size)
        temperature = as_schedule("temperature", 1.0 if temperature is None else temperature)
    make = functools.partial(Charted, chart=chart) if chart.needed else Canonical
    return make(
        model if shuffle is None else model.shuffled(count("shuffle", shuffle, 0, 2**64)),
        size,
        temperature,
        constant("power", power),
        population,
        offspring,
        names,
        one_of("selection", selection, SELECTIONS),
        one_of("temper", temper, TEMPERS),
        count("moves", moves),
        # A few rows may leave an improper prior improper.
        FIRST_ROWS if grow and model.initial is None else model.rows,
        count("passes", passes, most=limits.PASSES),
    )
