"""Does a strategy only rank, and is it free of a scale and an origin of its own?"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbea.analysis.estimation.settling import ROUNDING
from jbea.analysis.rates.problem import dim_of
from jbea.core.border.adoption import as_strategy
from jbea.core.border.functions import ScalarFunction
from jbea.core.border.naming import describe, name_of
from jbea.core.draws import Key, key_words, seed_of, wrap
from jbea.core.pytree import like, pytree
from jbea.core.strategy import Strategy
from jbea.core.tracing import public
from jbea.engine.compile.once import probe
from jbea.engine.compile.plan import begin, checked_step
from jbea.es.chains import Chain, Normalized
from jbea.results import Document, PyTree, Result, result

_GENERATIONS = 12
_TOLERANCE = 1e-4  # a user's strategy may round to float32 inside
_SINGLE = 60  # doublings of the scale, past which a square leaves the range of float32


class _View(NamedTuple):
    """The same problem in other terms: x becomes shift + scale x, and f becomes 3 + f^power."""

    scale: PyTree = 1.0
    shift: PyTree = 0.0
    power: PyTree = 1.0


_VIEWS = {
    "transform": [_View(power=3.0), _View(power=0.25)],
    "translation": [_View(shift=1.0), _View(shift=-100.0)],
    "scale": [_View(scale=2.0 ** (s * e)) for e in (1, 10, 30, 100, 400) for s in (-1, 1)],
}
_CAUSES = {
    "transform": "uses the objective's values and not only their ranks",
    "translation": "is not translation-invariant",
    "scale": "is not scale-invariant",
    "normalization": "keeps a field in the unit of sigma, and needs a normalize method for it",
}


@result
class Invariance(Result):
    """Which invariances a strategy has.

    Attributes:
        holds: Whether it has all four.
        transform: To increasing transforms of the objective.
        translation: To moving the problem.
        scale: To scaling the problem and sigma together (the commutative diagram).
        normalization: Whether `es.normalized` reproduces the raw chain.
        counterexamples: For each that failed: the start, the change of the problem, and the mean
            and sigma that were `expected` and `found` after some `generations`.
    """

    question = "invariance"

    holds: bool
    transform: bool
    translation: bool
    scale: bool
    normalization: bool
    counterexamples: dict[str, Document]

    def explain(self, name: str) -> str:
        return _explain(self.settings["strategy"]["name"], name, self.counterexamples[name])


@public
def invariance(strategy: Strategy, *, key: Key, dim: int | None = None) -> Invariance:
    """Runs a strategy, with the same draws, on one problem and on its transformed copies.

    >>> from jbea import es
    >>> invariance(es.xnes(10), key=0).holds
    True
    """
    rule = as_strategy(strategy)
    start = np.random.default_rng(seed_of(key)).standard_normal(dim_of(rule, dim))
    cases = [("plain", _View())] + [(name, v) for name, views in _VIEWS.items() for v in views]
    sigmas = np.array([0.3, 0.003])
    views = _View(*np.array([view for _, view in cases]).T)
    raw, normal = _trajectories(rule.given(), start, sigmas, views, key_words(key))

    examples: dict[str, Document] = {}
    trials = [*zip(cases, raw, strict=True), (("normalization", _View()), normal)]
    for (name, view), found in trials[1:]:
        expected = raw[0]
        with np.errstate(invalid="ignore"):
            slack = _TOLERANCE * expected[..., -1:] + ROUNDING * np.abs(expected)
            wrong = ~(np.abs(found - expected) <= slack).all(-1) & np.isfinite(expected).all(-1)
        if abs(np.log2(view.scale)) > _SINGLE:
            wrong &= np.isfinite(found).all(-1) & (found[..., -1] > 0)
        if name not in examples and wrong.any():
            generation, trial = np.argwhere(wrong.T)[0]
            examples[name] = view._asdict() | {
                "mean": start.tolist(),
                "sigma": float(sigmas[trial]),
                "generations": int(generation) + 1,
                "expected": _point(expected[trial, generation]),
                "found": _point(found[trial, generation]),
            }
    return Invariance(
        holds=not examples,
        transform="transform" not in examples,
        translation="translation" not in examples,
        scale="scale" not in examples,
        normalization="normalization" not in examples,
        counterexamples=examples,
        message=" ".join(_explain(name_of(strategy), *example) for example in examples.items()),
        settings={"strategy": describe(strategy), "dim": len(start), "seed": seed_of(key)},
    )


@pytree
class _Bowl:
    view: _View

    def __call__(self, x: Array) -> Array:
        x = (x - self.view.shift) / self.view.scale
        value = jnp.sum(jnp.linspace(1, 2, len(x)) * x**2)
        return jnp.where(self.view.power == 1, value, 3 + value**self.view.power)


@probe
def _trajectories(
    strategy: PyTree, start: Array, sigmas: Array, views: _View, words: Array
) -> PyTree:
    """Rows of (mean, sigma) in the plain view's terms, by view, start and generation."""
    keys = jax.random.split(wrap(words), _GENERATIONS)

    def follow(kernel: Chain, position: Array) -> PyTree:
        def advance(state: PyTree, key: Array) -> PyTree:
            state = like(kernel.step(state, key), state)
            return state, (state.position, state.sigma, state.log_eta)

        first = begin(kernel, position, keys[0])
        first = like(first, jax.eval_shape(lambda: checked_step(kernel, first, keys[0])[0]))
        return lax.scan(advance, first, keys)[1]

    def raw(view: _View, sigma: Array) -> Array:
        kernel = Chain(strategy, ScalarFunction(_Bowl(view), "objective"), sigma * view.scale)
        means, sigmas, _ = follow(kernel, view.shift + view.scale * start)
        return jnp.asarray(jnp.column_stack([means - view.shift, sigmas]) / view.scale)

    def normal(sigma: Array) -> Array:
        kernel = Normalized(strategy, ScalarFunction(_Bowl(_View()), "objective"), sigma, 0.0, 1.0)
        z, ones, log_eta = follow(kernel, start)
        return jnp.column_stack([z, ones]) * sigma * jnp.exp(jnp.cumsum(log_eta))[:, None]

    return jax.vmap(jax.vmap(raw, (None, 0)), (0, None))(views, sigmas), jax.vmap(normal)(sigmas)


def _point(row: np.ndarray) -> Document:
    return {"mean": row[:-1].tolist(), "sigma": float(row[-1])}


def _explain(strategy: str, name: str, example: Document) -> str:
    change = {
        "transform": f"with f replaced by 3 + f^{example['power']:g}",
        "translation": f"with the problem moved by {example['shift']:g}",
        "scale": f"with the problem and sigma scaled by {example['scale']:.3g}",
        "normalization": "in the normalized chain",
    }[name]
    expected, found = example["expected"], example["found"]
    apart = np.abs(np.subtract(found["mean"], expected["mean"])).max()
    return (
        f"The strategy `{strategy}` {_CAUSES[name]}. Counterexample: {change}, generation "
        f"{example['generations']} from sigma = {example['sigma']:g} ends, in the original terms, "
        f"with sigma {found['sigma']:.6g} for {expected['sigma']:.6g} and a mean {apart:.3g} away."
    )
