"""Writes docs/reference from the docstrings: `python docs/build_reference.py`."""

import dataclasses
import inspect
import re
from pathlib import Path

import jbea

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Made by docs/build_reference.py: edit the docstring. -->\n"


def signature(name, function):
    def shown(p):
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = p.default.__name__ if callable(p.default) else repr(p.default)
        return stars + p.name + ("" if p.default is p.empty else f"={default}")

    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    words, kinds = list(map(shown, parameters)), [p.kind.name for p in parameters]
    if "KEYWORD_ONLY" in kinds and "VAR_POSITIONAL" not in kinds:
        words.insert(kinds.index("KEYWORD_ONLY"), "*")
    return f"`{name}({', '.join(words)})`"


def prose(documented):
    """A docstring as Markdown: sections become lists, and examples code."""
    parts = []
    for paragraph in inspect.cleandoc(documented.__doc__).split("\n\n"):
        title, _, body = paragraph.partition("\n")
        if paragraph.startswith(">>>"):
            paragraph = f"```pycon\n{paragraph}\n```"
        elif title.endswith(":") and body.startswith("    "):
            entries = re.sub(r"\n {8}", " ", body)
            entries = re.sub(r"(?m)^ {4}([^:]+):", r"- `\1`:", entries)
            paragraph = f"**{title.replace('Args', 'Arguments')}**\n\n{entries}"
        parts.append(paragraph)
    return "\n\n".join(parts)


def members(kind):
    return [
        f"### {signature(name, method)}\n\n{prose(method)}"
        for name, method in vars(kind).items()
        if inspect.isfunction(method) and name[0] != "_" and method.__doc__
    ]


def page(name, public):
    parts = [f"# `{name}`"]
    made = inspect.isclass(public) and not issubclass(public, BaseException | jbea.Result)
    if inspect.isfunction(public) or (made and public not in (jbea.Kernel, jbea.es.Strategy)):
        parts.append(signature(name, public))
    parts += [prose(public), *(members(public) if inspect.isclass(public) else ())]
    returned = inspect.get_annotations(public).get("return")
    if inspect.isclass(returned) and issubclass(returned, jbea.Result):
        own = [f.name for f in dataclasses.fields(returned)[len(dataclasses.fields(jbea.Result)) :]]
        fields = f"It has the fields of [`Result`](jbea.Result.md), and `{'`, `'.join(own)}`."
        parts += ["## The result", prose(returned), fields, *members(returned)]
    return "\n\n".join(parts)


def pages():
    found, index = {}, ["# Reference"]
    for package in (jbea, jbea.es, jbea.mcmc, jbea.bea, jbea.interop):
        rows = ["| name | what it is |", "|---|---|"]
        for short in sorted(package.__all__, key=str.lower):
            name, public = f"{package.__name__}.{short}", getattr(package, short)
            if not inspect.ismodule(public):
                found[f"{name}.md"] = page(name, public)
                summary = public.__doc__.partition("\n")[0].replace("|", r"\|")
                rows.append(f"| [`{short}`]({name}.md) | {summary} |")
        index += [f"## `{package.__name__}`", "\n".join(rows)]
    found["README.md"] = "\n\n".join(index)
    return {name: f"{NOTICE}{text}\n" for name, text in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.md"):
        old.unlink()
    for name, text in pages().items():
        (FOLDER / name).write_text(text, "utf-8")
