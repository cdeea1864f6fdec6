"""A Griffe extension for three habits of our docstrings that its Google parser would misread."""

import re

import griffe

_NO_BREAK_SPACE = "\u00a0"
_PARSED = ("Args:", "Attributes:", "Returns:", "Raises:")


def _laid_out(paragraph):
    title, _, body = paragraph.partition("\n")
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    if title in _PARSED:
        # In "start, starts: ...", the parser would take what follows the space for a type.
        shared_entry = r"(?m)^ {4}\w+(, \w+)+:"
        return re.sub(shared_entry, lambda m: m[0].replace(", ", f",{_NO_BREAK_SPACE}"), paragraph)
    if title.endswith(":") and re.match(r" {4}[\w(), ]+: ", body):
        # A section of our own, such as "Optional members:", becomes a list.
        entries = re.sub(r"(?m)^ {4}([^:\n]+):", r"- `\1`:", re.sub(r"\n {8}", " ", body))
        return f"**{title}**\n\n{entries}"
    return paragraph


class DocstringLayout(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(_laid_out, obj.docstring.value.split("\n\n")))
