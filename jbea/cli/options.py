"""The flags that commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def flag(name: str, metavar: str, text: str) -> Any:
    return Option(f"--{name}", metavar=metavar, help=text)


Strategy = Annotated[
    str,
    Argument(
        metavar="ALGORITHM",
        help="xnes, csa, cma, self-adaptive, one-plus-one, emna, cross-entropy, yardstick, or "
        "FILE.py:NAME.",
    ),
]
Function = Annotated[
    str | None,
    flag(
        "function",
        "NAME",
        "The objective: sphere (the default), ellipsoid, p-norm, star, linear, rosenbrock, "
        "rastrigin, or FILE.py:NAME. Parameters follow a colon, as in "
        "ellipsoid:condition=100,rotated=true. Any function takes transform=sqrt and noise=0.01.",
    ),
]
Dim = Annotated[
    int | None, flag("dim", "N", "The dimension; by default that of --start or --optimum, or 10.")
]
Set = Annotated[
    list[str] | None, flag("set", "NAME=VALUE", "A constant of the algorithm. May be repeated.")
]
Start = Annotated[
    str | None, flag("start", "X", "The first point: 1,2,3, or one number for all coordinates.")
]
Sigma = Annotated[float, flag("sigma", "S", "The first step size.")]
Optimum = Annotated[str, flag("optimum", "X", "Where the objective has its optimum.")]
Chains = Annotated[int | None, flag("chains", "N", "How many independent chains.")]
Steps = Annotated[int | None, flag("steps", "N", "Steps to measure, after the burn-in.")]
Precision = Annotated[
    float | None,
    flag("precision", "SHARE", "In place of --steps: the relative standard error to reach."),
]
MaxBurnIn = Annotated[
    int | None, flag("max-burn-in", "N", "Steps after which to stop waiting for chains to settle.")
]
Dtype = Annotated[str | None, flag("dtype", "TYPE", "float32 or float64.")]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="The same seed repeats a result.")]
Checkpoint = Annotated[
    Path | None, flag("checkpoint", "DIR", "Save there as it goes, and resume. Ctrl-C saves too.")
]
Saved = Annotated[Path, Argument(metavar="RESULT.json", help="What --json printed.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object in place of the text.")]
Plot = Annotated[Path | None, flag("plot", "FILE", "Save a figure (.png, .pdf or .svg).")]
Algorithm = Annotated[
    str,
    Argument(
        metavar="ALGORITHM",
        help="A strategy (see rate), random-walk, single-chain, or FILE.py:NAME.",
    ),
]
Target = Annotated[
    str | None,
    flag(
        "target",
        "NAME",
        "A sampler's log density: normal (the default), laplace, cauchy, student-t:df=5, or "
        "FILE.py:NAME, which may also be a bea.Model.",
    ),
]
Observable = Annotated[
    str | None,
    flag(
        "observable",
        "NAME",
        "For a sampler, what to average: squared_jump (the default), accepted, or FILE.py:NAME.",
    ),
]
Wrt = Annotated[
    str | None,
    flag("wrt", "A,B", "The constants to vary; by default all that are single numbers."),
]
