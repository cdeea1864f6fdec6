"""Whether the work that a checkpoint holds is that which would be done now.

Names and comments are in neither. Equal digests show the same computation, whatever made them. But
another version of JAX or of jbea may trace one function otherwise, so different digests show an
edit only if the same versions made both.

Equal traces settle it, unless they call back to Python. Where they cannot, a user's code must be
unchanged, and must repeat steps that were stored all along the run. Work that is known to be
another's is refused. Work that cannot be told is set aside and done again.
"""

import functools
import hashlib
import numbers
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive

from jbea.core.adapters.probing import Identity
from jbea.core.tracing import calls_out
from jbea.engine.batching.plan import Plan, Setup
from jbea.engine.batching.program import agreement
from jbea.engine.blocks import Blocks, numbered
from jbea.engine.checkpoint import journal
from jbea.engine.checkpoint.python_code import code_digests
from jbea.engine.checkpoint.store import Part, Save
from jbea.results import AnyArray, Arrays, PyTree

_ADDRESS = re.compile(r"0x[0-9a-f]+")
_LABELLED = re.compile(r"a digest by (JAX \S+ and jbea \w+) of ")  # as the release 0.1 did

FIRST_STEP = "a first step of {} chains"
_RECOGNIZED = 0.98  # the share of chains that repeat a step unless edited; rounding turns a few
_ROUNDINGS = 64  # by which another processor's step may differ, in units of the last place
_SAME_STATES = 1e-6  # relatively: the rounding of what the host computes stays below it
_TESTED_CHAINS = 1024  # whose steps are stored, of a kernel with a callback

Step = Callable[[int, Arrays], Arrays | None]  # of a block from these states, if they fit it


class OtherComputationError(Exception):
    """The checkpoint is known to hold the work of another function, or of other data."""


class Likeness(NamedTuple):
    """Of a digest and the stored one. With none stored, neither holds."""

    equal: bool
    same_versions: bool


@functools.cache
def current_versions() -> str:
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
    return (versions_of(saved) or "").startswith(current_versions())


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
        _compare(
            wide, what, f"the numbers in {what} have changed", current_versions(), decisive=True
        )


def compare_traces(plan: Plan) -> Likeness:
    """jbea traces a step otherwise for an accelerator, which so counts as another version."""
    words = (f"{word} ".encode() for trace in plan.definition for word in spelled(trace.key))
    cause = f"`{plan.name}`, or a function that goes with it, now computes something else"
    versions = current_versions() + " for an accelerator" * plan.for_accelerator
    return _compare(words, "a trace", cause, versions, decisive=False)


def _compare(
    content: Iterator[bytes], what: str, cause: str, versions: str, *, decisive: bool
) -> Likeness:
    """Refuses an edit. After an upgrade, only a `decisive` digest sets the work aside."""
    digest = hashlib.sha256()
    for part in content:
        digest.update(part)
    now = {"digest": np.frombuffer(digest.digest(), np.uint8), "versions": _as_array(versions)}
    if not (stored := journal.live_note(f"a digest of {what}")):
        stored |= now
        return Likeness(equal=False, same_versions=False)
    found = Likeness(*(np.array_equal(now[name], stored[name]) for name in now))
    if not found.equal and found.same_versions:
        raise OtherComputationError(cause)
    if not found.equal and decisive:
        raise journal.InapplicableError(f"{cause}, by an edit or by an upgrade")
    return found


def spelled(value: object) -> Iterator[str]:
    """In words that are the same in every process."""
    if isinstance(value, tuple):
        yield f"({len(value)}"
        for entry in value:
            yield from spelled(entry)
    elif isinstance(value, jax.core.ShapedArray):
        yield f"{value.dtype}{value.shape}"
    elif isinstance(value, Primitive):
        yield value.name
    elif isinstance(value, Identity) or callable(value):  # a callback, whose code no trace shows
        yield type(value).__name__
    else:
        yield _ADDRESS.sub("", repr(sorted(map(str, value)) if type(value) is frozenset else value))


def compare_states(state: PyTree) -> None:
    """The steps that follow states which the host has set apply only to those states."""
    if not (kept := journal.current()):
        return
    with np.errstate(all="ignore"):
        leaves = (
            np.nan_to_num(x.astype(float), posinf=0, neginf=0) for x in numbered(state).values()
        )
        sizes = np.array([np.abs(x).sum() for x in leaves])
    stored = journal.noted("the states that were set", lambda: {"sizes": sizes})["sizes"]
    if stored.shape != sizes.shape or not np.allclose(stored, sizes, _SAME_STATES, 0):
        kept.consulted.pop()
        raise kept.parted("its chains went on from other states")


