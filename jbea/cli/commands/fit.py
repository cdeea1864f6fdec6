"""`jbea fit`."""

from typing import Annotated

from typer import Option

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import Result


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
