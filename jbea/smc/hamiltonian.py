"""The move that follows the gradient: a Hamiltonian path for each individual.

Unlike `mcmc.hmc`, it holds the model only once, in one loop. Compiling the model takes as long as
sampling an ordinary posterior does.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jbea.core.draws import coarsely, normal
from jbea.core.pytree import pytree
from jbea.mcmc.metropolis import accepts
from jbea.mcmc.samplers.hmc import DIVERGENT
from jbea.results import PyTree
from jbea.smc.jumps import drawn_modes, log_responsibility
from jbea.smc.sampler import Counts, Individuals, Move, Particles, Tempered

_SHORTEST = 0.3  # of the longest path. Paths of many lengths have no period
_SMALLEST = 0.6  # of the step size, for most individuals
_CAUTIOUS, _DECADES = 0.06, 1.5  # this share takes steps smaller by up to so many powers of ten


class PathTuning(NamedTuple):
    root: PyTree  # of the preconditioner; a vector for a diagonal one. Modes have their own
    step_size: PyTree
    leapfrog_steps: PyTree  # of the longest path


_SMOOTH, _BLOCKED, _UNDEFINED, _DIVERGED = range(4)  # the first trouble that a path has met


class _Path(NamedTuple):
    start: Array  # the table of the individuals there
    now: Array
    momentum: Array
    force: Array  # the gradient, in the preconditioner's units
    error: Array  # of the energy
    trouble: Array


@pytree
class Hamiltonian(Move):
    """With several modes, each individual draws one by its responsibility, and takes its shape.

    The test then also counts the change of that responsibility (Pompe, Holmes and Latuszynski).
    """

    @property
    def follows_gradient(self) -> bool:
        return True

    def __call__(
        self, target: Tempered, individuals: Individuals, state: Particles, key: Array
    ) -> tuple[Individuals, PathTuning, Counts]:
        (root, step_size, most), modes = state.tuning, state.modes
        size, dim = individuals.position.shape
        with coarsely(True):
            draws = normal(key, (size, dim + 8), float)
        first, squares = draws[:, :dim], draws[:, dim:] ** 2
        # Half the sum of two squares is a standard exponential, that is -ln of a uniform.
        threshold, *exponentials = (squares[:, :4] + squares[:, 4:]).T / 2
        jitter, length, lot = (jnp.exp(-each) for each in exponentials)
        steps = jnp.ceil(most * (_SHORTEST + (1 - _SHORTEST) * length[0])).astype(jnp.int32)
        h = step_size * _factor(jitter)[:, None]
        if modes is not None:
            mode = drawn_modes(modes, individuals.position, lot)
            root = modes.roots[mode]

        def leap(index: Array, path: _Path) -> _Path:
            """Step 0 has no length, and only evaluates the start."""
            step = jnp.where(index > 0, h, 0)
            momentum = path.momentum + step / 2 * path.force
            x = Individuals(path.now, dim).position + step * _times(root, momentum)
            now, invalid = target.evaluate(x, gradient=True)
            force = _transposed(root, now.gradient)
            momentum += step / 2 * force
            start = Individuals(jnp.where(index > 0, path.start, now.table), dim)
            fall = target.log_density(start.terms) - target.log_density(now.terms)
            error = fall + jnp.sum(momentum**2 - first**2, 1) / 2
            outside = jnp.where(invalid, _UNDEFINED, _BLOCKED)
            inside = jnp.where(error < DIVERGENT, _SMOOTH, _DIVERGED)
            trouble = jnp.where(target.log_density(now.terms) > -jnp.inf, inside, outside)
            trouble = jnp.where(path.trouble == _SMOOTH, trouble, path.trouble)
            return _Path(start.table, now.table, momentum, force, error, trouble)

        table, force = individuals.table, _transposed(root, individuals.gradient)
        path = _Path(table, table, first, force, jnp.zeros(size), jnp.zeros(size, int))
        begin = 1 - state.stale.astype(jnp.int32)
        path = lax.fori_loop(begin, steps + 1, leap, path)
        start, end = Individuals(path.start, dim), Individuals(path.now, dim)
        log_ratio = -path.error
        if modes is not None:
            log_ratio += log_responsibility(modes, end.position, mode)
            log_ratio -= log_responsibility(modes, start.position, mode)
        blocked = (path.trouble == _BLOCKED) | (path.trouble == _UNDEFINED)
        counts = {
            "evaluations": steps + 1 - begin,
            "nan": path.trouble == _UNDEFINED,
            "accepted": accepts(-path.error, threshold) & ~blocked,
            "divergent": path.trouble == _DIVERGED,
            "blocked": blocked,
        }
        return start.unless(accepts(log_ratio, threshold), end), state.tuning, counts


def _factor(uniform: Array) -> Array:
    """Returns factors on the step size. The small ones enter narrow places, and leave them."""
    usual = _SMALLEST + (1 - _SMALLEST) * uniform
    return usual * 10 ** (-_DECADES * jnp.maximum(1 - uniform / _CAUTIOUS, 0))


def _times(root: Array, z: Array) -> Array:
    """`root` is a diagonal, a matrix, or a matrix for each row of `z`."""
    return z * root[None] if root.ndim == 1 else _transposed(root.mT, z)


def _transposed(root: Array, z: Array) -> Array:
    if root.ndim == 3:
        return jnp.sum(z[:, :, None] * root, 1)
    return z * root[None] if root.ndim == 1 else z @ root
