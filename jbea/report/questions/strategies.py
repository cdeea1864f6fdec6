"""What is found of one strategy on one function: a rate, a running time, or a minimum."""

from collections import Counter

import numpy as np

from jbea.analysis.rate.rate import Rate
from jbea.analysis.runtime.expected import Target
from jbea.analysis.runtime.runtime import Runtime
from jbea.inference.minimizing.minimize import Minimum
from jbea.report.layout import (
    BLUE,
    ORANGE,
    Answer,
    Axes,
    Figure,
    Table,
    View,
    band,
    brief,
    floats,
    show,
)
from jbea.report.subjects import subject_of
from jbea.results import Document, Json, PyTree, rounded
from jbea.results.result import plain

_COORDINATES = 20  # of a minimum, that are printed


class RateView(View[Rate]):
    def title(self) -> str:
        return f"Convergence rate of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        rate, detail = self.result.rate, "The distance to the optimum goes as exp(-rate t)."
        return Answer(f"{brief(rate)} per generation", detail) if rate else None

    def tables(self) -> list[Table]:
        settings, rate, evaluations = self.settings, self.result.rate, self.result.evaluations
        rows = [("rate", f"{show(rate)} per generation" if rate else "none")]
        if rate:
            size = f"{settings['chains']:,} chains x {settings['steps']:,} generations"
            rows += [
                (
                    "per evaluation",
                    f"{show(rate.value / evaluations)} ({evaluations} a generation)",
                ),
                ("estimated from", f"{size} after a burn-in of {self.result.burn_in:,}"),
            ]
        if (stalled := self.result.stalled) and stalled.value:
            rows.append(("share that stalled", show(stalled)))
        rows.append(("strategy", show(subject_of(settings).algorithm)))
        if "dtype" in settings:  # which is chosen only if chains are run
            rows.append(("run", f"seed {settings['seed']}, {settings['dtype']}"))
        return [Table(rows)]

    def evidence(self) -> dict[str, PyTree]:
        return {
            "burn in": self.result.burn_in,
            "linear growth": self.result.linear_growth,
            "health": self.result.health,
            "counterexample": self.result.counterexample,
            "evaluations": self.result.evaluations,
        }

    def main_panel(self) -> int:
        return 1 if self.result.rate else 0

    def draw(self, figure: Figure) -> None:
        course, rate, burn_in = self.result.course, self.result.rate, self.result.burn_in or 0
        if not course:
            return
        last = course["generation"][-1]
        if not rate:
            whole = figure.subplots()
            _draw_course(course, last, whole)
            whole.set_title(f"no rate: {self.result.status}", fontsize="medium")
            whole.legend(frameon=False)
            return

        # The slope soon dwarfs the band, so the early generations have a panel of their own.
        figure.set_size_inches(10, 4.5)
        early, whole = figure.subplots(1, 2)
        _draw_course(course, max(min(burn_in, 8 / max(abs(rate.value), 1e-12)), 16), early)
        early.set_title("the first generations", fontsize="medium")
        _draw_course(course, last, whole)
        ends = np.array([burn_in, last])
        _, height, _ = floats(course["log_distance"][course["generation"].index(burn_in)])
        label = f"slope {rounded(-rate.value, rate.stderr)} ± {rate.stderr:.2g}"
        whole.plot(ends, height - rate.value * (ends - burn_in), "k--", label=label)
        whole.axvline(burn_in, color="grey", linestyle=":", label="end of burn-in")
        whole.set_title("the whole run", fontsize="medium")
        whole.legend(frameon=False)


def _draw_course(course: Document, end: float, axes: Axes) -> None:
    generations = np.array(course["generation"])
    shown = generations <= end
    for name, label, colour in (
        ("log_distance", "ln |X|", BLUE),
        ("log_sigma", "ln sigma", ORANGE),
    ):
        low, median, high = floats(course[name])[shown].T
        axes.fill_between(generations[shown], low, high, color=colour, alpha=0.3, linewidth=0)
        axes.plot(generations[shown], median, color=colour, label=f"{label}: median, 5 to 95%")
    axes.set(xlabel="generation", ylabel="ln |X - optimum| and ln sigma")


