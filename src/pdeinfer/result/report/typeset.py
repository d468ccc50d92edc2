"""Formulas as MathML, which browsers typeset without a script. Terms keep their written order."""

import ast
import unicodedata
from contextlib import suppress
from typing import TypeGuard

from markupsafe import Markup

from pdeinfer.model import Problem
from pdeinfer.model.relations import sides
from pdeinfer.model.symbolic.parser import syntax

_SIGNS = {
    ast.Add: "+",
    ast.Sub: "\u2212",
    ast.UAdd: "+",
    ast.USub: "\u2212",
    ast.Lt: "<",
    ast.LtE: "\u2264",
    ast.Gt: ">",
    ast.GtE: "\u2265",
    ast.Eq: "=",
    ast.NotEq: "\u2260",
}
_PARTIAL = Markup('<mi mathvariant="normal">\u2202</mi>')
_D = Markup('<mi mathvariant="normal">d</mi>')
_SUM, _PRODUCT, _ATOM = range(3)  # levels of precedence, from the lowest


def _tag(name: str, *parts: str) -> Markup:
    """Wrap the parts in an element. Those that are not yet markup are escaped."""
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(parts))


def _displayed(*parts: Markup) -> Markup:
    return Markup('<math displaystyle="true">{}</math>').format(_tag("mrow", *parts))


def _space(width: float) -> Markup:
    return Markup('<mspace width="{}em"></mspace>').format(width)


def _words(text: str) -> Markup:
    return _space(0.5) + _tag("mtext", text) + _space(0.5)


def _fenced(inner: Markup, fences: str = "()") -> Markup:
    """Put brackets around `inner`. A single character gives only an opening one."""
    opening, *closing = (_tag("mo", fence) for fence in fences)
    return _tag("mrow", opening, inner, *closing)


def _letter(word: str) -> Markup:
    """Typeset a name or a whole number. A Greek letter that is spelled out becomes that letter."""
    if word[1:].islower():
        case = "CAPITAL" if word[0].isupper() else "SMALL"
        spelled = word.upper().replace("LAMBDA", "LAMDA")  # Unicode's spelling
        with suppress(KeyError):
            word = unicodedata.lookup(f"GREEK {case} LETTER {spelled}")
    if word == "inf":
        return _tag("mi", "\u221e")
    return _tag("mn" if word.isdigit() else "mi", word)


def symbol(name: str) -> Markup:
    """Typeset a name. u_tau and c0 have subscripts, but wall_stress is two words and has none."""
    base, _, subscript = name.partition("_")
    stem = name.rstrip("0123456789")
    if not subscript and stem != name:
        base = stem
        subscript = name.removeprefix(stem)
    is_greek = _letter(base) != _tag("mi", base)
    if base and subscript and (len(base) < 4 or is_greek):
        return _tag("msub", _letter(base), _letter(subscript))
    return _letter(name)


def _number(word: str) -> Markup:
    mantissa, _, exponent = word.lower().partition("e")
    if not exponent:
        return _tag("mn", mantissa)
    exponent = str(int(exponent)).replace("-", "\u2212")
    power_of_ten = _tag("msup", _tag("mn", "10"), _tag("mn", exponent))
    if mantissa == "1":
        return power_of_ten
    return _tag("mrow", _tag("mn", mantissa), _tag("mo", "\u00d7"), power_of_ten)


def _raised(base: Markup, power: int) -> Markup:
    return _tag("msup", base, _tag("mn", str(power))) if power > 1 else base


def _is_sum(node: ast.expr) -> TypeGuard[ast.BinOp]:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)


