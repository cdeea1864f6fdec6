"""Whether the steps that a checkpoint holds for an ensemble are those that it would take now.

Equal traces settle it, unless they call back to Python. Where they cannot, a user's code must be
unchanged, and must repeat steps that were stored all along the run. Work that is known to be
another's is refused. Work that cannot be told is set aside and done again.
"""

from collections.abc import Callable

import numpy as np

from jbea.core.tracing import Trace
from jbea.engine.batching.interpreter import holds
from jbea.engine.batching.plan import Plan, Setup
from jbea.engine.batching.program import agreement
from jbea.engine.checkpoint import identity, journal
from jbea.engine.checkpoint.python_code import code_digests
from jbea.results import Arrays

FIRST_STEP = "a first step of {} chains"
_RECOGNIZED = 0.98  # the share of chains that repeat a step unless edited; rounding turns a few
_ROUNDINGS = 64  # by which another processor's step may differ, in units of the last place
_TESTED_CHAINS = 1024  # whose steps are stored, of a kernel with a callback
_FOREIGN = ("pure_callback", "io_callback", "buffer_callback", "ffi_call", "custom_vmap_call")

Step = Callable[[int, Arrays], Arrays | None]  # of a block from these states, if they fit it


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
        self._users, self._calls_out = not plan.built_in, any(map(_calls_out, plan.traces))
        wanted = max(_TESTED_CHAINS // blocks[1], 1) if self._calls_out else 1
        self._blocks = sorted(set(np.linspace(0, blocks[0] - 1, wanted).astype(int).tolist()))

        replayed = bool(journal.upcoming())
        code = code_digests(setup) if self._users else set()
        first = step(0, states(0)) or {}
        stored_first = journal.remembered(FIRST_STEP.format(chains), lambda: first)
        self._traces = identity.compare_traces(plan.traces, plan.name)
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
        raise identity.OtherComputationError(cause)


def _agree(first: Arrays, second: Arrays) -> bool:
    shapes = [[x.shape for x in arrays.values()] for arrays in (first, second)]
    return shapes[0] == shapes[1] and agreement(first, second) >= _RECOGNIZED


def _calls_out(trace: Trace) -> bool:
    """Whether it runs code that it does not show. Printing for debugging changes no value."""
    return holds(lambda equation: equation.primitive.name in _FOREIGN, trace.program)
