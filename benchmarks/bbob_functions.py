"""The BBOB functions of bbobax beside those of coco-experiment.

python benchmarks/bbob_functions.py

First, bbobax is given the optimum and the rotations of COCO's instances, and the two must agree at
each point. The peaks of f21 and f22 cannot be given so. Second, the instances that `jbea.benchmark`
draws must be like COCO's: the mean logarithm of the height above the optimum is compared, at random
points in the box and near the origin.
"""

import itertools

import bbobax
import cocoex
import jax
import numpy as np
from timing import table

from jbea.analysis.benchmark.problems import BBOB

PEAKED = (21, 22)
_SEED_OF = {4: 3, 18: 17}  # functions that have the instances of another


def uniforms(size, seed):
    """COCO's generator: Park and Miller's, shuffled as by Bays and Durham."""
    states = itertools.accumulate(
        itertools.repeat(0), lambda x, _: 16807 * x % (2**31 - 1), initial=seed
    )
    shuffle = list(itertools.islice(states, 41))[:8:-1]
    last, found = shuffle[0], []
    for state in itertools.islice(states, size):
        place = last // 67108865
        last, shuffle[place] = shuffle[place], state
        found.append(last / (2**31 - 1))
    return np.array(found)


def rotation(dim, seed):
    radii, angles = uniforms(2 * dim * dim, seed).reshape(2, dim, dim)
    turn, upper = np.linalg.qr((np.sqrt(-2 * np.log(radii)) * np.cos(2 * np.pi * angles)).T)
    return turn * np.sign(np.diag(upper))


def worst_gap(number, dim, instance):
    """Returns the largest relative gap, with COCO's two rotations in the order that fits."""
    coco = cocoex.BareProblem("bbob", number, dim, instance)
    function = list(bbobax.BBOB_PROBLEMS.values())[number - 1](num_dims=dim)
    random, optimum = np.random.default_rng(instance), coco.best_parameter()
    near = optimum + 10 ** random.uniform(-3, 0, (100, 1)) * random.normal(size=(100, dim))
    points = np.concatenate([random.uniform(-6, 6, (100, dim)), near])
    expected = np.array([coco(x) for x in points]) - coco.best_value()
    seed, key = _SEED_OF.get(number, number) + 10_000 * instance, jax.random.key(0)
    drawn, gaps = function.sample(key), []
    for r, q in itertools.permutations([rotation(dim, seed), rotation(dim, seed + 10**6)]):
        given = drawn.replace(x_opt=optimum, r=r, q=q)
        found = jax.vmap(function.evaluate, (None, 0, None))(key, points, given).fitness
        gaps.append(np.max(np.abs(found - expected) / (1e-3 + expected)))
    return min(gaps)


def scores(number, dim, instances=400):
    """Returns the gaps between the mean log heights of two samples of instances, in errors."""
    random = np.random.default_rng(number)
    points = random.uniform(-1, 1, (instances, 2, 16, dim)) * np.array([5, 1])[:, None, None]

    def height(x, key):
        return BBOB(number).values(x, key, key)[1]

    keys = jax.random.split(jax.random.key(number), instances)
    ours = jax.jit(jax.vmap(jax.vmap(height, (0, None))))(points.reshape(instances, -1, dim), keys)
    theirs = []
    for instance, own in enumerate(points.reshape(instances, -1, dim), 1):
        coco = cocoex.BareProblem("bbob", number, dim, instance)
        theirs.append([coco(x) - coco.best_value() for x in own])
    gaps = (np.log(ours) - np.log(theirs)).reshape(instances, 2, -1).mean(2)
    return gaps.mean(0) / gaps.std(0, ddof=1) * np.sqrt(instances)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    rows = []
    for number in range(1, 25):
        cases = () if number in PEAKED else itertools.product((2, 10), (1, 2, 3))
        gap = max((worst_gap(number, *case) for case in cases), default=np.nan)
        rows.append((f"f{number}", f"{gap:.1e}", *scores(number, 5).round(1)))
    table(["function", "largest relative gap", "score in the box", "near the origin"], rows)
