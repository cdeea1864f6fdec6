"""A model formula, parsed against a list of allowed operations. Nothing in it is ever executed."""

import math
import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy import special

from jbea.core import limits
from jbea.core.pytree import pytree, static
from jbea.results import Function, InputError, PyTree, look_up

_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<name>[^\W\d]\w*)"
    r"|`(?P<quoted>[^`]+)`|(?P<sign>\*\*|[-+*/^(),=])|(?P<other>\S))"
)
_ONE = (
    "abs arccos arcsin arctan cos cosh exp expm1 log log10 log1p log2 sign sin sinh sqrt tan tanh"
)
FUNCTIONS: dict[str, tuple[Function, int]] = {
    name: (vars(jnp)[name], 1) for name in _ONE.split()
} | {
    "acos": (jnp.arccos, 1),
    "asin": (jnp.arcsin, 1),
    "atan": (jnp.arctan, 1),
    "erf": (special.erf, 1),
    "ln": (jnp.log, 1),
    "max": (jnp.maximum, 2),
    "min": (jnp.minimum, 2),
}
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4}
_NEGATION = 3  # -x^2 is -(x^2)
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": jnp.divide}


class Node(NamedTuple):
    kind: str  # "number", "name", an operator or a function
    value: PyTree = None
    children: tuple["Node", ...] = ()

    def names(self) -> list[str]:
        own = [self.value] if self.kind == "name" else []
        return list(dict.fromkeys(own + [n for child in self.children for n in child.names()]))

    def evaluate(self, values: Mapping[str, PyTree]) -> PyTree:
        if self.kind in ("number", "name"):
            return self.value if self.kind == "number" else values[self.value]
        operands = [child.evaluate(values) for child in self.children]
        if self.kind == "^":
            base, power = operands
            whole = isinstance(power, float) and power.is_integer() and abs(power) <= 64
            return jnp.asarray(base) ** (int(power) if whole else power)
        if self.kind == "negative":
            return -operands[0]
        return (_OPERATORS.get(self.kind) or FUNCTIONS[self.kind][0])(*operands)


class _Parser:
    def __init__(self, text: str) -> None:
        found = list(_TOKEN.finditer(text.replace("\N{MINUS SIGN}", "-")))
        self.tokens = [
            (m.lastgroup, m[m.lastgroup or 0].replace("**", "^"), m.end()) for m in found
        ]
        self.tokens.append(("end", "", len(text)))
        self.tokens.reverse()

    def fail(self, wanted: str) -> InputError:
        _, text, place = self.tokens[-1]
        if text == ".":
            return InputError("the formula has a stray '.': write exp(x), not np.exp(x)")
        found = f"{text!r} at character {place - len(text) + 1}" if text else "its end"
        return InputError(f"the formula needs {wanted}, but has {found}")

    def take(self, sign: str) -> bool:
        found = self.tokens[-1][:2] == ("sign", sign)
        if found:
            self.tokens.pop()
        return found

    def expression(self, binding: int = 0, depth: int = 0) -> Node:
        left = self.operand(depth + 1)
        while self.tokens[-1][0] == "sign" and _BINDING.get(self.tokens[-1][1], 0) > binding:
            sign = self.tokens.pop()[1]
            depth += 1
            right = self.expression(_NEGATION if sign == "^" else _BINDING[sign], depth)
            left = Node(sign, children=(left, right))
        return left

    def closed(self, node: Node) -> Node:
        if not self.take(")"):
            raise self.fail("an operator or ')'")
        return node

    def operand(self, depth: int) -> Node:
        if depth > limits.FORMULA_DEPTH:
            raise InputError(
                f"the formula has more than {limits.FORMULA_DEPTH} terms or levels of nesting"
            )
        if self.take("-"):
            return Node("negative", children=(self.expression(_NEGATION, depth),))
        if self.take("+"):
            return self.expression(_NEGATION, depth)
        if self.take("("):
            return self.closed(self.expression(0, depth))
        kind, text, _ = self.tokens[-1]
        if kind not in ("number", "name", "quoted"):
            raise self.fail("a number, a name or '('")
        self.tokens.pop()
        if kind == "number" or (kind, text) == ("name", "pi"):
            return Node("number", float(text) if kind == "number" else math.pi)
        if kind == "quoted" or not self.take("("):
            return Node("name", text)
        arity = look_up("function", text.lower(), dict(sorted(FUNCTIONS.items())))[1]
        arguments = [self.expression(0, depth)]
        while self.take(","):
            arguments.append(self.expression(0, depth))
        if len(arguments) != arity:
            noun = "argument" if arity == 1 else "arguments"
            raise InputError(f"{text} takes {arity} {noun} in the formula")
        return self.closed(Node(text.lower(), children=tuple(arguments)))


def parse(text: str) -> tuple[Node, Node]:
    """The left and the right side of a formula such as `log(y) = a - b*x^2`."""
    if len(text) > limits.FORMULA_LENGTH:
        raise InputError(f"the formula is longer than {limits.FORMULA_LENGTH:,} characters")
    parser = _Parser(text)
    left = parser.expression()
    if not parser.take("="):
        raise parser.fail("the form 'y = ...', with an operator or '=' here")
    right = parser.expression()
    if parser.tokens[-1][0] != "end":
        raise parser.fail("an operator (write products with *)")
    return left, right


@pytree
class Curve:
    name: str = static()
    right: Node = static()

    def __call__(self, parameters: dict[str, PyTree], row: dict[str, PyTree]) -> PyTree:
        return self.right.evaluate(row | parameters)
