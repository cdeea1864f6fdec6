"""What sites a NumPyro model has. It is traced, and only its data and its masks are computed."""

import math
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbea.core.adapters.audit import audit
from jbea.core.adapters.naming import name_of
from jbea.core.adapters.peers import library_of
from jbea.core.adapters.probing import member
from jbea.core.tracing import Trace, inputs_of, nested
from jbea.engine.batching.once import probe
from jbea.interop.numpyro_coordinates import Unknown
from jbea.interop.numpyro_program import (
    STEP,
    Program,
    base_of,
    bijection,
    is_factor,
    is_latent,
    is_observed,
    mask_of,
    shape_of,
    step_of,
    tagged,
)
from jbea.interop.numpyro_sites import stand_in
from jbea.results import Document, InputError, PyTree

_POINT = np.float64(0.3)  # in each unconstrained coordinate. At 0, many a scale would vanish.
_VAGUE = 0.05  # a gamma of a lower shape spreads over hundreds of decades, and its draws underflow
_PERIODIC = {"sin", "cos", "tan", "rem", "floor", "ceil", "round", "complex", "real"}


class Survey(NamedTuple):
    """What a model has.

    Attributes:
        latent: The continuous latent sites, as NumPyro has them. Their masks are not yet judged.
        masks: For those that hide any, which unconstrained entries count.
        flat: The names of those that are flat on the whole line, if the model could be periodic.
        discrete: The names of the other latent sites.
        missing: The names of the latent sites that `obs_mask` made, each with whether its mask
            hides just the entries that were observed.
        params: Those that the user has not set, each as an unknown, or None if it cannot be one.
        observations: How many numbers each observed site holds, or None where that is not known.
    """

    latent: list[Unknown]
    masks: dict[str, np.ndarray]
    flat: list[str]
    discrete: list[str]
    missing: dict[str, bool]
    params: dict[str, Unknown | None]
    observations: dict[str, int | None]


def survey(program: Program) -> Survey:
    """Returns what the model has, and refuses one that has no log density."""
    notes: Document = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Out-of-support values")  # NaN gets a refusal below
        trace, again = (Trace(lambda point: _run(program, point, notes), _POINT) for _ in range(2))
    # The audit traces a function twice. These two traces serve for that.
    replays = [again, trace]
    audit(program.label, lambda _, point: replays.pop()(point), program, _POINT)
    facts = probe(lambda point: trace(point)["facts"])(_POINT)
    sites, masks = notes["sites"], facts["masks"]

    def varies(fact: str, name: str) -> bool:
        """Whether a fact about a site depends on the latent sites."""
        flags = jax.tree.map(lambda _: False, trace.out)
        flags["facts"][fact][name] = True
        return bool(inputs_of(trace.program, jax.tree.leaves(flags)).any())

    varying = {name for name in masks if varies("masks", name)}
    for name, has_nan in facts["nan"].items():
        if has_nan and not varies("nan", name):
            raise InputError(
                f"the data of the site {name!r} of `{program.name}` hold NaN: drop those rows, or "
                "mark them with obs_mask or a mask"
            )

    latent, hidden = [], {}
    for each in notes["latent"]:
        name, steps = each.name, np.ravel(facts["steps"].get(each.name, 0))
        draws = each.proper and name not in varying
        each = each._replace(
            proper=draws and not facts["scaled"].get(name),
            wide=not draws or bool(facts["vague"].get(name)),
            backward=bool(steps[0] > steps[-1]),
        )
        latent.append(each)
        if name not in varying and not np.all(masks.get(name, True)):
            hidden[name] = _unconstrained_mask(each, masks[name], notes["events"])
    missing = {
        name: np.array_equal(masks.get(name, True), np.logical_not(masks.get(twin, True)))
        for name in sites
        if name.endswith("_unobserved")
        if (twin := name.removesuffix("_unobserved") + "_observed") in sites
    }
    operations = {e.primitive.name for part in nested(trace.program) for e in part.eqns}
    counts = {
        name: None if name in varying or facts["scaled"].get(name) else count
        for name, count in facts["counts"].items()
    }
    return Survey(
        latent=latent,
        masks=hidden,
        flat=notes["flat"] if operations & _PERIODIC else [],
        discrete=notes["discrete"],
        missing=missing,
        params=notes["params"],
        observations=dict.fromkeys(notes["factors"]) | counts,
    )


def _unconstrained_mask(each: Unknown, mask: np.ndarray, events: dict[str, int]) -> np.ndarray:
    """Returns a mask of a site's value as one of its unconstrained coordinates."""
    batch = each.shape[: len(each.shape) - events[each.name]]
    event = (1,) * (len(each.unconstrained) - len(batch))
    mask = np.reshape(mask.reshape(*batch, -1).any(-1), batch + event)
    return np.broadcast_to(mask[::-1] if each.backward else mask, each.unconstrained)


