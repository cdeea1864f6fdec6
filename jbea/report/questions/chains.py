"""What is found of the chains of one kernel: their means over a run, and their mixing time."""

from typing import NamedTuple

import numpy as np

from jbea.analysis.mixing.bound import Mixing
from jbea.engine.run import Run
from jbea.report.layout import ORANGE, Answer, Figure, Table, View, band, brief, listing, show
from jbea.report.subjects import subject_of
from jbea.results import Estimate, PyTree
from jbea.results.result import plain
from jbea.results.revival import with_estimates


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
        if mixing.wasserstein and mixing.unit is not None:
            return _Distance("Wasserstein distance", mixing.wasserstein, threshold * mixing.unit)
        return _Distance("total variation", mixing.total_variation, threshold)

    def title(self) -> str:
        return f"Mixing of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        distance, time = self._distance(), self.result.mixing_time
        detail = f"By then the {distance.name} from the target is below {distance.threshold:.3g}."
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
