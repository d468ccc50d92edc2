"""An equation or a condition as it was read, with its constants and definitions put in."""

from typing import Any

import sympy
from sympy.printing.str import StrPrinter

from pdeinfer.model import Problem, Relation, Slot
from pdeinfer.model.geometry.names import identifier
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.mesh_functions import InRegion, MeshFunction
from pdeinfer.model.symbolic.symbols import Diff, Dirac, is_slot, slots_of
from pdeinfer.model.symbolic.tables import Lookup


def as_read(problem: Problem, relation: Relation) -> str:
    """Its left side minus its right."""
    return _Printer(problem).doprint(relation.as_written)


def derivative_name(problem: Problem, slot: Slot) -> str:
    """Such as u_xx."""
    name = problem.fields[slot.field]
    along = [c for c, order in zip(problem.coordinates, slot.orders, strict=True) for _ in range(order)]
    if along and all(len(coordinate) == 1 for coordinate in along):
        return f"{name}_{''.join(along)}"
    for coordinate in along:
        name = f"diff({name}, {coordinate})"
    return name


class _Printer(StrPrinter):
    """In the syntax of a problem file. SymPy finds each method by the name of a node's class."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self._problem = problem

    def doprint(self, expression: sympy.Expr) -> str:
        for name in self._problem.functions:
            whole = self._problem.scope.lookup(name)
            if whole.has(Variation):
                expression = expression.subs(whole, sympy.Symbol(name))
        return super().doprint(expression)

    def _print_Symbol(self, node: sympy.Symbol) -> str:
        return derivative_name(self._problem, slots_of(node)[0]) if is_slot(node) else node.name

    def _print_Float(self, node: sympy.Float) -> str:
        return f"{float(node):.6g}"

    def _print_Function(self, node: Any) -> str:
        if isinstance(node, MeshFunction):
            return type(node).__name__
        arguments = ", ".join(map(self._print, node.args))
        if isinstance(node, Diff) and (slot := self._slot(node)):
            return derivative_name(self._problem, slot)
        if isinstance(node, Lookup):
            return f"{node.table.name}({arguments})"
        if isinstance(node, Variation):
            return f"variation({node.function.name})"
        if isinstance(node, Dirac):
            return f"dirac({self._print(node.args[0] - node.args[1])})"
        return f"{type(node).__name__.lower()}({arguments})"

    def _print_Relational(self, node: Any) -> str:
        if isinstance(node.lhs, InRegion):
            return f"{'' if node.rel_op == '>' else 'not '}{identifier(node.lhs.region)}"
        return super()._print_Relational(node)

    def _print_Piecewise(self, node: sympy.Piecewise) -> str:
        *branches, (otherwise, _) = node.args
        text = self._print(otherwise)
        for value, test in reversed(branches):
            text = f"where({self._print(test)}, {self._print(value)}, {text})"
        return text

    def _slot(self, node: sympy.Expr) -> Slot | None:
        """The derivative of a field that a node is, if it is one."""
        if node.is_Symbol and is_slot(node):
            return slots_of(node)[0]
        if isinstance(node, Diff) and (inner := self._slot(node.args[0])):
            return inner.derivative(self._problem.coordinates.index(node.args[1].name))
        return None
