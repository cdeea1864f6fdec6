"""The result of `jbea.run`."""

from jbea.report.layout import Table, is_estimate, show
from jbea.results import Document, Json


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, mean = document["settings"], document["mean"]
    named: Json = mean if isinstance(mean, dict) and not is_estimate(mean) else {"observed": mean}
    rows = [(f"mean {name}", show(value)) for name, value in named.items()]
    rows.append(("health", show(document["health"]).strip("()")))
    title = f"{settings['chains']:,} chains of {settings['kernel']['name']}, "
    return f"{title}{settings['steps']:,} steps", [Table(rows)]


def draw(document: Document, figure: object) -> None:
    """A run keeps no course of its chains, so there is nothing to draw."""
