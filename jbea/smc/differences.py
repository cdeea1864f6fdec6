"""The move that needs no gradient: the Metropolis sweeps of `bea.canonical`."""

from jax import Array

from jbea.core.pytree import pytree, static
from jbea.smc.moves import SWEEPS, Tuning, metropolis
from jbea.smc.posterior import LogTerms
from jbea.smc.sampler import Counts, Individuals, Move, Particles, Tempered, individuals_of


@pytree
class Differences(Move):
    """Sweeps until the population has forgotten its start. `metropolis` describes the fields."""

    signs: Array
    spread: Array
    passes: int = static()

    @property
    def follows_gradient(self) -> bool:
        return False

    def __call__(
        self, target: Tempered, individuals: Individuals, state: Particles, key: Array
    ) -> tuple[Individuals, Tuning, Counts]:
        def score(x: Array) -> tuple[LogTerms, Array]:
            individuals, invalid = target.evaluate(x, gradient=False)
            return individuals.terms, invalid

        x = individuals.position
        moved = metropolis(
            key,
            x,
            score(x)[0],
            state.tuning,
            score=score,
            target=target.log_density,
            signs=self.signs,
            spread=self.spread,
            most=SWEEPS,
            passes=self.passes,
        )
        counts = {"evaluations": moved.sweeps + 1, "nan": moved.invalid / len(x)}
        return individuals_of(moved.scores, moved.x), moved.tuning, counts
