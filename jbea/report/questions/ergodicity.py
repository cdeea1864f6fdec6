"""A verdict on ergodicity, and those of its parts that have a figure."""

import abc
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from jbea.analysis.ergodicity.drift_search import Drift
from jbea.analysis.ergodicity.geometric.rate import GeometricRate
from jbea.analysis.ergodicity.spectrum import Spectrum
from jbea.analysis.ergodicity.tails import Tails
from jbea.analysis.ergodicity.verdict import Ergodicity
from jbea.analysis.rate.rate import Rate
from jbea.analysis.rate.stationary import Stationary
from jbea.report.layout import (
    BLUE,
    ORANGE,
    Answer,
    Axes,
    Figure,
    R,
    Table,
    View,
    band,
    brief,
    floats,
    literal,
    show,
)
from jbea.report.questions.fields import FieldsView
from jbea.report.questions.strategies import RateView
from jbea.report.subjects import subject_of
from jbea.results import Estimate, PyTree, Result

_HELD = {True: "held", False: "FAILED", None: "-"}
_OPTIONAL = ("escaping", "overflow radius")  # rows that are left out if nothing was seen
_SIDE_BY_SIDE = 2  # panels in the figure of a verdict

Panel = Callable[[Axes], None]


class PanelView(FieldsView[R]):
    """A result whose figure is one panel, which may also stand in the figure of a verdict."""

    @abc.abstractmethod
    def panel(self) -> Panel | None:
        """What draws it, if there is something to draw."""

    def fields(self) -> dict[str, PyTree]:
        fields = super().fields().items()
        return {name: value for name, value in fields if name not in _OPTIONAL or value}

    def draw(self, figure: Figure) -> None:
        if panel := self.panel():
            panel(figure.subplots())


class GeometricRateView(PanelView[GeometricRate]):
    def _ends(self, at_least: Estimate) -> tuple[float, float]:
        at_most = self.result.at_most
        return at_least.interval[0], at_most.interval[1] if at_most else 1.0

    def bracket(self) -> str:
        """Rounded outward, to show two digits of the distance from 1. Empty if there is none."""
        if not self.result.at_least:
            return ""
        low, high = self._ends(self.result.at_least)
        if self.result.nature != "bound":
            low = self.result.at_least.value
        digits = max(2 - math.floor(math.log10(max(1 - (high if high < 1 else low), 1e-12))), 3)
        low, high = math.floor(low * 10**digits), math.ceil(high * 10**digits)
        first, second = (f"{end / 10**digits:.{digits}f}" for end in (low, high))
        if self.result.nature != "bound":
            return f"about {first}" + (f", and at most {second}" if self.result.at_most else "")
        return f"{first} to {second}" if self.result.at_most else f"at least {first}"

    def title(self) -> str:
        return f"Geometric rate of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        law = "its own biased distribution" if self.result.bias else "the target"
        detail = f"The factor by which each step shrinks the distance from {law}, in the limit."
        return Answer(f"A rate of {rate}", detail) if (rate := self.bracket()) else None

    def tables(self) -> list[Table]:
        rate, rows = self.result, [("geometric rate", self.bracket() or "none")]
        if rate.at_least:
            rough = "an estimate, with no interval", show(rate.at_least.value)
            lower = ("at least", show(rate.at_least)) if rate.nature == "bound" else rough
            rows += [lower, ("at most", show(rate.at_most))]
        limits = [(name, show(limit)) for name, limit in rate.limits.items()]
        return [Table(rows), Table(limits, ("limit from above", ""))]

    def panel(self) -> Panel | None:
        return partial(self._draw, self.result.at_least) if self.result.at_least else None

    def _draw(self, at_least: Estimate, axes: Axes) -> None:
        rows = {"the slowest function found": at_least} | self.result.limits
        axes.axvspan(*self._ends(at_least), color="grey", alpha=0.25, linewidth=0)
        for row, (name, found) in enumerate(rows.items()):
            colour = ORANGE if row else BLUE
            if math.isfinite(found.stderr):
                axes.plot(floats(found.interval), [row, row], color=colour)
            axes.plot(found.value, row, "<" if row else ">", color=colour)
            axes.text(0.02, row - 0.2, name, color="#333", transform=axes.get_yaxis_transform())
        axes.set_title(f"the bracket: {self.bracket()}", fontsize="medium")
        axes.set(xlabel="factor for one step", ylabel="limits, with 95% intervals", yticks=[])
        axes.set(ylim=(len(rows) - 0.5, -0.7), xlim=(None, 1))


