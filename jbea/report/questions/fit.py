"""A fit: its parameters, its curve through the rows, and the course of its populations."""

import itertools
import math
from dataclasses import dataclass

import jax
import numpy as np

from jbea.inference.fitting.result import Fit
from jbea.report.layout import (
    BLUE,
    ORANGE,
    Answer,
    Axes,
    Figure,
    Table,
    View,
    by_entry,
    entries,
    floats,
    listing,
    literal,
    plus_minus,
    show,
)
from jbea.report.subjects import model_of
from jbea.results import Document, Estimate, PyTree, rounded
from jbea.results.result import plain
from jbea.results.revival import revived

_CORRELATIONS = 6  # that are printed
_PANELS, _COLUMNS = 9, 3  # parameters whose course is drawn


@dataclass(frozen=True, kw_only=True)
class Curve:
    """The field `curve` of a fit or a posterior.

    Attributes:
        x, grid, line: With one predictor: its values in the rows, and the curve between them.
            With more, the responses are drawn against the `fitted` values.
        confidence, prediction: The two ends of a band, along `grid`.
    """

    y: np.ndarray
    fitted: np.ndarray | None = None
    errors: np.ndarray | None = None
    predictor: str = "fitted value"
    x: np.ndarray | None = None
    grid: np.ndarray | None = None
    line: np.ndarray | None = None
    confidence: np.ndarray | None = None
    prediction: np.ndarray | None = None

    @staticmethod
    def of(field: Document) -> "Curve":
        return revived(Curve, plain(field))

    @property
    def abscissa(self) -> np.ndarray:
        return floats(self.fitted if self.x is None else self.x)

    def draw(self, formula: str, axes: Axes) -> None:
        x = self.abscissa
        axes.errorbar(
            x, self.y, self.errors, fmt="o", color=BLUE, markersize=3, elinewidth=0.7, label="data"
        )
        grid, line = floats((x, x) if self.grid is None else (self.grid, self.line))
        axes.plot(grid, line, color=ORANGE, label="fit")
        for ends, label, alpha in (
            (self.prediction, "95% for a new row", 0.15),
            (self.confidence, "95% for the curve", 0.4),
        ):
            if ends is not None:
                axes.fill_between(grid, *ends, color=ORANGE, alpha=alpha, linewidth=0, label=label)
        response = formula.partition("=")[0].replace("`", "") if "=" in formula else "y"
        axes.set(xlabel=literal(self.predictor), ylabel=literal(response))
        axes.legend(frameon=False, fontsize="small")

    def draw_residuals(self, axes: Axes) -> None:
        residuals, label = self.y - floats(self.fitted), "residual"
        if self.errors is not None:
            with np.errstate(all="ignore"):
                residuals, label = residuals / self.errors, "residual / error"
        axes.axhline(0, color=ORANGE)
        axes.plot(self.abscissa, residuals, "o", color=BLUE, markersize=3)
        axes.set(xlabel=literal(self.predictor), ylabel=label)


