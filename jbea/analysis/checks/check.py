"""A check tests one premise of a number, on the window of steps that the number would come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jbea.engine.window import Window
from jbea.results import Fault, PyTree


@dataclass(frozen=True)
class Check(ABC):
    """Attributes:
    of_the_error: Whether it is about the standard error. It then judges only a measurement that is
        complete, since more steps may mend it.
    """

    of_the_error: ClassVar[bool] = False

    @abstractmethod
    def fails(self, window: Window, samples: PyTree) -> PyTree:
        """True or False. Under `jax.jit` the arrays are traced, so it must not branch on them."""

    @abstractmethod
    def fault(self, window: Window) -> Fault:
        """The status and the message for a window that fails."""

    def lasts(self, earlier: Window, later: Window) -> bool:
        """Whether a failure in the later stretch of a burn-in would outlast that burn-in."""
        return False


@np.errstate(all="ignore")
def failing(checks: Iterable[Check], window: Window, samples: np.ndarray) -> list[Check]:
    return [check for check in checks if check.fails(window, samples)]
