"""The terms of a weak form, with their symbolic derivatives."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import sympy
from sympy.core.relational import Relational

from pdeinfer.backends.unstructured.formulation.probes import derivative
from pdeinfer.backends.unstructured.formulation.segments import Segment
from pdeinfer.backends.unstructured.formulation.variables import Axes, Test, is_forcing
from pdeinfer.model import Slot
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.symbols import slots_of

# The factor on each test function, on a segment of the boundary or, for None, in the cells.
Terms = Mapping[tuple[Segment | None, Test], sympy.Expr]


@dataclass(frozen=True)
class Integrands:
    terms: Terms
    axes: Axes
    unknowns: Collection[str]

    @cached_property
    def _all(self) -> sympy.Tuple:
        return sympy.Tuple(*self.terms.values())

    @cached_property
    def by_slot(self) -> list[dict[Slot, Terms]]:
        """The derivatives by the fields, for each order of derivative in time."""
        by_order: dict[int, dict[Slot, Terms]] = defaultdict(dict)
        for slot in slots_of(self._all):
            by_order[self.axes.time_order(slot)][slot] = self._by(slot.symbol)
        return [by_order[order] for order in range(max(by_order, default=-1) + 1)]

    @cached_property
    def by_constant(self) -> dict[str, "Integrands"]:
        present = sorted(self._all.free_symbols, key=str)
        constants = [variable for variable in present if variable.name in self.unknowns]
        return {variable.name: replace(self, terms=self._by(variable)) for variable in constants}

    @cached_property
    def by_series(self) -> dict[sympy.Expr, Terms]:
        """The derivatives by the value of each discrepancy, and of each series of an unknown function."""
        series = [node for node in self._all.atoms(Variation) if node.function.coefficients]
        series += filter(is_forcing, self._all.free_symbols)
        return {node: self._by(node) for node in sorted(series, key=sympy.default_sort_key)}

    @cached_property
    def _jacobian(self) -> sympy.Tuple:
        by_slot = [terms for of_order in self.by_slot for terms in of_order.values()]
        return sympy.Tuple(*(entry for terms in by_slot for entry in terms.values()))

    @cached_property
    def is_linear(self) -> bool:
        return not slots_of(sympy.Tuple(self._jacobian, *self._all.atoms(Relational)))

    @cached_property
    def is_time_invariant(self) -> bool:
        """Whether the Jacobian is the same at every time."""
        return self.is_linear and not _varies_in_time(self._jacobian)

    @cached_property
    def loads(self) -> Terms:
        """What is left of the terms when the fields are zero."""
        zeros = {slot.symbol: sympy.S.Zero for slot in slots_of(self._all)}
        loads = {key: term.xreplace(zeros) for key, term in self.terms.items()}
        return {key: load for key, load in loads.items() if load != 0}

    @property
    def has_steady_loads(self) -> bool:
        return not _varies_in_time(sympy.Tuple(*self.loads.values()))

    def _by(self, variable: sympy.Expr) -> Terms:
        dummy = variable if variable.is_Symbol else sympy.Dummy(real=True)
        derivatives = {}
        for key, term in self.terms.items():
            if term.has(variable):
                derivatives[key] = derivative(term.xreplace({variable: dummy}), dummy).xreplace(
                    {dummy: variable}
                )
        return {key: entry for key, entry in derivatives.items() if entry != 0}


def _varies_in_time(expression: sympy.Basic) -> bool:
    return any(variable.name == "t" or is_forcing(variable) for variable in expression.free_symbols)
