"""What does cumulation do to CSA's rate and stability? At c_sigma = 1 there is none.

python studies/cumulation.py
"""

import jbea
from jbea import es

C_SIGMA = [0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1.0]


def rates():
    """With the damping held at 1.3, about its default."""
    over = {"population": [2, 4, 10], "c_sigma": C_SIGMA}
    return jbea.sweep(es.csa(10, damping=1.3), es.sphere, key=0, over=over, steps=2000)


def growth(population=2):
    """E[ln eta] on a linear function, which must be positive."""
    strategies = (es.csa(10, population=population, c_sigma=c, damping=1.3) for c in C_SIGMA)
    return [jbea.step_size_growth(strategy, key=0).log_eta for strategy in strategies]


if __name__ == "__main__":
    print(rates(), "\n\nE[ln eta] on a linear function, with two offspring")
    for c_sigma, log_eta in zip(C_SIGMA, growth(), strict=True):
        print(f"  c_sigma = {c_sigma:<5} {log_eta}")
