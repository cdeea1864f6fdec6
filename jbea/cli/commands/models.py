"""The commands that take a model of a table."""

from pathlib import Path
from typing import Annotated

from typer import Option

import jbea
from jbea.cli.output import Answer, answering
from jbea.cli.parsing import options as o
from jbea.core.files import write_csv
from jbea.results import InputError, PyTree, Result, Status

_PRIOR = (
    "As in 'a=normal(0,10)'. Kinds: normal, half-normal, half-cauchy, gamma, beta, uniform, "
    "log-uniform. Without one, a parameter is uniform between its bounds."
)


@answering
def fit(
    modelling: o.Modelling,
    run: o.Run,
    profile: Annotated[bool, Option("--profile", help="Give profile intervals too.")] = False,
    polish: Annotated[bool, Option(help="Refine the result by Newton steps.")] = True,
    chains: o.Islands = 4,
    population: o.Population = None,
) -> Result:
    """Fit a model to a table, with no starting guess."""
    from jbea.cli.parsing.models import model_of

    model = model_of(modelling)
    return jbea.fit(
        model, profile=profile, polish=polish, chains=chains, population=population, **vars(run)
    )


@answering
def sample(
    modelling: o.Modelling,
    run: o.Run,
    prior: Annotated[list[str] | None, o.flag("prior", "NAME=KIND(A,B)", _PRIOR)] = None,
    quantiles: Annotated[
        str, o.flag("quantiles", "A,B", "The levels to give.")
    ] = "0.025,0.5,0.975",
    csv: Annotated[Path | None, o.flag("csv", "FILE", "Save the posterior draws.")] = None,
    predictive: Annotated[
        Path | None, o.flag("predictive", "FILE", "Save new responses, drawn for the table's rows.")
    ] = None,
    chains: o.Islands = 8,
    population: o.Population = None,
    passes: Annotated[int, o.flag("passes", "N", "The factor on the number of moves.")] = 2,
    moves: Annotated[str, o.flag("moves", "KIND", "gradients or differences.")] = "auto",
) -> Answer:
    """Sample the posterior of a model of a table."""
    from jbea.cli.parsing import catalogue, models, values

    if predictive and catalogue.reference(modelling.model):
        raise InputError("--predictive needs a formula: a likelihood does not say how to draw")
    priors = models.as_priors(prior)
    found = jbea.sample(
        models.model_of(modelling, list(priors)),
        priors=priors,
        quantiles=values.point(quantiles, "--quantiles"),
        chains=chains,
        population=population,
        passes=passes,
        moves=moves,
        **vars(run),
    )

    def write_predictive(path: Path) -> None:
        write_csv({f"row {n}": x for n, x in enumerate(found.predict().T.tolist(), 1)}, path)

    files: PyTree = [(csv, found.to_csv), (predictive, write_predictive)]
    return Answer(found, [each for each in files if each[0] and found.status == Status.OK])
