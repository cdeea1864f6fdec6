"""The conditions behind a verdict."""

from dataclasses import dataclass, field
from typing import Any

from jbea.analysis.decay import Decay
from jbea.analysis.drift import Drift
from jbea.results.estimate import Estimate
from jbea.results.result import Result


@dataclass(frozen=True)
class Condition:
    """`held` is None for what is assumed, was not decided, or is only a measurement."""

    name: str
    held: bool | None
    figure: Estimate | float | None = None
    note: str = ""


@dataclass
class Findings:
    evidence: list[Condition] = field(default_factory=list)
    parts: dict[str, Result] = field(default_factory=dict)

    def add(self, name: str, held: Any, figure: Any = None, note: str = "") -> None:
        self.evidence.append(Condition(name, None if held is None else bool(held), figure, note))

    def keep(self, part: Any) -> Any:
        self.parts[part.question] = part
        return part

    def add_drift(self, drift: Drift) -> Drift:
        ratios = [(r, ratio) for r, ratio in zip(drift.radii, drift.ratios, strict=True) if ratio]
        if not ratios:
            self.add("drift", True, None, drift.message)
        else:
            radius, ratio = ratios[-1]
            note = f"at radius {radius:.3g}; V = {drift.lyapunov}, m = {drift.steps}"
            self.add("drift: E V(X_m) / V(x)", drift.holds, ratio, note)
        return self.keep(drift)

    def add_decay(self, decay: Decay) -> Decay:
        if decay.rate:
            r = 1 / max(decay.rate.value, 1e-300)
            note = f"per step, of the gap in {decay.observable}; r = {r:.5g}"
            note += "; over steps {} to {}".format(*decay.fitted or ())
            self.add("geometric decay", decay.rate.interval[1] < 1 or None, decay.rate, note)
        else:
            self.add("geometric decay", None, None, decay.message)
        return self.keep(decay)
