"""Backward Euler with Newton's method on a line, and the adjoint of those same steps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy
from scipy import sparse
from scipy.sparse.linalg import splu

from pdeinfer.errors import quoted
from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.symbolic.symbols import Diff, expand, slots_of, symbol
from pdeinfer.papers.fixed_grid.grid import Marching, Piecewise, refusal

_MAX_ITERATIONS = 50
_NEWTON_TOLERANCE = 1e-7  # for the update, relative to the state


class _BoundaryValue(NamedTuple):
    """A Dirichlet condition."""

    row: int
    position: float
    formula: Formula


class _Term(NamedTuple):
    """The element matrices of one term of the Jacobian."""

    equation: int
    field: int
    is_rate: bool
    entries: np.ndarray  # [elements, test functions * trial functions]


class _Linearisation(NamedTuple):
    """One step's residual, with its derivatives by the state and by some unknowns."""

    residual: np.ndarray
    terms: list[_Term]
    by_unknown: np.ndarray  # [unknowns, rows]


class Implicit(Marching):
    """Each step solves F((u_n - u_(n-1)) / Δt, u_n) = 0 in weak form."""

    def __init__(self, problem: Problem, elements: int, degree: int, step: float | None) -> None:
        super().__init__(problem, elements, degree, step)
        if len(self.plan.space) > 1 or self.plan.multipliers:
            raise refusal("backward Euler takes one coordinate of space and no pressure")
        (self._space,) = self.plan.space
        line = self.lines[0][0]
        self._line = line
        self._shape = (len(problem.fields), line.size)
        self._forms = [_weak_form(problem.equations[index], self._space) for index in self.plan.equations]

        element_splines = degree * np.arange(elements)[:, None] + np.arange(degree + 1)
        self._element_dofs = line.dof_of[element_splines]
        self._nodes = line.basis.nodes.reshape(elements, -1)
        # An element's functions and their derivatives at its quadrature nodes, which are the same in all.
        self._trials = [line.basis.values(self._nodes[0], order)[:, : degree + 1] for order in (0, 1)]
        self._tests = [trial * line.basis.weights[: len(trial), None] for trial in self._trials]

        self._boundary_values = [self._boundary_value(index) for index in self.plan.condition_fields]
        self._is_free = np.ones(np.prod(self._shape), bool)
        self._is_free[[boundary.row for boundary in self._boundary_values]] = False

    def solve(self, values: Mapping[str, float]) -> Piecewise | None:
        """March to the end of time. The result is None if Newton's method fails in a step."""
        nodes = self._line.nodes
        states = np.zeros((len(self.times), *self._shape))
        for field, formula in self.initial_values.items():
            at_nodes = formula.at(values).value_on(self.coordinates([nodes], self.times[0]), {})
            states[0, field] = np.linalg.solve(
                self._line.values(nodes), np.broadcast_to(at_nodes, nodes.shape)
            )
        for index, time in enumerate(self.times[1:], 1):
            state = self._advance(values, time, states[index - 1])
            if state is None:
                return None
            states[index] = state
        return self.solution([states[:, field][:, self._line.dof_of] for field in range(self._shape[0])])

    def gradient(
        self, values: Mapping[str, float], solution: Piecewise, by_coefficient: np.ndarray
    ) -> np.ndarray:
        """Return a loss's gradient by the unknowns, from its gradient g by the solution's coefficients.

        This is the discrete adjoint. Going back in time, solve J_nᵀ λ_n = g_n + M_(n+1)ᵀ λ_(n+1), where J is
        a step's Jacobian and M the part of it from the rates. The gradient is -Σ λ_nᵀ ∂F_n/∂θ.
        """
        states = np.stack(solution.coefficients, axis=1)[..., : self._line.size]
        by_state = np.stack(list(by_coefficient), axis=1) @ np.eye(self._line.size)[self._line.dof_of]
        gradient = np.zeros(len(values))
        from_next_step = 0.0
        for index in range(len(self.times) - 1, 0, -1):
            _, terms, by_unknown = self._linearise(
                values, self.times[index], states[index], states[index - 1], list(values)
            )
            jacobian = self._assemble(terms, 1.0)
            mass = self._assemble([term for term in terms if term.is_rate], 0.0)
            adjoint = splu(jacobian).solve(by_state[index].ravel() + from_next_step, "T")
            gradient -= by_unknown @ adjoint
            from_next_step = mass.T @ adjoint
        return gradient

    def _boundary_value(self, index: int) -> _BoundaryValue:
        field, formula = self.given(index)
        face = self.problem.relations[index].face
        assert face
        dof = 0 if face.side == 0 else self._line.size - 1
        return _BoundaryValue(field * self._line.size + dof, self._line.nodes[dof], formula)

    def _advance(self, values: Mapping[str, float], time: float, previous: np.ndarray) -> np.ndarray | None:
        """Solve for the state at `time` by Newton's method, from the previous one."""
        state = previous.copy()
        for row, position, formula in self._boundary_values:
            point = self.coordinates([np.array([position])], time)
            state.flat[row] = np.sum(formula.at(values).value_on(point, {}))
        for _ in range(_MAX_ITERATIONS):
            linearisation = self._linearise(values, time, state, previous)
            if not np.isfinite(linearisation.residual).all():
                return None
            try:
                factors = splu(self._assemble(linearisation.terms, 1.0))
            except RuntimeError:  # a singular matrix
                return None
            update = factors.solve(linearisation.residual).reshape(self._shape)
            state -= update
            if np.abs(update).max() <= _NEWTON_TOLERANCE * np.abs(state).max():
                return state
        return None

    def _linearise(
        self,
        values: Mapping[str, float],
        time: float,
        state: np.ndarray,
        previous: np.ndarray,
        unknowns: Sequence[str] = (),
    ) -> _Linearisation:
        coordinates = [self._nodes, self._nodes]
        coordinates[self.time] = np.array(time)
        rate = (state - previous) / self.step
        # The residual, and then its derivative by each unknown.
        vectors = np.zeros((1 + len(unknowns), *self._shape))
        terms = []
        for equation, forms in enumerate(self._forms):
            for form, test in zip(forms, self._tests, strict=True):
                jets = {slot: self._jet(slot, state, rate) for slot in form.slots}
                value, by_slot, by_unknown = form.at(values).on_grid(coordinates, jets)
                vectors[0, equation] += self._integrate(value, test)
                for row, name in enumerate(unknowns, 1):
                    vectors[row, equation] += self._integrate(by_unknown.get(name, 0.0), test)
                terms += [self._term(equation, slot, partial, test) for slot, partial in by_slot.items()]
        vectors = vectors.reshape(len(vectors), -1) * self._is_free
        return _Linearisation(vectors[0], terms, vectors[1:])

    def _jet(self, slot: Slot, state: np.ndarray, rate: np.ndarray) -> np.ndarray:
        """Return a derivative of a field at the quadrature nodes, as [elements, nodes]."""
        coefficients = rate if slot.orders[self.time] else state
        return coefficients[slot.field, self._element_dofs] @ self._trials[slot.orders[self._space]].T

    def _on_nodes(self, values: np.ndarray | float) -> np.ndarray:
        return np.full(self._nodes.shape, values, float)

    def _integrate(self, integrand: np.ndarray | float, test: np.ndarray) -> np.ndarray:
        """Integrate against each degree of freedom's test function."""
        by_element = self._on_nodes(integrand) @ test
        return np.bincount(self._element_dofs.ravel(), by_element.ravel(), self._line.size)

    def _term(self, equation: int, slot: Slot, partial: np.ndarray, test: np.ndarray) -> _Term:
        trial = self._trials[slot.orders[self._space]]
        products = (test[:, :, None] * trial[:, None]).reshape(len(test), -1)
        entries = self._on_nodes(partial) @ products
        is_rate = bool(slot.orders[self.time])
        return _Term(equation, slot.field, is_rate, entries / self.step if is_rate else entries)

    def _assemble(self, terms: list[_Term], boundary_diagonal: float) -> sparse.csc_array:
        """Sum the element matrices. The row of a Dirichlet condition has only its diagonal entry."""
        size = self._line.size
        per_element = self._element_dofs.shape[1]
        test_dofs = np.repeat(self._element_dofs, per_element)
        trial_dofs = np.tile(self._element_dofs, per_element).ravel()
        rows = np.concatenate([test_dofs + size * term.equation for term in terms])
        columns = np.concatenate([trial_dofs + size * term.field for term in terms])
        entries = np.concatenate([term.entries.ravel() for term in terms]) * self._is_free[rows]

        fixed = np.flatnonzero(~self._is_free)
        entries = np.append(entries, np.full(len(fixed), boundary_diagonal))
        indices = np.append(rows, fixed), np.append(columns, fixed)
        return sparse.csc_array((entries, indices), (len(self._is_free), len(self._is_free)))


def _weak_form(equation: Relation, space: int) -> tuple[Formula, Formula]:
    """Integrate by parts. Return what multiplies a test function, and what multiplies its derivative."""
    formula = equation.formula
    names = equation.coordinates
    coefficients = {
        slot: coefficient
        for slot, coefficient in zip(formula.slots, formula.partials, strict=True)
        if sum(slot.orders) > 1
    }
    for slot, coefficient in coefficients.items():
        is_second_in_space = slot.orders[space] == sum(slot.orders) == 2
        depends_on_derivatives = any(any(inner.orders) for inner in slots_of(coefficient))
        if not is_second_in_space or depends_on_derivatives:
            raise refusal(
                f"{quoted(equation.text)} is not linear in second derivatives along space, or has others"
            )
    fluxes = [
        coefficient * Slot(slot.field, (0, 0)).derivative(space).symbol
        for slot, coefficient in coefficients.items()
    ]
    flux = sympy.Add(*fluxes)
    remainder = formula.expression - expand(Diff(flux, symbol(names[space])), names)
    # The second derivatives cancel, though SymPy may not see that.
    remainder = remainder.xreplace({slot.symbol: sympy.S.Zero for slot in coefficients})
    return Formula(remainder, names), Formula(-flux, names)
