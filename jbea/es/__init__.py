"""Evolution strategies, the kernels that they make on an objective, and test functions."""

from jbea.es._chains import chain, normalized
from jbea.es._cma import cma
from jbea.es._cross_entropy import cross_entropy, emna
from jbea.es._csa import csa
from jbea.es._noise import noisy
from jbea.es._objectives import (
    ellipsoid,
    linear,
    p_norm,
    rastrigin,
    rosenbrock,
    sphere,
    star,
    transformed,
)
from jbea.es._one_plus_one import one_plus_one
from jbea.es._selection import ranks
from jbea.es._self_adaptive import self_adaptive
from jbea.es._strategy import Strategy
from jbea.es._xnes import xnes
from jbea.es._yardstick import yardstick

__all__ = [
    "Strategy",
    "chain",
    "cma",
    "cross_entropy",
    "csa",
    "ellipsoid",
    "emna",
    "linear",
    "noisy",
    "normalized",
    "one_plus_one",
    "p_norm",
    "ranks",
    "rastrigin",
    "rosenbrock",
    "self_adaptive",
    "sphere",
    "star",
    "transformed",
    "xnes",
    "yardstick",
]
