"""Studies of constants and algorithms: derivatives, tuned constants, and a ranking."""

from typing import NamedTuple

import numpy as np

from jbea.analysis.sensitivity.comparison import Comparison
from jbea.analysis.sensitivity.gradient import Gradient
from jbea.analysis.sensitivity.tune import Gain, Tuning
from jbea.report.layout import (
    BLUE,
    COLOURS,
    ORANGE,
    Answer,
    Figure,
    Table,
    View,
    brief,
    entries,
    floats,
    listing,
    literal,
    plus_minus,
    show,
)
from jbea.report.subjects import subject_of
from jbea.results import Document, Estimate, rounded

_SHOWN = 24  # derivatives that are printed and drawn


class _Derivative(NamedTuple):
    constant: str
    estimate: Estimate
    at: float
    step: float

    def row(self) -> tuple[str, ...]:
        stderr = self.estimate.stderr
        value, low, high = (
            rounded(x, stderr) for x in (self.estimate.value, *self.estimate.interval)
        )
        interval = f"{low} to {high}"
        return self.constant, f"{self.at:.4g}", value, f"{stderr:.2g}", interval, f"{self.step:.2g}"


class GradientView(View[Gradient]):
    def _derivatives(self) -> list[_Derivative]:
        """One for each entry of each constant."""
        found = []
        for name, estimate in (self.result.gradient or {}).items():
            values, steps = np.ravel(self.result.constants[name]), np.ravel(self.result.step[name])
            for entry, at, step in zip(entries(name, estimate).items(), values, steps, strict=True):
                found.append(_Derivative(*entry, at, step))
        return found

    def _largest(self) -> list[_Derivative]:
        """All of a few, and else those whose step has the largest effect."""
        if len(found := self._derivatives()) <= _SHOWN:
            return found
        return sorted(found, key=lambda each: -abs(each.estimate.value * each.step))[:_SHOWN]

    def title(self) -> str:
        subject = subject_of(self.settings)
        return f"Derivatives of the {subject.quantity} of {subject}"

    def answer(self) -> Answer | None:
        parts = [plus_minus(f"d/d {each.constant}", each.estimate) for each in self._largest()]
        return Answer(listing(parts)) if parts else None

    def tables(self) -> list[Table]:
        header = ("constant", "at", "derivative", "std. error", "95% interval", "step")
        level = (
            subject_of(self.settings).quantity,
            show(self.result.rate or self.result.mean or self.result.runtime),
        )
        rows, left = [each.row() for each in self._largest()], len(self._derivatives()) - _SHOWN
        more = [("not shown", f"{left:,} derivatives with a smaller effect")] if left > 0 else []
        return [Table(rows, header), Table([*more, level])]

    def draw(self, figure: Figure) -> None:
        if not (found := self._largest()):
            return
        values, highs = np.array([(d.estimate.value, d.estimate.interval[1]) for d in found]).T
        axes, rows = figure.subplots(), range(len(found))
        axes.axvline(0, color="grey", linewidth=1)
        axes.errorbar(values, rows, xerr=highs - values, fmt="o", color=BLUE, capsize=4)
        axes.set_yticks(rows, [literal(each.constant) for each in found])
        label = f"derivative of the {subject_of(self.settings).quantity}, with 95% interval"
        axes.set(xlabel=literal(label), ylabel="constant", ylim=(len(found) - 0.5, -0.5))


def _gain_row(problem: Gain) -> tuple[str, ...]:
    place = subject_of(problem.settings).problem.strip().removeprefix("on ")
    share = (
        problem.gain and problem.initial and problem.gain.value / abs(problem.initial.value or 1)
    )
    gain = "none" if share is None else f"{brief(problem.gain)} ({share:+.1%})"
    tuned = brief(problem.tuned) if problem.tuned else problem.status
    return place, "held out" if problem.held_out else "", tuned, brief(problem.initial), gain


