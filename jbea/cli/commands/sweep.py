"""`jbea sweep`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import jbea
from jbea.cli.output import Answer, answering
from jbea.cli.parsing import options as o
from jbea.results import PyTree

_OVER = (
    "LOW:HIGH:COUNT, LOW:HIGH:COUNT:log or A,B,C, for a constant, dim or population. May be "
    "repeated, for a grid."
)


@answering
def sweep(
    algorithm: o.Algorithm,
    over: Annotated[list[str], o.flag("over", "NAME=VALUES", _OVER)],
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    precision: o.Precision = None,
    per: o.Per = "generation",
    csv: Annotated[Path | None, o.flag("csv", "FILE", "Save the table.")] = None,
) -> Answer:
    """Measure a rate, or a sampler's mean, over a grid of constants and sizes."""
    from jbea.cli.parsing import algorithms, values
    from jbea.core.constants import SIZES

    texts = {n.replace("-", "_"): text for n, text in values.pairs(over, "--over").items()}
    grid = {name: values.spaced(text, name, name in SIZES) for name, text in texts.items()}

    def sized(dim: int | None = study.dim, **sizes: int) -> tuple[PyTree, dict[str, PyTree]]:
        """Made anew for each size, so that --set holds and all other defaults follow."""
        settings = [*(study.constants or ()), *(f"{name}={size}" for name, size in sizes.items())]
        return algorithms.studied(
            algorithm, dataclasses.replace(study, dim=dim, constants=settings)
        )

    given = sized(**{name: grid[name][0] for name in grid if name in SIZES})[1] | vars(measuring)
    given |= simplifying.given(given)
    if "dim" in grid and "f" not in given:
        given["start"] = values.point(study.start or "0", "--start")
    result = jbea.sweep(
        lambda **sizes: sized(**sizes)[0], over=grid, per=per, precision=precision, **given
    )
    return Answer(result, [(csv, result.to_csv)] if csv else [])
