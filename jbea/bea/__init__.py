"""Bayesian evolutionary algorithms and Metropolis samplers, and the models that they work on."""

from jbea.bea._annealed import annealed
from jbea.bea._canonical import canonical
from jbea.bea._incremental import incremental
from jbea.bea._single_chain import single_chain
from jbea.mcmc.samplers.random_walk import random_walk
from jbea.mcmc.targets import cauchy_target, laplace_target, normal_target, student_t_target
from jbea.models.curves import formula_model, regression
from jbea.models.model import Model
from jbea.models.priors import (
    beta,
    flat,
    gamma,
    half_cauchy,
    half_normal,
    log_uniform,
    normal,
    uniform,
)
from jbea.smc.schedules import geometric, logarithmic

__all__ = [
    "Model",
    "annealed",
    "beta",
    "canonical",
    "cauchy_target",
    "flat",
    "formula_model",
    "gamma",
    "geometric",
    "half_cauchy",
    "half_normal",
    "incremental",
    "laplace_target",
    "log_uniform",
    "logarithmic",
    "normal",
    "normal_target",
    "random_walk",
    "regression",
    "single_chain",
    "student_t_target",
    "uniform",
]
