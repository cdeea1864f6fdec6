"""The call behind a result that was made in Python, as far as its settings tell it."""

import inspect
import typing
from collections.abc import Callable

import jbea
from jbea import bea, es, mcmc
from jbea.es.objectives import TRANSFORMS
from jbea.report.migrations import migrated
from jbea.report.subjects import StrategyOnFunction, Subject, subject_of
from jbea.results import Document, Function, InputError, Json, PyTree, Result

Arguments = dict[str, PyTree]

# The names that a parameter may have in the settings, beside its own.
_SAVED_AS = {"f": ("function", "objective"), "log_density": ("target",), "key": ("seed",)}
# What a study takes for its problem, which its signature does not name.
_PROBLEM = ("start", "sigma", "optimum", "dim", "observable", "local")
_MEASURE = ("moment", "until", "max_steps")
_RACE = ("starts", "targets", "budget", "noise_free")


def rerun(document: Document) -> Result:
    document = migrated(document)
    question = document["question"]
    if question == "benchmark":
        return _benchmark(document)
    if question not in _QUESTIONS:
        raise _cannot(f"its settings do not hold all that a {question} needs")
    settings = dict(document["settings"])
    if settings.get("steps"):  # they are those that the precision led to
        settings.pop("precision", None)
    if settings.get("optimizer") == "default":
        del settings["optimizer"]
    return _QUESTIONS[question](document | {"settings": settings}, subject_of(settings))


def _call(function: Function, document: Document, **arguments: PyTree) -> Result:
    """With these arguments, and with the others as the settings have them."""
    return typing.cast(Result, function(**_arguments(function, document["settings"]) | arguments))


def _gradient(document: Document, subject: Subject) -> Result:
    if isinstance(subject, StrategyOnFunction):
        return _call(jbea.rate_gradient, document)
    return _call(jbea.expectation_gradient, document)


def _ergodicity(document: Document, subject: Subject) -> Result:
    if isinstance(subject, StrategyOnFunction):
        chain = es.normalized(**_arguments(es.normalized, document["settings"]))
        return _call(jbea.ergodicity, document, kernel=chain)
    return _call(jbea.ergodicity, document)


def _minimize(document: Document, subject: Subject) -> Result:
    bounds = _rebuilt(document["settings"]["bounds"])
    return _call(jbea.minimize, document, bounds=tuple(bounds) if bounds else None)


def _problem(document: Document, subject: Subject) -> Arguments:
    """The keywords that state the problem of a study."""
    settings = document["settings"]
    names = (*_PROBLEM, *_MEASURE, *_RACE)
    found = {name: _rebuilt(settings[name]) for name in names if name in settings}
    if isinstance(subject, StrategyOnFunction):
        found["f"] = _rebuilt(subject.function)
    return found


def _sweep(document: Document, subject: Subject) -> Result:
    problem = _problem(document, subject)
    if "dim" in document["settings"]["over"]:  # the settings have the first dimension's start
        problem.pop("dim", None)
        if isinstance(start := problem["start"], list) and len(set(start)) == 1:
            problem["start"] = start[0]
    return _call(jbea.sweep, document, algorithm=_rebuilt(subject.algorithm), **problem)


def _tune(document: Document, subject: Subject) -> Result:
    problem = _problem(document, subject)
    if len(document.get("problems", ())) > 1:
        raise _cannot("the algorithm of each of its problems cannot be made from the first one's")
    return _call(jbea.tune, document, algorithm=_rebuilt(subject.algorithm), **problem)


def _compare(document: Document, subject: Subject) -> Result:
    """The entries are ranked, and the settings have their names in the order given."""
    entries = {entry["name"]: subject_of(entry["settings"]) for entry in document["entries"]}
    algorithms = {name: _rebuilt(entries[name].algorithm) for name in document["settings"]["names"]}
    return _call(jbea.compare, document, algorithms=algorithms, **_problem(document, subject))


def _benchmark(document: Document) -> Result:
    settings = document["settings"]

    def by_dim(values: list[Json]) -> Function:
        return dict(zip(settings["dims"], values, strict=True)).__getitem__

    numbers = [str(each["bbob"]) for each in settings["problems"].values() if "bbob" in each]
    problems = {
        name: (_rebuilt(each["function"]), by_dim(each["minima"]))
        for name, each in settings["problems"].items()
        if "function" in each
    }
    made = {name: list(map(_rebuilt, each)) for name, each in settings["algorithms"].items()}
    return _call(
        jbea.benchmark,
        {
            "settings": {
                n: x for n, x in settings.items() if n not in ("algorithms", "problems", "restarts")
            }
        },
        algorithms={name: lambda dim, each=each: by_dim(each)(dim) for name, each in made.items()},
        problems=problems or f"bbob:{','.join(numbers)}",
        budget=by_dim(settings["budgets"]),
        restarts=settings["restarts"],
    )


_QUESTIONS: dict[str, Callable[[Document, Subject], Result]] = {
    "run": lambda document, _: _call(jbea.run, document),
    "rate": lambda document, _: _call(jbea.convergence_rate, document),
    "runtime": lambda document, _: _call(jbea.runtime, document),
    "expectation": lambda document, _: _call(jbea.expectation, document),
    "check_target": lambda document, _: _call(jbea.check_target, document),
    "geometric_rate": lambda document, _: _call(jbea.geometric_rate, document),
    "lyapunov_exponent": lambda document, _: _call(jbea.lyapunov_exponent, document),
    "hitting_time": lambda document, _: _call(jbea.hitting_time, document, precision=None),
    "mixing": lambda document, _: _call(jbea.mixing, document, lag=document["lag"]),
    "gradient": _gradient,
    "ergodicity": _ergodicity,
    "minimize": _minimize,
    "sweep": _sweep,
    "tune": _tune,
    "compare": _compare,
}


def _arguments(function: Function, settings: Document) -> Arguments:
    """Those of `function` that the settings hold."""
    found = {}
    for parameter in inspect.signature(function).parameters:
        for name in (parameter, *_SAVED_AS.get(parameter, ())):
            if name in settings:
                found[parameter] = _rebuilt(settings[name])
    return found


def _rebuilt(value: Json) -> PyTree:
    """The built-in object that a setting describes. A plain value stands for itself."""
    if isinstance(value, str) and value.startswith("array of shape"):
        raise _cannot(f"an {value} was not saved with it")
    if not isinstance(value, dict) or "name" not in value:
        return value
    name, bare = value["name"].partition(" ")[0], len(value) == 1
    transforms = {transform.__name__: transform for transform in TRANSFORMS.values()}
    if bare and name in transforms:
        return transforms[name]
    package = next((each for each in (es, mcmc) if name in each.__all__), bea)
    if value.get("built_in") is False or name not in package.__all__:
        raise _cannot(f"`{value['name']}` is not built in")
    found = vars(package)[name]
    if bare:
        return found
    if "kernels" in value:
        kernels = list(map(_rebuilt, value["kernels"]))
        return found(kernels, value["weights"]) if name == "mixture" else found(*kernels)
    if name == "random_walk":
        value = value | {"proposal": value["proposal"]["name"], "df": value["proposal"]["df"]}
    elif package is bea and name != "student_t_target":
        raise _cannot(f"the model of `{name}` was not saved with it")
    parents = len(value.get("weights", ())) or None
    return found(**_arguments(found, value | {"parents": parents}))


def _cannot(cause: str) -> InputError:
    return InputError(
        f"this result was made in Python, and {cause}. Run that script again, or make the result "
        "with the jbea command, which records its files"
    )