class DriftView(PanelView[Drift]):
    def panel(self) -> Panel | None:
        return self._draw if any(self.result.ratios) else None

    def _draw(self, axes: Axes) -> None:
        drift = self.result
        pairs = zip(drift.radii, drift.ratios, strict=True)
        radii, ratios = zip(*((radius, ratio) for radius, ratio in pairs if ratio), strict=True)
        band(axes, radii, ratios, "worst direction, 95% interval", marker="o")
        axes.axhline(1, color=ORANGE, linestyle="--", label="no drift")
        axes.set_title(literal(f"V = {drift.lyapunov}, m = {drift.steps}"), fontsize="medium")
        axes.set(xscale="log", xlabel="radius", ylabel="E V(X_m) / V(x)")
        axes.set_ylim(0, 1.1 * min(max(1, *(ratio.value for ratio in ratios)), 5))
        axes.legend(frameon=False)


class TailsView(PanelView[Tails]):
    def panel(self) -> Panel | None:
        return self._draw if np.nan_to_num(floats(self.result.slopes)).any() else None

    def _draw(self, axes: Axes) -> None:
        slopes = floats(self.result.slopes)
        axes.plot(self.result.radii[:-1], slopes, "o-", color=BLUE)
        axes.set_title("the heaviest tail", fontsize="medium")
        scale = "log" if np.nanmin(slopes) > 0 else "linear"
        axes.set(xscale="log", yscale=scale, xlabel="radius", ylabel="slope of the log density")


class SpectrumView(PanelView[Spectrum]):
    def panel(self) -> Panel | None:
        return self._draw if any(self.result.total_variation) else None

    def _draw(self, axes: Axes) -> None:
        axes.plot(self.result.total_variation, color=BLUE)
        axes.set(yscale="log", xlabel="step", ylabel="exact total variation")


class StationaryView(PanelView[Stationary]):
    def panel(self) -> Panel | None:
        return partial(self._draw, self.result.quantiles) if self.result.quantiles else None

    def _draw(self, quantiles: dict[str, float], axes: Axes) -> None:
        axes.plot(floats(list(quantiles.values())), list(map(float, quantiles)), "o-", color=BLUE)
        axes.set(xlabel="|Z|", ylabel="share of chains below")


# In the order in which the figure of a verdict prefers them.
PANELS: dict[type[Result], type[PanelView[PyTree]]] = {
    GeometricRate: GeometricRateView,
    Drift: DriftView,
    Tails: TailsView,
    Spectrum: SpectrumView,
    Stationary: StationaryView,
}


class VerdictView(View[Ergodicity]):
    def _part(self, kind: type[R]) -> R | None:
        return next((part for part in self.parts().values() if isinstance(part, kind)), None)

    def _bracket(self) -> str:
        rate = self._part(GeometricRate)
        return GeometricRateView(rate).bracket() if rate else ""

    def parts(self) -> dict[str, Result]:
        return self.result.parts

    def title(self) -> str:
        return f"Ergodicity of {subject_of(self.settings)}"

    def answer(self) -> Answer:
        verdict, bracket = self.result.verdict.replace("_", " ").capitalize(), self._bracket()
        return Answer(f"{verdict}, at a rate of {bracket}" if bracket else verdict)

    def tables(self) -> list[Table]:
        tables = [Table([("verdict:", self.result.verdict)], answers=True)]
        if rate := self._part(GeometricRate):
            bracket = self._bracket()
            row = "geometric rate:", bracket or rate.message
            tables.append(Table([row], answers=bool(bracket)))
        conditions = [
            (
                each.name,
                _HELD[each.held],
                "" if each.figure is None else brief(each.figure),
                each.note,
            )
            for each in self.result.evidence
        ]
        return [*tables, Table(conditions, ("condition", "", "figure", ""))]

    def draw(self, figure: Figure) -> None:
        views = [view(part) for kind, view in PANELS.items() if (part := self._part(kind))]
        panels = [panel for view in views if (panel := view.panel())][:_SIDE_BY_SIDE]
        if not panels and (rate := self._part(Rate)):
            RateView(rate).draw(figure)
        for index, panel in enumerate(panels, 1):
            figure.set_size_inches(2.5 + 4 * len(panels), 4.5)
            panel(figure.add_subplot(1, len(panels), index))
