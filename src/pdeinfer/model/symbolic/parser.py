"""Text to SymPy, over Python's `ast`. Nothing is passed to `eval`, and only arithmetic gets through."""

import ast
import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol

import numpy as np
import sympy

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.real_functions import Abs, Sign
from pdeinfer.model.symbolic.symbols import (
    MAX_SIZE,
    Diff,
    Dirac,
    Integral,
    Nonlocal,
    is_slot,
    partial,
    symbol,
)

MAX_LENGTH = 4000
MAX_DEPTH = 40
_MAX_INTEGER_EXPONENT = 64

NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{NAME})"
    r"|(?P<operator>\*\*|[<>=!]=|[-+*/^(),<>])|(?P<other>\S)"
)
# Signs that word processors and typeset papers put in place of the plain ones.
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u00d7": "*", "\u00b7": "*", "\u22c5": "*"})
_LOGIC = ("and", "or", "not")

_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_UNARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(sympy, name) for name in (*_TRIGONOMETRIC, "exp", "log", "sqrt", "erf", "erfc")},
    **{"a" + name: getattr(sympy, "a" + name) for name in _TRIGONOMETRIC},
    **{"arc" + name: getattr(sympy, "a" + name) for name in _TRIGONOMETRIC},
    "abs": Abs,
    "sign": Sign,
    "ln": sympy.log,
    "log10": lambda x: sympy.log(x) / math.log(10),
    "log2": lambda x: sympy.log(x) / math.log(2),
    "sech": lambda x: 1 / sympy.cosh(x),
}
_BINARY = {"atan2": sympy.atan2, "arctan2": sympy.atan2}
FUNCTIONS = (*_UNARY, *_BINARY, "min", "max", "where", "diff", "integral", "dirac")
_USAGE = {
    "where": "where(x < 1, a, b)",
    "diff": "diff(expression, x)",
    "integral": "integral(expression, x)",
    "dirac": "dirac(t - 21)",
}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_COMPARISONS = {
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
}

Lookup = Callable[[str], sympy.Expr]
Call = Callable[[Sequence[sympy.Expr]], sympy.Expr]
# What a declared name does when it is called with this many arguments, or None if it is not for calling.
Calls = Callable[[str, int], Call | None]


class Parts(Protocol):
    """What the names of boundaries and regions mean."""

    def region(self, written: str) -> sympy.Basic: ...

    def integral(self, integrand: sympy.Expr, written: str) -> sympy.Expr: ...


def _no_calls(name: str, count: int) -> None:
    return None


def parse(
    text: str,
    lookup: Lookup,
    coordinates: tuple[str, ...] = (),
    calls: Calls = _no_calls,
    parts: Parts | None = None,
) -> sympy.Expr:
    """Parse an arithmetic expression, whose names `lookup`, `calls` and `parts` resolve."""
    builder = _Builder(text, lookup, coordinates, calls, parts)
    return builder.number(builder.tree, 0)


def parse_test(text: str, lookup: Lookup, parts: Parts | None = None) -> sympy.Basic:
    """Parse a comparison or a region's name, or several joined by `and`, `or` and `not`."""
    builder = _Builder(text, lookup, (), parts=parts)
    return builder.test(builder.tree, 0)


