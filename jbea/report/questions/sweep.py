"""A sweep: a table of its points, and a map or a family of lines."""

import dataclasses
import itertools
import math

import numpy as np

from jbea.analysis.density.bias import Bias
from jbea.analysis.sensitivity.sweep import Point, Sweep
from jbea.report.layout import (
    COLOURS,
    Answer,
    Figure,
    Table,
    View,
    band,
    brief,
    entries,
    floats,
    literal,
    show,
)
from jbea.report.subjects import subject_of
from jbea.results import Estimate, PyTree, Status

_HATCHES = "///", "...", "xxx", "\\\\\\", "---", "ooo"
_BY_SIZE: PyTree = {"cmap": "viridis"}
_LABELLED = 8  # lines that a legend names


class SweepView(View[Sweep]):
    def __init__(self, result: Sweep) -> None:
        super().__init__(result)
        self._over, self._subject = self.settings["over"], subject_of(self.settings)
        self._unit = self._subject.unit(self.settings["per"])

    def _measured(self, point: Point) -> Estimate | None:
        """The rate or the mean, in the unit that was asked for."""
        found = point.rate or point.mean or point.runtime
        if not found or self.settings["per"] == "generation":
            return found
        parts = (found.value, found.stderr, *found.interval)
        value, stderr, low, high = (part / point.evaluations for part in parts)
        return Estimate(value, stderr, (low, high))

    def title(self) -> str:
        if "dim" in self._over:
            return f"Sweep of {dataclasses.replace(self._subject, dim=None)}"
        return f"Sweep of {self._subject}"

    def answer(self) -> Answer | None:
        measured = [(found, p) for p in self.result.points if (found := self._measured(p))]
        if not measured:
            return None
        least = self._subject.less_is_better
        found, point = (min if least else max)(measured, key=lambda pair: pair[0].value)
        headline = f"{'Least' if least else 'Greatest'} at {_place(point)}"
        return Answer(headline, f"{self._unit}: {brief(found)}")

    def tables(self) -> list[Table]:
        rows = [
            (*map(show, point.constants.values()), show(self._measured(point)), point.status)
            for point in self.result.points
        ]
        header = *self._over, self._unit, "status"
        if any(biases := [point.bias for point in self.result.points]):
            header = *header, "largest bias of a mean, in sd", "of a variance"
            rows = [(*row, *_largest(bias)) for row, bias in zip(rows, biases, strict=True)]
        return [Table(rows, header)]

    def draw(self, figure: Figure) -> None:
        axes = self._over.values()
        varying_numbers = all(np.ndim(values) == 1 and len(set(values)) > 1 for values in axes)
        if len(axes) == 2 and varying_numbers and "dim" not in self._over:
            self._draw_map(figure)
        else:
            self._draw_lines(figure)

    def _draw_map(self, figure: Figure) -> None:
        """A cell for each point. One that has no number is hatched by its status."""
        from matplotlib.patches import Rectangle

        axes = figure.subplots()
        ticks = {name: np.unique(floats(values)) for name, values in self._over.items()}
        (across, x), (up, y) = ticks.items()
        xs, ys, heights = _edges(x), _edges(y), np.full((len(y), len(x)), np.nan)
        hatches: dict[Status, str] = {}
        for point in self.result.points:
            i, j = (int(np.abs(ticks[name] - point.constants[name]).argmin()) for name in ticks)
            if found := self._measured(point):
                heights[j, i] = found.value
                continue
            label = "" if point.status in hatches else f"no number: {point.status}"
            hatch = hatches.setdefault(point.status, _HATCHES[len(hatches) % len(_HATCHES)])
            cell = Rectangle((xs[i], ys[j]), xs[i + 1] - xs[i], ys[j + 1] - ys[j], label=label)
            cell.set(hatch=hatch, facecolor="0.92", edgecolor="0.4", linewidth=0)
            axes.add_patch(cell)
        signed = self._subject.stable_below_0 and np.isfinite(heights).any()
        mesh = axes.pcolormesh(xs, ys, heights, **_by_sign(heights) if signed else _BY_SIZE)
        if crosses := signed and np.nanmin(heights) < 0 < np.nanmax(heights):
            axes.contour(x, y, heights, [0], colors="black", linewidths=1.5)
            axes.plot([], [], color="black", label="the exponent changes sign")
        if np.isfinite(heights).any():
            figure.colorbar(mesh, label=literal(self._unit))
        axes.set(xlabel=literal(across), ylabel=literal(up), xscale=_scale(x), yscale=_scale(y))
        axes.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
        axes.grid(False)
        if hatches or crosses:
            figure.legend(frameon=False, loc="outside lower center", ncols=3)

    def _draw_lines(self, figure: Figure) -> None:
        """The name with the most values runs along the axis, and the others make the lines."""
        from matplotlib import colormaps

        axes, along = figure.subplots(), max(self._over, key=lambda name: len(self._over[name]))
        lines: dict[str, list[Point]] = {}
        for point in self.result.points:
            lines.setdefault(_place(point, along) or "mean and 95% interval", []).append(point)
        many, stride = len(lines) > len(COLOURS), math.ceil(len(lines) / _LABELLED)
        colours = colormaps["viridis"](np.linspace(0, 0.9, len(lines))) if many else COLOURS
        styles = zip(lines.items(), colours, itertools.cycle("osD^v"), strict=False)
        for index, ((label, points), colour, marker) in enumerate(styles):
            x = floats([point.constants[along] for point in points])
            x = x if x.ndim == 1 else np.arange(len(x))
            order = np.argsort(x)
            found = [self._measured(points[i]) for i in order]
            label = literal(label) if index % stride == 0 else ""
            band(axes, x[order], found, label, colour, marker=marker, markersize=3)
            failed = x[[point.status != Status.OK for point in points]]
            foot = np.full(len(failed), 0.02)  # of the height of the axes
            axes.plot(failed, foot, "x", color=colour, transform=axes.get_xaxis_transform())
        if any(point.status != Status.OK for point in self.result.points):
            axes.plot([], [], "kx", label="no number here")
        if self._subject.stable_below_0:
            axes.axhline(0, color="grey", linewidth=1)
        axes.set(xlabel=literal(along), ylabel=literal(self._unit), xscale=_scale(x))
        axes.legend(frameon=False)


def _by_sign(heights: np.ndarray) -> PyTree:
    """Blue below 0 and red above it."""
    from matplotlib.colors import CenteredNorm

    return {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=np.nanmax(np.abs(heights)) or 1)}


def _largest(bias: Bias | None) -> list[str]:
    if not bias:
        return ["", ""]
    kinds = (entries("", each).values() for each in (bias.mean, bias.variance))
    return [brief(max(each, key=lambda entry: abs(entry.value))) for each in kinds]


def _place(point: Point, omitted: str = "") -> str:
    constants = point.constants.items()
    return ", ".join(f"{name} = {show(value)}" for name, value in constants if name != omitted)


def _scale(x: np.ndarray) -> str:
    spread = x.min() > 0 and x.max() > 30 * x.min() and np.median(x) < x.max() / 4
    return "log" if spread else "linear"


def _edges(x: np.ndarray) -> np.ndarray:
    """Of cells about these values."""
    if _scale(x) == "log":
        return np.asarray(np.exp(_edges(np.log(x / x.max()))) * x.max())
    padded = np.pad(x, 1, "reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)
