"""Every status that a result can have. The manual's page of statuses is made from this."""

import enum
from typing import Self


class Status(enum.StrEnum):
    """`ok`, or why a run supports no number. Each is equal to its name in lower case.

    Attributes:
        meaning: What was seen.
        remedy: What to try. A result's `message` is more particular.

    >>> Status.UNCONVERGED == "unconverged"
    True
    """

    meaning: str
    remedy: str

    def __new__(cls, value: str, meaning: str = "", remedy: str = "") -> Self:
        status = str.__new__(cls, value)
        status._value_, status.meaning, status.remedy = value, meaning, remedy
        return status

    def __repr__(self) -> str:
        return repr(self.value)

    OK = "ok", "The run supports its answer.", "Read the message too: it may qualify the answer."

    # Of any question.
    INCOMPLETE = (
        "incomplete",
        "You pressed Ctrl-C, or the `time_limit` passed.",
        "Repeat the call. With the same `checkpoint`, it goes on where it stopped.",
    )
    UNCONVERGED = (
        "unconverged",
        "The chains had not settled, or independent searches or populations still disagreed.",
        "Allow more work: raise `max_burn_in`, `budget` or `population`. For a fit, give bounds.",
    )
    UNSTABLE = (
        "unstable",
        "The chains ran off or gave NaN, or a strategy's step size does not follow its distance.",
        "Check the constants. For a strategy, try a larger population, or `cma`.",
    )
    STUCK = (
        "stuck",
        "Chains stopped or missed a part of the target, or a search stopped on a slope or a ridge.",
        "Check the start and the step size.",
    )
    IMPRECISE = (
        "imprecise",
        "Rounding decides the ranks or the acceptances, or floats cannot hold a posterior's mass.",
        'Use `dtype="float64"`, and remove any large offset from the function.',
    )
    NOT_FINITE = (
        "not_finite",
        "The observable is NaN or infinite where the chains go, or the objective is everywhere.",
        "Check the function, or start elsewhere.",
    )
    HEAVY_TAILED = (
        "heavy_tailed",
        "Rare paths carry the mean, so its standard error cannot be trusted, and may be infinite.",
        "Use more steps if it is a rare event, or else a bounded observable.",
    )

    # Of a kernel that declares a density.
    WRONG_TARGET = (
        "wrong_target",
        "The kernel does not keep the `log_density` that it declares.",
        "Look for a slip in a conditional or a Hastings term. For a bias by design, set `biased`.",
    )
    UNTESTED = (
        "untested",
        "A premise cannot be tested: the chain's space is curved, or gradients cannot be counted.",
        "Write the kernel in coordinates that have no constraint, or take another observable.",
    )

    # Of a convergence rate or a running time.
    NOT_SCALING_INVARIANT = (
        "not_scaling_invariant",
        "Two points change their order when both are scaled about the optimum.",
        "Give the right `optimum`, or use `local=True` or `runtime`.",
    )
    NOT_INVARIANT = (
        "not_invariant",
        "A strategy uses values and not only ranks, or an algorithm has a scale of its own.",
        "Remove that part. The message names the field that shows it.",
    )
    NO_MINIMUM = "no_minimum", "The search for a local minimum did not end.", "Try another `start`."
    SADDLE = "saddle", "The search for a local minimum ended at a saddle.", "Try another `start`."
    WRONG_OPTIMUM = "wrong_optimum", "The `optimum` given is no minimum.", "Leave `optimum` out."
    SINGULAR = (
        "singular",
        "The local minimum is flatter than any quadratic.",
        "Use `runtime`. If the function is scaling-invariant, give `optimum` without `local`.",
    )
    NOT_SMOOTH = (
        "not_smooth",
        "The local minimum is a kink, a jump or an edge.",
        "Use `runtime`. If the function is scaling-invariant, give `optimum` without `local`.",
    )
    NOT_REACHED = (
        "not_reached",
        "No run reached a target within its budget, or some runs had not hit after `max_steps`.",
        "Raise `budget` or `max_steps`, or the targets.",
    )

    # Of a Lyapunov exponent.
    VANISHES = (
        "vanishes",
        "Paths reach exactly 0, so the exponent is minus infinity.",
        "Use the moments of positive order, or `hitting_time`.",
    )
    REDUCIBLE = (
        "reducible",
        "All paths come to lie in one subspace, while rare ones outside it may carry a moment.",
        "Measure each block of the kernel by itself, and take the largest exponent.",
    )

    # Of a geometric rate, a mixing time or a spectrum.
    NOT_GEOMETRIC = (
        "not_geometric",
        "The chain is not geometrically ergodic, so it has no geometric rate.",
        "`ergodicity` gives the evidence. `mixing` may still bound the time from your start.",
    )
    NOT_CONTRACTING = (
        "not_contracting",
        "Coupled pairs of chains neither meet nor come together.",
        "Give the kernel a `coupled_step`.",
    )
    INVALID_COUPLING = (
        "invalid_coupling",
        "A chain of a coupled pair does not move as the kernel does by itself.",
        "Mend the kernel's `coupled_step`.",
    )
    NOT_METROPOLIS = (
        "not_metropolis",
        "The kernel's steps do not follow its `log_proposal` and its `log_density`.",
        "Mend those, or use `geometric_rate`, which needs neither.",
    )
    NO_GAP = (
        "no_gap",
        "The second eigenvalue tends to 1 as the grid widens.",
        "The chain is not geometric: `ergodicity` tells why.",
    )

    # Of a posterior.
    IMPROPER = (
        "improper",
        "The prior is improper, and the data do not confine a parameter, so no posterior exists.",
        "Give that parameter a proper prior, or bounds.",
    )

    # Of a fit or a minimum.
    UNIDENTIFIABLE = (
        "unidentifiable",
        "The data do not determine some combination of the parameters, which the message names.",
        "Fix one of those parameters, or remove its term.",
    )
    ON_BOUND = (
        "on_bound",
        "The best point lies on a bound, where standard errors do not hold.",
        "Widen the bounds, or quote the profile intervals.",
    )
    UNBOUNDED = (
        "unbounded",
        "The fit or the objective keeps improving toward infinity.",
        "Report the effect as unbounded, or `sample` with a prior. Check an objective's sign.",
    )
    IRREGULAR = (
        "irregular",
        "The likelihood has a kink or an edge at its maximum.",
        "Use `sample`.",
    )
    FLAT = "flat", "Every point tried has the same value.", "Start elsewhere, or change `sigma`."
    FAILED = (
        "failed",
        "The objective raised an exception.",
        "Mend the cause, and repeat the call. A `checkpoint` serves if the function is unchanged.",
    )

    # Of `jbea reproduce`.
    DISAGREES = (
        "disagrees",
        "A rerun differs from the saved result by more than chance and rounding allow.",
        "See `differences`, and compare the versions.",
    )