def syntax(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The tree as it was written, and the name or number that each of its placeholders stands for."""
    builder = _Builder(text, symbol, ())
    return builder.tree, builder.names


def called_name(text: str) -> str | None:
    """The name of the function, if the whole text is one call."""
    tree, names = syntax(text)
    return names[tree.func.id] if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else None


def _checked(expression: sympy.Expr) -> sympy.Expr:
    """Refuse an expression that is too large or not real, and reduce a constant one to a number.

    That is done in floating point, since exact arithmetic on `9**9**9` would never end.
    """
    pending = [(expression, 0)]
    size = 0
    while pending:
        node, depth = pending.pop()
        size += 1
        if size > MAX_SIZE or depth > 2 * MAX_DEPTH:
            raise InputError("it is too large once its definitions are written out. Simplify it.")
        if node.is_Atom and node.is_number and not (node.is_real and math.isfinite(node)):
            raise InputError(
                "a constant in it overflows or is not a real number. "
                "Look for a huge power, a division by zero, or the root or logarithm of a negative number."
            )
        pending.extend((part, depth + 1) for part in node.args)
    if expression.free_symbols or expression.is_Atom:
        return expression
    with np.errstate(all="ignore"):
        return _checked(sympy.Float(float(evaluate(expression, {}))))


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if base.is_number and exponent.is_number:
        return sympy.Pow(base, exponent, evaluate=False)
    # An integer exponent keeps negative bases valid.
    if exponent.is_number and float(exponent).is_integer() and abs(exponent) <= _MAX_INTEGER_EXPONENT:
        return base ** int(exponent)
    return base**exponent


class _Builder:
    """Parses one text, and builds SymPy expressions from the nodes of its syntax tree."""

    def __init__(
        self,
        text: str,
        lookup: Lookup,
        coordinates: tuple[str, ...],
        calls: Calls = _no_calls,
        parts: Parts | None = None,
    ) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"it is longer than {MAX_LENGTH} characters. Move parts of it to [define].")
        self.lookup = lookup
        self.calls = calls
        self.parts = parts
        self.coordinates = coordinates
        self.names: dict[str, str] = {}  # the name or number that each placeholder stands for
        tokens = _TOKEN.finditer(text.translate(_TYPOGRAPHY))
        source = " ".join(self._rewrite(token) for token in tokens)
        try:
            self.tree = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError(
                "it is not arithmetic. Check the brackets, and write every product with *, as in 2*x."
            ) from None

    def _rewrite(self, token: re.Match[str]) -> str:
        """Python reads ^ with another precedence and rejects names such as lambda, so both are replaced."""
        word = token.group()
        if token.lastgroup == "other":
            raise InputError(
                f"{quoted(word)} is not arithmetic. Use numbers, names, + - * / ** and round brackets; "
                "write derivatives as u_x."
            )
        if token.lastgroup == "operator" or word in _LOGIC:
            return "**" if word == "^" else word
        placeholder = f"_{len(self.names)}"
        self.names[placeholder] = word
        return placeholder

    def number(self, node: ast.expr, depth: int) -> sympy.Expr:
        if depth > MAX_DEPTH:
            raise InputError(f"it is nested more than {MAX_DEPTH} deep. Simplify it.")
        return _checked(self._build(node, depth + 1))

    def _build(self, node: ast.expr, depth: int) -> sympy.Expr:
        match node:
            case ast.Name(id=placeholder):
                word = self.names[placeholder]
                is_number = word[0] in ".0123456789"
                return sympy.Float(float(word)) if is_number else self.lookup(word)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                value = self.number(operand, depth)
                return -value if isinstance(sign, ast.USub) else value
            case ast.BinOp(op=ast.Pow(), left=left, right=right):
                return _power(self.number(left, depth), self.number(right, depth))
            case ast.BinOp():
                return self._chain(node, depth)
            case ast.Call(func=ast.Name(id=placeholder), args=arguments, keywords=[]):
                return self._call(self.names[placeholder], arguments, depth)
            case ast.Compare() | ast.BoolOp():
                raise InputError("a comparison is not a number. Write where(x < 1, a, b).")
        raise InputError("it is not arithmetic. Check the commas, and write every product with *.")

    def _chain(self, node: ast.expr, depth: int) -> sympy.Expr:
        """A long sum or product leans left in the tree. That is not nesting, so it is read in a loop."""
        links = []
        while isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Pow):
            links.append((type(node.op), node.right))
            node = node.left
        total = self.number(node, depth)
        for sign, right in reversed(links):
            value = self.number(right, depth)
            if sign is ast.Div:
                total = sympy.zoo if value.is_zero else total / value
            else:
                total = _ARITHMETIC[sign](total, value)
        return total

    def _call(self, name: str, arguments: list[ast.expr], depth: int) -> sympy.Expr:
        if call := self.calls(name, len(arguments)):
            return call([self.number(argument, depth) for argument in arguments])
        if name not in FUNCTIONS:
            raise InputError(
                f"{quoted(name)} is not a function.{did_you_mean(name, FUNCTIONS)} Write a product with *. "
                "Only a field, a definition or a table may be called, in [define]."
            )
        if name == "where" and len(arguments) == 3:
            then = self.number(arguments[1], depth)
            otherwise = self.number(arguments[2], depth)
            return sympy.Piecewise((then, self.test(arguments[0], depth)), (otherwise, True))
        if name == "integral" and len(arguments) == 2 and self.parts and isinstance(arguments[1], ast.Name):
            over = self.names[arguments[1].id]
            if over not in self.coordinates:
                return self.parts.integral(self.number(arguments[0], depth), over)
        if name in ("diff", "integral") and len(arguments) == 2:
            operation = Diff if name == "diff" else Integral
            coordinate = self._coordinate(name, arguments[1])
            return operation(self.number(arguments[0], depth), coordinate)
        if name == "dirac" and len(arguments) == 1:
            return self._dirac(self.number(arguments[0], depth))
        if name in _USAGE:
            raise InputError(f"{name} has the wrong number of arguments. Write {_USAGE[name]}.")
        values = [self.number(argument, depth) for argument in arguments]
        if name in ("min", "max") and len(values) >= 2:
            extremum = sympy.Min if name == "min" else sympy.Max
            return extremum(*values, evaluate=False)
        if name in _UNARY and len(values) == 1:
            return _UNARY[name](*values)
        if name in _BINARY and len(values) == 2:
            return _BINARY[name](*values)
        raise InputError(f"{name} takes {'one argument' if name in _UNARY else 'two arguments'}.")

    def _coordinate(self, function: str, argument: ast.expr) -> sympy.Expr:
        name = self.names[argument.id] if isinstance(argument, ast.Name) else "its second argument"
        if name not in self.coordinates:
            raise InputError(
                f"{function} is taken along {quoted(name)}, which is not a coordinate. "
                f"Use one of those in [domain]: {', '.join(self.coordinates) or 'none here'}."
            )
        return self.lookup(name)

    def _dirac(self, level: sympy.Expr) -> sympy.Expr:
        """The impulse δ(ax + b), which is δ(x + b/a) / |a|."""
        variables = [free for free in level.free_symbols if free.name in self.coordinates or is_slot(free)]
        has_one_coordinate = len(variables) == 1 and not is_slot(variables[0])
        if has_one_coordinate and not level.has(Diff, Dirac, Nonlocal):
            x = variables[0]
            slope = partial(level, x)
            if not slope.has(x):
                position = -level.xreplace({x: sympy.S.Zero}) / slope
                return Dirac(x, position) / abs(slope)
        raise InputError(
            "dirac takes one coordinate less a position, as in dirac(t - 21). For several impulses, "
            "add one term for each. For a point, multiply one for each coordinate."
        )

    def test(self, node: ast.expr, depth: int) -> sympy.Basic:
        match node:
            case ast.Compare(left=left, ops=signs, comparators=rest):
                values = [self.number(side, depth + 1) for side in (left, *rest)]
                pairs = zip(signs, values, values[1:], strict=False)
                return reduce(sympy.And, (_COMPARISONS[type(sign)](a, b) for sign, a, b in pairs))
            case ast.BoolOp(op=sign, values=parts) if depth <= MAX_DEPTH:
                join = sympy.And if isinstance(sign, ast.And) else sympy.Or
                return join(*(self.test(part, depth + 1) for part in parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand) if depth <= MAX_DEPTH:
                return sympy.Not(self.test(operand, depth + 1))
            case ast.Name(id=placeholder) if self.parts:
                return self.parts.region(self.names[placeholder])
        raise InputError("a comparison is needed here, such as x < 1.")
