"""How fast a kernel's state grows, and how long it takes to reach a set."""

import math

import numpy as np

from jbea.analysis.exponents.lyapunov import LyapunovExponent
from jbea.analysis.hitting.hitting_time import HittingTime
from jbea.report.layout import (
    BLUE,
    COLOURS,
    ORANGE,
    Answer,
    Figure,
    Table,
    View,
    brief,
    floats,
    show,
)
from jbea.report.subjects import subject_of
from jbea.results import Estimate, PyTree, Status

_WIDE = 100  # the ratio of the last hit to the first, from which time is drawn on a log scale


class ExponentView(View[LyapunovExponent]):
    def title(self) -> str:
        return f"Lyapunov exponent of {subject_of(self.settings)}"

    def answer(self) -> Answer | None:
        if not (exponent := self.result.exponent):
            return None
        low, high = exponent.interval
        fate = "shrink" if high < 0 else "grow" if low > 0 else "cannot be told to shrink or grow"
        return Answer(f"{brief(exponent)} per step", f"Almost all paths {fate}.")

    def tables(self) -> list[Table]:
        found = self.result
        vanishes = found.status == Status.VANISHES
        rows = [("exponent, per step", "minus infinity" if vanishes else show(found.exponent))]
        rows += [(f"of the moment of order {p:g}", show(each)) for p, each in found.moments.items()]
        if self.settings["tail"] and (found.exponent or vanishes):
            rows.append(
                ("tail index", show(found.tail_index) if found.tail_resolved else "not found")
            )
        return [Table(rows)]

    def evidence(self) -> dict[str, PyTree]:
        return {"burn-in": self.result.burn_in}

    def draw(self, figure: Figure) -> None:
        """The exponents of the moments against their order. The Lyapunov exponent is the slope."""
        exponent, index = self.result.exponent, self.result.tail_index
        moments = {order: each for order, each in self.result.moments.items() if each}
        if not (exponent or moments or index):
            return
        axes = figure.subplots()
        axes.axhline(0, color="grey", linewidth=1)
        orders = [0, *moments, *([index.value] if index else [])]
        if exponent:
            ends = np.array([min(orders), max(*orders, 1)])
            axes.fill_between(ends, *np.outer(exponent.interval, ends), color=ORANGE, alpha=0.3)
            label = "typical paths: the order times the Lyapunov exponent"
            axes.plot(ends, exponent.value * ends, "--", color=ORANGE, label=label)
        if moments:
            values, errors = np.array([(m.value, _reach(m)) for m in moments.values()]).T
            label = "moments, with 95% interval"
            axes.errorbar(
                list(moments), values, errors, fmt="o", color=BLUE, capsize=4, label=label
            )
        if index:
            style: PyTree = {"fmt": "D", "color": COLOURS[2], "capsize": 4, "label": "tail index"}
            axes.errorbar(index.value, 0, xerr=_reach(index), **style)
        axes.set(xlabel="order p", ylabel="growth of ln E|x|^p, per step")
        axes.legend(frameon=False)


def _reach(estimate: Estimate) -> float:
    return float(estimate.interval[1] - estimate.value)


class HittingView(View[HittingTime]):
    def title(self) -> str:
        return (
            f"Hitting time of {subject_of(self.settings)}, until {self.settings['until']['name']}"
        )

    def answer(self) -> Answer | None:
        detail = f"The mean of {self.settings['chains']:,} runs, all of which hit."
        return Answer(f"{brief(steps)} steps", detail) if (steps := self.result.steps) else None

    def tables(self) -> list[Table]:
        found, rows = self.result, [("mean steps", show(self.result.steps))]
        if not found.steps and found.at_least is not None:
            rows.append(("at least", f"{math.floor(10 * found.at_least) / 10:,}"))
        if success := found.success:
            share, low, high = (100 * x for x in (success.value, *success.interval))
            rows.append(("success", f"{share:.5g}% (95%: {low:.5g} to {high:.5g})"))
        for level, each in found.quantiles.items():
            steps = each and "{:,.0f} (95%: {:,.0f} to {:,.0f})".format(each.value, *each.interval)
            rows.append((f"{float(level):.0%} had hit by", steps or "none"))
        runs = f"{self.settings['chains']:,}, of at most {self.settings['max_steps']:,} steps"
        return [Table([*rows, ("runs", runs)])]

    def draw(self, figure: Figure) -> None:
        """The distribution, and its tail, which is a straight line if it is exponential."""
        found = self.result
        if not found.distribution:
            return
        steps, shares = (floats(found.distribution[name]) for name in ("steps", "share"))
        left, right = figure.subplots(1, 2)
        scale = "symlog" if steps[-1] > _WIDE * max(steps[0], 10) else "linear"
        left.step(np.r_[steps[0], steps], np.r_[0, shares], where="post", color=BLUE)
        left.set(xlabel="steps", ylabel="share of runs that have hit", ylim=(-0.02, 1.02))
        going = shares < 1
        right.plot(steps[going], 1 - shares[going], ".", color=BLUE)
        right.set(xlabel="steps", ylabel="share of runs still going")
        right.set_yscale("log" if going.any() else "linear")
        if found.steps:
            left.axvline(found.steps.value, color=ORANGE, linestyle="--", label="mean")
        elif shares[-1] < 1:
            left.plot(steps[-1], shares[-1], "x", color=ORANGE, markersize=10, label="cut off")
        if found.steps or shares[-1] < 1:
            left.legend(frameon=False)
        for axes in (left, right):
            axes.set_xscale(scale)