class FitView(View[Fit]):
    def __init__(self, result: Fit) -> None:
        super().__init__(result)
        self._model = model_of(self.settings)

    def _estimates(self) -> dict[str, Estimate]:
        """Of each entry of the parameters that has a standard error."""
        found: dict[str, Estimate] = {}
        for name, estimate in self.result.parameters.items():
            found |= entries(name, estimate) if estimate else {}
        return {name: each for name, each in found.items() if math.isfinite(each.stderr)}

    def _profile(self) -> dict[str, list[float]]:
        """The intervals are costly, so they are read only if they were asked for."""
        intervals = self.result.profile if self.settings["profile"] else None
        found: dict[str, list[float]] = {}
        for name, ends in (intervals or {}).items():
            found |= by_entry(name, ends)
        return found

    def title(self) -> str:
        kind = "Maximum likelihood" if self.settings["method"] == "ml" else "MAP"
        return f"{kind} fit of {self._model.name}"

    def answer(self) -> Answer | None:
        parts = [plus_minus(name, estimate) for name, estimate in self._estimates().items()]
        return Answer(listing(parts), "Estimates with their standard errors.") if parts else None

    def tables(self) -> list[Table]:
        return [self._parameters(), self._facts(), self._correlations(), self._modes()]

    def _parameters(self) -> Table:
        estimates, profile = self._estimates(), self._profile()
        header = ["parameter", "estimate", "std. error", "95% interval"]
        rows = []
        for name, best in zip(self.result.names, _flat(self.result.position), strict=True):
            row, stderr = [name, "none", "", f"(best point found: {best:.6g})"], 0.0
            if found := estimates.get(name):
                stderr = found.stderr
                row = [
                    name,
                    f"{found.value:.8g}",
                    f"{stderr:.3g}",
                    _between(*found.interval, stderr),
                ]
            if profile:
                low, high = profile.get(name, (math.nan, math.nan))
                row.append(_between(low, high, stderr))
            rows.append(row)
        for name, value in self._model.fixed.items():
            row = [name, show(value), "", "(fixed)"]
            rows.append([*row, ""] if profile else row)
        if profile:
            header.append("95% profile")
        return Table(list(map(tuple, rows)), tuple(header))

    def _facts(self) -> Table:
        fit, facts = self.result, [("rows", show(self._model.rows))]
        if self._model.family:
            facts.append(("family", show(self._model.family)))
        facts += self._misfits()
        scores = {"log likelihood": fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}
        facts += [(label, f"{score:.8g}") for label, score in scores.items() if _is_number(score)]
        if fit.route == "descents":
            search = "descents from many starts"
        else:
            search = "population BEA, " + ("then a local polish" if fit.polished else "no polish")
        errors = "by data cloning" if fit.cloned else "from the curvature"
        return Table([*facts, ("method", f"{search}; standard errors {errors}")])

    def _misfits(self) -> list[tuple[str, str]]:
        fit, model, rows = self.result, self._model, []

        def with_freedom(misfit: float | None) -> str:
            return f"{misfit:.8g} on {fit.degrees_of_freedom:,} degrees of freedom"

        if _is_number(fit.chi_square):
            label = "Pearson's chi-square" if _is_number(fit.deviance) else "chi-square"
            chance = f", p = {fit.p_value:.3g}" if _is_number(fit.p_value) else ""
            rows.append((label, with_freedom(fit.chi_square) + chance))
        if _is_number(fit.deviance):
            rows.append(("deviance", with_freedom(fit.deviance)))
        # With errors of a known size, this would repeat the chi-square.
        if _is_number(fit.residual_sum_of_squares) and not model.absolute:
            kind = "weighted residual" if model.weighted else "residual"
            rows.append((f"{kind} sum of squares", with_freedom(fit.residual_sum_of_squares)))
        return rows

    def _correlations(self) -> Table:
        if self.result.correlation is None:
            return Table([])
        matrix, names = floats(self.result.correlation), self.result.names
        pairs = sorted(
            itertools.combinations(range(len(names)), 2), key=lambda ij: -abs(matrix[ij])
        )
        rows = [
            (f"{names[i]}, {names[j]}", f"{matrix[i, j]:+.4f}") for i, j in pairs[:_CORRELATIONS]
        ]
        label = "strongest correlations" if len(pairs) > len(rows) else "correlations"
        return Table(rows, (label, ""))

    def _modes(self) -> Table:
        rows = []
        for number, mode in enumerate(self.result.modes, 1):
            position = (f"{x:.6g}" for x in _flat(mode["position"]))
            rows.append((str(number), f"{mode['shortfall']:.2f}", *position))
        return Table(rows if len(rows) > 1 else [], ("mode", "shortfall", *self.result.names))

    def evidence(self) -> dict[str, PyTree]:
        return {"evaluations": self.result.evaluations}

    def draw(self, figure: Figure) -> None:
        """The curve and its residuals, above the history if populations ran."""
        curve, history = self.result.curve, self.result.history
        lines = math.ceil(min(len(self.result.names), _PANELS) / _COLUMNS) if history else 0
        figure.set_size_inches(10, 2.3 * lines + (3.8 if curve else 0.8))
        upper = lower = figure
        if curve and history:
            heights = [3.5, 2.3 * lines]
            upper, lower = np.ravel(figure.subfigures(2, 1, False, height_ratios=heights))
        if curve:
            drawn, (left, right) = Curve.of(curve), upper.subplots(1, 2)
            drawn.draw(self._model.name, left)
            drawn.draw_residuals(right)
        if history:
            self._draw_history(history, lower, lines)

    def _draw_history(self, history: Document, figure: Figure, lines: int) -> None:
        names, best = self.result.names[:_PANELS], _flat(self.result.position)
        size = floats(history["size"])
        shown = size >= min(size[-1] * 1e-6, size[max(len(size) - 4, 0)])
        size, quantiles = size[shown], floats(history["quantiles"])[shown]
        for index, name in enumerate(names):
            axes = figure.add_subplot(lines, min(len(names), _COLUMNS), index + 1)
            low, median, high = quantiles[:, :, index].T
            axes.fill_between(size, low, high, color=BLUE, alpha=0.3, linewidth=0, label="5 to 95%")
            axes.plot(size, median, color=BLUE, label="population median")
            axes.axhline(best[index], color=ORANGE, linestyle="--", label="best point")
            axes.set(xscale="log", xlabel="data size (rows times power)", ylabel=literal(name))
            if index == 0:
                axes.legend(frameon=False, fontsize="small")


def _flat(position: PyTree) -> list[float]:
    """The numbers of a position, in the order of a fit's `names`."""
    return [x for leaf in jax.tree.leaves(position) for x in np.ravel(leaf).tolist()]


def _is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _between(low: float, high: float, stderr: float) -> str:
    """An interval. Where `stderr` is 0, its width sets the digits."""
    stderr = stderr or (high - low) / 4
    return " to ".join(rounded(x, stderr) if math.isfinite(x) else "no end" for x in (low, high))
