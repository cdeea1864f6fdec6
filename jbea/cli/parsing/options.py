"""The flags that commands share. A dataclass is a group of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import jbea


def _listed(folder: str) -> str:
    """The algorithms that have a file there. Their names are needed before JAX is imported."""
    files = sorted(Path(jbea.__file__).parent.glob(f"{folder}/[a-z]*.py"))
    return ", ".join(file.stem.replace("_", "-") for file in files)


def _algorithm(known: str) -> object:
    return Argument(metavar="ALGORITHM", help=f"{known}, or FILE.py:NAME.")


def flag(name: str, metavar: str, text: str) -> object:
    return Option(f"--{name}", metavar=metavar, help=text)


Chains = Annotated[int | None, flag("chains", "N", "How many independent chains.")]
Precision = Annotated[
    float | None,
    flag("precision", "SHARE", "In place of --steps: the relative standard error to reach."),
]
Dtype = Annotated[str | None, flag("dtype", "TYPE", "float32 or float64.")]
Per = Annotated[str, flag("per", "UNIT", "generation or evaluation.")]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="The same seed repeats a result.")]
Saved = Annotated[Path, Argument(metavar="RESULT.json", help="What --json printed.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object in place of the text.")]
Plot = Annotated[Path | None, flag("plot", "FILE", "Save a figure (.png, .pdf or .svg).")]
Csv = Annotated[Path | None, flag("csv", "FILE", "Save the result as a table.")]
TimeLimit = Annotated[
    float | None,
    flag("time-limit", "SECONDS", "After which to give what can be supported by then."),
]
Host = Annotated[
    bool, Option("--host", help="Call the function with NumPy, even if JAX can trace it.")
]
Restarts = Annotated[
    str | None,
    flag("restarts", "KIND", "independent or doubling: a run that has stalled begins anew."),
]
Target = Annotated[
    str | None,
    flag(
        "target",
        "NAME",
        "A sampler's log density: normal (the default), laplace, cauchy, student-t:df=5, or "
        "FILE.py:NAME, which may also be a bea.Model or made by from_numpyro.",
    ),
]
Targets = Annotated[
    str | None, flag("targets", "A,B", "Values of the objective to reach, as in 1e-2,1e-8.")
]
Budget = Annotated[
    int | None, flag("budget", "N", "Evaluations for each run; by default 10,000 per dimension.")
]
NoiseFree = Annotated[
    str | None, flag("noise-free", "NAME", "What a function with noise of its own is judged on.")
]
UNTIL = "A function that says whether a position has hit. Parameters follow a further colon."
MaxSteps = Annotated[
    int | None, flag("max-steps", "N", "After which a run that has not hit is cut off.")
]
Starts = Annotated[
    str | None,
    flag("starts", "FILE.py:NAME", "In place of --start: a function that draws one from a key."),
]
Wrt = Annotated[
    str | None,
    flag(
        "wrt",
        "A,B",
        "The constants to vary, or a field that holds some; by default the single numbers.",
    ),
]


Set = Annotated[
    list[str] | None, flag("set", "NAME=VALUE", "A constant of the algorithm. May be repeated.")
]
_SAMPLERS = f"{_listed('mcmc/samplers')}, single-chain"
Strategy = Annotated[str, _algorithm(_listed("es/strategies"))]
Sampler = Annotated[str, _algorithm(_SAMPLERS)]
Algorithm = Annotated[str, _algorithm(f"A strategy (see rate), {_SAMPLERS}")]
AnyKernel = Annotated[str, _algorithm(f"A kernel: {_SAMPLERS}, a strategy (see rate)")]
_FUNCTION = (
    "The objective: sphere (the default), ellipsoid, p-norm, star, linear, rosenbrock, rastrigin, "
    "or FILE.py:NAME. Parameters follow a colon, as in ellipsoid:condition=100,rotated=true. Any "
    "function takes transform=sqrt and noise=0.01, which multiplies it unless additive=true."
)
_OPTIMUM = "Where the objective has its optimum. With --local it is searched for, unless given."
_LOCAL = "Measure the rate near a minimum of a smooth objective."
_REDUCE = "Simulate the sphere in few coordinates, which is exact; by default where it is faster."
_DIM = "The dimension; by default that of --start or --optimum, or 10."
_START = (
    "The first point: 1,2,3, or one number for all coordinates. For a kernel of your own it may be "
    "FILE.py:NAME, such as an array of bits or a dict."
)
_OBSERVABLE = (
    "What a sampler is judged by: squared_jump (the default), accepted, ess_per_gradient, "
    "mixing_time, lyapunov_exponent, or the mean of FILE.py:NAME."
)
_MOMENT = "With the observable lyapunov_exponent: the exponent of the moment of this order."
_WARM_UP = (
    "Learn a sampler's step size and preconditioner first, but for what --set gives. FILE.py:NAME "
    "is then a function that makes a sampler, such as blackjax.nuts."
)
_BURN_IN = "Steps after which to stop waiting for chains to settle."
_CHECKPOINT = "Save there as it goes, and resume. Ctrl-C saves too."


@dataclass
class Placing:
    dim: Annotated[int | None, flag("dim", "N", _DIM)] = None
    constants: Set = None
    start: Annotated[str | None, flag("start", "X", _START)] = None


@dataclass
class Objective(Placing):
    function: Annotated[str | None, flag("function", "NAME", _FUNCTION)] = None
    sigma: Annotated[float, flag("sigma", "S", "The first step size.")] = 1.0


def _if_given(context: Context, value: str) -> str | None:
    source = context.get_parameter_source("optimum")
    return None if source and source.name == "DEFAULT" else value


@dataclass
class Problem(Objective):
    optimum: Annotated[
        str | None, Option("--optimum", metavar="X", help=_OPTIMUM, callback=_if_given)
    ] = "0"


@dataclass
class Simplifying:
    local: Annotated[bool, Option("--local", help=_LOCAL)] = False
    reduce: Annotated[bool | None, Option("--reduce/--no-reduce", help=_REDUCE)] = None


@dataclass
class Sampling(Placing):
    target: Target = None
    warm_up: Annotated[bool, Option("--warm-up", help=_WARM_UP)] = False


@dataclass
class Either(Sampling, Problem):
    """For a strategy or a sampler."""


@dataclass
class Running(Sampling, Objective):
    """For a kernel, or the plain chain of a strategy."""


@dataclass
class Study(Either):
    observable: Annotated[str | None, flag("observable", "NAME", _OBSERVABLE)] = None
    moment: Annotated[float | None, flag("moment", "P", _MOMENT)] = None
    until: Annotated[str | None, flag("until", "FILE.py:NAME", f"For a hitting time. {UNTIL}")] = (
        None
    )
    max_steps: MaxSteps = None
    starts: Starts = None


@dataclass
class Run:
    """The fields have the names that the functions take."""

    key: Seed = 0
    checkpoint: Annotated[Path | None, flag("checkpoint", "DIR", _CHECKPOINT)] = None
    time_limit: TimeLimit = None


_MODEL = (
    "A formula such as 'y = b1*(1 - exp(-b2*x))', or FILE.py:NAME for a function "
    "log_likelihood(parameters, row)."
)
_BOUNDS = "The range of a parameter. An end may be left out, as in k=0:."
_FAMILY = "normal (the default), student-t, poisson or binomial."
_WEIGHTS = "Relative weights, 1/variance; for binomial shares, the trials."
_SEPARATOR = "Between cells, if the header does not show it."
_ROWS = "The lines of the file that hold the observations, as in 5:28, 5: or 5:12,15:22."
_DECIMAL = "point or comma, if the numbers do not show it."


@dataclass
class Modelling:
    table: Annotated[Path, Argument(metavar="TABLE", help="A text table or an .xlsx workbook.")]
    model: Annotated[str, flag("model", "FORMULA", _MODEL)]
    bounds: Annotated[list[str] | None, flag("bounds", "NAME=LOW:HIGH", _BOUNDS)] = None
    fix: Annotated[list[str] | None, flag("fix", "NAME=VALUE", "Hold a parameter.")] = None
    errors: Annotated[str | None, flag("errors", "COLUMN", "Known standard deviations.")] = None
    weights: Annotated[str | None, flag("weights", "COLUMN", _WEIGHTS)] = None
    family: Annotated[str | None, flag("family", "NAME", _FAMILY)] = None
    trials: Annotated[str | None, flag("trials", "COLUMN", "Of a binomial count.")] = None
    df: Annotated[float | None, flag("df", "N", "Of Student's t; by default 4.")] = None
    sheet: Annotated[str | None, flag("sheet", "NAME", "Of a workbook.")] = None
    rows: Annotated[str | None, flag("rows", "FIRST:LAST", _ROWS)] = None
    separator: Annotated[str | None, flag("separator", "MARK", _SEPARATOR)] = None
    decimal: Annotated[str | None, flag("decimal", "MARK", _DECIMAL)] = None


Islands = Annotated[int, flag("chains", "N", "How many independent populations.")]
Population = Annotated[int | None, flag("population", "N", "Individuals in each.")]


@dataclass
class Measuring(Run):
    chains: Chains = None
    steps: Annotated[int | None, flag("steps", "N", "Steps to measure, after the burn-in.")] = None
    max_burn_in: Annotated[int | None, flag("max-burn-in", "N", _BURN_IN)] = None
    dtype: Dtype = None
