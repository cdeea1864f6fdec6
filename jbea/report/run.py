"""The result of `jbea.run`."""

from typing import Any

from jbea.report.layout import Document, Table, is_estimate, show


def blocks(document: Document) -> tuple[str, list[Table]]:
    settings, mean = document["settings"], document["mean"]
    named: Any = mean if isinstance(mean, dict) and not is_estimate(mean) else {"observed": mean}
    rows = [(f"mean {name}", show(value)) for name, value in named.items()]
    rows.append(("health", show(document["health"]).strip("()")))
    title = f"{settings['chains']:,} chains of {settings['kernel']['name']}, "
    return f"{title}{settings['steps']:,} steps", [Table(rows)]
