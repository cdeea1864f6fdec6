"""For the commands that take a strategy or a sampler: which it is, and its arguments."""

from typing import Any

from jbea.cli import catalogue, user_files
from jbea.results.errors import InputError


def subject(flags: dict[str, Any]) -> dict[str, Any]:
    """Either `strategy`, `f` and the rest of a problem, or `kernel` and `start`."""
    name, dim, constants, start = (flags[n] for n in ("algorithm", "dim", "constants", "start"))
    found = catalogue.find(name, "algorithm", catalogue.STRATEGIES | catalogue.SAMPLERS)
    if catalogue.is_strategy(found, name, dim, constants):
        for flag in ("target", "observable"):
            if flags.get(flag) is not None:
                raise InputError(f"{name} is a strategy, so it takes --function and no --{flag}")
        problem = flags["function"], dim, constants, start, flags["sigma"], flags["optimum"]
        return catalogue.problem(found, name, *problem)
    if flags["function"] is not None:
        raise InputError(f"{name} is no strategy, so it takes no --function")
    kernel, position = catalogue.sampler(found, name, flags["target"], dim, constants, start)
    return {"kernel": kernel, "start": position}


def study(flags: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The algorithm, and the keywords that `gradient`, `sweep` and `tune` share."""
    given = subject(flags)
    given |= {name: flags[name] for name in ("chains", "steps", "max_burn_in", "dtype")}
    given |= {"key": flags["seed"], "checkpoint": flags["checkpoint"]}
    if "strategy" in given:
        return given.pop("strategy"), given
    text = flags["observable"] or "squared_jump"
    file = user_files.reference(text)
    given["observable"] = (
        user_files.load(file["file"], file["name"]) if file else text.replace("-", "_")
    )
    return given.pop("kernel"), given
