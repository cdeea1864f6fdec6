"""A MkDocs hook that documents the classes of results, wherever in jbea they are defined.

They have no public names, so it finds them from the return annotations of the public functions.
"""

import dataclasses
import inspect
import typing

import jbea

MARKER = "<!-- result classes -->"


def result_classes():
    """Maps each class of result to the names of the public functions that return it."""
    found = {}
    for name in jbea.__all__:
        public = getattr(jbea, name)
        if inspect.isfunction(public):
            returned = inspect.get_annotations(inspect.unwrap(public), eval_str=True).get("return")
            if inspect.isclass(returned) and jbea.Result in returned.__mro__[1:]:
                found.setdefault(returned, []).append(name)
    return found


def own_fields(kind):
    shared = dataclasses.fields(jbea.Result) if issubclass(kind, jbea.Result) else ()
    return dataclasses.fields(kind)[len(shared) :]


def records_in(kind):
    """The classes inside a result's fields, such as the points of a sweep."""
    return [
        item
        for field in own_fields(kind)
        for item in typing.get_args(field.type)
        if dataclasses.is_dataclass(item)
        and item not in (jbea.Estimate, jbea.Result)
        and field.metadata.get("saved", True)
    ]


def section(kind, origin, level):
    fields = ", ".join(f"`{field.name}`" for field in own_fields(kind))
    return (
        f"::: {kind.__module__}.{kind.__qualname__}\n"
        f"    options: {{show_root_full_path: false, heading_level: {level}}}\n\n"
        f"{origin} Its fields are {fields}."
    )


def on_page_markdown(markdown, **_):
    if MARKER not in markdown:
        return markdown
    sections, shown = [], set()
    for kind, names in sorted(result_classes().items(), key=lambda item: item[0].__name__):
        links = " and ".join(f"[`{name}`][jbea.{name}]" for name in names)
        sections.append(section(kind, f"`{kind.__name__}` is returned by {links}.", level=2))
        for record in (record for record in records_in(kind) if record not in shown):
            shown.add(record)
            origin = f"`{record.__name__}` is a part of `{kind.__name__}`."
            sections.append(section(record, origin, level=3))
    return markdown.replace(MARKER, "\n\n".join(sections))
