"""From a saved document to a typed result. All that earlier releases saved otherwise is here.

A field that was added with a default needs no migration.
"""

from collections.abc import Callable

from jbea.inference.fitting.result import Fit
from jbea.report.questions import VIEWS
from jbea.report.questions.fields import COMMON, Untyped
from jbea.results import Document, PyTree, Result, result
from jbea.results.revival import revived


@result
class _SavedFit(Fit):
    """A fit computes its profile from its model, which is not saved."""

    saved_profile: dict[str, tuple[PyTree, PyTree]] | None

    @property
    def profile(self) -> dict[str, tuple[PyTree, PyTree]] | None:
        return self.saved_profile


def typed(document: Document) -> Result:
    """The result in its class, or `Untyped` if it has no view of its own.

    So are `decay` and a verdict's part of that name, whose class no longer exists.
    """
    document = migrated(document)
    common = {name: document[name] for name in COMMON}  # no default may stand in for these
    classes = {kind.question: kind for kind in VIEWS}
    match question := document["question"]:
        case "fit":
            return revived(_SavedFit, document | {"saved_profile": document["profile"]})
        case "ergodicity":
            parts = {name: typed(part) for name, part in document["parts"].items()}
            return revived(classes[question], document | {"parts": parts})
        case _ if question in classes:
            return revived(classes[question], document)
    return revived(Untyped, common | {"document": document})


def migrated(document: Document) -> Document:
    """The document as this release would have saved it."""
    migration = _MIGRATIONS.get(document["question"])
    return migration(document) if migration else document


def without_decay(saved: Document, rerun: Document) -> Document:
    """A saved verdict without the decay that no rerun measures, so that the two can be compared.

    Its row of evidence goes too, unless another row of the rerun has taken its place.
    """
    if "decay" not in saved.get("parts", ()):
        return saved
    parts = {name: part for name, part in saved["parts"].items() if name != "decay"}
    evidence = saved["evidence"]
    if len(evidence) > len(rerun["evidence"]):
        evidence = [row for row in evidence if row["name"] != "geometric decay"]
    return saved | {"parts": parts, "evidence": evidence}


def _with_defaults(document: Document, fields: Document, settings: Document) -> Document:
    return fields | document | {"settings": settings | document["settings"]}


def _fit(document: Document) -> Document:
    """The first fits all ran populations, and gave no profile and few measures of misfit."""
    lacking = ("deviance", "chi_square", "p_value", "aic", "bic", "correlation", "profile")
    fields = dict.fromkeys(lacking) | {"searched": {}, "route": "populations", "cloned": True}
    document = _with_defaults(document, fields, {"profile": False})
    if document["route"] == "descents":  # 0.1.0 made up a history, though no population ran
        return document | {"history": None}
    return document


def _sample(document: Document) -> Document:
    """The first samples did not name their moves, and had fixed quantiles."""
    settings = {"quantiles": [0.025, 0.5, 0.975], "draws": document["settings"]["population"]}
    return _with_defaults(document, {"moves": ""}, settings)


def _rates(document: Document) -> Document:
    """Rates were once measured without a reduction to few coordinates, so a rerun uses none."""
    if "strategy" not in document["settings"]:
        return document
    return _with_defaults(document, {}, {"reduce": False})


_MIGRATIONS: dict[str, Callable[[Document], Document]] = {
    "fit": _fit,
    "sample": _sample,
    "rate": _rates,
    "gradient": _rates,
    "sweep": _rates,
    "tune": _rates,
    "compare": _rates,
}