class TuningView(View[Tuning]):
    def _constants(self) -> list[tuple[str, str]]:
        return [(name, show(value)) for name, value in (self.result.constants or {}).items()]

    def _reached(self) -> Estimate | None:
        return self.result.rate or self.result.mean or self.result.runtime

    def title(self) -> str:
        return f"Tuning of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        parts = [f"{name} = {value}" for name, value in self._constants()]
        detail = f"{subject_of(self.settings).quantity}: {brief(self._reached())}"
        return Answer(listing(parts), detail) if parts else None

    def tables(self) -> list[Table]:
        facts = [
            (f"{subject_of(self.settings).quantity}, on fresh chains", show(self._reached())),
            ("at the constants given", show(self.result.initial)),
            ("gain", show(self.result.gain)),
        ]
        constants = Table(self._constants(), ("constant", "tuned"))
        if len(problems := self.result.problems) < 2:
            return [constants, Table(facts)]
        header = "problem", "", "tuned, on fresh chains", "at the constants given", "gain"
        return [constants, Table(list(map(_gain_row, problems)), header)]

    def draw(self, figure: Figure) -> None:
        if not (history := self.result.history):
            return
        figure.set_size_inches(10, 4.5)
        left, right = figure.subplots(1, 2)
        values = floats([step["value"] for step in history])
        left.plot(values, color=BLUE, label="rough value on the way")
        if final := self._reached():
            left.axhline(final.value, color=ORANGE, linestyle="--", label="tuned, on fresh chains")
        left.set(xlabel="iteration", ylabel=literal(subject_of(self.settings).quantity))
        positive = True
        for index, name in enumerate(history[0]["constants"]):
            course = floats([step["constants"][name] for step in history])
            colour, dashes = COLOURS[index % len(COLOURS)], ("-", "--", ":")[index % 3]
            course = course.reshape(len(course), -1)
            right.plot(course, color=colour, linestyle=dashes)[0].set_label(literal(name))
            positive &= bool(course.min() > 0)
        right.set(xlabel="iteration", ylabel="constant", yscale="log" if positive else "linear")
        right.set_visible(bool(history[0]["constants"]))
        for axes in (left, right) if right.get_visible() else (left,):
            axes.legend(frameon=False)


class ComparisonView(View[Comparison]):
    def _measured(self) -> dict[str, Estimate | None]:
        return {each.name: each.rate or each.mean or each.runtime for each in self.result.entries}

    def _unit(self) -> str:
        if self.result.quantity == "runtime":
            return f"expected evaluations to {min(self.settings['targets']):g}"
        return subject_of(self.settings).unit(self.settings["per"])

    def title(self) -> str:
        return f"Comparison{subject_of(self.settings).problem}"

    def answer(self) -> Answer | None:
        best, found = next(iter(self._measured().items()))
        ties = [r.second for r in self.result.ratios if r.first == best and not r.distinct]
        headline = f"{', '.join([best, *ties])} cannot be told apart" if ties else f"{best} is best"
        if len({entry.biased for entry in self.result.entries if entry.mean}) > 1:
            headline += " of the exact samplers"
        return Answer(headline, f"{self._unit()}: {brief(found)}") if found else None

    def tables(self) -> list[Table]:
        ranked = self.result.entries
        columns = {
            "algorithm": [entry.name for entry in ranked],
            self._unit(): [show(found) for found in self._measured().values()],
        }
        if self.result.quantity == "runtime":
            columns["success"] = [show(entry.success) for entry in ranked]
        if any(entry.biased for entry in ranked):
            columns["biased"] = [show(entry.biased) for entry in ranked]
        columns["status"] = [entry.status for entry in ranked]
        ratios = [
            (f"{each.first} / {each.second}", show(each.ratio), show(each.distinct))
            for each in self.result.ratios
        ]
        return [
            Table(list(zip(*columns.values(), strict=True)), tuple(columns)),
            Table(ratios, ("pair", "ratio; the intervals hold together", "distinct")),
        ]

    def listed(self, settings: Document) -> Document:
        """With every algorithm, since the settings describe only the first."""
        algorithms = {e.name: subject_of(e.settings).algorithm for e in self.result.entries}
        replaced = ("strategy", "kernel", "names")
        return algorithms | {name: x for name, x in settings.items() if name not in replaced}

    def draw(self, figure: Figure) -> None:
        measured, axes = self._measured(), figure.subplots()
        figure.set_size_inches(7.5, 1.6 + 0.45 * len(measured))
        for row, found in enumerate(measured.values()):
            if found:
                error = [[abs(end - found.value)] for end in floats(found.interval).tolist()]
                axes.barh(row, found.value, 0.6, xerr=error, color=BLUE, capsize=4)
        labels = [name if found else f"{name} (no number)" for name, found in measured.items()]
        axes.set_yticks(range(len(labels)), map(literal, labels))
        label = literal(f"{self._unit()}, with 95% interval")
        axes.set(xlabel=label, ylabel="algorithm", ylim=(len(labels) - 0.5, -0.5))
