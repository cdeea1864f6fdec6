"""A benchmark study: its finding, its tables, and COCO's figures."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from jbea.analysis.benchmark.result import Benchmark, Cell
from jbea.analysis.benchmark.summaries import EVERY_PROBLEM, Difference, Distribution
from jbea.analysis.runtime.expected import Expected
from jbea.report.layout import COLOURS, Answer, Axes, Figure, Table, View, band, literal, show
from jbea.results import Document, PyTree

_ACROSS = 3  # panels of dimensions in a row
_FUNCTIONS_ACROSS, _DRAWN = 6, 48  # panels of problems in a row, and in all
_STYLES = ("-", "--", ":", "-.")


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class BenchmarkView(View[Benchmark]):
    def title(self) -> str:
        algorithms, problems = (self.settings[name] for name in ("algorithms", "problems"))
        dims = ", ".join(map(str, self.settings["dims"]))
        return (
            f"Benchmark of {_counted(len(algorithms), 'algorithm')} on "
            f"{_counted(len(problems), 'problem')} in dimension {dims}"
        )

    def _overall(self) -> dict[int, list[Distribution]]:
        """For each dimension that has any, the distributions over all problems."""
        found: dict[int, list[Distribution]] = {}
        for each in self.result.distributions:
            if each.group == EVERY_PROBLEM:
                found.setdefault(each.dim, []).append(each)
        return found

    def _leader(self, curves: list[Distribution]) -> str | None:
        """The algorithm that is shown to be better than every other, over all problems."""
        whole = None if len(curves[0].problems) > 1 else curves[0].problems[0]
        beaten = {
            (each.better, each.worse)
            for each in self.result.differences
            if (each.dim, each.problem, each.target) == (curves[0].dim, whole, None)
        }
        names = [each.algorithm for each in curves]
        ahead = (a for a in names if all((a, b) in beaten for b in names if b != a))
        return next(ahead, None) if len(names) > 1 else None

    def _findings(self) -> list[str]:
        led: dict[str | None, list[str]] = {}
        for dim, curves in self._overall().items():
            led.setdefault(self._leader(curves), []).append(str(dim))
        return [
            f"{name} reaches the targets soonest in dimension {', '.join(dims)}"
            if name
            else f"No algorithm is clearly ahead of all others in dimension {', '.join(dims)}"
            for name, dims in led.items()
        ]

    def answer(self) -> Answer | None:
        if not (overall := self._overall()):
            return None
        dim, curves = list(overall.items())[-1]
        curves = sorted(curves, key=lambda each: -each.share.value[-1])
        shares = ", ".join(f"{each.algorithm} {each.share.value[-1]:.1%}" for each in curves)
        reached = f"Share of the targets reached within the budget in dimension {dim}: {shares}"
        if len(self.settings["algorithms"]) == 1:
            return Answer(reached)
        return Answer("\n".join(self._findings()), f"{reached}.")

    def tables(self) -> list[Table]:
        several = len(self.settings["algorithms"]) > 1
        shares = [
            (str(dim), each.algorithm, str(len(each.problems)), _share(each))
            for dim, curves in self._overall().items()
            for each in curves
        ]
        budgets = ", ".join(map(show, self.settings["budgets"]))
        facts = [("runs", f"{self.settings['runs']:,} in each cell, of {budgets} evaluations")]
        if several:
            made = f"{self.result.comparisons:,}; all claims hold together in 95% of studies"
            facts.append(("comparisons", made))
        if any("bbob" in each for each in self.settings["problems"].values()):
            facts.append(("instances", "one drawn for each run, and not COCO's numbered ones"))
        return [
            Table([(line,) for line in self._findings()] if several else [], answers=True),
            Table(shares, ("dim", "algorithm", "problems", "targets reached (95%)")),
            Table(self._wins(), ("dim", "better", "than", "in the time to", "on")),
            Table(facts),
        ]

    def _wins(self) -> list[tuple[str, ...]]:
        order = {name: place for place, name in enumerate([None, *self.settings["problems"]])}

        def row(each: Difference) -> tuple[int, str, str, bool]:
            return each.dim, each.better, each.worse, each.target is not None

        claims = sorted(self.result.differences, key=lambda each: (row(each), order[each.problem]))
        lowest = f"{min(self.settings['targets']):g}"
        return [
            (
                *map(str, (dim, better, worse, lowest if last else "all targets")),
                ", ".join(each.problem or "the whole set" for each in group),
            )
            for (dim, better, worse, last), group in itertools.groupby(claims, row)
        ]

    def appendices(self) -> dict[str, Table]:
        lacking = [
            (cell.algorithm, cell.problem, str(cell.dim), cell.status, cell.message)
            for cell in self.result.cells
            if cell.message
        ]
        names, last = list(self.settings["algorithms"]), int(np.argmin(self.settings["targets"]))
        times: dict[tuple[int, str], list[str]] = {}
        for cell in self.result.cells:
            entry = _time(cell.targets[last]) if cell.targets else cell.status
            times.setdefault((cell.dim, cell.problem), []).append(entry)
        rows = [(str(dim), problem, *row) for (dim, problem), row in times.items()]
        lowest = self.settings["targets"][last]
        return {
            f"Expected evaluations to {lowest:g} (95%), and the share of successes": Table(
                sorted(rows, key=lambda row: int(row[0])), ("dim", "problem", *names)
            ),
            "Remarks on cells": Table(lacking, ("algorithm", "problem", "dim", "status", "")),
        }

    def listed(self, settings: Document) -> Document:
        """Each algorithm as it is in the first dimension."""
        made = {f"algorithm {name}": each[0] for name, each in settings["algorithms"].items()}
        return settings | {"algorithms": None, "problems": ", ".join(settings["problems"])} | made

    def _style(self, algorithm: str) -> Document:
        turn, place = divmod(list(self.settings["algorithms"]).index(algorithm), len(COLOURS))
        return {"color": COLOURS[place], "linestyle": _STYLES[turn % len(_STYLES)]}

    def draw(self, figure: Figure) -> None:
        """The distribution of running times over all problems, with a panel for each dimension."""
        overall = self._overall()
        for index, axes in enumerate(_panels(figure, len(overall), _ACROSS, (4, 3.6))):
            dim, curves = list(overall.items())[index]
            title = f"dimension {dim}, {_counted(len(curves[0].problems), 'problem')}"
            self._draw_distributions(axes, curves, title, legend=index == 0)

    def further_figures(self) -> dict[str, Callable[[Figure], None]]:
        return {"groups": self._draw_groups, "scaling": self._draw_scaling}

    def _draw_groups(self, figure: Figure) -> None:
        panels: dict[tuple[int, str], list[Distribution]] = {}
        for each in self.result.distributions:
            if each.group != EVERY_PROBLEM:
                panels.setdefault((each.dim, each.group), []).append(each)
        across = len({group for _, group in panels})
        for index, axes in enumerate(_panels(figure, len(panels), across, (2.7, 2.7))):
            (dim, group), curves = list(panels.items())[index]
            self._draw_distributions(axes, curves, f"{group}, n = {dim}", legend=index == 0)

    def _draw_distributions(
        self, axes: Axes, curves: list[Distribution], title: str, legend: bool
    ) -> None:
        lines = []
        for each in curves:
            x, style = np.array(each.evaluations) / each.dim, self._style(each.algorithm)
            axes.fill_between(x, *each.share.interval, color=style["color"], alpha=0.3, linewidth=0)
            lines += axes.plot(x, each.share.value, label=literal(each.algorithm), **style)
        axes.set(xscale="log", ylim=(-0.02, 1.02), xlabel="evaluations / dimension")
        axes.set_ylabel("share of targets reached")
        axes.set_title(title, fontsize="medium")
        if legend:  # with its labels given, since it would pass over one that begins with _
            labels = [literal(each.algorithm) for each in curves]
            axes.legend(lines, labels, frameon=False, loc="upper left")

    def _draw_scaling(self, figure: Figure) -> None:
        """For each problem, the lowest target that some run reached in every dimension."""
        panels: dict[str, list[Cell]] = {}
        for cell in self.result.cells:
            if cell.targets:
                panels.setdefault(cell.problem, []).append(cell)
        chosen = list(panels.items())[:_DRAWN]
        for index, axes in enumerate(_panels(figure, len(chosen), _FUNCTIONS_ACROSS, (2.5, 2.4))):
            problem, cells = chosen[index]
            target, lines = _common_target(cells), {}
            for algorithm, own in itertools.groupby(cells, lambda cell: cell.algorithm):
                by_dim = {cell.dim: cell.targets[target] for cell in own}
                _draw_times(axes, by_dim, literal(algorithm), self._style(algorithm))
                lines[literal(algorithm)] = axes.lines[-1]
            dims = self.settings["dims"]
            axes.set(xscale="log", yscale="log", xlabel="dimension", ylabel="expected evaluations")
            axes.set_xticks(dims, list(map(str, dims)))
            axes.set_xticks([], minor=True)
            title = f"{literal(problem)}, to {cells[0].targets[target].value:.2g}"
            axes.set_title(title, fontsize="medium")
            if index == 0:
                axes.legend(lines.values(), lines, frameon=False, fontsize="small")


def _panels(figure: Figure, panels: int, across: int, size: tuple[float, float]) -> list[Axes]:
    if not panels:
        return []
    across = min(across, panels)
    rows = math.ceil(panels / across)
    figure.set_size_inches(max(size[0] * across, 6), max(size[1] * rows + 0.4, 4))
    return [figure.add_subplot(rows, across, index + 1) for index in range(panels)]


def _common_target(cells: list[Cell]) -> int:
    values = [target.value for target in cells[0].targets]

    def dimensions(index: int) -> int:
        return len({cell.dim for cell in cells if cell.targets[index].evaluations})

    return max(range(len(values)), key=lambda index: (dimensions(index), -values[index]))


def _draw_times(axes: Axes, by_dim: dict[int, Expected], label: str, style: PyTree) -> None:
    """A triangle marks the lower bound where no run succeeded."""
    for dim, each in by_dim.items():
        if each.evaluations:
            axes.plot([dim, dim], each.evaluations.interval, color=style["color"], alpha=0.3)
        else:
            axes.plot(dim, each.at_least, "^", color=style["color"], fillstyle="none")
    times = [each.evaluations for each in by_dim.values()]
    band(axes, list(by_dim), times, label, marker="o", markersize=3, **style)


def _share(curve: Distribution) -> str:
    value, low, high = (100 * each[-1] for each in (curve.share.value, *curve.share.interval))
    return f"{value:.1f}% ({low:.1f} to {high:.1f})"


def _time(target: Expected) -> str:
    if not (found := target.evaluations):
        return f"over {target.at_least:,.0f}"
    low, high = found.interval
    return f"{found.value:,.0f} ({low:,.0f} to {high:,.0f}), {target.success.value:.0%}"