def _run(program: Program, point: Array, notes: Document) -> Document:
    """Returns the arrays that a survey needs, and puts into `notes` what the trace alone shows."""
    import numpyro

    shapes: Document = {}
    set_params, flat, improper, events = set(), [], set(), {}

    def supply(site: Document) -> PyTree:
        name = site["name"]
        if site["type"] == "param" and site["value"] is not None:
            set_params.add(name)
        if not is_latent(site):
            return None
        if _is_discrete(program, site):
            shapes[name] = None
            return stand_in(site)
        transform = bijection(site)
        shapes[name] = shape_of(site), tuple(transform.inverse_shape(shape_of(site)))
        events[name] = transform.codomain.event_dim
        if (step := step_of(site)) is not None:
            numpyro.deterministic(STEP + name, step)
        if not _can_draw(site["fn"]):
            improper.add(name)
            if name_of(transform) == "IdentityTransform":
                flat.append(name)
        return transform(jnp.full(shapes[name][1], point))

    log_probs, sites = program.log_probs(supply)
    steps = {name: site["value"] for name, site in tagged(STEP, sites).items()}
    latent = []
    for name in (name for name, site in sites.items() if is_latent(site)):
        if name not in shapes:
            raise InputError(
                f"NumPyro cannot give the site {name!r} of `{program.name}` a value, as a scope "
                "around its scan or cond renames it: put the scope inside the function of the step"
            )
        if shapes[name]:
            length = jnp.shape(steps.get(name, 0))
            shape, unconstrained = (length + each for each in shapes[name])
            latent.append(Unknown(name, shape, unconstrained, proper=name not in improper))
    notes.update(
        sites=list(sites),
        latent=latent,
        flat=list(dict.fromkeys(flat)),
        events=events,
        discrete=[name for name in shapes if shapes[name] is None],
        factors=[name for name, site in sites.items() if is_observed(site) and is_factor(site)],
        params={
            name: _as_unknown(site)
            for name, site in sites.items()
            if site["type"] == "param" and name not in set_params
            # That of `LocScaleReparam` only chooses coordinates.
            if name.removesuffix("_centered") + "_decentered" not in sites
        },
    )
    return {"log_probs": log_probs, "facts": _facts(sites) | {"steps": steps}}


def _facts(sites: Document) -> Document:
    facts: Document = {name: {} for name in ("masks", "scaled", "vague", "nan", "counts")}
    for name, site in sites.items():
        if site["type"] != "sample" or is_factor(site):
            continue
        law, value = site["fn"], site["value"]
        shape = jnp.broadcast_shapes(jnp.shape(value), law.shape())
        if (mask := mask_of(law, shape)) is not None:
            facts["masks"][name] = mask
        if site["scale"] is not None:
            facts["scaled"][name] = jnp.any(site["scale"] != 1)
        if is_observed(site):
            facts["nan"][name] = jnp.any(jnp.isnan(value) & (True if mask is None else mask))
            facts["counts"][name] = math.prod(shape) if mask is None else mask.sum()
        elif name_of(base := base_of(law)) in ("Gamma", "InverseGamma", "Chi2"):
            facts["vague"][name] = jnp.any(base.concentration < _VAGUE)
    return facts


def _is_discrete(program: Program, site: Document) -> bool:
    if name_of(base_of(site["fn"])) == "Delta":
        raise InputError(
            f"the site {site['name']!r} of `{program.name}` is a point mass, which has no density: "
            "record it with numpyro.deterministic"
        )
    return bool(member(site["fn"].support, "is_discrete"))


def _can_draw(law: PyTree) -> bool:
    """Whether a distribution has draws. For NumPyro's own, the class tells."""
    from numpyro.distributions import Distribution

    if library_of(law) != "numpyro":
        try:
            return jax.eval_shape(lambda: law.sample(jax.random.key(0))) is not None
        except NotImplementedError:
            return False
    inner = member(law, "base_dist")
    drawn_from = not isinstance(inner, Distribution) or _can_draw(inner)
    return drawn_from and type(law).sample is not Distribution.sample


def _as_unknown(site: Document) -> Unknown | None:
    """NumPyro sets no param inside a scan, and a tree of arrays has no constraint."""
    if site.get("_control_flow_done") or not jax.tree_util.all_leaves([site["value"]]):
        return None
    shape = jnp.shape(site["value"])
    unconstrained = tuple(bijection(site).inverse_shape(shape))
    return Unknown(site["name"], shape, unconstrained, proper=False, wide=True)
