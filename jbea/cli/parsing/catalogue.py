"""What the names on a command line stand for: a built-in, or an object in a user's file."""

import importlib.machinery
import importlib.util
import inspect
import re
import sys
from pathlib import Path
from typing import NamedTuple

from jbea import bea, es, mcmc
from jbea.cli import provenance
from jbea.cli.parsing import values
from jbea.core.adapters.adoption import adopt
from jbea.core.adapters.functions import attributing_errors
from jbea.core.adapters.kernels import kernel
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.probing import fields_of, member
from jbea.core.constants import Parametrized, Whole, constant
from jbea.core.draws import Key
from jbea.core.pytree import replace
from jbea.results import Document, Function, InputError, PyTree, count, first_line, look_up, one_of

DIM = 10
_REFERENCE = re.compile(r"(?P<file>.+\.py)(?::(?P<name>[^:]*)(?::(?P<parameters>.*))?)?", re.I)

STRATEGIES = {name.replace("_", "-"): make for name, make in es.STRATEGIES.items()}
OBJECTIVES: dict[str, Function] = {
    "sphere": lambda: es.sphere,
    "ellipsoid": es.ellipsoid,
    "p-norm": es.p_norm,
    "star": es.star,
    "linear": lambda: es.linear,
    "rosenbrock": lambda: es.rosenbrock,
    "rastrigin": lambda: es.rastrigin,
}
SAMPLERS = {name.replace("_", "-"): make for name, make in mcmc.SAMPLERS.items()}
SAMPLERS["single-chain"] = bea.single_chain
TARGETS: dict[str, Function] = {
    "normal": lambda: bea.normal_target,
    "laplace": lambda: bea.laplace_target,
    "cauchy": lambda: bea.cauchy_target,
    "student-t": bea.student_t_target,
}


class Reference(NamedTuple):
    """An object in a user's Python file. A part that was not typed is empty."""

    file: str
    name: str
    parameters: str

    def load(self) -> PyTree:
        """Imports the file, as Python would if it were run, but not as `__main__`."""
        file, name = self.file, self.name
        path = provenance.located(Path(file))
        if not path.is_file():
            raise InputError(f"there is no file {file}")
        if not name:
            raise InputError(f"say which object of {file} to use, as in {file}:f")
        module_name = f"jbea_user_{re.sub(r'[^0-9A-Za-z]', '_', path.stem)}"
        loader = importlib.machinery.SourceFileLoader(module_name, str(path))
        spec = importlib.util.spec_from_loader(module_name, loader)
        assert spec is not None
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.resolve().parent))  # for the files beside it
        try:
            # Compiled from its text: cached bytecode can be stale just after an edit.
            exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
        except (Exception, SystemExit) as error:
            raise InputError(f"{file} could not be imported: {first_line(error)}") from error
        provenance.CURRENT.get().note_imports()
        if (found := member(module, name)) is None:
            own = (n for n, v in vars(module).items() if member(v, "__module__") == module_name)
            raise InputError(
                f"{file} has no {name!r}; it defines: {', '.join(own) or 'no function'}"
            )
        return found


def reference(text: str) -> Reference | None:
    """For `FILE.py:NAME` or `FILE.py:NAME:a=1,b=2`. None if the text names no Python file."""
    found = _REFERENCE.fullmatch(text.strip())
    return Reference(**found.groupdict("")) if found else None


def with_constants(text: str) -> tuple[str, list[str]]:
    """Splits `NAME:a=1,b=2`, or the same with a file, into the algorithm and its constants."""
    name, _, own = text.partition(":")
    if found := reference(text):
        name, own = f"{found.file}:{found.name}", found.parameters
    return name, own.split(",") if own else []


def spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def find(text: str, what: str, known: dict[str, Function]) -> PyTree:
    if found := reference(text):
        return found.load()
    if spelled(text) not in known and spelled(text) in STRATEGIES | SAMPLERS:
        kind = "strategy" if spelled(text) in STRATEGIES else "sampler"
        raise InputError(f"{text} is a {kind}, and this command takes: {', '.join(known)}")
    return look_up(what, spelled(text), known)


def configured(found: PyTree, name: str, dim: int | None, constants: Document) -> PyTree:
    """An algorithm from a function or class that makes one, or from an instance."""
    if _takes_key(found):
        found = kernel(found)  # a bare step(state, key)
    if adopt(found) is None:
        if not callable(found):
            raise InputError(f"{name} is no algorithm, and no function that makes one")
        values.check_names(found, constants, f"constant of {name}:", "dim")
        if "dim" in inspect.signature(found).parameters:
            constants = constants | {"dim": DIM if dim is None else dim}
        with attributing_errors(name):
            return found(**constants)
    if isinstance(found, Parametrized):
        others = fields_of(found).keys() - found.constants().keys()  # such as a schedule
        found = _with_constants(
            found, name, {n: v for n, v in constants.items() if n not in others}
        )
        constants = {n: v for n, v in constants.items() if n in others}
    for each in constants:
        one_of(f"constant of {name}:", each, fields_of(found))
    return replace(found, **constants) if constants else found


def _with_constants(kernel: Parametrized, name: str, given: Document) -> Parametrized:
    """Constants need not be fields: those of another library's algorithm are not."""
    known = [look_up(f"constant of {name}:", each, kernel.constants()) for each in given]
    numbers = [
        count(each, value)
        if isinstance(found.domain, Whole)
        else constant(each, value, found.domain, array=True)
        for (each, value), found in zip(given.items(), known, strict=True)
    ]
    return kernel.with_constants([found.path for found in known], numbers)


def function(text: str, what: str, known: dict[str, Function]) -> PyTree:
    """`NAME`, `NAME:a=1,b=2`, `FILE.py:NAME` or `FILE.py:NAME:a=1`."""
    found = reference(text)
    name, listed = (found.name, found.parameters) if found else text.partition(":")[::2]
    if not found and listed.isidentifier() and spelled(name) not in known:
        raise InputError(f"unknown {what} {name!r}; for one in a file, write {name}.py:{listed}")
    parameters = values.constants(listed.split(",") if listed else (), f"the {what} {name}")
    wrappers = ("transform", "noise", "reevaluate", "additive") if known is OBJECTIVES else ()
    outer = {name: parameters.pop(name) for name in wrappers if name in parameters}
    if found:
        made = found.load()
        if parameters:
            made = _with_parameters(made, parameters)
    else:
        make = look_up(what, spelled(name), known)
        values.check_names(make, parameters, f"parameter of {name}:")
        made = make(**parameters)
    if "transform" in outer:
        made = es.transformed(made, outer.pop("transform"))
    if "noise" in outer or (wrappers and _takes_key(made)):
        return es.noisy(made, **outer)
    if outer:
        raise InputError(f"{min(outer)} applies only to a noisy function: give noise=0.01 too")
    return made


def _takes_key(found: object) -> bool:
    return inspect.isfunction(found) and list(inspect.signature(found).parameters)[1:] == ["key"]


def _with_parameters(made: Function, parameters: Document) -> PyTree:
    def bound(*args: PyTree) -> PyTree:
        return made(*args, **parameters)

    def keyed(x: PyTree, key: Key) -> PyTree:
        return bound(x, key)

    with attributing_errors(name_of(made)):
        chosen = keyed if list(inspect.signature(made).parameters)[1:2] == ["key"] else bound
    chosen.__name__ = name_of(made)
    return chosen
