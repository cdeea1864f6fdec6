"""The largest inputs that jbea takes. The manual's table of limits is made from this file.

Each lies well above real use, so that only a slip, such as some zeros too many, is refused.
"""

from typing import Annotated

CHAINS: Annotated[int, "chains"] = 2**31 - 1
STEPS: Annotated[int, "steps of one chain"] = 2**31 - 1
DIMENSION: Annotated[int, "the dimension of a problem"] = 10**6
CMA_DIMENSION: Annotated[int, "the dimension for `cma`"] = 10**4
LOCAL_DIMENSION: Annotated[int, "the dimension of a local rate, which factors a Hessian"] = 2000
OFFSPRING: Annotated[int, "the population of a strategy"] = 10**6
INDIVIDUALS: Annotated[int, "the population of `fit`, `sample` or `bea.canonical`"] = 10**7
PASSES: Annotated[int, "`passes` of such a population"] = 1000
TARGETS: Annotated[int, "targets of a running time"] = 1000
EVALUATIONS: Annotated[int, "evaluations of one run, for a running time"] = 2 * 10**9  # in int32
MOMENTS: Annotated[int, "orders of moments, for a Lyapunov exponent"] = 100
ALGORITHMS: Annotated[int, "algorithms in a comparison or a benchmark"] = 64
PROBLEMS: Annotated[int, "problems of a tuning or a benchmark"] = 256
CELLS: Annotated[int, "cells of a benchmark"] = 20_000
POINTS: Annotated[int, "points in a sweep"] = 100_000
VARIED: Annotated[int, "numbers that a gradient or a tuning varies"] = 100_000
VARIED_ALONE: Annotated[int, "those of them that must vary one at a time"] = 256
ITERATIONS: Annotated[int, "iterations of a tuning"] = 10**6
TABLE_MB: Annotated[int, "megabytes of a table, when unpacked"] = 500
RESULT_MB: Annotated[int, "megabytes of a saved result"] = 200
FORMULA_LENGTH: Annotated[int, "characters of a formula"] = 4000
FORMULA_DEPTH: Annotated[int, "terms or levels of nesting in a formula"] = 100
