"""How often `check_target` accuses a correct sampler, and how often it finds a variance 10% off.

python benchmarks/wrong_target.py [--correct 600] [--wrong 100]
"""

import argparse

import numpy as np
from problems.premises import Gibbs, sampler
from timing import describe_machine, table

import jbea


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--correct", type=int, default=600)
    parser.add_argument("--wrong", type=int, default=100)
    given, random = parser.parse_args(), np.random.default_rng(0)
    describe_machine()
    correct = [sampler(random, 0.0)[:2] for _ in range(given.correct)]
    wrong = [
        (Gibbs(random.uniform(-0.95, 0.95), random.choice([-0.1, 0.1])), np.ones(2))
        for _ in range(given.wrong)
    ]
    rows = []
    for name, kernels in (("correct", correct), ("variance 10% off", wrong)):
        found = [jbea.check_target(*each, key=key) for key, each in enumerate(kernels)]
        statuses = [each.status for each in found]
        accused, passed = statuses.count("wrong_target"), statuses.count("ok")
        rows.append((name, len(found), accused, passed, len(found) - accused - passed))
    table(["samplers", "runs", "`wrong_target`", "`ok`", "another status"], rows)


if __name__ == "__main__":
    main()
