"""A kernel that an analysis builds around another, whose name and constants it keeps."""

from jbea.core.adapters.naming import name_of
from jbea.core.constants import Constant
from jbea.core.kernel import State, Transition
from jbea.core.pytree import pytree
from jbea.results import PyTree


@pytree
class Wrapping(Transition[State]):
    """So a sweep or a tuning varies the inner kernel, and gives that back."""

    kernel: Transition

    @property
    def name(self) -> str:
        return name_of(self.kernel)

    @property
    def batched(self) -> bool:
        return self.kernel.batched

    def given(self) -> PyTree:
        return self.kernel.given()

    def constants(self) -> dict[str, Constant]:
        return {name: each.under("kernel") for name, each in self.kernel.constants().items()}
