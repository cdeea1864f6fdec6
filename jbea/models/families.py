"""Observation models: how a response scatters about a curve."""

import math
from abc import ABC, abstractmethod

from jax import Array

from jbea.core.pytree import Scalar, pytree
from jbea.results import PyTree

_FINEST = 1e-11  # errors below this share of y are treated as this large while searching
_VARIED = 1e-8  # or below this share of its spread, if that is less: y may have a large offset
_ROUNDED = 4 * 2.0**-52  # but no search gets below this share of y
_TINY = 1e-130  # a size of y at which all the copies of such errors still have a finite power


class Family(ABC):
    """With a dispersion phi, the log likelihood is -deviance / (2 phi), plus terms in y and phi."""

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Of one row; 0 for a perfect fit."""

    @abstractmethod
    def score(self, y: Array, mean: Array) -> tuple[Array, Scalar]:
        """The slope of -deviance / 2 in the mean, and its expected curvature."""

    @abstractmethod
    def dispersion(self, deviance: PyTree, freedom: PyTree) -> PyTree:
        """Its estimate, from the deviance of all rows."""

    @abstractmethod
    def resolution(self, y: PyTree) -> PyTree:
        """The size of the responses, by which rounding limits how small a deviance can be."""

    @abstractmethod
    def log_likelihood(self, deviance: float, rows: int) -> float | None:
        """With the dispersion at its maximum likelihood; None if that is infinite."""

    def least_dispersion(self, y: PyTree) -> PyTree:
        size = self.resolution(y)
        return (_VARIED * y.std()).clip(_ROUNDED * size, _FINEST * size) ** 2


@pytree
class NormalErrors(Family):
    """Of one unknown variance, which is the dispersion. The deviance is the sum of squares."""

    def deviance(self, y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    def score(self, y: Array, mean: Array) -> tuple[Array, Scalar]:
        return y - mean, 1.0

    def dispersion(self, deviance: PyTree, freedom: PyTree) -> PyTree:
        return deviance / freedom

    def resolution(self, y: PyTree) -> PyTree:
        size = (y**2).mean() ** 0.5
        return size + (size == 0) + _TINY

    def log_likelihood(self, deviance: float, rows: int) -> float | None:
        return -rows / 2 * (math.log(2 * math.pi * deviance / rows) + 1) if deviance > 0 else None
