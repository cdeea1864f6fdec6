"""Is this the computation that a checkpoint belongs to? Its traces and its arrays tell.

Names and comments are in neither. But another version of JAX or of jbea traces the same function
otherwise, so digests are compared only with those that the same versions made.
"""

import hashlib
import numbers
import re
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from jax.extend.core import Primitive

from jbea.core.border.probing import Identity
from jbea.core.tracing import Trace
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.store import Save
from jbea.engine.compile.shelf import source_digest
from jbea.engine.placement.blocks import numbered
from jbea.results import AnyArray, InputError, PyTree

_ADDRESS = re.compile(r"0x[0-9a-f]+")


class OtherComputationError(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the checkpoint belongs to another computation: {cause}. Use a new folder"
        )


def _label() -> str:
    return f"a digest by JAX {jax.__version__} and jbea {source_digest()}"


def has_digests(saved: Save) -> bool:
    return any(_label() in part.label for part in saved.finished)


def require_same_arrays(tree: PyTree, what: str) -> None:
    """The numbers in what a user gave, whatever types and containers hold them."""
    if journal.active():
        leaves = [x for x in jax.tree.leaves(tree) if isinstance(x, numbers.Real | AnyArray)]
        arrays = numbered([x for x in leaves if not isinstance(x, type)]).values()
        wide = (
            x.astype(np.promote_types(x.dtype, float)).tobytes()
            for x in arrays
            if x.dtype != object
        )
        _require(wide, what, f"the numbers in {what} have changed")


def require_same_traces(traces: Iterable[Trace], name: str) -> None:
    spelled = (f"{word} ".encode() for trace in traces for word in _spelled(trace.key))
    cause = f"`{name}`, or a function that goes with it, now computes something else"
    _require(spelled, "a trace", cause)


def _require(content: Iterator[bytes], what: str, cause: str) -> None:
    digest = hashlib.sha256()
    for part in content:
        digest.update(part)
    now = np.frombuffer(digest.digest(), np.uint8)
    then = journal.noted(f"{_label()} of {what}", lambda: {"digest": now})["digest"]
    if not np.array_equal(now, then):
        raise OtherComputationError(cause)


def _spelled(value: object) -> Iterator[str]:
    """In words that are the same in every process."""
    if isinstance(value, tuple):
        yield f"({len(value)}"
        for entry in value:
            yield from _spelled(entry)
    elif isinstance(value, jax.core.ShapedArray):
        yield f"{value.dtype}{value.shape}"
    elif isinstance(value, Primitive):
        yield value.name
    elif isinstance(value, Identity) or callable(value):  # a callback, whose code no trace shows
        yield type(value).__name__
    else:
        yield _ADDRESS.sub("", repr(sorted(map(str, value)) if type(value) is frozenset else value))
