"""Backward Euler with Newton's method on a line, and the adjoint of those same steps."""

from collections.abc import Mapping

import numpy as np
import sympy
from scipy import sparse
from scipy.sparse.linalg import splu

from pdeinfer.errors import quoted
from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.symbolic.symbols import Diff, expand, slots_of, symbol
from pdeinfer.papers.fixed_grid.grid import Marching, Piecewise, refusal

_MOST_ITERATIONS = 50


def _weak(equation: Relation, space: int) -> tuple[Formula, Formula]:
    """What multiplies a test function, and what multiplies its slope, after integrating by parts."""
    formula, names = equation.formula, equation.coordinates
    curved = {s: slope for s, slope in zip(formula.slots, formula.partials, strict=True) if sum(s.orders) > 1}
    if any(s.orders[space] != sum(s.orders) or sum(s.orders) > 2 for s in curved) or any(
        any(s.orders) for slope in curved.values() for s in slots_of(slope)
    ):
        raise refusal(
            f"{quoted(equation.text)} is not linear in second derivatives along space, or has others"
        )
    first = tuple(int(axis == space) for axis in range(2))
    flux = sympy.Add(*(slope * Slot(s.field, first).symbol for s, slope in curved.items()))
    body = formula.expression - expand(Diff(flux, symbol(names[space])), names)
    return Formula(body.xreplace({s.symbol: sympy.S.Zero for s in curved}), names), Formula(-flux, names)


class Implicit(Marching):
    def __init__(self, problem: Problem, elements: int, degree: int, step: float | None) -> None:
        super().__init__(problem, elements, degree, step)
        if len(self.plan.space) > 1 or self.plan.multipliers:
            raise refusal("backward Euler takes one coordinate of space and no pressure")
        (self._space,), line = self.plan.space, self.lines[0][0]
        self._line, self._shape = line, (len(problem.fields), line.size)
        self._forms = [_weak(problem.equations[index], self._space) for index in self.plan.equations]
        own = degree * np.arange(elements)[:, None] + np.arange(degree + 1)
        self._functions = line.owners[own]  # of each element
        self._nodes = line.basis.nodes.reshape(elements, -1)
        # Each element's functions and their slopes at its nodes, which are the same in all.
        self._trials = [line.basis.values(self._nodes[0], order)[:, : degree + 1] for order in (0, 1)]
        self._tests = [trial * line.basis.weights[: len(trial), None] for trial in self._trials]
        self._ends = []  # the row that each condition takes, its place and its value
        for index in self.plan.condition_fields:
            (field, value), face = self.given(index), problem.relations[index].face
            assert face
            self._ends.append(
                (field * line.size + face.side * (line.size - 1), line.nodes[-face.side], value)
            )
        self._free = np.isin(np.arange(np.prod(self._shape)), [row for row, *_ in self._ends], invert=True)

    def solve(self, values: Mapping[str, float]) -> Piecewise | None:
        states, nodes = np.zeros((len(self.times), *self._shape)), self._line.nodes
        for field, start in self.starts.items():
            wanted = start.at(values).value_on(self.coordinates([nodes], self.times[0]), {})
            states[0, field] = np.linalg.solve(self._line.values(nodes), wanted + 0 * nodes)
        for index, time in enumerate(self.times[1:], 1):
            state = states[index]
            state[:] = states[index - 1]
            for row, x, value in self._ends:
                state.flat[row] = np.sum(
                    value.at(values).value_on(self.coordinates([np.array([x])], time), {})
                )
            for _ in range(_MOST_ITERATIONS):
                residual, jacobian, *_ = self._system(values, time, state, states[index - 1])
                if not np.isfinite(residual).all():
                    return None
                try:
                    change = splu(jacobian).solve(residual).reshape(self._shape)
                except RuntimeError:  # a singular matrix
                    return None
                state -= change
                if np.abs(change).max() <= 1e-7 * np.abs(state).max():
                    break
            else:
                return None
        return self.solution([states[:, field][:, self._line.owners] for field in range(self._shape[0])])

    def gradient(self, values: Mapping[str, float], solution: Piecewise, pulls: np.ndarray) -> np.ndarray:
        """Of a loss, by the unknowns in the equations. `pulls` is its gradient by the coefficients."""
        states = np.stack(solution.coefficients, axis=1)[..., : self._line.size]
        pulls = np.stack(list(pulls), axis=1) @ np.eye(self._line.size)[self._line.owners]
        gradient, carried = np.zeros(len(values)), 0.0
        for index in range(len(self.times) - 1, 0, -1):
            _, jacobian, mass, by_unknown = self._system(
                values, self.times[index], states[index], states[index - 1], True
            )
            adjoint = splu(jacobian).solve(pulls[index].ravel() + carried, "T")
            gradient -= by_unknown @ adjoint
            carried = mass.T @ adjoint
        return gradient

    def _system(
        self,
        values: Mapping[str, float],
        time: float,
        state: np.ndarray,
        before: np.ndarray,
        is_whole: bool = False,
    ) -> tuple[np.ndarray, sparse.csc_array, sparse.csc_array, np.ndarray]:
        """A step's residual and Jacobian. If `is_whole`, minus that by the last state, and by unknowns."""
        size, where = self._line.size, [self._nodes, self._nodes]
        where[self.time] = np.array(time)
        rate = (state - before) / self.step
        vectors = np.zeros((1 + len(values), *self._shape))
        entries: list[tuple[bool, int, int, np.ndarray]] = []
        for field, forms in enumerate(self._forms):
            for form, test in zip(forms, self._tests, strict=True):
                trials = {slot: self._trials[slot.orders[self._space]] for slot in form.slots}
                jets = {
                    slot: (rate if slot.orders[self.time] else state)[slot.field, self._functions] @ trial.T
                    for slot, trial in trials.items()
                }
                value, slopes, by_unknown = form.at(values).on_grid(where, jets)
                parts = [value, *(by_unknown.get(name, 0.0) for name in values)][: 1 + is_whole * len(values)]
                for vector, part in zip(vectors, parts, strict=False):
                    vector[field] += np.bincount(
                        self._functions.ravel(), ((part + 0 * self._nodes) @ test).ravel(), size
                    )
                for slot, slope in slopes.items():
                    products = (test[:, :, None] * trials[slot][:, None]).reshape(len(test), -1)
                    is_rate = bool(slot.orders[self.time])
                    entries.append(
                        (
                            is_rate,
                            field,
                            slot.field,
                            (slope + 0 * self._nodes) @ products / self.step**is_rate,
                        )
                    )
        vectors = vectors.reshape(len(vectors), -1) * self._free
        jacobian = self._matrix(entries, 1.0)
        return (
            vectors[0],
            jacobian,
            self._matrix([e for e in entries if e[0]], 0.0) if is_whole else jacobian,
            vectors[1:],
        )

    def _matrix(self, entries: list[tuple[bool, int, int, np.ndarray]], at_ends: float) -> sparse.csc_array:
        size, count, ends = self._line.size, self._functions.shape[1], np.flatnonzero(~self._free)
        rows = np.concatenate(
            [np.repeat(self._functions, count) + size * field for _, field, _, _ in entries]
        )
        columns = np.concatenate(
            [np.tile(self._functions, count).ravel() + size * other for _, _, other, _ in entries]
        )
        numbers = np.concatenate([part.ravel() for *_, part in entries]) * self._free[rows]
        places = np.append(rows, ends), np.append(columns, ends)
        return sparse.csc_array(
            (np.append(numbers, np.full(len(ends), at_ends)), places), (len(self._free),) * 2
        )
