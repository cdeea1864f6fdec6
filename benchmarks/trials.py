"""Seeded random problems whose answers are known: how often is status `ok` wrong?

python benchmarks/trials.py [--first 0] [--trials 1000] [--log FILE] [TEXT ...]

Trial number k draws its family, its problem and its key from k alone. It is false if the status
is `ok` and the truth lies over 5 standard errors away; for an optimum or a verdict, if that is not
the true one. Each false trial and each refusal is printed with its problem.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from problems import (
    chains,
    constants,
    exponents,
    hitting,
    optima,
    populations,
    posteriors,
    premises,
    rates,
)
from timing import describe_machine, table

# With the number of trials that each has in a round. Each group is shuffled by itself, so a further
# group leaves the first round of the others as it is.
AVERAGES_AND_FITS = {
    rates.elitist: 5,
    rates.recombining: 6,
    rates.covariance: 2,
    rates.slope: 1,
    chains.autoregression: 10,
    chains.hidden_mean: 2,
    chains.finite: 5,
    chains.swept: 3,
    chains.derivative: 2,
    chains.bracketed: 1,
    chains.coupled: 3,
    chains.verdict: 2,
    premises.recurrence: 8,
    premises.moment_drift: 2,
    premises.spectral: 2,
    premises.slipped: 5,
    premises.far_from_0: 6,
    posteriors.regression: 5,
    posteriors.unknown_variance: 2,
    posteriors.counts: 4,
    posteriors.on_a_line: 4,
    optima.curve: 8,
    optima.bowl: 8,
    optima.noisy: 4,
}
GROWTH_AND_TIMES = {
    exponents.descent: 2,
    exponents.projections: 1,
    exponents.swarm: 1,
    exponents.regimes: 1,
    exponents.volatility: 1,
    exponents.blocks: 1,
    exponents.fixed_matrix: 1,
    hitting.bit_strings: 2,
    hitting.absorption: 2,
    hitting.descent_to_0: 2,
    hitting.escape: 1,
    hitting.power_tail: 1,
    populations.rescaled: 4,
}
CONSTANTS = {constants.anywhere: 4}
TURNS = [
    family
    for group in (AVERAGES_AND_FITS, GROWTH_AND_TIMES, CONSTANTS)
    for family in np.random.default_rng(0).permutation(
        [f for f, n in group.items() for _ in range(n)]
    )
]


def family_of(number):
    return TURNS[number % len(TURNS)]


def trial(number):
    """What became of one trial, as plain data."""
    began, family = time.perf_counter(), family_of(number)
    found = family(np.random.default_rng(number), number)
    kind = "refused" if found.status != "ok" else "false" if found.false else "right"
    return {
        "number": number,
        "question": found.question,
        "problem": f"{family.__name__}: {found.problem}",
        "answerable": found.answerable,
        "outcome": kind,
        "said": f"{found.status}. {found.message}",
        "scores": [score for score, _ in found.checks],
        "covered": [covered for _, covered in found.checks],
        "seconds": time.perf_counter() - began,
    }


def summary(name, records):
    def count(outcome, answerable=(True, False)):
        return sum(r["outcome"] == outcome and r["answerable"] in answerable for r in records)

    covered = [hit for record in records for hit in record["covered"]]
    share = f"{np.mean(covered):.1%} of {len(covered):,}" if covered else ""
    refused = count("refused", [True]), count("refused", [False])
    return name, len(records), count("right"), *refused, count("false"), share


def report(records):
    by_question = defaultdict(list)
    for record in records:
        by_question[record["question"]].append(record)
    rows = [summary(f"`{name}`", own) for name, own in sorted(by_question.items())]
    header = "question, trials, right, refused, rightly refused, false `ok`, intervals that cover"
    table(header.split(", "), [*rows, summary("all", records)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", help="run only the families with such a name")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--log", type=Path, help="add each trial here; skip those that it holds")
    given = parser.parse_args()
    describe_machine()
    lines = given.log.read_text().splitlines() if given.log and given.log.exists() else []
    known, records = {r["number"]: r for r in map(json.loads, lines)}, []
    numbers = range(given.first, given.first + given.trials)
    for number in sorted(numbers, key=lambda n: family_of(n).__name__):  # they share programs
        if given.texts and family_of(number).__name__ not in given.texts:
            continue
        records.append(record := known.get(number) or trial(number))
        if given.log and number not in known:
            with given.log.open("a") as log:
                print(json.dumps(record), file=log)
        if record["outcome"] == "false" or (record["outcome"] != "right" and record["answerable"]):
            scores = np.round(record["scores"], 1)
            print(number, *map(record.get, ("outcome", "problem", "said")), scores, flush=True)
    report(records)


if __name__ == "__main__":
    main()
