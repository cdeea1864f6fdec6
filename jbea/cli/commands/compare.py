"""`jbea compare`."""

import dataclasses
from typing import Annotated

from typer import Argument

import jbea
from jbea.cli.output import answering
from jbea.cli.parsing import options as o
from jbea.results import InputError, Result

_ALGORITHMS = (
    "Two or more, as in sweep. Each may have constants of its own, as in mala:step_size=0.5 or "
    "FILE.py:NAME:a=1,b=2; --set applies to all."
)


@answering
def compare(
    names: Annotated[list[str], Argument(metavar="ALGORITHM...", help=_ALGORITHMS)],
    study: o.Study,
    simplifying: o.Simplifying,
    measuring: o.Measuring,
    precision: o.Precision = None,
    per: o.Per = "generation",
    targets: o.Targets = None,
    budget: o.Budget = None,
    noise_free: o.NoiseFree = None,
) -> Result:
    """Rank several strategies, or several samplers, on one problem; with --targets, by runtime."""
    from jbea.cli.parsing import algorithms, user_files

    made, problems = {}, []
    for text in names:
        if text in made:
            raise InputError(f"{text} is named twice")
        file = user_files.reference(text)
        name, own = (
            (f"{file['file']}:{file['name'] or ''}", file["parameters"])
            if file
            else text.partition(":")[::2]
        )
        constants = [*(study.constants or ()), *(own.split(",") if own else ())]
        made[text], problem = algorithms.studied(
            name, dataclasses.replace(study, constants=constants)
        )
        problems.append(problem)
    given = problems[0] | simplifying.given(problems[0])
    if (racing := algorithms.racing(targets, budget, noise_free)) and "f" not in given:
        raise InputError("only strategies have a runtime to --targets")
    return jbea.compare(made, per=per, precision=precision, **given, **racing, **vars(measuring))
