"""What a result is about, read from its settings. Each object is described by a document."""

import abc
from dataclasses import dataclass, field

from jbea.report.layout import show
from jbea.results import Document, Json
from jbea.results.revival import revived

_COSTS = {
    "mixing_time": "mixing time",
    "hitting_time": "mean hitting time",
    "lyapunov_exponent": "Lyapunov exponent",
}
_CRITERIA = {"ess_per_gradient": "effective samples per gradient"} | _COSTS


@dataclass(frozen=True, kw_only=True)
class Subject(abc.ABC):
    """An algorithm on its problem."""

    dim: int | None = None

    @property
    @abc.abstractmethod
    def algorithm(self) -> Document: ...

    @property
    @abc.abstractmethod
    def acts_on(self) -> str:
        """The objective or the target, in words. It is empty if there is none to name."""

    @property
    @abc.abstractmethod
    def quantity(self) -> str:
        """What a study of it measures."""

    @property
    def less_is_better(self) -> bool:
        return False

    @property
    def stable_below_0(self) -> bool:
        """Whether the sign of the quantity says if the algorithm is stable."""
        return False

    def unit(self, per: str) -> str:
        """The quantity with its unit of time, if it has one."""
        return self.quantity

    @property
    def problem(self) -> str:
        """Such as " on sphere in dimension 10"."""
        place = f" on {self.acts_on}" if self.acts_on else ""
        return place if self.dim is None else f"{place} in dimension {self.dim}"

    def __str__(self) -> str:
        return f"{self.algorithm['name']}{self.problem}"


@dataclass(frozen=True, kw_only=True)
class StrategyOnFunction(Subject):
    strategy: Document
    function: Document
    targets: list[float] | None = None

    @property
    def algorithm(self) -> Document:
        return self.strategy

    @property
    def acts_on(self) -> str:
        return _objective(self.function)

    @property
    def quantity(self) -> str:
        return f"expected evaluations to {min(self.targets):g}" if self.targets else "rate"

    @property
    def less_is_better(self) -> bool:
        return bool(self.targets)

    def unit(self, per: str) -> str:
        return self.quantity if self.targets else f"rate per {per}"


def _objective(described: Document) -> str:
    if described.get("noise") is None and "reevaluate" not in described:
        return show(described)
    kind = "additive noise" if described.get("additive") else "noise"
    size = "of its own" if described["noise"] is None else show(described["noise"])
    kept = "" if described["reevaluate"] else ", kept by the parent"
    return f"{_objective(described['function'])} with {kind} {size}{kept}"


@dataclass(frozen=True, kw_only=True)
class KernelOnTarget(Subject):
    kernel: Document
    observable: Json = None
    moment: float | None = None

    @property
    def algorithm(self) -> Document:
        return self.kernel

    @property
    def acts_on(self) -> str:
        target = self.kernel.get("target")  # a user's kernel need have none
        return str(target.get("name", "")) if isinstance(target, dict) else ""

    @property
    def quantity(self) -> str:
        if self.moment is not None:
            return f"exponent of the moment of order {self.moment:g}"
        name = show(self.observable)
        return _CRITERIA.get(name, f"mean {name}")

    @property
    def less_is_better(self) -> bool:
        return show(self.observable) in _COSTS

    @property
    def stable_below_0(self) -> bool:
        return show(self.observable) == "lyapunov_exponent"


def subject_of(settings: Document) -> Subject:
    if "strategy" in settings:
        return revived(StrategyOnFunction, settings)
    return revived(KernelOnTarget, settings)


@dataclass(frozen=True, kw_only=True)
class ModelOfData:
    """What a fit or a posterior is about.

    Attributes:
        name: Its formula, or the name of its likelihood.
        family: Of the responses, unless that is normal.
        fixed: The values of the parameters that were held.
        absolute: Whether the weights give the size of the errors.
    """

    name: str
    rows: int | None = None
    prior: Json = None
    family: Json = None
    fixed: Document = field(default_factory=dict)
    weighted: bool = False
    absolute: bool = False


def model_of(settings: Document) -> ModelOfData:
    """A formula knows what it holds fixed. For a likelihood in a file, the settings say it."""
    return revived(ModelOfData, {"fixed": settings.get("fixed", {})} | settings["model"])
