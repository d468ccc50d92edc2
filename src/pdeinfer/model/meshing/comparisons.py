"""Rewrite a test as `and` and `or` of smooth comparisons, and recognise those that are quadrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import sympy

from pdeinfer.model.meshing.occ.csg import Frame, Intersection, Quadric, Solid, Union

_MAX_KINKS = 6  # in one comparison. Each doubles the number of its smooth pieces.


class Comparison(NamedTuple):
    """It holds where the level is negative and, if `on`, where it is zero."""

    level: sympy.Expr
    on: bool = False
    is_of_equality: bool = False  # then it matters only on the facets that lie on the level


@dataclass(frozen=True)
class AllOf:
    parts: tuple["Test", ...]


@dataclass(frozen=True)
class AnyOf:
    parts: tuple["Test", ...]


Test = Comparison | AllOf | AnyOf


@lru_cache(maxsize=1024)
def normal_form(test: sympy.Basic, negated: bool = False) -> Test:
    """The test without `not`, and without the kinks of `abs`, `min` and `max` where it can be."""
    if isinstance(test, sympy.Not):
        return normal_form(test.args[0], not negated)
    if isinstance(test, sympy.And | sympy.Or):
        join = AllOf if isinstance(test, sympy.And) != negated else AnyOf
        return join(tuple(normal_form(part, negated) for part in test.args))
    if test in (sympy.true, sympy.false):
        return AllOf(()) if bool(test) != negated else AnyOf(())
    if not test.is_Relational:
        return normal_form(test.to_nnf(simplify=False), negated)
    relation = test.negated if negated else test
    level = relation.lhs - relation.rhs
    if relation.rel_op == "==":
        return AllOf(tuple(_of_equality(_below(side, on=True)) for side in (level, -level)))
    if relation.rel_op == "!=":
        return AnyOf((_below(level, on=False), _below(-level, on=False)))
    return _below(level if "<" in relation.rel_op else -level, on="=" in relation.rel_op)


def comparisons(test: Test) -> Iterator[Comparison]:
    if isinstance(test, Comparison):
        yield test
    else:
        for part in test.parts:
            yield from comparisons(part)


def as_solid(test: Test, symbols: tuple[sympy.Symbol, ...], frame: Frame) -> Solid | None:
    """The set where the test holds, if OpenCascade can build it."""
    if isinstance(test, Comparison):
        matrix = _quadratic_form(test.level, symbols, frame)
        quadric = None if matrix is None else Quadric.of_matrix(matrix)
        return quadric if quadric and quadric.is_constructible else None
    solids = [solid for part in test.parts if (solid := as_solid(part, symbols, frame)) is not None]
    join = Intersection if isinstance(test, AllOf) else Union
    return join(tuple(solids)) if len(solids) == len(test.parts) else None


def _below(level: sympy.Expr, on: bool) -> Test:
    if level.is_number:
        return AllOf(()) if level.is_negative or (on and level.is_zero) else AnyOf(())
    if len(level.atoms(sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise)) > _MAX_KINKS:
        return Comparison(level, on=on)
    factors = [factor for factor in sympy.Mul.make_args(level) if not factor.is_number]
    if len(factors) == 2 and not level.is_polynomial():
        return _by_signs(factors[0], level / factors[0], on)
    terms = sympy.Add.make_args(level)
    for term in terms:
        factor, node = term.as_coeff_Mul()
        rest = sympy.Add(*(other for other in terms if other is not term))
        if isinstance(node, sympy.Abs | sympy.Max | sympy.Min):
            is_maximum = isinstance(node, sympy.Min) == bool(factor < 0)
            join = AllOf if is_maximum else AnyOf
            return join(tuple(_below(factor * branch + rest, on) for branch in _branches(node)))
        if _is_root(node) and rest.is_number and rest / factor < 0:
            bound = (-rest / factor) ** (1 / node.exp)
            return _below(sympy.sign(factor) * (node.base - bound), on)
    return _by_cases(level, on)


def _by_signs(first: sympy.Expr, second: sympy.Expr, on: bool) -> Test:
    """A product is negative where its factors differ in sign. Their levels are smooth where they cross."""
    return AnyOf(tuple(AllOf((_below(sign * first, on), _below(-sign * second, on))) for sign in (1, -1)))


def _of_equality(test: Test) -> Test:
    return test._replace(is_of_equality=True) if isinstance(test, Comparison) else test


def _is_root(node: sympy.Expr) -> bool:
    """Whether it is a root of a sum of squares or the like, which is taken to be nowhere negative."""
    return bool(node.is_Pow and node.exp.is_number and 0 < node.exp < 1 and not node.base.is_Symbol)


def _branches(node: sympy.Expr) -> tuple[sympy.Expr, ...]:
    return (node.args[0], -node.args[0]) if isinstance(node, sympy.Abs) else node.args


def _by_cases(level: sympy.Expr, on: bool) -> Test:
    """Split at a kink or a jump that lies deeper in the level, as in (abs(x) - 1)**2 + y**2."""
    for node in sympy.preorder_traversal(level):
        if isinstance(node, sympy.Piecewise):
            (first, condition), *others = node.args
            second = sympy.Piecewise(*others)
        elif isinstance(node, sympy.Max | sympy.Min):
            first, second = node.args[0], node.func(*node.args[1:], evaluate=False)
            condition = (sympy.Ge if isinstance(node, sympy.Max) else sympy.Le)(first, second, evaluate=False)
        elif isinstance(node, sympy.Abs) and not _is_only_in_powers(level, node):
            first, second = _branches(node)
            condition = sympy.Ge(first, 0, evaluate=False)
        else:
            continue
        cases = [(normal_form(condition), first), (normal_form(condition, negated=True), second)]
        return AnyOf(
            tuple(AllOf((case, _below(level.xreplace({node: branch}), on))) for case, branch in cases)
        )
    return Comparison(level, on=on)


def _is_only_in_powers(level: sympy.Expr, node: sympy.Expr) -> bool:
    """As in a superellipse. Either case would be a power that has no value, or is no simpler."""
    powers = [power for power in level.atoms(sympy.Pow) if power.base == node]
    return not level.xreplace({power: sympy.Dummy() for power in powers}).has(node)


def _quadratic_form(node: sympy.Expr, symbols: tuple[sympy.Symbol, ...], frame: Frame) -> np.ndarray | None:
    """The symmetric matrix of a polynomial of degree up to 2, in the scaled coordinates followed by 1.

    Scaling comes before expansion, so a circle far from the origin keeps its digits.
    """
    matrix = np.zeros((len(symbols) + 1,) * 2)
    if node.is_number:
        matrix[-1, -1] = float(node)
        return matrix
    if node in symbols:
        axis = symbols.index(node)
        matrix[-1, -1] = frame.origin[axis]
        matrix[axis, -1] = matrix[-1, axis] = frame.scale / 2
        return matrix
    if node.is_Pow and node.exp == 2:
        base = node.base.args[0] if isinstance(node.base, sympy.Abs) else node.base
        operands = (base, base)
    elif node.is_Add or node.is_Mul:
        operands = node.args
    else:
        return None
    forms = [form for part in operands if (form := _quadratic_form(part, symbols, frame)) is not None]
    if len(forms) < len(operands):
        return None
    if node.is_Add:
        return np.sum(forms, axis=0)
    return reduce(_product, forms) if sum(map(_degree, forms)) <= 2 else None


def _degree(form: np.ndarray) -> int:
    return 2 if form[:-1, :-1].any() else int(form[-1, :-1].any())


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if not _degree(first) or not _degree(second):
        return first[-1, -1] * second if not _degree(first) else second[-1, -1] * first
    vectors = [np.append(2 * form[-1, :-1], form[-1, -1]) for form in (first, second)]
    outer = np.outer(*vectors)
    return (outer + outer.T) / 2
