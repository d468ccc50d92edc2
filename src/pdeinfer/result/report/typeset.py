"""Formulas as MathML, which browsers set without a script. Terms keep their written order."""

import ast
import unicodedata
from contextlib import suppress

from markupsafe import Markup

from pdeinfer.model import Problem
from pdeinfer.model.relations import sides
from pdeinfer.model.symbolic.parser import syntax

_SIGNS = {
    ast.Add: "+", ast.Sub: "\u2212", ast.UAdd: "+", ast.USub: "\u2212",
    ast.Lt: "<", ast.LtE: "\u2264", ast.Gt: ">", ast.GtE: "\u2265", ast.Eq: "=", ast.NotEq: "\u2260",
}  # fmt: skip
_PARTIAL = Markup('<mi mathvariant="normal">\u2202</mi>')
_D = Markup('<mi mathvariant="normal">d</mi>')
_SUM, _PRODUCT, _ATOM = range(3)  # how tightly a part holds together


def _tag(name: str, *parts: str) -> Markup:
    """Parts that are not markup already are escaped."""
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(parts))


def _displayed(*parts: Markup) -> Markup:
    return Markup('<math displaystyle="true">{}</math>').format(_tag("mrow", *parts))


def _space(width: float) -> Markup:
    return Markup('<mspace width="{}em"></mspace>').format(width)


def _words(text: str) -> Markup:
    return _space(0.5) + _tag("mtext", text) + _space(0.5)


def _fenced(inner: Markup, fences: str = "()") -> Markup:
    return _tag("mrow", _tag("mo", fences[0]), inner, *(_tag("mo", sign) for sign in fences[1:]))


def _letter(word: str) -> Markup:
    with suppress(KeyError):
        if word[1:].islower():
            case, spelled = (
                "CAPITAL" if word[0].isupper() else "SMALL",
                word.upper().replace("LAMBDA", "LAMDA"),
            )
            word = unicodedata.lookup(f"GREEK {case} LETTER {spelled}")
    return _tag("mn" if word.isdigit() else "mi", "\u221e" if word == "inf" else word)


def symbol(name: str) -> Markup:
    """u_tau has a subscript, and so has c0."""
    base, _, below = name.partition("_")
    if not below and (stem := name.rstrip("0123456789")) != name:
        base, below = stem, name[len(stem) :]
    # wall_stress is two words.
    is_letter = len(base) < 4 or _letter(base) != _tag("mi", base)
    return _tag("msub", _letter(base), _letter(below)) if base and below and is_letter else _letter(name)


def _number(word: str) -> Markup:
    digits, _, power = word.lower().partition("e")
    if not power:
        return _tag("mn", digits)
    tens = _tag("msup", _tag("mn", "10"), _tag("mn", str(int(power)).replace("-", "\u2212")))
    return tens if digits == "1" else _tag("mrow", _tag("mn", digits), _tag("mo", "\u00d7"), tens)


def _raised(base: Markup, power: int) -> Markup:
    return _tag("msup", base, _tag("mn", str(power))) if power > 1 else base


