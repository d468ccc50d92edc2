"""Chorin's projection on a periodic box: explicit advection, implicit viscosity, and then the pressure.

The elements are products along the axes, so every system is diagonal in the axes' eigenfunctions. This is
the fast diagonalisation method.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy
from scipy import linalg

from pdeinfer.backends.galerkin.discretisation.basis import across, along
from pdeinfer.errors import quoted
from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.papers.fixed_grid.grid import Line, Marching, Piecewise, refusal

_BLOW_UP = 1e100  # a larger pressure means that the explicit advection is unstable

_Coefficients = list[dict[Slot, float]]  # of the implicit terms, in each field's equation


class _Modes:
    """The functions of a line for which the mass matrix is the identity, and the stiffness is diagonal."""

    def __init__(self, line: Line) -> None:
        nodes, weights = line.basis.nodes, line.basis.weights
        values = line.values(nodes)
        derivatives = line.values(nodes, 1)
        stiffness = derivatives.T * weights @ derivatives
        mass = values.T * weights @ values
        self.eigenvalues, vectors = linalg.eigh(stiffness, mass)
        self.eigenvalues[0] = 0  # the constant's, without its rounding error
        self.trials = values @ vectors, derivatives @ vectors
        self.tests = self.trials[0].T * weights
        self.to_splines = vectors[line.dof_of]
        self.from_nodal_values = np.linalg.inv(line.values(line.nodes) @ vectors)


class _Derivative(NamedTuple):
    """A term of the pressure's gradient or of the divergence, which couples the pressure to one field."""

    field: int
    factor: float
    matrices: list[np.ndarray]  # along each axis

    def apply(self, coefficients: np.ndarray) -> np.ndarray:
        return self.factor * across(self.matrices, coefficients)


