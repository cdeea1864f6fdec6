"""The call behind a result that was made in Python, as far as its settings tell it."""

import inspect
import typing

import jbea
from jbea import bea, es, mcmc
from jbea.core.adapters.probing import member
from jbea.es.objectives import TRANSFORMS
from jbea.results import Document, Function, InputError, Json, Result

_QUESTIONS = (
    "compare ergodicity expectation geometric_rate gradient minimize mixing rate run "
    "runtime sweep tune"
)
_RENAMED = {"f": ("function", "objective"), "log_density": ("target",), "key": ("seed",)}
_PROBLEM = ("start", "sigma", "optimum", "dim", "observable", "local")
_RACE = ("starts", "targets", "budget", "noise_free")


def _cannot(cause: str) -> InputError:
    return InputError(
        f"this result was made in Python, and {cause}. Run that script again, or make the result "
        "with the jbea command, which records its files"
    )


def _arguments(function: Function, settings: Document) -> Document:
    found = {}
    for parameter in inspect.signature(function).parameters:
        for name in (parameter, *_RENAMED.get(parameter, ())):
            if name in settings:
                found[parameter] = _revived(settings[name])
    return found


def _revived(value: Json) -> Json:
    if isinstance(value, str) and value.startswith("array of shape"):
        raise _cannot(f"an {value} was not saved with it")
    if not isinstance(value, dict) or "name" not in value:
        return value
    name = value["name"].partition(" ")[0]
    if transform := [f for f in TRANSFORMS.values() if f.__name__ == name and len(value) == 1]:
        return transform[0]
    package = next((each for each in (es, mcmc) if name in each.__all__), bea)
    if value.get("built_in") is False or name not in package.__all__:
        raise _cannot(f"`{value['name']}` is not built in")
    found = vars(package)[name]
    if len(value) == 1:
        return found
    if "kernels" in value:
        kernels = list(map(_revived, value["kernels"]))
        return found(kernels, value["weights"]) if name == "mixture" else found(*kernels)
    if name == "random_walk":
        value = value | {"proposal": value["proposal"]["name"], "df": value["proposal"]["df"]}
    elif package is bea and name != "student_t_target":
        raise _cannot(f"the model of `{name}` was not saved with it")
    return found(**_arguments(found, value | {"parents": len(value.get("weights", ())) or None}))


def rerun(document: Document) -> Result:
    question, settings = str(document["question"]), dict(document["settings"])
    if question not in _QUESTIONS.split():
        raise _cannot(f"its settings do not hold all that a {question} needs")
    strategy = "strategy" in settings
    if settings.get("steps"):
        settings.pop("precision", None)
    if strategy and "reduce" not in settings and "targets" not in settings:
        settings["reduce"] = False  # it was saved before there was a reduction
    if settings.get("optimizer") == "default":
        del settings["optimizer"]
    name = {
        "rate": "convergence_rate",
        "gradient": "rate_gradient" if strategy else "expectation_gradient",
    }
    function = member(jbea, name.get(question, question))
    arguments = _arguments(function, settings | {"lag": document.get("lag")})
    if question == "ergodicity" and strategy:
        arguments["kernel"] = es.normalized(**_arguments(es.normalized, settings))
    if arguments.get("bounds"):
        arguments["bounds"] = tuple(arguments["bounds"])
    if question in ("compare", "sweep", "tune"):
        kind = "strategy" if strategy else "kernel"
        if question == "compare":
            own = {entry["name"]: entry["settings"][kind] for entry in document["entries"]}
            arguments["algorithms"] = {name: _revived(own[name]) for name in settings["names"]}
        else:
            arguments["algorithm"] = _revived(settings[kind])
        arguments |= {n: _revived(settings[n]) for n in (*_PROBLEM, *_RACE) if n in settings}
        arguments |= {"f": _revived(settings["function"])} if strategy else {}
        if "dim" in settings.get("over", ()):
            arguments.pop("dim", None)
            if len(set(arguments["start"])) == 1:
                arguments["start"] = arguments["start"][0]
    return typing.cast(Result, function(**arguments))
