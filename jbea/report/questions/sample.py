"""A posterior: the summaries of its parameters, and its draws in pairs."""

import math
from typing import NamedTuple

import numpy as np

from jbea.inference.sampling.result import Sample
from jbea.report.layout import (
    BLUE,
    Answer,
    Figure,
    Table,
    View,
    entries,
    floats,
    listing,
    literal,
    show,
)
from jbea.report.questions.fit import Curve
from jbea.report.subjects import model_of
from jbea.results import Estimate, PyTree, rounded, with_error

_INTERVALS = 30  # that a figure shows


class _Marginal(NamedTuple):
    name: str
    mean: Estimate  # NaN if it is withheld, as `sd` is
    sd: float
    quantiles: list[float]

    def row(self) -> tuple[str, ...]:
        stderr, quantiles = self.mean.stderr, (f"{x:.4g}" for x in self.quantiles)
        moments = rounded(self.mean.value, stderr), f"{stderr:.2g}", f"{self.sd:.4g}"
        return self.name, *("none" if text == "nan" else text for text in moments), *quantiles

    def summary(self) -> str:
        if math.isnan(self.mean.value):
            return f"{self.name} has no mean"
        if math.isnan(self.sd):
            return f"{self.name} = {rounded(self.mean.value, self.mean.stderr)} (no sd)"
        return f"{self.name} = {rounded(self.mean.value, self.sd)} (sd {self.sd:.2g})"


class SampleView(View[Sample]):
    def __init__(self, result: Sample) -> None:
        super().__init__(result)
        self._model = model_of(self.settings)

    def _marginals(self) -> list[_Marginal]:
        """One for each entry of each parameter."""
        sample, found = self.result, []
        if not (sample.parameters and sample.sd and sample.quantiles):
            return []
        for name, mean in sample.parameters.items():
            quantiles = floats(sample.quantiles[name])
            unknown = np.full(quantiles.shape[1:], np.nan)
            sds = floats(unknown if sample.sd[name] is None else sample.sd[name]).ravel()
            mean = mean or with_error(unknown, unknown)
            quantiles = quantiles.reshape(-1, len(sds)).T.tolist()
            for entry, sd, own in zip(entries(name, mean).items(), sds, quantiles, strict=True):
                found.append(_Marginal(*entry, sd, own))
        return found

    def title(self) -> str:
        return f"Posterior of {self._model.name}"

    def answer(self) -> Answer | None:
        parts = [each.summary() for each in self._marginals()]
        return Answer(listing(parts), "Posterior means and standard deviations.") if parts else None

    def tables(self) -> list[Table]:
        levels = (f"{100 * level:g}%" for level in self.settings["quantiles"])
        header = ("parameter", "mean", "Monte Carlo error", "sd", *levels)
        return [Table([each.row() for each in self._marginals()], header), self._facts()]

    def _facts(self) -> Table:
        settings, model = self.settings, self._model
        facts = [
            ("log evidence", show(self.result.log_evidence)),
            ("draws", f"{settings['chains']} populations of {settings['draws']:,}"),
        ]
        if isinstance(model.prior, dict) and "name" not in model.prior:  # one for each parameter
            facts += [(f"prior of {name}", show(part)) for name, part in model.prior.items()]
        optional = {"family": model.family, "fixed": model.fixed, "moves": self.result.moves}
        return Table(facts + [(name, show(value)) for name, value in optional.items() if value])

    def evidence(self) -> dict[str, PyTree]:
        return {"evaluations": self.result.evaluations}

    def draw(self, figure: Figure) -> None:
        pairs, curve = self.result.pairs, self.result.curve
        if not pairs:
            self._draw_intervals(figure)
            return
        side = 1.6 * len(pairs)
        heights = [3.2 if curve else 0, max(side, 5)]
        figure.set_size_inches(max(side, 7.5), sum(heights))
        if curve:
            upper, figure = np.ravel(figure.subfigures(2, 1, False, height_ratios=heights))
            Curve.of(curve).draw(self._model.name, upper.subplots())
        _draw_pairs(pairs, figure)

    def _draw_intervals(self, figure: Figure) -> None:
        """For a result that was saved without draws."""
        marginals = self._marginals()[:_INTERVALS]
        figure.set_size_inches(7.5, 1 + 0.7 * max(len(marginals), 1))
        for index, marginal in enumerate(marginals, 1):
            low, median, high = marginal.quantiles
            axes = figure.add_subplot(len(marginals), 1, index)
            axes.errorbar(median, 0, xerr=[[median - low], [high - median]], fmt="o", color=BLUE)
            axes.set_yticks([0], [literal(marginal.name)])
            if index == len(marginals):
                axes.set_xlabel("posterior median and 95% interval")


def _draw_pairs(draws: dict[str, np.ndarray], figure: Figure) -> None:
    """A histogram of each parameter on the diagonal, and each pair of them below it."""
    named, size = list(draws.items()), len(draws)
    for row, column in np.transpose(np.tril_indices(size)).tolist():
        axes = figure.add_subplot(size, size, row * size + column + 1)
        (across, x), (up, y) = named[column], named[row]
        if row == column:
            axes.hist(x, 30, color=BLUE)
            axes.set_yticks([])
        else:
            axes.plot(x, y, ".", color=BLUE, markersize=2, alpha=0.4)
        axes.locator_params("x", nbins=3)
        axes.tick_params(labelsize="small", labelbottom=row == size - 1, labelleft=column == 0)
        if row in (column, size - 1):
            axes.set_xlabel(literal(across))
        if column == 0 and row > 0:
            axes.set_ylabel(literal(up))