class Projection(Marching):
    """With N the explicit terms, each step solves (1 - Δt nu ∇²) u* = u - Δt N(u), and then Δt ∇²p = ∇·u*.

    The new velocity is u* - Δt ∇p.
    """

    def __init__(self, problem: Problem, elements: int, degree: int, step: float | None) -> None:
        if degree < 2:
            raise refusal(
                "the pressure is one degree lower than the velocity, so that needs degree 2 or more"
            )
        super().__init__(problem, elements, degree, step)
        plan = self.plan
        if len(plan.multipliers) != 1 or len(problem.periodic) != len(plan.space):
            raise refusal("the projection takes an incompressible flow that is periodic along all of space")
        (self._pressure,) = plan.multipliers
        self._marched = [field for field in range(len(problem.fields)) if field != self._pressure]
        shared_modes = cache(_Modes)
        self._modes = [[shared_modes(line) for line in lines] for lines in self.lines]
        self._implicit: list[dict[Slot, Formula]] = []
        self._explicit: list[Formula] = []
        for field, index in enumerate(plan.equations):
            implicit, explicit = self._split(problem.equations[index], field)
            self._implicit.append(implicit)
            self._explicit.append(explicit)

    def solve(self, values: Mapping[str, float]) -> Piecewise | None:
        """March to the end of time. The result is None if the solution blows up."""
        coefficients = self._coefficients(values)
        viscous = {field: self._viscous_diagonal(coefficients, field) for field in self._marched}
        gradient, divergence, inverse_laplacian = self._pressure_operators(coefficients)

        history = [np.empty((len(self.times), *(line.basis.size for line in lines))) for lines in self.lines]
        state = {field: self._initial_state(field, values) for field in self._marched}
        self._store(history, 0, state)
        for index, time in enumerate(self.times[1:], 1):
            explicit = self._explicit_terms(state, values, time - self.step)
            for field in self._marched:
                advected = state[field] - self.step / self._mass(coefficients, field) * explicit[field]
                state[field] = advected / viscous[field]
            pressure = inverse_laplacian * sum(term.apply(state[term.field]) for term in divergence)
            if not np.abs(pressure).max() < _BLOW_UP:
                return None
            for term in gradient:
                state[term.field] -= term.apply(pressure)
            self._store(history, index, {**state, self._pressure: pressure})
        # The scheme has no pressure at the start.
        history[self._pressure][0] = history[self._pressure][1]
        return self.solution(history)

    def _slot(self, field: int, axis: int, order: int) -> Slot:
        orders = [0] * len(self.problem.coordinates)
        orders[axis] = order
        return Slot(field, tuple(orders))

    def _implicit_slots(self, field: int) -> list[Slot]:
        """List the derivatives that the scheme solves for in a field's equation."""
        space = self.plan.space
        if field == self._pressure:
            return [self._slot(other, axis, 1) for other in self._marched for axis in space]
        laplacian = [self._slot(field, axis, 2) for axis in space]
        pressure_gradient = [self._slot(self._pressure, axis, 1) for axis in space]
        return [self._slot(field, self.time, 1), *laplacian, *pressure_gradient]

    def _split(self, equation: Relation, field: int) -> tuple[dict[Slot, Formula], Formula]:
        """Split an equation into the constant coefficients of its implicit terms, and the explicit rest."""
        formula = equation.formula
        names = equation.coordinates
        partials = dict(zip(formula.slots, formula.partials, strict=True))
        slots = self._implicit_slots(field)
        implicit = {slot: Formula(partials.get(slot, sympy.S.Zero), names) for slot in slots}
        explicit = Formula(formula.expression.xreplace({slot.symbol: sympy.S.Zero for slot in slots}), names)

        has_varying_coefficient = any(
            coefficient.slots or coefficient.expression.has(*map(symbol, names))
            for coefficient in implicit.values()
        )
        has_other_stiff_term = any(
            sum(slot.orders) > 1 or slot.orders[self.time] or slot.field == self._pressure
            for slot in explicit.slots
        )
        has_mass_source = field == self._pressure and not explicit.expression.is_zero
        if has_varying_coefficient or has_other_stiff_term or has_mass_source:
            raise refusal(f"{quoted(equation.text)} is not of Navier-Stokes' form with constant coefficients")
        return implicit, explicit

    def _coefficients(self, values: Mapping[str, float]) -> _Coefficients:
        origin = [0] * len(self.problem.coordinates)
        return [
            {slot: float(formula.at(values).value_on(origin, {})) for slot, formula in implicit.items()}
            for implicit in self._implicit
        ]

    def _mass(self, coefficients: _Coefficients, field: int) -> float:
        """Return the coefficient of a field's rate."""
        return coefficients[field][self._slot(field, self.time, 1)]

    def _eigenvalues(self, field: int) -> tuple[np.ndarray, ...]:
        """Return those of minus the second derivative along each axis, shaped to broadcast."""
        return np.ix_(*(modes.eigenvalues for modes in self._modes[field]))

    def _viscous_diagonal(self, coefficients: _Coefficients, field: int) -> np.ndarray:
        """Return the diagonal of 1 - Δt nu ∇²."""
        diagonal = np.ones(())
        for axis, eigenvalues in zip(self.plan.space, self._eigenvalues(field), strict=True):
            viscosity = -coefficients[field][self._slot(field, axis, 2)] / self._mass(coefficients, field)
            diagonal = diagonal + self.step * viscosity * eigenvalues
        return diagonal

    def _pressure_operators(
        self, coefficients: _Coefficients
    ) -> tuple[list[_Derivative], list[_Derivative], np.ndarray]:
        """Return the terms of Δt ∇p and of ∇·u, and the diagonal of the pseudo-inverse of Δt ∇²."""
        pressure = self._pressure
        eigenvalues = self._eigenvalues(pressure)
        gradient = []
        divergence = []
        minus_laplacian = np.zeros(())
        for field in self._marched:
            mass = self._mass(coefficients, field)
            for at, axis in enumerate(self.plan.space):
                in_gradient = self.step * (coefficients[field][self._slot(pressure, axis, 1)] / mass)
                in_divergence = coefficients[pressure][self._slot(field, axis, 1)]
                if in_gradient != 0:
                    gradient.append(_Derivative(field, in_gradient, self._coupling(field, pressure, at)))
                if in_divergence != 0:
                    divergence.append(_Derivative(field, in_divergence, self._coupling(pressure, field, at)))
                minus_laplacian = minus_laplacian + in_gradient * in_divergence * eigenvalues[at]
        inverse = np.divide(
            -1, minus_laplacian, out=np.zeros_like(minus_laplacian), where=minus_laplacian != 0
        )
        return gradient, divergence, inverse

    def _coupling(self, tested: int, field: int, at: int) -> list[np.ndarray]:
        """Return each axis's matrix, which together test a field's derivative with another field's modes."""
        matrices = []
        for other, (test, trial) in enumerate(zip(self._modes[tested], self._modes[field], strict=True)):
            order = 1 if other == at else 0
            matrices.append(test.tests @ trial.trials[order])
        return matrices

    def _initial_state(self, field: int, values: Mapping[str, float]) -> np.ndarray:
        """Interpolate a field's initial values at the elements' nodes."""
        lines = self.lines[field]
        coordinates = self.coordinates([line.nodes for line in lines], self.times[0])
        at_nodes = self.initial_values[field].at(values).value_on(coordinates, {})
        at_nodes = np.broadcast_to(at_nodes, [line.size for line in lines])
        return across([modes.from_nodal_values for modes in self._modes[field]], at_nodes)

    def _store(self, history: list[np.ndarray], index: int, state: Mapping[int, np.ndarray]) -> None:
        for field, coefficients in state.items():
            history[field][index] = across([modes.to_splines for modes in self._modes[field]], coefficients)

    def _explicit_terms(
        self, state: dict[int, np.ndarray], values: Mapping[str, float], time: float
    ) -> dict[int, np.ndarray]:
        """Evaluate each equation's explicit terms at the quadrature nodes, and project them on the modes."""
        space = self.plan.space
        # Derivatives share these, by their field and their orders along the axes that are done.
        partial_sums: dict[tuple[int, ...], np.ndarray] = {}

        def jet(slot: Slot) -> np.ndarray:
            array = state[slot.field]
            key: tuple[int, ...] = (slot.field,)
            for at, axis in enumerate(space):
                key = (*key, slot.orders[axis])
                if key not in partial_sums:
                    matrix = self._modes[slot.field][at].trials[slot.orders[axis]]
                    partial_sums[key] = along(matrix, array, at - len(space))
                array = partial_sums[key]
            return array

        nodes = [line.basis.nodes for line in self.lines[0]]
        projected = {}
        for field in self._marched:
            formula = self._explicit[field].at(values)
            value = formula.value_on(
                self.coordinates(nodes, time), {slot: jet(slot) for slot in formula.slots}
            )
            at_nodes = np.broadcast_to(value, list(map(len, nodes)))
            projected[field] = across([modes.tests for modes in self._modes[field]], at_nodes)
        return projected
