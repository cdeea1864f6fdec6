"""Is this the computation that a checkpoint belongs to? Its traces and its arrays tell.

Names and comments are in neither. Equal digests show the same computation, whatever made them. But
another version of JAX or of jbea may trace one function otherwise, so different digests show an
edit only if the same versions made both.
"""

import functools
import hashlib
import numbers
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive

from jbea.core.adapters.probing import Identity
from jbea.core.tracing import Trace
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.store import Part, Save
from jbea.engine.placement.blocks import numbered
from jbea.results import AnyArray, InputError, PyTree

_ADDRESS = re.compile(r"0x[0-9a-f]+")
_LABELLED = re.compile(r"a digest by (JAX \S+ and jbea \w+) of ")  # as the release 0.1 did


class OtherComputationError(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the checkpoint belongs to another computation: {cause}. Use a new folder"
        )


class Likeness(NamedTuple):
    """Of a digest and the stored one. With none stored, neither holds."""

    equal: bool
    same_versions: bool


@functools.cache
def _versions() -> str:
    """jbea's is a digest of its source, which also tells two commits of one version apart."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        source.update(path.read_bytes())
    return f"JAX {jax.__version__} and jbea {source.hexdigest()[:12]}"


def _as_array(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def migrated(saved: Save) -> Save:
    """With the versions beside each digest, not in its label. The first to be stored counts."""
    parts, labels = [], set()
    for part in saved.finished:
        if not (found := _LABELLED.search(part.label)):
            parts.append(part)
        elif (label := part.label.replace(found[0], "a digest of ")) not in labels:
            labels.add(label)
            parts.append(Part(label, part.arrays | {"versions": _as_array(found[1])}))
    return saved._replace(finished=parts)


def versions_of(saved: Save) -> str | None:
    """Those that made its first digest. The first release made none."""
    made = (part.arrays["versions"] for part in saved.finished if "digest" in part.arrays)
    return next((versions.tobytes().decode() for versions in made), None)


def made_by_these_versions(saved: Save) -> bool:
    return versions_of(saved) == _versions()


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
        _compare(wide, what, f"the numbers in {what} have changed", decisive=True)


def compare_traces(traces: Iterable[Trace], name: str) -> Likeness:
    spelled = (f"{word} ".encode() for trace in traces for word in _spelled(trace.key))
    cause = f"`{name}`, or a function that goes with it, now computes something else"
    return _compare(spelled, "a trace", cause, decisive=False)


def _compare(content: Iterator[bytes], what: str, cause: str, *, decisive: bool) -> Likeness:
    """Refuses an edit. After an upgrade, only a `decisive` digest sets the work aside."""
    digest = hashlib.sha256()
    for part in content:
        digest.update(part)
    now = {"digest": np.frombuffer(digest.digest(), np.uint8), "versions": _as_array(_versions())}
    if not (stored := journal.live_note(f"a digest of {what}")):
        stored |= now
        return Likeness(equal=False, same_versions=False)
    found = Likeness(*(np.array_equal(now[name], stored[name]) for name in now))
    if not found.equal and found.same_versions:
        raise OtherComputationError(cause)
    if not found.equal and decisive:
        raise journal.InapplicableError(f"{cause}, by an edit or by an upgrade")
    return found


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
