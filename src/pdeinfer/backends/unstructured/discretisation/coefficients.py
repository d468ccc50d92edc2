"""Expressions as NGSolve's coefficient functions, which follow a state that can be changed.

What NGSolve cannot evaluate, such as a table or an unknown function, is interpolated at the mesh's nodes.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import ngsolve
import numpy as np
import sympy

from pdeinfer.backends.unstructured.discretisation.operations import operands, operation
from pdeinfer.backends.unstructured.discretisation.space import Space, numbers
from pdeinfer.backends.unstructured.formulation.variables import CELL_SIZE, DEGREE, Axes, indicator, normal
from pdeinfer.model import Slot
from pdeinfer.model.symbolic.functions import Variation, functions_in
from pdeinfer.model.symbolic.program import Program, evaluate
from pdeinfer.model.symbolic.symbols import is_slot, slots_of, symbol
from pdeinfer.model.symbolic.tables import Lookup
from pdeinfer.priors.discrepancy import ModeBasis

_KEPT_TIMES = 3  # the stages of a step

# For the symbol of each relation's discrepancy, its sets of modes and the names of their coefficients.
Forcings = Mapping[sympy.Symbol, Sequence[tuple[ModeBasis, Sequence[str]]]]


class State(NamedTuple):
    values: Mapping[str, float]  # of the unknowns and the penalties
    time: float
    derivatives: Sequence[np.ndarray]  # the coefficients of the fields, and of their derivatives in time


class Coefficients:
    """Translate all expressions first, and then `set` the state before each assembly."""

    def __init__(self, space: Space, axes: Axes, regions: Sequence[str], forcings: Forcings) -> None:
        self._space = space
        self._axes = axes
        self._forcings = forcings
        self._hessian = cache(lambda function: function.Operator("hesse"))  # so that each is evaluated once
        self._states: dict[int, Any] = {}  # by the order of the derivative in time
        self._parameters: dict[sympy.Basic, Any] = {}
        self._interpolants: dict[sympy.Basic, Any] = {}
        self._recent: dict[sympy.Basic, deque] = defaultdict(lambda: deque(maxlen=_KEPT_TIMES))
        self._translated: dict[sympy.Basic, Any] = {CELL_SIZE: ngsolve.specialcf.mesh_size}
        normals = ngsolve.specialcf.normal(space.mesh.dimension)
        for column, x in enumerate(axes.space_symbols):
            self._translated[x] = (ngsolve.x, ngsolve.y, ngsolve.z)[column]
            self._translated[normal(x.name)] = normals[column]
        for name in regions:
            self._translated[indicator(name)] = self._indicator(space.mesh.regions[name])
        self._varying = {*self._translated, *forcings}
        self._translated[DEGREE] = ngsolve.CF(space.mesh.degree)

    def __call__(self, node: sympy.Basic) -> Any:
        if node not in self._translated:
            self._translated[node] = self._translate(node)
        return self._translated[node]

    def differentiated(self, functions: Sequence[Any], slot: Slot) -> Any:
        """A slot's derivative in space, of its field among some grid, trial or test functions."""
        function = functions[slot.field]
        columns = self._axes.space_columns(slot)
        if len(columns) == 2:
            return self._hessian(function)[columns[0], columns[1]]
        return ngsolve.grad(function)[columns[0]] if columns else function

    def set(self, state: State) -> None:
        for order, function in self._states.items():
            numbers(function)[:] = state.derivatives[order]
        inputs, program = self._parameter_program
        known = self._known(state)
        with np.errstate(all="ignore"):
            for parameter, value in zip(
                self._parameters.values(), program(map(known.get, inputs)), strict=True
            ):
                parameter.Set(float(value))
            for node, function in self._interpolants.items():
                numbers(function)[:] = self._interpolated(node, state)

    def bases(self, node: sympy.Basic, state: State) -> Iterator[tuple[Sequence[str], np.ndarray]]:
        """The coefficients of an unknown function or a discrepancy, with their functions: [nodes, names]."""
        if isinstance(node, Variation):
            functions = node.function.basis_functions(node.orders, self.arguments(node, state))
            yield list(node.function.coefficients), np.transpose(functions)
        for modes, names in self._forcings.get(node, ()):
            yield names, modes.values(self._points(state))

    def _interpolated(self, node: sympy.Basic, state: State) -> np.ndarray:
        """The coefficients of an interpolant. Newton's method asks for those at the same times again."""
        recent = self._recent[node]
        for earlier, nodes, coefficients in recent:
            if earlier.values is state.values and earlier.time == state.time and nodes is self._space.nodes:
                return coefficients
        values = np.broadcast_to(self._at_nodes(node, state), len(self._space.nodes))
        coefficients = self._space.scalar.from_nodes @ values
        if not slots_of(node):
            recent.append((state, self._space.nodes, coefficients))
        return coefficients

    def arguments(self, node: Variation, state: State) -> list[np.ndarray]:
        """Those of an unknown function, at the nodes."""
        count = len(self._space.nodes)
        return [np.broadcast_to(self._at_nodes(argument, state), count) for argument in node.args[:-1]]

    def _translate(self, node: sympy.Basic) -> Any:
        if node.is_number or node in (sympy.true, sympy.false):
            return ngsolve.CF(float(evaluate(node, {})))
        if node.is_Symbol and is_slot(node):
            (slot,) = slots_of(node)
            order = self._axes.time_order(slot)
            if order not in self._states:
                self._states[order] = ngsolve.GridFunction(self._space.product)
            return self.differentiated(self._states[order].components, slot)
        is_uniform = self._varying.isdisjoint(node.free_symbols) and not slots_of(node)
        if is_uniform and not node.has(DEGREE, Variation):
            return self._parameters.setdefault(node, ngsolve.Parameter(0.0))
        if isinstance(node, Lookup | Variation) or node in self._forcings:
            return self._interpolants.setdefault(node, ngsolve.GridFunction(self._space.scalar.elements))
        return operation(node)(*map(self, operands(node)))

    def _indicator(self, cells: np.ndarray) -> Any:
        function = ngsolve.GridFunction(ngsolve.L2(self._space.ngsolve_mesh, order=0))
        numbers(function)[:] = -1
        numbers(function)[cells] = 1
        return function

    @cached_property
    def _parameter_program(self) -> tuple[list[sympy.Symbol], Program]:
        inputs = list(sympy.Tuple(*self._parameters).free_symbols)
        return inputs, Program(self._parameters, inputs)

    def _known(self, state: State) -> dict[sympy.Symbol, Any]:
        known = {symbol(name): np.float64(value) for name, value in state.values.items()}
        return known | {symbol("t"): np.float64(state.time)}

    def _points(self, state: State) -> np.ndarray:
        nodes, time = self._space.nodes, self._axes.time
        return nodes if time is None else np.insert(nodes, time, state.time, axis=1)

    def _at_nodes(self, node: sympy.Basic, state: State) -> np.ndarray:
        if node in self._forcings:
            points = self._points(state)
            parts = [
                modes.total(np.array([state.values[name] for name in names]), points)
                for modes, names in self._forcings[node]
            ]
            return np.sum(parts, axis=0)
        known = self._known(state) | dict(zip(self._axes.space_symbols, self._space.nodes.T, strict=True))
        for name, function in functions_in(node).items():
            known[symbol(name)] = [state.values[coefficient] for coefficient in function.coefficients]
        for slot in slots_of(node):
            known[slot.symbol] = self._space.at_nodes(state.derivatives[0])[slot.field]
        return evaluate(node, known)
