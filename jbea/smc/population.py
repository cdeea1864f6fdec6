"""A population as a kernel: it takes in data, varies, and is selected."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from jbea.core.adapters.functions import require_same_shapes
from jbea.core.kernel import Info, Transition
from jbea.core.precision import own_switches
from jbea.core.pytree import Scalar, as_floats, pytree, select, static
from jbea.engine.backend import CPU, traced_for
from jbea.models.model import Model
from jbea.models.supports import Chart
from jbea.results import Function, InputError, PyTree
from jbea.smc import tempering
from jbea.smc.moves import Moved, Tuning, first_tuning, metropolis
from jbea.smc.operators import SELECTIONS, VARIATIONS, proportional
from jbea.smc.schedules import Schedule, value_at
from jbea.smc.tempering import GROWTH, Data, Scores


class Population(NamedTuple):
    position: PyTree  # the best individual so far (12)
    best: Scores  # its scores, on the present data
    population: PyTree  # the individuals, along the first axis
    scores: Scores
    data: Data
    goal: Array  # the power at which the automatic schedule ends
    generation: Array
    log_evidence: Array  # meaningful only if the kernel samples and the prior is proper
    evaluations: Array  # of one row for one individual, so far
    memory: Array  # how well the last moves remembered their start, from 0 to 1
    spread: Array  # of each coordinate at the start
    tuning: Tuning
    health: dict[str, Array]


@pytree
class Canonical(Transition[Population]):
    name = "canonical"

    model: Model
    size: Schedule | None
    temperature: Schedule | None
    power: Scalar
    population: int = static()
    offspring: int = static()
    variation: tuple[str, ...] = static()
    selection: str = static()
    temper: str = static()
    moves: int = static()
    first_rows: int = static()
    passes: int = static(default=1)

    @property
    def samples(self) -> bool:
        """Whether the population is a sample of the posterior. If not, it only optimizes."""
        return (self.variation, self.selection) == (("metropolis",), "proportional")

    @property
    def homogeneous(self) -> bool:
        return False

    @property
    def batched(self) -> bool:
        # The loops of those moves differ from chain to chain, and a core takes one at a time.
        return "metropolis" not in self.variation or not isinstance(traced_for(), CPU)

    def draw_start(self, key: Array) -> PyTree:
        return self.model.origin.sample(key)

    def position(self, state: Population) -> PyTree:
        return state.position

    def info(self, state: Population) -> Info:
        return Info(state.health)

    def observe(self, state: Population) -> dict[str, PyTree]:
        mean = jax.tree.map(lambda x: jnp.mean(x, 0), state.population)
        return {"position": state.position, "mean": mean, "size": state.data.size}

    @own_switches()
    def init(self, position: PyTree, key: Array) -> Population:
        population = jax.vmap(self.model.origin.sample)(jax.random.split(key, self.population))
        first = jax.tree.map(lambda x: x[0], population)
        if not all(jnp.issubdtype(x.dtype, jnp.floating) for x in jax.tree.leaves(first)):
            raise InputError("the prior must be continuous: use bea.annealed on a finite space")
        require_same_shapes(first, position, "the start must have the prior's shape, {}")
        position = as_floats(position)
        x, zero, none = _rows(population), jnp.zeros(()), jnp.int32(0)
        spread = jnp.mean(jnp.abs(x - jnp.mean(x, 0)), 0)
        return Population(
            position=position,
            best=self._unscored(position),
            population=population,
            scores=jax.vmap(self._unscored)(population),
            data=Data(none, none, zero + 1, zero),
            goal=zero + self.power,
            generation=none,
            log_evidence=zero,
            evaluations=zero,
            memory=zero + 1,
            spread=jnp.where(spread > 0, spread, 1),
            tuning=first_tuning(),
            health={"nan": none},
        )

    def _unscored(self, parameters: PyTree) -> Scores:
        prior = self.model.prior.log_prob(parameters)
        origin = prior if self.model.initial is None else self.model.initial.log_prob(parameters)
        return Scores(prior, origin, jnp.zeros(()), jnp.zeros(()))

    @own_switches()
    def step(self, state: Population, key: Array) -> Population:
        choosing, varying, selecting = jax.random.split(key, 3)
        state, added = self._more_data(state)  # D
        x, scores = _rows(state.population), state.scores
        if self.samples:
            chosen = proportional(choosing, added, self.population)  # S, on the added data alone
            moved = self._vary(state, varying, x[chosen], _take(scores, chosen))  # V
            x, scores = moved.x, moved.scores
        else:
            fitness = tempering.log_target(scores, state.data, self.temper)  # P
            parents = jax.random.permutation(
                selecting, proportional(choosing, fitness, self.offspring)
            )
            moved = self._vary(state, varying, x[parents], _take(scores, parents))  # V, R
            fitness = tempering.log_target(moved.scores, state.data, self.temper)
            survivors = SELECTIONS[self.selection]
            chosen = survivors(jax.random.fold_in(selecting, 1), fitness, self.population)  # S
            x, scores = moved.x[chosen], _take(moved.scores, chosen)

        unravel = ravel_pytree(state.position)[1]
        top = jnp.argmax(_posterior(moved.scores))  # (11)
        rival = unravel(moved.x[top]), _take(moved.scores, top)
        better = _posterior(rival[1]) > _posterior(state.best)
        position, best = select(better, rival, (state.position, state.best))  # (12)
        evidence = tempering.log_mean(added) if self.samples else 0
        return state._replace(
            position=position,
            best=best,
            population=jax.vmap(unravel)(x),
            scores=scores,
            generation=state.generation + 1,
            log_evidence=state.log_evidence + evidence,
            evaluations=state.evaluations + moved.sweeps * float(len(moved.x)) * state.data.rows,
            memory=moved.memory,
            tuning=moved.tuning,
            health={"nan": state.health["nan"] + moved.invalid},
        )

    def _more_data(self, state: Population) -> tuple[Population, Array]:
        """Adds rows or power, and returns the log fitness of each individual on what was added."""
        data, model, total = state.data, self.model, self.model.rows
        automatic = self.size is None

        def unit(scores: Scores, rows: Array) -> Array:
            return jnp.asarray(model.unit_power(jnp.max(scores.old + scores.new), rows))

        if automatic:
            full = jnp.minimum(state.goal, 1) * unit(state.scores, data.rows)
            ready = (data.rows == 0) | ((data.share == 1) & (data.power >= full / 2))
            # The last addition is a whole factor too, so that most generations see few rows.
            left = jnp.ceil(
                jnp.log(total / jnp.maximum(data.rows, self.first_rows / 2)) / jnp.log(GROWTH) - 0.1
            )
            planned = jnp.ceil(total / float(GROWTH) ** jnp.maximum(left - 1, 0))
            wanted = jnp.where(ready, total if self.first_rows >= total else planned, 0)
        else:
            size = value_at(self.size, state.generation)
            wanted = jnp.ceil(size)
        rows = jnp.maximum(jnp.minimum(wanted, total).astype(data.rows.dtype), data.rows)

        # The best so far is scored with the others, since (12) compares on the present data.
        everyone = jax.tree.map(_stacked, state.population, state.position)
        fresh = model.totals(everyone, rows, data.rows)
        scores = jax.tree.map(_stacked, state.scores, state.best)
        grown = scores._replace(old=scores.old + scores.new, new=_valid(fresh))
        share = jnp.where(automatic & (data.power == 0), 1.0, 0.0)
        scores, before = select(
            rows > data.rows, (grown, Data(data.rows, rows, share, data.power)), (scores, data)
        )
        scores, best = _take(scores, slice(-1)), _take(scores, -1)

        if automatic:
            goal = jnp.where(rows < total, jnp.minimum(state.goal, 1), state.goal)
            after = tempering.increment(scores, before, goal * unit(scores, rows), self.temper)
        else:
            power = jnp.maximum(size / total, 1) / value_at(self.temperature, state.generation)
            after = before._replace(share=jnp.ones(()), power=power)
        state = state._replace(
            scores=scores,
            best=best,
            data=after,
            evaluations=state.evaluations + float(len(fresh)) * (rows - data.rows),
            health={"nan": jnp.sum(jnp.isnan(fresh), dtype=jnp.int32)},
        )
        return state, tempering.log_weights(scores, before, after, self.temper)

    def _vary(self, state: Population, key: Array, x: Array, scores: Scores) -> Moved:
        data, unravel = state.data, jax.vmap(ravel_pytree(state.position)[1])

        def score(x: Array) -> tuple[Scores, Array]:
            individuals = unravel(x)
            scores = jax.vmap(self._unscored)(individuals)
            new = self.model.totals(individuals, data.rows, data.seen)
            old = self.model.totals(individuals, data.seen) if self._grows else scores.old
            invalid = jnp.isnan(old + new) & (scores.prior > -jnp.inf)
            return scores._replace(old=_valid(old), new=_valid(new)), invalid

        moved = Moved(x, scores, state.tuning, jnp.int32(0), jnp.zeros(()), jnp.int32(0))
        for index, name in enumerate(self.variation):
            if name != "metropolis":
                x = VARIATIONS[name](jax.random.fold_in(key, index), x, state.spread)
        if self.variation != ("metropolis",):
            scores, invalid = score(x)
            moved = moved._replace(
                x=x, scores=scores, sweeps=jnp.int32(1), invalid=jnp.sum(invalid, dtype=jnp.int32)
            )
        if "metropolis" not in self.variation:
            return moved
        low, high = (ravel_pytree(end)[0] for end in self.model.prior.bounds(state.position))
        last = metropolis(
            jax.random.fold_in(key, len(self.variation)),
            moved.x,
            moved.scores,
            state.tuning,
            score=score,
            target=lambda scores: tempering.log_target(scores, data, self.temper),
            signs=jnp.where(low >= 0, 1, jnp.where(high <= 0, -1, 0))
            * (self.model.initial is None),
            spread=state.spread,
            most=self.moves,
            passes=self.passes,
        )
        return last._replace(
            sweeps=last.sweeps + moved.sweeps, invalid=last.invalid + moved.invalid
        )

    @property
    def _grows(self) -> bool:
        return self.size is not None or self.first_rows < self.model.rows


def _rows(population: PyTree) -> Array:
    return jax.vmap(lambda individual: ravel_pytree(individual)[0])(population)


def _take(scores: Scores, index: Array | slice | int) -> Scores:
    return Scores(*(part[index] for part in scores))


def _stacked(many: Array, one: Array) -> Array:
    return jnp.concatenate([many, one[None]])


def _valid(log_likelihood: Array) -> Array:
    return jnp.where(log_likelihood < jnp.inf, log_likelihood, -jnp.inf)


def _posterior(scores: Scores) -> Array:
    return scores.prior + scores.old + scores.new


@pytree
class Charted(Canonical):
    """The same for a prior with a thin support.

    Its `model` is in the free coordinates of `chart`, and its states hold the parameters.
    """

    chart: Chart | None = None

    def draw_start(self, key: Array) -> PyTree:
        assert self.chart
        return self.chart.natural(super().draw_start(key))

    def init(self, position: PyTree, key: Array) -> Population:
        assert self.chart
        return _mapped(self.chart.natural, super().init(self.chart.free(position), key))

    def step(self, state: Population, key: Array) -> Population:
        assert self.chart
        return _mapped(self.chart.natural, super().step(_mapped(self.chart.free, state), key))


def _mapped(function: Function, state: Population) -> Population:
    everyone = jax.vmap(function)(state.population)
    return state._replace(position=function(state.position), population=everyone)
