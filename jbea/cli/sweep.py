"""`jbea sweep`."""

from pathlib import Path
from typing import Annotated, Any

from jbea.cli import options as o
from jbea.cli.output import answer, require_writable
from jbea.results.result import Result


def sweep(
    algorithm: o.Algorithm,
    over: Annotated[
        list[str],
        o.flag(
            "over",
            "NAME=VALUES",
            "LOW:HIGH:COUNT, LOW:HIGH:COUNT:log or A,B,C, for a constant, dim or population. "
            "May be repeated, for a grid.",
        ),
    ],
    per: Annotated[str, o.flag("per", "UNIT", "generation or evaluation.")] = "generation",
    csv: Annotated[Path | None, o.flag("csv", "FILE", "Save the table.")] = None,
    function: o.Function = None,
    target: o.Target = None,
    observable: o.Observable = None,
    dim: o.Dim = None,
    constants: o.Set = None,
    start: o.Start = None,
    sigma: o.Sigma = 1.0,
    optimum: o.Optimum = "0",
    chains: o.Chains = None,
    steps: o.Steps = None,
    precision: o.Precision = None,
    max_burn_in: o.MaxBurnIn = None,
    dtype: o.Dtype = None,
    checkpoint: o.Checkpoint = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Measure a rate, or a sampler's mean, over a grid of constants and sizes."""
    flags = dict(locals())

    def compute() -> Result:
        import jbea
        from jbea.cli import values
        from jbea.cli.subjects import study
        from jbea.engine.varying import SIZES

        if csv is not None:
            require_writable(csv)
        texts = {n.replace("-", "_"): text for n, text in values.pairs(over, "--over").items()}
        grid = {name: values.spaced(text, name, name in SIZES) for name, text in texts.items()}

        def sized(**sizes: int) -> tuple[Any, dict[str, Any]]:
            """Made anew for each size, so that --set holds and all other defaults follow."""
            changes = {"dim": sizes.pop("dim", dim)}
            settings = [*(constants or ()), *(f"{name}={size}" for name, size in sizes.items())]
            return study(flags | changes | {"constants": settings})

        given = sized(**{name: grid[name][0] for name in grid if name in SIZES})[1]
        if "dim" in grid and "f" not in given:
            given["start"] = values.point(start or "0", "--start")
        result = jbea.sweep(
            lambda **sizes: sized(**sizes)[0], over=grid, per=per, precision=precision, **given
        )
        if csv is not None:
            result.to_csv(csv)
        return result

    answer(compute, as_json, plot)
