"""The `jbea` command. Exit codes: 0 ok, 1 another status, 2 bad input."""

import gc
import logging
import os
import sys
from typing import Annotated

import typer

import jbea
from jbea.cli import process, provenance
from jbea.cli.commands.benchmark import benchmark
from jbea.cli.commands.chains import (
    check_target,
    ergodicity,
    geometric_rate,
    hitting_time,
    lyapunov_exponent,
    mixing,
)
from jbea.cli.commands.models import fit, sample
from jbea.cli.commands.saved import report, reproduce
from jbea.cli.commands.strategies import minimize, rate, runtime
from jbea.cli.commands.studies import compare, gradient, sweep, tune
from jbea.report.layout import printable
from jbea.results import InputError
from jbea.results.memory import refusing_exhaustion

_YOUNG = 500_000  # objects between collections: imports and traces make many, and few die

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
_MEASURING = rate, runtime, ergodicity, geometric_rate, mixing, check_target
for command in (
    *_MEASURING,
    lyapunov_exponent,
    hitting_time,
    gradient,
    sweep,
    tune,
    compare,
    benchmark,
    fit,
    sample,
    minimize,
    report,
    reproduce,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Measure evolution strategies and samplers over thousands of independent chains."""
    if version or context.invoked_subcommand is None:
        process.say(f"jbea {jbea.__version__}" if version else context.get_help())
        raise typer.Exit


def execute(arguments: list[str]) -> int:
    """Runs one command line, and returns its exit code."""
    token = provenance.CURRENT.set(provenance.Invocation(arguments))
    try:
        with refusing_exhaustion():
            return app(arguments, prog_name="jbea", standalone_mode=False) or 0
    except (InputError, OSError, typer.TyperException) as error:
        message = error.format_message() if isinstance(error, typer.TyperException) else str(error)
        print(f"error: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, typer.Abort):
        return 130
    finally:
        provenance.CURRENT.reset(token)


def main() -> None:
    process.prepare_streams()
    process.enable_cache()
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # they slow the lowering down
    logging.getLogger("bs4").setLevel(logging.ERROR)  # a cell that cannot be decoded is named by us
    gc.set_threshold(_YOUNG)
    code = execute(sys.argv[1:])
    gc.freeze()  # or Python would walk all that JAX has made, several times, as it exits
    sys.exit(code)