class Typesetter:
    def __init__(self, problem: Problem) -> None:
        self._scope, self._is_ordinary = problem.scope, len(problem.coordinates) == 1
        self._words: dict[str, str] = {}

    def relation(self, text: str) -> Markup:
        left, right, *place = sides(text)
        at = (
            [_space(0.5), _words("at"), self._equal(*place) if place[1:] else _tag("mtext", place[0].strip())]
            if place
            else []
        )
        return _displayed(self._equal(left, right), *at)

    def labelled(self, label: str, text: str) -> Markup:
        return _displayed(_tag("mtext", label), _space(0.5), self._expression(text))

    def _equal(self, *texts: str) -> Markup:
        return _tag("mo", "=").join(map(self._expression, texts))

    def _expression(self, text: str) -> Markup:
        tree, self._words = syntax(text)
        return self._part(tree, _SUM)

    def _part(self, node: ast.expr, least: int) -> Markup:
        """In brackets, unless it holds together as tightly as `least`."""
        markup, tightness = self._set(node)
        return markup if tightness >= least else _fenced(markup)

    def _set(self, node: ast.expr) -> tuple[Markup, int]:
        match node:
            case ast.Name(id=placeholder):
                return self._name(self._words[placeholder])
            case ast.Call(func=ast.Name(id=placeholder), args=arguments):
                return self._call(self._words[placeholder], arguments)
            case ast.BinOp(op=ast.Pow(), left=left, right=right):
                return _tag("msup", self._part(left, _ATOM), self._part(right, _SUM)), _PRODUCT
            case ast.BinOp(op=ast.Div(), left=left, right=right):
                return _tag("mfrac", self._part(left, _SUM), self._part(right, _SUM)), _PRODUCT
            case ast.BinOp(op=ast.Mult(), left=left, right=right):
                # A sign at the front needs no brackets, and makes the whole a term of a sum.
                first, tightness = self._set(left)
                is_signed = tightness == _SUM and not (
                    isinstance(left, ast.BinOp) and type(left.op) in _SIGNS
                )
                second = self._part(right, _PRODUCT)
                is_number = second.removeprefix("<msup>").removeprefix("<mfrac>").startswith("<mn>")
                between = _tag("mo", "\u00b7") if is_number else _space(0.2)
                first = first if is_signed or tightness > _SUM else _fenced(first)
                return _tag("mrow", first, between, second), _SUM if is_signed else _PRODUCT
            case ast.BinOp():
                # A long sum leans left in the tree, too deeply for recursion.
                parts: list[Markup] = []
                while isinstance(node, ast.BinOp) and type(node.op) in _SIGNS:
                    parts[:0] = _tag("mo", _SIGNS[type(node.op)]), self._part(node.right, _PRODUCT)
                    node = node.left
                return _tag("mrow", self._part(node, _SUM), *parts), _SUM
            case ast.UnaryOp(op=sign, operand=operand):
                first = _words("not") if isinstance(sign, ast.Not) else _tag("mo", _SIGNS[type(sign)])
                return _tag("mrow", first, self._part(operand, _PRODUCT)), _SUM
            case ast.Compare(left=left, ops=signs, comparators=rest):
                pairs = (
                    _tag("mo", _SIGNS[type(s)]) + self._part(r, _SUM)
                    for s, r in zip(signs, rest, strict=True)
                )
                return _tag("mrow", self._part(left, _SUM), *pairs), _SUM
        assert isinstance(node, ast.BoolOp)
        tests = (self._part(test, _ATOM if isinstance(test, ast.BoolOp) else _SUM) for test in node.values)
        return _tag("mrow", _words("and" if isinstance(node.op, ast.And) else "or").join(tests)), _SUM

    def _name(self, word: str) -> tuple[Markup, int]:
        if word[0] in ".0123456789":
            return _number(word), _PRODUCT if "e" in word.lower() else _ATOM
        if word in self._scope or self._scope.is_normal(word) or word == "\u03c0":
            return symbol(word), _ATOM
        owner, coordinates = self._scope.spelled(word)
        return self._slope(coordinates, symbol(owner)), _PRODUCT

    def _slope(self, coordinates: tuple[str, ...], of: Markup) -> Markup:
        d = _D if self._is_ordinary else _PARTIAL
        below = (d + _raised(symbol(name), coordinates.count(name)) for name in dict.fromkeys(coordinates))
        return _tag("mfrac", _tag("mrow", _raised(d, len(coordinates)), of), _tag("mrow", *below))

    def _call(self, name: str, arguments: list[ast.expr]) -> tuple[Markup, int]:
        parts = [self._part(argument, _SUM) for argument in arguments]
        if name == "diff":
            by = arguments[1]
            assert isinstance(by, ast.Name)
            return _tag("mrow", self._slope((self._words[by.id],), Markup()), _fenced(parts[0])), _PRODUCT
        if name == "integral":
            integrand = self._part(arguments[0], _PRODUCT)
            return _tag("mrow", _tag("mo", "\u222b"), integrand, _space(0.2), _D, parts[1]), _PRODUCT
        if name == "where":
            cases = (parts[1], _words("if") + parts[0]), (parts[2], _words("otherwise"))
            rows = (_tag("mtr", *(_tag("mtd", cell) for cell in case)) for case in cases)
            return _fenced(_tag("mtable", *rows), "{"), _SUM
        if name in ("sqrt", "abs"):
            return _tag("msqrt", parts[0]) if name == "sqrt" else _fenced(parts[0], "||"), _ATOM
        label = _tag("mi", "\u03b4" if name == "dirac" else name)
        return _tag("mrow", label, _fenced(_tag("mrow", _tag("mo", ",").join(parts)))), _ATOM