def recognize(
    plan: Plan, setup: Setup, blocks: Blocks, states: Callable[[int], Arrays], step: Step
) -> "Recognition":
    """If one process cannot use its stored steps, none does: they must go on together."""
    found, doubt = None, None
    try:
        found = Recognition(plan, setup, states, step, blocks.chains, blocks.rows.shape)
    except journal.InapplicableError as error:
        doubt = error
    usable = blocks.whole({"usable": np.full(blocks.rows.size, found is not None)})["usable"]
    if found is None or not usable.all():
        raise doubt or journal.InapplicableError("another process cannot use its part")
    return found


def stored_chains() -> int | None:
    """The number of chains in the ensemble that a checkpoint holds next."""
    found = re.fullmatch(FIRST_STEP.format(r"(\d+)"), journal.upcoming())
    return int(found[1]) if found else None


def stored_width() -> int | None:
    """The width of that ensemble's blocks, which is the last axis of its stored first step."""
    if not (stored_chains() and (kept := journal.current())):
        return None
    return next((x.shape[-1] for x in kept.entries[kept.cursor].arrays.values()), None)


class Recognition:
    """Made with the ensemble, before any stored step is used.

    Args:
        states: Gives a copy of a block's present states.
        blocks: How many there are, and the chains in each.
    """

    def __init__(
        self,
        plan: Plan,
        setup: Setup,
        states: Callable[[int], Arrays],
        step: Step,
        chains: int,
        blocks: tuple[int, int],
    ) -> None:
        self._name, self._step, self._recorded = plan.name, step, 0
        self._users = not plan.built_in
        self._calls_out = any(calls_out(trace.program) for trace in plan.traces)
        wanted = max(_TESTED_CHAINS // blocks[1], 1) if self._calls_out else 1
        self._blocks = sorted(set(np.linspace(0, blocks[0] - 1, wanted).astype(int).tolist()))

        replayed = bool(journal.upcoming())
        code = code_digests(setup) if self._users else set()
        first = step(0, states(0)) or {}
        stored_first = journal.remembered(FIRST_STEP.format(chains), lambda: first)
        self._traces = compare_traces(plan)
        self._code = journal.live_note("the digests of the user's code")
        self._steps = journal.live_note("steps to repeat")
        if replayed:
            self._require_repeated(0, states(0), first, stored_first, "another first step")
            if self._users and (self._calls_out or not self._traces.equal):
                self._test(code)
        if self._users and not self._code:  # what a step changes, such as a count, is no constant
            self._code["digests"] = np.array(sorted(code & code_digests(setup)), np.int64)

    def record(self, steps: int, states: Callable[[int], Arrays]) -> None:
        """Stores a step from the states after so many `steps`, for a later call to repeat."""
        due = steps > self._recorded if self._calls_out else steps > 2 * self._recorded
        if not (self._users and due):
            return
        self._recorded = steps
        stage = steps.bit_length() if self._calls_out else 0  # the last of each doubling stays
        for block in self._blocks:
            before = states(block)
            for side, arrays in (("before", before), ("after", self._step(block, before) or {})):
                self._steps |= {f"{stage} {block} {side} {n}": x for n, x in arrays.items()}

    def _test(self, code: set[int]) -> None:
        doubt = "calls code that JAX cannot trace" if self._calls_out else "is traced otherwise now"
        if not self._code:
            raise journal.InapplicableError(
                f"`{self._name}` {doubt}, and an earlier release stored nothing to test it by"
            )
        for block, before, after in self._stored_steps():
            now = self._step(block, before)
            self._require_repeated(block, before, now, after, "other steps from the stored states")
            if agreement(now or {}, after, roundings=_ROUNDINGS) < 1:
                raise journal.InapplicableError(
                    f"`{self._name}` {doubt}, and does not repeat every stored step"
                )
        if not code.issuperset(self._code["digests"].tolist()):
            raise journal.InapplicableError(
                f"`{self._name}` {doubt}, and its Python code or a value that it reads has changed"
            )

    def _stored_steps(self) -> list[tuple[int, Arrays, Arrays]]:
        found: dict[tuple[str, str], dict[str, Arrays]] = {}
        for name, array in self._steps.items():
            stage, block, side, leaf = name.split()
            found.setdefault((stage, block), {"before": {}, "after": {}})[side][leaf] = array
        return [(int(block), x["before"], x["after"]) for (_, block), x in found.items()]

    def _require_repeated(
        self, block: int, before: Arrays, now: Arrays | None, then: Arrays, what: str
    ) -> None:
        if now and _agree(now, then):
            return
        cause = f"`{self._name}`, or a function in it, now takes {what}"
        if not (now and self._traces.same_versions):
            raise journal.InapplicableError(f"{cause}, by an edit or by an upgrade")
        if not _agree(now, self._step(block, before) or {}):
            raise journal.InapplicableError(
                f"`{self._name}` takes another step each time, so an edit could not be seen"
            )
        raise OtherComputationError(cause)


def _agree(first: Arrays, second: Arrays) -> bool:
    shapes = [[x.shape for x in arrays.values()] for arrays in (first, second)]
    return shapes[0] == shapes[1] and agreement(first, second) >= _RECOGNIZED