class RuntimeView(View[Runtime]):
    def title(self) -> str:
        return f"Running time of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        reached = [target for target in self.result.targets if target.evaluations]
        if not reached:
            return None
        last = min(reached, key=lambda target: target.value)
        headline = f"{brief(last.evaluations)} evaluations to {last.value:g}"
        return Answer(headline, f"expected, with restarts; {_success(last)} of the runs got there")

    def tables(self) -> list[Table]:
        settings, targets = self.settings, self.result.targets
        shares = (f"{float(share):.0%} by" for share in targets[0].quantiles)
        header = "target", "success (95%)", "expected evaluations (95%)", *shares
        runs = f"{show(settings['chains'])}, of at most {show(settings['budget'])} evaluations"
        facts = [("runs", runs)]
        if kind := settings.get("restarts"):
            facts.append(("restarts", f"{kind}, {self.result.restarts:.3g} in a run on average"))
        return [Table(list(map(_row, targets)), header), Table(facts)]

    def draw(self, figure: Figure) -> None:
        """COCO's figure: the share of targets reached, against evaluations per dimension."""
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        x, shares = (floats(self.result.ecdf[name]) for name in ("evaluations", "share"))
        within, x = x <= self.settings["budget"], x / self.settings["dim"]
        left.plot(x, shares, "--", color=ORANGE, label="with restarts")
        left.plot(x[within], shares[within], color=BLUE, label="within the budget")
        left.plot(x[within][-1], shares[within][-1], "x", color=BLUE, markersize=10)
        left.set(xscale="log", ylim=(-0.02, 1.02), xlabel="evaluations / dimension")
        left.set_ylabel("share of (run, target) pairs reached")
        left.legend(frameon=False)

        targets = sorted(self.result.targets, key=lambda target: -target.value)
        values, expected = [t.value for t in targets], [t.evaluations for t in targets]
        band(right, values, expected, "", marker="o", markersize=3)
        if any(expected):
            right.set(xscale="log" if min(values) > 0 else "linear", yscale="log")
        right.set(xlabel="target", ylabel="expected evaluations, with 95% interval")
        right.invert_xaxis()


def _success(target: Target) -> str:
    return f"{100 * target.success.value:.4g}%"


def _row(target: Target) -> tuple[str, ...]:
    low, high = (100 * end for end in target.success.interval)
    success = f"{_success(target)} ({low:.3g} to {high:.3g})"
    expected = f"over {target.at_least:.2g}"
    if found := target.evaluations:
        expected = "{:,.0f} ({:,.0f} to {:,.0f})".format(found.value, *found.interval)
    quantiles = (f"{each.value:,.0f}" if each else "none" for each in target.quantiles.values())
    return f"{target.value:g}", success, expected, *quantiles


class MinimumView(View[Minimum]):
    def title(self) -> str:
        return f"Minimization by {subject_of(self.settings)}"

    def answer(self) -> Answer:
        mean = self.result.mean
        value = f"mean f = {brief(mean)}" if mean else f"f = {_precise(self.result.value)}"
        return Answer(value, f"at {_precise(self.result.position)}")

    def tables(self) -> list[Table]:
        stops = Counter(run["stop"] for run in self.result.runs)
        runs = ", ".join(f"{count} ended by {stop}" for stop, count in stops.items())
        mean = self.result.mean
        rows = [
            ("mean", show(mean)) if mean else ("value", _precise(self.result.value)),
            ("position", _precise(self.result.position)),
            ("stop", self.result.stop),
            ("evaluations", show(self.result.evaluations)),
            ("runs", runs or "none"),
        ]
        return [Table(rows)]

    def evidence(self) -> dict[str, PyTree]:
        return {"evaluations": self.result.evaluations}

    def draw(self, figure: Figure) -> None:
        x, y = (floats(self.result.history[name]) for name in ("evaluations", "value"))
        if len(y) > 1 and np.isfinite(y[-1]):
            axes = figure.subplots()
            axes.step(x, np.append(y[:-1], y[-2]) - y[-1], where="post", color=BLUE)
            axes.set(xlabel="evaluations", ylabel="best value so far, above the last", yscale="log")


def _precise(numbers: PyTree) -> str:
    """With more digits than `show` gives."""
    value: Json = plain(numbers)
    if isinstance(value, list):
        more = ", ..." if len(value) > _COORDINATES else ""
        return f"[{', '.join(map(_precise, value[:_COORDINATES]))}{more}]"
    if isinstance(value, dict):
        return ", ".join(f"{name}={_precise(entry)}" for name, entry in value.items())
    return "not finite" if value is None else f"{value:.10g}"
