"""Samplers on targets where theory says whether they are geometric.

The table is of Roberts and Tweedie (1996), Livingstone, Betancourt, Byrne and Girolami (2019), and
Livingstone and Zanella (2022).
"""

import jax
import jax.numpy as jnp
import numpy as np

import jbea
from jbea import bea, interop, mcmc


def power(b):
    return lambda x: -jnp.sum((1 + x**2) ** (b / 2))


def skew_normal(x):
    """A normal whose two sides differ in width."""
    return -jnp.sum(x**2 / 2 + 1.5 * jax.nn.softplus(-x) ** 2)


def log_gamma(x):
    return jnp.sum(3 * x - jnp.exp(x))


def gamma(x):
    return jnp.sum(jnp.where(x > 0, 2 * jnp.log(x) - x, -jnp.inf))


def funnel(x):
    return -(x[0] ** 2) / 18 - jnp.sum(x[1:] ** 2 * jnp.exp(-x[0]) + x[0]) / 2


@jbea.pytree
class Moved:
    """A target, shifted and rescaled."""

    shift: float
    unit: float
    target: object = jbea.static()

    def __call__(self, x):
        return self.target((x - self.shift) / self.unit)


def samplers(library):
    """Each makes a kernel of a target and its unit of length."""
    if library == "jbea":
        return {
            "random walk": lambda f, u: mcmc.random_walk(f, 2 * u),
            "barker": lambda f, u: mcmc.barker(f, u),
            "ula": lambda f, u: mcmc.ula(f, 0.1 * u**2),
            "mala": lambda f, u: mcmc.mala(f, 0.2 * u**2),
            "hmc": lambda f, u: mcmc.hmc(f, 0.2 * u, 5),
        }
    import blackjax

    adapted = interop.from_blackjax
    return {
        "random walk": lambda f, u: adapted(blackjax.normal_random_walk, f, sigma=2 * u),
        "barker": lambda f, u: adapted(blackjax.barker, f, step_size=u),
        "mala": lambda f, u: adapted(blackjax.mala, f, step_size=0.2 * u**2),
        "hmc": lambda f, u: adapted(blackjax.hmc, f, step_size=0.2 * u, num_integration_steps=5),
    }


ALL, BOUNDED = ("random walk", "barker", "ula", "mala", "hmc"), ("random walk", "barker")
TARGETS = {  # with the dimension, and the samplers that are geometric on it
    "b = 0.5": (power(0.5), 1, ()),
    "b = 0.9": (power(0.9), 1, ()),
    "student t": (bea.student_t_target(), 1, ()),
    "b = 1.5": (power(1.5), 1, ALL),
    "normal": (bea.normal_target, 1, ALL),
    "b = 2.2": (power(2.2), 1, BOUNDED),
    "b = 4": (power(4), 1, BOUNDED),
    "skew normal": (skew_normal, 1, ALL),
    "log gamma": (log_gamma, 1, BOUNDED),
    "funnel": (funnel, 3, ()),
}
PLACES = {
    "": (0.0, 1.0),
    ", at -700 in units of 0.001": (-700.0, 1e-3),
    ", at 5e4 in 300": (5e4, 300.0),
}
MOVED = ("student t", "normal", "b = 4")


def cases(library):
    """Each has a name, a kernel, a start, and whether it is geometric."""
    made = samplers(library)
    for title, (target, dim, geometric) in TARGETS.items():
        for place, (shift, unit) in PLACES.items() if title in MOVED else [("", PLACES[""])]:
            f, start = Moved(shift, unit, target), np.full(dim, shift + unit / 2)
            for name, make in made.items():
                yield f"{library} {name}, {title}{place}", make(f, unit), start, name in geometric
    half_period = 2 * np.sin(np.pi / 10)  # of five leapfrog steps
    units = {"ula": 25**0.5, "mala": 12.5**0.5, "hmc": 12.5}  # which make the step size 2.5
    for name in sorted(units.keys() & made.keys()):
        yield (
            f"{library} {name}, normal, h = 2.5",
            made[name](bea.normal_target, units[name]),
            0.5,
            False,
        )
    yield (
        f"{library} hmc, normal, half a period",
        made["hmc"](bea.normal_target, half_period / 0.2),
        0.5,
        False,
    )
    yield f"{library} mala, b = 4, h = 0.001", made["mala"](power(4), 0.005**0.5), 0.5, False
    yield f"{library} mala, b = 2.1, h = 0.01", made["mala"](power(2.1), 0.05**0.5), 0.5, False
    yield f"{library} mala, gamma", made["mala"](gamma, 1), 2.0, False
    yield f"{library} random walk, gamma", made["random walk"](gamma, 1), 2.0, True
