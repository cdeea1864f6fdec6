"""What a user's kernel says of its proposal is measured before a theorem may use it.

Each test takes single steps from several points, and compares two means that the claim makes equal.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.ergodicity.probes.mode_search import directions, summit
from jbea.analysis.ergodicity.spectrum import finite_chain, follows
from jbea.analysis.ergodicity.tails import RADII
from jbea.analysis.target import COPIES, Target
from jbea.core.draws import key_words, wrap
from jbea.core.kernel import Transition
from jbea.core.proposal import (
    FiniteMoves,
    IndependentDraws,
    Proposal,
    ProposalFacts,
    SymmetricIncrements,
)
from jbea.core.pytree import Bound
from jbea.core.streams import Stream, stream
from jbea.core.vectors import flat
from jbea.engine.batching.once import probe
from jbea.results import PyTree

_APART = 5  # standard errors: some hundred comparisons then reject a true claim once in 10,000
_MOVES = 32  # from the reference point, without which the test could not fail
_DISTINCT = 0.9  # of the moves: with a density, only rounding makes two equal
_RAYS = 6  # directions from the mode
_STARTS = 12  # of an independence sampler, from the least to the greatest weight


def established(target: Target) -> ProposalFacts | None:
    """How the kernel proposes, if a type carries that or its steps bear it out."""
    proposing = target.kernel.proposal_facts()
    if proposing is None or not proposing.claimed:
        return proposing
    if target.density is None:  # then a rejection cannot be told from a step that was not proposed
        return None
    return proposing._replace(claimed=False) if _TESTS[proposing.hypothesis](target) else None


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether independent draws, along the last axis, have the same means."""
    stderr = np.sqrt((first.var(-1) + second.var(-1)) / COPIES) + 1 / COPIES
    return bool(np.all(np.abs(first.mean(-1) - second.mean(-1)) < _APART * stderr))


def _symmetric_increments(target: Target) -> bool:
    """A step z from x has the density q(z) a(x, z), where a is the chance of acceptance.

    Weighted by a(r, z), for another point r, it has the law of a step from r weighted by a(x, z),
    if q is the same at both. It has that law with -z in place of z at r, if q is symmetric.
    """
    if target.discrete:
        return False
    mode, _, width = summit(target)
    rays = directions(target, min(_RAYS, 2 * target.dim**3))
    radii = np.append([1, 1 / 4, 2], RADII) * (width or 1) / 2 * target.dim**0.5
    x = np.vstack([*(mode + radii[:, None, None] * rays), mode])
    x = x[target.inside(x)]
    if not len(x):
        return False
    steps, (reference,) = (
        target.stepped(x, Stream.CLAIM) - x[:, None],
        target.stepped(x[:1], Stream.CLAIM_REFERENCE) - x[0],
    )
    moves = reference[reference.any(1)]
    # Steps on a lattice or in a subspace are symmetric too, but do not reach all the support.
    spanning = len(moves) < 4 * target.dim or np.linalg.matrix_rank(moves) == target.dim
    if len(np.unique(moves, axis=0)) < max(_DISTINCT * len(moves), _MOVES) or not spanning:
        return False
    unit, heights = np.sqrt(np.mean(moves**2, 0)) + 1e-300, target.log_densities(x)

    def weighted(z: np.ndarray, start: int, sign: int) -> np.ndarray:
        chance = np.exp(np.minimum(target.log_densities(x[start] + sign * z) - heights[start], 0))
        features = [np.ones(COPIES), np.mean((z / unit) ** 2, 1), *(rays @ (z / unit).T)]
        return np.asarray(np.tanh(features) * chance * z.any(1))

    return all(
        _equal(weighted(z, 0, sign), weighted(sign * reference, start, 1))
        for start, z in enumerate(steps)
        for sign in (1, -1)
    )


def log_weight(kernel: PyTree, position: PyTree) -> Array:
    """ln(target / proposal), which for the single-chain BEA is the log likelihood."""
    proposal = kernel.proposal_facts().log_q(position, position)
    return jnp.where(proposal > -jnp.inf, kernel.log_density(position) - proposal, -jnp.inf)


def proposed(kernel: PyTree, position: PyTree, key: Array) -> PyTree:
    return kernel.proposal_facts().proposal.propose(position, key, 1.0)[0]


@probe
def _proposals(kernel: Transition, position: PyTree, words: Array) -> PyTree:
    return jax.vmap(partial(proposed, kernel, position))(jax.random.split(wrap(words), COPIES))


def _independent_draws(target: Target) -> bool:
    """A step from any x must be a proposal from the start, accepted by the ratio of weights."""
    y = flat(
        _proposals(target.kernel, target.like, key_words(stream(target.seed, Stream.CLAIM))), 1
    )
    weights = target.evaluate(Bound(log_weight, target.kernel), y)
    order = np.argsort(weights)[np.sum(weights == -np.inf) :]
    rows = order[np.linspace(0, len(order) - 1, _STARTS).astype(int)] if order.size else order

    def features(ends: np.ndarray, x: np.ndarray) -> np.ndarray:
        below = ends[:, None] < np.quantile(y, (0.1, 0.3, 0.5, 0.7, 0.9), 0)
        return np.asarray(np.vstack([np.ones(COPIES), below.mean(2).T]) * (ends != x).any(1))

    return bool(rows.size) and all(
        _equal(
            features(ends, y[i]), features(y, y[i]) * np.exp(np.minimum(weights - weights[i], 0))
        )
        for i, ends in zip(rows, target.stepped(y[rows], Stream.CLAIM_REFERENCE), strict=True)
    )


_TESTS: dict[type[Proposal], Callable[[Target], bool]] = {
    SymmetricIncrements: _symmetric_increments,
    IndependentDraws: _independent_draws,
    FiniteMoves: lambda target: follows(target, finite_chain(target.kernel)),
}
