"""The result of `jbea.run`."""

from jbea.report.layout import Answer, Table, brief, is_estimate, listing, show
from jbea.results import Document, Json


def _means(document: Document) -> Json:
    mean = document["mean"]
    return mean if isinstance(mean, dict) and not is_estimate(mean) else {"observed": mean}


def answer(document: Document) -> Answer:
    parts = [f"mean {name} = {brief(value)}" for name, value in _means(document).items()]
    return Answer(listing(parts), "Over the steps taken, whether or not the chains had settled.")


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings = document["settings"]
    rows = [(f"mean {name}", show(value)) for name, value in _means(document).items()]
    rows.append(("health", show(document["health"]).strip("()")))
    title = f"{settings['chains']:,} chains of {settings['kernel']['name']}, "
    return f"{title}{settings['steps']:,} steps", [Table(rows)]


def draw(document: Document, figure: object) -> None:
    """A run keeps no course of its chains, so there is nothing to draw."""
