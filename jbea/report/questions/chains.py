"""What is found of the chains of one kernel: their means, their mixing time, and their bias."""

from typing import NamedTuple

import numpy as np

from jbea.analysis.density.check import TargetCheck
from jbea.analysis.mixing.bound import Mixing
from jbea.engine.run import Run
from jbea.report.layout import (
    BLUE,
    ORANGE,
    Answer,
    Figure,
    Table,
    View,
    band,
    brief,
    entries,
    listing,
    literal,
    show,
)
from jbea.report.subjects import subject_of
from jbea.results import Estimate, PyTree
from jbea.results.result import plain
from jbea.results.revival import with_estimates

_ROWS = 24  # coordinates that a table lists


class RunView(View[Run]):
    """A run keeps no course of its chains, so there is nothing to draw."""

    def _means(self) -> dict[str, PyTree]:
        mean = with_estimates(plain(self.result.mean))  # in which whatever has names is a dict
        return mean if isinstance(mean, dict) else {"observed": mean}

    def title(self) -> str:
        name = subject_of(self.settings).algorithm["name"]
        return f"{self.settings['chains']:,} chains of {name}, {self.settings['steps']:,} steps"

    def answer(self) -> Answer:
        parts = [f"mean {name} = {brief(value)}" for name, value in self._means().items()]
        detail = "Over the steps taken, whether or not the chains had settled."
        return Answer(listing(parts), detail)

    def tables(self) -> list[Table]:
        rows = [(f"mean {name}", show(value)) for name, value in self._means().items()]
        return [Table([*rows, ("health", show(self.result.health).strip("()"))])]

    def evidence(self) -> dict[str, PyTree]:
        return {"health": self.result.health}


class _Distance(NamedTuple):
    name: str
    bounds: list[Estimate]  # one for each step
    threshold: float  # in the units of the bounds


class MixingView(View[Mixing]):
    def _distance(self) -> _Distance:
        mixing, threshold = self.result, self.settings["threshold"]
        if mixing.wasserstein and not mixing.total_variation:
            unit = mixing.unit or 1
            return _Distance("Wasserstein distance", mixing.wasserstein, threshold * unit)
        return _Distance("total variation", mixing.total_variation, threshold)

    def title(self) -> str:
        return f"Mixing of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        distance, time = self._distance(), self.result.mixing_time
        law = "its own biased distribution" if self.result.bias else "the target"
        detail = f"By then the {distance.name} from {law} is below {distance.threshold:.3g}."
        return None if time is None else Answer(f"Mixed within {time:,} steps", detail)

    def tables(self) -> list[Table]:
        (name, bounds, threshold), time = self._distance(), self.result.mixing_time
        if time is None:
            return [Table([("mixing time", "none")])]
        pairs = f"{self.settings['chains']:,} coupled pairs at lag {self.result.lag:,}"
        facts = [
            ("mixing time", f"{time:,} steps, to a {name} below {threshold:.3g}"),
            ("estimated from", pairs),
        ]
        steps = np.unique(np.linspace(0, time, 9).astype(int)).tolist()
        rows = [(f"{step:,}", show(bounds[step])) for step in steps]
        return [Table(facts), Table(rows, ("step", f"bound on {name}"))]

    def evidence(self) -> dict[str, PyTree]:
        return {"unmet": self.result.unmet}

    def draw(self, figure: Figure) -> None:
        (name, bounds, threshold), time = self._distance(), self.result.mixing_time
        if bounds := [bound for bound in bounds if bound.value > threshold / 1000]:
            axes = figure.subplots()
            band(axes, range(len(bounds)), bounds, "upper bound, 95% interval")
            label = "threshold" if time is None else f"threshold, reached at step {time:,}"
            axes.axhline(threshold, color=ORANGE, linestyle="--", label=label)
            axes.set(yscale="log", xlabel="step", ylabel=name)
            axes.legend(frameon=False)


class TargetCheckView(View[TargetCheck]):
    def _biases(self) -> dict[str, dict[str, Estimate]]:
        """By kind, and then by coordinate."""
        if not (bias := self.result.bias):
            return {}
        kinds = {"mean, in standard deviations": bias.mean, "variance, as a share": bias.variance}
        return {
            f"bias of the {kind}": dict(
                zip(bias.coordinates, entries("", each).values(), strict=True)
            )
            for kind, each in kinds.items()
        }

    def title(self) -> str:
        return f"Target of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        headline = f"It {'keeps' if self.result.holds else 'does not keep'} its density"
        return None if self.result.holds is None else Answer(headline)

    def tables(self) -> list[Table]:
        biases = self._biases()
        names = next(iter(biases.values()), {})
        rows = [(name, *(brief(each[name]) for each in biases.values())) for name in names]
        holds = Table([("keeps its density", show(self.result.holds))], answers=True)
        return [holds, Table(rows[:_ROWS], ("coordinate", *biases))]

    def draw(self, figure: Figure) -> None:
        for panel, (label, biases) in enumerate(self._biases().items(), 1):
            axes, rows = figure.add_subplot(1, 2, panel), range(len(biases))
            values, highs = np.array([(b.value, b.interval[1]) for b in biases.values()]).T
            axes.axvline(0, color="grey", linewidth=1)
            axes.errorbar(values, rows, xerr=highs - values, fmt="o", color=BLUE, capsize=4)
            if len(biases) <= _ROWS:
                axes.set_yticks(rows, map(literal, biases))
            axes.set(xlabel=label, ylabel="coordinate", ylim=(len(biases) - 0.5, -0.5))
