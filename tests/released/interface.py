"""The public interface as data: signatures, flags, and the fields of results and of built-ins."""

import dataclasses
import inspect

import typer
from support import GAMMA

import jbea
from jbea import bea, es
from jbea.cli.main import app

from .calls import KERNELS, LINE

# The optional members that the manual gives for kernels, strategies and models.
MEMBERS = (
    "init step observe draw_start batched refusals homogeneous log_density coupled_step proposal "
    "log_proposal strategy objective start_at samples ask tell dim elitist isotropic domains "
    "constructor name posterior rows total freedom"
)


def signature(function):
    def default(value):
        return "required" if value is inspect.Parameter.empty else getattr(value, "__name__", value)

    parameters = inspect.signature(function).parameters.values()
    return {p.name: [p.kind.name, str(default(p.default))] for p in parameters}


def members(kind):
    own = (name for name in dir(kind) if name[0] != "_" and not hasattr(tuple, name))
    found = {name: inspect.getattr_static(kind, name) for name in own}
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    methods = {name: signature(f) for name, f in found.items() if inspect.isfunction(f)}
    return {name: {} for name in (*found, *(field.name for field in fields))} | methods


def built_in(made):
    fields = dataclasses.fields(made) if dataclasses.is_dataclass(made) else ()
    names = (*MEMBERS.split(), *(field.name for field in fields))
    return {name: {} for name in names if hasattr(made, name)}


def flags(command):
    return {
        f"argument {place}" if p.param_type_name == "argument" else flag: [
            str(p.default),
            p.required,
            p.multiple,
        ]
        for place, p in enumerate(command.params)
        for flag in (*p.opts, *p.secondary_opts)
    }


def interface():
    public = {f"{p.__name__}.{n}": getattr(p, n) for p in (jbea, es, bea) for n in p.__all__}
    made = {name: kernel for name, (kernel, _) in KERNELS.items()}
    made |= {f"{n}.strategy": k.strategy for n, k in made.items() if k.name == "normalized"}
    made |= {"Model": GAMMA, "regression": LINE, "kernel": jbea.kernel(max)}
    root = typer.main.get_command(app)
    classes = ("jbea.Estimate", "jbea.Domain", "jbea.Result", "jbea.Kernel", "jbea.es.Strategy")
    constructed = ("jbea.Estimate", "jbea.Domain", "jbea.Result", "jbea.bea.Model")
    return {
        "names": {name: {} for name in public},
        "signatures": {
            name: signature(f)
            for name, f in public.items()
            if inspect.isfunction(f) or name in constructed
        },
        "classes": {name: members(public[name]) for name in classes},
        "results": {kind.question: members(kind) for kind in jbea.Result.__subclasses__()},
        "built-ins": {name: built_in(each) for name, each in made.items()},
        "commands": {name: flags(c) for name, c in {"jbea": root, **root.commands}.items()},
    }
