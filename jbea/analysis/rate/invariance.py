"""Does a strategy only rank, and is it free of a scale and an origin of its own?"""

import numpy as np

from jbea.analysis.rate.departures import counterexample, departs, departures, threshold
from jbea.analysis.rate.paths import View, first_states, from_the_start
from jbea.analysis.rate.problem import dim_of
from jbea.core.adapters.adoption import as_strategy
from jbea.core.adapters.naming import describe, name_of
from jbea.core.adapters.strategies import ForeignStrategy
from jbea.core.draws import Key, seed_of
from jbea.core.strategy import Evolution, Strategy
from jbea.core.tracing import public
from jbea.es.normalization import degrees_of
from jbea.es.normalized_chain import Normalized
from jbea.es.rescaled_chain import Rescaled
from jbea.es.scaling.counterexamples import explain_field
from jbea.es.scaling.thresholds import may_have_a_threshold
from jbea.results import Document, Result, result

_FOLLOWED = 192  # generations for which a user's strategy is followed from its start
_VIEWS = {
    "transform": [View(power=3.0), View(power=0.25)],
    "translation": [View(shift=1.0), View(shift=-100.0)],
    "scale": [View(scale=2.0 ** (s * e)) for e in (1, 10, 30, 100, 400) for s in (-1, 1)],
}
_CAUSES = {
    "transform": "uses the objective's values and not only their ranks",
    "translation": "is not translation-invariant",
    "scale": "is not scale-invariant",
    "normalization": (
        "keeps a field in the unit of sigma, {}, or else remembers numbers that it has computed "
        "from values of f, where only the values themselves can be evaluated anew"
    ),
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
            and sigma that were `expected` and `found` after some `generations`. If the scale
            drifts out of sigma: the factor on the candidates' `spread`, and the `fields` it is in.
            For any other state than a mean and a sigma: the `field` that shows it, with one entry.
    """

    question = "invariance"

    holds: bool
    transform: bool
    translation: bool
    scale: bool
    normalization: bool
    counterexamples: dict[str, Document]

    def explain(self, name: str) -> str:
        return explain(self.settings["strategy"]["name"], name, self.counterexamples[name])


@public
def invariance(strategy: Strategy, *, key: Key, dim: int | None = None) -> Invariance:
    """Runs a strategy, with the same draws, on one problem and on its transformed copies.

    A user's strategy is followed for 192 generations. The analyses check it again on the states
    that their runs reach.

    >>> from jbea import es
    >>> invariance(es.xnes(10), key=0).holds
    True
    """
    rule = as_strategy(strategy)
    dim = dim_of(rule, dim)
    degrees = degrees_of(strategy, dim)
    examples = degrees.counterexamples if degrees else _of_mean_and_sigma(rule, dim, key)
    return Invariance(
        holds=not examples,
        transform="transform" not in examples,
        translation="translation" not in examples,
        scale="scale" not in examples,
        normalization="normalization" not in examples,
        counterexamples=examples,
        message=" ".join(explain(name_of(strategy), *example) for example in examples.items()),
        settings={"strategy": describe(strategy), "dim": dim, "seed": seed_of(key)},
    )


def counterexamples_of(kernel: Normalized, dim: int) -> dict[str, Document]:
    """Those that keep this chain from following the plain run, or from being moved.

    A strategy may compute with the values of a function that has a degree, if their unit is nothing
    to it.
    """
    if not isinstance(kernel, Rescaled):
        return _of_mean_and_sigma(kernel.rule, dim, 0)
    degrees = kernel.degrees
    examples = dict(sorted(degrees.counterexamples.items(), key=lambda pair: pair[0] != "scale"))
    if kernel.value_degree is not None and not degrees.needs_units:
        examples.pop("transform", None)
    elif not (degrees.ranks or "transform" in examples):
        examples["transform"] = {
            "field": degrees.fields.names[degrees.computed[0]],
            "computed": True,
        }
    return examples


def _of_mean_and_sigma(rule: Evolution, dim: int, key: Key) -> dict[str, Document]:
    start = np.random.default_rng(seed_of(key)).standard_normal(dim)
    cases = [("plain", View())] + [(name, v) for name, views in _VIEWS.items() for v in views]
    sigmas = np.array([0.3, 0.003])
    normal, raw = from_the_start(rule, start, sigmas, [view for _, view in cases], key)

    examples: dict[str, Document] = {}
    starts = np.array([np.append(start, sigma) for sigma in sigmas])
    trials = [*zip(cases, raw, strict=True), (("normalization", View()), normal)]
    for (name, view), found in trials[1:]:
        if name not in examples and (wrong := departs(found, raw[0], view)).any():
            examples[name] = counterexample(view, starts, wrong, raw[0], found)
    if examples.keys() <= {"translation"} and isinstance(rule, ForeignStrategy):
        first = first_states(rule, start)
        examples = departures(rule, first, _FOLLOWED, *examples) | examples
        if examples.keys() <= {"translation"} and may_have_a_threshold(rule.given()):
            examples = threshold(rule, first) | examples
    for example in examples.values() if rule.normalize else ():
        example["normalizes"] = True
    return examples


def explain(strategy: str, name: str, example: Document) -> str:
    if "field" in example:
        return explain_field(strategy, name, example)
    remedy = (
        "which its normalize method does not rescale"
        if example.get("normalizes")
        else "which needs a normalize method"
    )
    if "spread" in example:
        fields = " and ".join(f"`{field}`" for field in example["fields"]) or "its other fields"
        return (
            f"The scale of `{strategy}` drifts out of sigma into {fields}, {remedy}: the spread "
            f"of its candidates, in units of sigma, has changed by a factor of "
            f"{example['spread']:.2g}. So sigma does not follow the distance. After each "
            "generation, normalize must move that scale (such as the determinant of a covariance) "
            "back into sigma."
        )
    change = {
        "transform": f"with f replaced by 3 + f^{example['power']:g}",
        "translation": f"with the problem moved by {example['shift']:g}",
        "scale": f"with the problem and sigma scaled by {example['scale']:.3g}",
        "normalization": "in the normalized chain",
    }[name]
    origin = (
        "a state that it reaches later" if "later" in example else f"sigma = {example['sigma']:g}"
    )
    expected, found = example["expected"], example["found"]
    apart = np.abs(np.subtract(found["mean"], expected["mean"])).max()
    return (
        f"The strategy `{strategy}` {_CAUSES[name].format(remedy)}. Counterexample: {change}, "
        f"generation {example['generations']} from {origin} ends, in the original terms, with "
        f"sigma {found['sigma']:.6g} for {expected['sigma']:.6g} and a mean {apart:.3g} away."
    )