class Typesetter:
    """Turns a problem's formulas into MathML, by a walk over their syntax trees."""

    def __init__(self, problem: Problem) -> None:
        self._scope = problem.scope
        self._is_ode = len(problem.coordinates) == 1
        self._words: dict[str, str] = {}  # the name or number for each placeholder in the current tree

    def relation(self, text: str) -> Markup:
        """Typeset an equation, or a condition with its place."""
        left, right, *place = sides(text)
        equation = self._equal(left, right)
        if not place:
            return _displayed(equation)
        # The place is either the two sides of "x = 0", or the name of a hole.
        where = self._equal(*place) if len(place) > 1 else _tag("mtext", place[0].strip())
        return _displayed(equation, _space(0.5), _words("at"), where)

    def labelled(self, label: str, text: str) -> Markup:
        return _displayed(_tag("mtext", label), _space(0.5), self._expression(text))

    def _equal(self, *texts: str) -> Markup:
        return _tag("mo", "=").join(map(self._expression, texts))

    def _expression(self, text: str) -> Markup:
        tree, self._words = syntax(text)
        return self._operand(tree, _SUM)

    def _operand(self, node: ast.expr, min_precedence: int) -> Markup:
        """Typeset a node, in brackets if its precedence is below `min_precedence`."""
        markup, precedence = self._typeset(node)
        return markup if precedence >= min_precedence else _fenced(markup)

    def _typeset(self, node: ast.expr) -> tuple[Markup, int]:
        """Return a node's markup and its precedence."""
        match node:
            case ast.Name(id=placeholder):
                return self._name(self._words[placeholder])
            case ast.Call(func=ast.Name(id=placeholder), args=arguments):
                return self._call(self._words[placeholder], arguments)
            case ast.BinOp(op=ast.Pow(), left=left, right=right):
                return _tag("msup", self._operand(left, _ATOM), self._operand(right, _SUM)), _PRODUCT
            case ast.BinOp(op=ast.Div(), left=left, right=right):
                return _tag("mfrac", self._operand(left, _SUM), self._operand(right, _SUM)), _PRODUCT
            case ast.BinOp(op=ast.Mult(), left=left, right=right):
                return self._product(left, right)
            case ast.BinOp():
                return self._sum(node), _SUM
            case ast.UnaryOp(op=sign, operand=operand):
                prefix = _words("not") if isinstance(sign, ast.Not) else _tag("mo", _SIGNS[type(sign)])
                return _tag("mrow", prefix, self._operand(operand, _PRODUCT)), _SUM
            case ast.Compare():
                return self._comparison(node), _SUM
        assert isinstance(node, ast.BoolOp)
        conjunction = _words("and" if isinstance(node.op, ast.And) else "or")
        tests = [self._operand(test, _ATOM if isinstance(test, ast.BoolOp) else _SUM) for test in node.values]
        return _tag("mrow", conjunction.join(tests)), _SUM

    def _product(self, left: ast.expr, right: ast.expr) -> tuple[Markup, int]:
        first, first_precedence = self._typeset(left)
        precedence = _PRODUCT
        if _is_sum(left):
            first = _fenced(first)
        elif first_precedence == _SUM:
            # A sign at the front needs no brackets, and makes the whole a term of a sum.
            precedence = _SUM
        second = self._operand(right, _PRODUCT)
        starts_with_number = second.removeprefix("<msup>").removeprefix("<mfrac>").startswith("<mn>")
        times = _tag("mo", "\u00b7") if starts_with_number else _space(0.2)
        return _tag("mrow", first, times, second), precedence

    def _sum(self, node: ast.expr) -> Markup:
        # A long sum leans left in the tree, too deeply for recursion.
        parts: list[Markup] = []
        while _is_sum(node):
            parts = [_tag("mo", _SIGNS[type(node.op)]), self._operand(node.right, _PRODUCT), *parts]
            node = node.left
        return _tag("mrow", self._operand(node, _SUM), *parts)

    def _comparison(self, node: ast.Compare) -> Markup:
        parts = [self._operand(node.left, _SUM)]
        for sign, operand in zip(node.ops, node.comparators, strict=True):
            parts += [_tag("mo", _SIGNS[type(sign)]), self._operand(operand, _SUM)]
        return _tag("mrow", *parts)

    def _name(self, word: str) -> tuple[Markup, int]:
        if word[0] in ".0123456789":
            precedence = _PRODUCT if "e" in word.lower() else _ATOM
            return _number(word), precedence
        if word in self._scope or self._scope.is_normal(word) or word == "\u03c0":
            return symbol(word), _ATOM
        if self._scope.parts.has(word):
            return _tag("mtext", word), _ATOM
        quantity, coordinates = self._scope.spelled(word)
        return self._derivative(coordinates, symbol(quantity)), _PRODUCT

    def _derivative(self, coordinates: tuple[str, ...], quantity: Markup) -> Markup:
        """Typeset a derivative in Leibniz's notation. `coordinates` repeats a name for each order."""
        d = _D if self._is_ode else _PARTIAL
        numerator = _tag("mrow", _raised(d, len(coordinates)), quantity)
        factors = [d + _raised(symbol(name), coordinates.count(name)) for name in dict.fromkeys(coordinates)]
        return _tag("mfrac", numerator, _tag("mrow", *factors))

    def _call(self, name: str, arguments: list[ast.expr]) -> tuple[Markup, int]:
        parts = [self._operand(argument, _SUM) for argument in arguments]
        argument_list = _fenced(_tag("mrow", _tag("mo", ",").join(parts)))
        if self._scope.call(name, len(arguments)):
            return _tag("mrow", self._name(name)[0], argument_list), _ATOM
        if name == "diff":
            coordinate = arguments[1]
            assert isinstance(coordinate, ast.Name)
            operator = self._derivative((self._words[coordinate.id],), Markup())
            return _tag("mrow", operator, _fenced(parts[0])), _PRODUCT
        if name == "integral":
            integrand = self._operand(arguments[0], _PRODUCT)
            over = arguments[1]
            if isinstance(over, ast.Name) and self._words[over.id] not in self._scope.coordinates:
                sign = _tag("msub", _tag("mo", "\u222b"), _tag("mtext", self._words[over.id]))
                return _tag("mrow", sign, integrand), _PRODUCT
            return _tag("mrow", _tag("mo", "\u222b"), integrand, _space(0.2), _D, parts[1]), _PRODUCT
        if name == "where":
            condition, if_true, if_false = parts
            first_case = _tag("mtr", _tag("mtd", if_true), _tag("mtd", _words("if") + condition))
            second_case = _tag("mtr", _tag("mtd", if_false), _tag("mtd", _words("otherwise")))
            return _fenced(_tag("mtable", first_case, second_case), "{"), _SUM
        if name == "sqrt":
            return _tag("msqrt", parts[0]), _ATOM
        if name == "abs":
            return _fenced(parts[0], "||"), _ATOM
        label = _tag("mi", "\u03b4" if name == "dirac" else name)
        return _tag("mrow", label, argument_list), _ATOM
