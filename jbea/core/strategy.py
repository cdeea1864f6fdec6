"""A strategy as users write it, and as jbea sees it."""

import sys
from abc import ABC, abstractmethod
from typing import ClassVar, Protocol, Self

from jax import Array

from jbea.core.pytree import Scalar
from jbea.results import Function, PyTree


class Strategy(Protocol):
    """Selection and update, for one chain. A strategy knows no objective.

    Its state may be any pytree. How each field scales is found by test. A rate is that of the field
    `mean` if there is one, and else that of each generation's best candidate.

    Optional members:
        dim: The dimension, if the strategy fixes it.
        elitist: True if the first candidate is the parent.
        normalize(state): Returns the state with all its lengths divided by one number, such as
            `sigma`. It is needed only for a field that scales by no power and is no logarithm.
        isotropic(state): Of a strategy that learns a shape: the state with that shape made round.
            On a linear function, which no shape can tell from another, the shape would degenerate.
        domains: A dict from the name of a constant to its `Domain`.
        constructor: The function that makes it from `dim` and its fields, for sweeps over sizes.
    """

    def init(self, mean: Array, sigma: Scalar) -> PyTree:
        """Returns the first state. One that draws random numbers takes a third argument, `key`."""

    def ask(self, state: PyTree, key: Array) -> tuple[Array, PyTree]:
        """Returns the candidates, one in each row, and a state that remembers their draws."""
        ...

    def tell(self, state: PyTree, values: Array) -> PyTree:
        """Returns the next state, given the candidates' values. Lower is better."""
        ...


class PeerStrategy(ABC):
    """Another library's strategy, of which its adapter knows more than a probe can find."""

    @abstractmethod
    def obstacles(self) -> str:
        """Returns a sentence on the parts that give it a scale of its own, or an empty string."""

    @abstractmethod
    def converging(self) -> Self:
        """Returns the strategy without the clamps that a converging run should not meet."""

    @abstractmethod
    def unaltered(self) -> Self:
        """Returns the strategy as its library runs it, with every clamp and its own draws."""

    @abstractmethod
    def clamps(self) -> str:
        """Returns a sentence on the clamps that a rate leaves out, or an empty string."""


class Evolution(ABC):
    """A `Strategy` that has all the optional members. One that does not apply is None."""

    name: ClassVar[str]
    dim: int | None

    @abstractmethod
    def init(self, mean: Array, sigma: Scalar, key: Array | None = None) -> PyTree: ...

    @abstractmethod
    def ask(self, state: PyTree, key: Array) -> tuple[Array, PyTree]: ...

    @abstractmethod
    def tell(self, state: PyTree, values: Array) -> PyTree: ...

    def given(self) -> PyTree:
        """Returns the object that the user handed in."""
        return self

    @property
    def elitist(self) -> bool:
        """Whether the first candidate is the parent."""
        return False

    def may_remember(self) -> bool:
        """Whether a state may hold values of the objective from earlier generations."""
        return False

    @property
    def normalize(self) -> Function | None:
        """The function that rescales the fields of a state that have the unit of sigma."""
        return None

    @property
    def isotropic(self) -> Function | None:
        """If the strategy learns a shape, the function that makes it round in a state."""
        return None

    @property
    def constructor(self) -> Function | None:
        """The function that makes it from `dim` and its fields: by default, `es.<name>`."""
        ours = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("jbea."))
        made: Function | None = vars(sys.modules[ours.__module__]).get(vars(ours).get("name", ""))
        return made
