"""The settings that a checkpoint stores, under names that no change of the source alters.

An argument is stored under its public name, and a field under the one that `stored` gives it. A
setting that a checkpoint lacks was added since: its old value is the one in `Schema.before`, and
else its default.
"""

import hashlib
import inspect
import json
import logging
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from jbea.core.adapters.adoption import adopt
from jbea.core.adapters.distributions import is_thin
from jbea.core.adapters.naming import LISTED, describe
from jbea.core.draws import seed_of
from jbea.core.kernel import Transition
from jbea.core.precision import float_type
from jbea.core.strategy import Evolution
from jbea.engine.blocks import numbered
from jbea.engine.checkpoint.store import Save
from jbea.results import AnyArray, Document, Json, PyTree
from jbea.results.result import plain

_UNSTORED = ("checkpoint", "progress", "time_limit")
_USERS = (".built_in", ".rows")  # end a setting of a user's object, and of a model
_LOG = logging.getLogger("jbea")


class Schema(NamedTuple):
    question: str
    signature: inspect.Signature
    before: Document  # for an argument whose default changed the behaviour: the value that does not

    def completed(self, call: inspect.BoundArguments, saved: Document) -> inspect.BoundArguments:
        """The call, with the stored value for each plain argument that it leaves at its default."""
        call = self.signature.bind(*call.args, **call.kwargs)
        for name, parameter in self.signature.parameters.items():
            default = parameter.default
            left = name not in call.arguments or call.arguments[name] is default is None
            if not left or name in _UNSTORED or not isinstance(default, int | float | str | None):
                continue
            then = (self.before | saved).get(name, default)
            now = float_type(parameter.default) if name == "dtype" else default
            if then != now and _is_whole(then):
                _LOG.warning("Taking %s = %.60r from the checkpoint.", name, then)
                call.arguments[name] = then
        return call

    def arguments(self, call: inspect.BoundArguments) -> dict[str, PyTree]:
        """Those that are stored, in the order of the signature, with the key as its seed."""
        call = self.signature.bind(*call.args, **call.kwargs)
        call.apply_defaults()
        found = {n: value for n, value in call.arguments.items() if n not in _UNSTORED}
        return found | {"key": seed_of(found["key"])}

    def settings(self, call: inspect.BoundArguments, *, defaults: bool = True) -> Document:
        """A flat dict of JSON values. Without `defaults`, what is at its default is left out."""
        arguments = self.arguments(call)
        found = {
            "question": self.question,
            "seed": arguments.pop("key"),
            "dtype": float_type(arguments.pop("dtype", None)),
            "platform": jax.local_devices()[0].platform,
            "devices": jax.local_device_count(),
            "processes": jax.process_count(),
        }
        for name, value in arguments.items():
            default = self.signature.parameters[name].default
            if not defaults and describe(value) == describe(default):
                continue
            found.update(_flattened(name, plain(describe(value, defaults=defaults))))
            leaves = [x for x in jax.tree.leaves(value) if isinstance(x, AnyArray)]
            if large := [x for x in leaves if np.size(x) > LISTED]:
                content = b"".join(x.tobytes() for x in numbered(large).values())
                digest = hashlib.sha256(content).hexdigest()[:16]
                found[f"the hash of the arrays in {name}"] = digest
        return dict(json.loads(json.dumps(found, default=str)))

    def differences(
        self, call: inspect.BoundArguments, saved: Document, *, names: bool
    ) -> list[str]:
        """Without `names`, a user's functions, classes and fields may have been renamed."""
        now, changed = self.settings(call), self.settings(call, defaults=False)
        saved = {n: value for n, value in now.items() if n not in changed} | self.before | saved
        differing = [name for name in saved | now if saved.get(name) != now.get(name)]
        renamed = set() if names else _renamed(differing, saved, now)
        return [
            f"{name} was {saved.get(name)!s:.60} and is {now.get(name)!s:.60}"
            for name in differing
            if name not in renamed
        ]


def _renamed(differing: list[str], then: Document, now: Document) -> set[str]:
    """The settings that differ only by what a user calls a function, a class or a field."""
    marks = [name for name in now if name.endswith(_USERS)]

    def owner(name: str) -> str:
        return name[: name.rfind(".") + 1]

    names = {n for n in differing if n.endswith(".name") and any(owner(n) in m for m in marks)}
    fields = [name for name in differing if f"{owner(name)}built_in" in now]
    gone, new = ([name for name in fields if name not in other] for other in (now, then))
    same = sorted(str(then[name]) for name in gone) == sorted(str(now[name]) for name in new)
    return names | {*gone, *new} if same else names


def corrected(call: inspect.BoundArguments, saved: Save) -> str:
    """A correction since `saved` after which none of its steps hold, if there is one."""
    since = _CORRECTIONS[saved.revision :]
    return next((cause for applies, cause in since if applies(call, saved.settings)), "")


def _keeps_noise(call: inspect.BoundArguments, saved: Document) -> bool:
    if not any(n.endswith(".reevaluate") and value is False for n, value in saved.items()):
        return False
    rule = adopt(call.args[0])
    if isinstance(rule, Transition) and (parts := rule.strategy_parts()):
        rule = parts.strategy
    return not isinstance(rule, Evolution) or rule.elitist


def _varies_on_thin_support(call: inspect.BoundArguments, saved: Document) -> bool:
    parts = jax.tree.leaves(call.args[0], is_leaf=is_thin)
    populous = saved["question"] in ("fit", "sample") or "canonical" in saved.values()
    return populous and any(map(is_thin, parts))


def _samples(call: inspect.BoundArguments, saved: Document) -> bool:
    return bool(saved["question"] == "sample")


_CORRECTIONS = [  # each raised the revision by one
    (_keeps_noise, "parents that keep their value all began with one noise"),
    (_varies_on_thin_support, "populations took the entries of a constrained parameter as free"),
    (_samples, "sample has other moves, and searches for modes that it could lose"),
]


def _is_whole(value: Json) -> bool:
    """Whether a stored value is the argument itself, and not a description of it."""
    if isinstance(value, list):
        return all(map(_is_whole, value))
    return not isinstance(value, dict) and not str(value).startswith("array of shape")


def _flattened(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict):
        for field, entry in value.items():
            yield from _flattened(f"{name}.{field}", entry)
    else:
        yield name, value
