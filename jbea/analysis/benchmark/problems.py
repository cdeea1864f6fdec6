"""The problems of a benchmark study: the BBOB functions, or a user's own."""

import functools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.analysis.runtime.race import added_noise, judge_of
from jbea.core import limits
from jbea.core.adapters.functions import ScalarFunction, attributing_errors, noise_of
from jbea.core.adapters.naming import describe
from jbea.core.constants import REAL, constant
from jbea.es.chains import as_objective
from jbea.es.objectives import Noisy
from jbea.inference.minimizing.objective import Objective
from jbea.results import Function, InputError, Json, PyTree, count

FUNCTIONS = range(1, 25)
GROUPS = {  # COCO's, each with the number of its last function
    "separable": 5,
    "moderate conditioning": 9,
    "ill-conditioned": 14,
    "multimodal": 19,
    "weakly structured": 24,
}
_OFFSETS = (-1000.0, 1000.0)  # the range of an optimal value in COCO
# COCO rotates these two about 0, which fixes their optimum. bbobax would draw it from the box.
_ABOUT_THE_ORIGIN = (9, 19)
_EXPECTED = 'problems must be "bbob", a choice such as "bbob:1,8,15-19", or a dict of functions'


class OnTheHost(NamedTuple):
    """A function without its noise, its minimum, and what adds the noise."""

    objective: Objective
    minimum: float
    noisy: Noisy | None


class Problem(ABC):
    """A function in any dimension, which may have random instances."""

    number: int | None = None  # in the BBOB suite

    @abstractmethod
    def values(self, x: Array, noise: Array, instance: Array) -> tuple[Array, Array]:
        """Returns the value that an algorithm sees, and its noise-free height above the optimum.

        Args:
            noise, instance: Keys, of this one evaluation and of the run's instance.
        """

    @abstractmethod
    def described(self, dims: list[int]) -> Json: ...

    def on_host(self, dim: int) -> OnTheHost | None:
        """Returns None unless the host must call it."""
        return None

    @property
    def reevaluates(self) -> bool:
        """Whether an elitist strategy evaluates its parent again in each generation."""
        return False

    @property
    def code(self) -> PyTree:
        """What it holds of a user's code."""
        return None


@dataclass(frozen=True)
class BBOB(Problem):
    number: int

    def values(self, x: Array, noise: Array, instance: Array) -> tuple[Array, Array]:
        function = _suite()[self.number - 1](num_dims=len(x), f_opt_range=_OFFSETS)
        drawn = function.sample(instance)
        if self.number in _ABOUT_THE_ORIGIN:
            half = np.full(len(x), 0.5 / max(1, math.sqrt(len(x)) / 8))
            drawn = drawn.replace(x_opt=drawn.r.T @ half)
        height = function.evaluate(noise, x, drawn.replace(f_opt=0.0)).fitness
        return height + drawn.f_opt, height

    def described(self, dims: list[int]) -> Json:
        return {"bbob": self.number}


@functools.cache
def _suite() -> list[PyTree]:
    try:
        import bbobax
    except ImportError:
        raise InputError("the BBOB functions need bbobax: install the extra jbea[bbob]") from None
    return list(bbobax.BBOB_PROBLEMS.values())


@dataclass(frozen=True)
class Own(Problem):
    function: ScalarFunction
    judge: ScalarFunction | None
    minimum: float | Function
    host: bool | None

    def _minimum(self, dim: int) -> float:
        with attributing_errors(f"the minimum of {self.function.label}"):
            given = self.minimum(dim) if callable(self.minimum) else self.minimum
        return float(constant("a minimum", given, REAL))

    def values(self, x: Array, noise: Array, instance: Array) -> tuple[Array, Array]:
        value = self.function(x, noise) if noise_of(self.function) else self.function(x)
        return value, jnp.asarray(self.judge(x) if self.judge else value) - self._minimum(len(x))

    def described(self, dims: list[int]) -> Json:
        return {"function": describe(self.function), "minima": list(map(self._minimum, dims))}

    def on_host(self, dim: int) -> OnTheHost | None:
        objective = Objective(self.judge or self.function, np.zeros(dim))
        if not objective.needs_host(self.host):
            return None
        return OnTheHost(objective, self._minimum(dim), added_noise(self.function))

    @property
    def reevaluates(self) -> bool:
        noise = noise_of(self.function)
        return bool(noise and noise.reevaluate)

    @property
    def code(self) -> PyTree:
        return self.function


def group_of(number: int) -> str:
    return next(name for name, last in GROUPS.items() if number <= last)


def as_problems(given: object, host: bool | None) -> dict[str, Problem]:
    if isinstance(given, str):
        return {f"f{number}": BBOB(number) for number in _chosen(given)}
    if not isinstance(given, Mapping) or not given:
        raise InputError(_EXPECTED)
    count("the number of problems", len(given), most=limits.PROBLEMS)
    return {as_name(name): _own(entry, host) for name, entry in given.items()}


def as_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"the name of an algorithm or of a problem must be text, got {name!r}")
    return name


def _own(entry: PyTree, host: bool | None) -> Own:
    paired = isinstance(entry, tuple | list) and len(entry) == 2 and callable(entry[0])
    f, minimum = entry if paired else (entry, 0.0)
    function = as_objective(f)
    return Own(function, judge_of(function, None, "give it as es.noisy(f, noise)"), minimum, host)


def _chosen(text: str) -> list[int]:
    suite, colon, listed = (part.strip() for part in text.lower().partition(":"))
    parts = [
        re.fullmatch(r"\s*f?(\d{1,9})\s*(?:-\s*f?(\d{1,9})\s*)?", x) for x in listed.split(",")
    ]
    if suite != "bbob" or (colon and not all(parts)):
        raise InputError(f"{_EXPECTED}; got {text!r}")
    ends = [(int(part[1]), int(part[2] or part[1])) for part in parts if part]
    if any(not 1 <= first <= last <= len(FUNCTIONS) for first, last in ends):
        raise InputError(f"the BBOB functions have the numbers 1 to 24, in order; got {text!r}")
    _suite()
    return [n for n in FUNCTIONS if not colon or any(first <= n <= last for first, last in ends)]
