"""What does multiplicative noise, f(x) exp(noise N), do to the rate on the sphere?

python studies/noise.py
"""

import jbea
from jbea import es

NOISE = [0.0, 0.02, 0.05, 0.1, 0.2, 0.4]
CASES = {
    "(1+1), parent evaluated again": (es.one_plus_one(10), True),
    "(1+1), parent keeps its value": (es.one_plus_one(10), False),
    "xNES": (es.xnes(10), True),
    "CSA": (es.csa(10), True),
}


def study():
    options = {"key": 0, "over": {"noise": NOISE}, "steps": 2000, "max_burn_in": 4096}
    return {
        name: jbea.sweep(strategy, es.noisy(es.sphere, 0.0, reevaluate=again), **options)
        for name, (strategy, again) in CASES.items()
    }


if __name__ == "__main__":
    for name, result in study().items():
        print(f"{name}\n{result}\n")
