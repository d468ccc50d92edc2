"""Chorin's projection on a periodic box: explicit advection, implicit viscosity, and then the pressure.

The elements are products along the axes. So in each axis's eigenfunctions, every system is diagonal.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
import sympy
from scipy import linalg

from pdeinfer.backends.galerkin.discretisation.basis import across, along
from pdeinfer.errors import quoted
from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.papers.fixed_grid.grid import Line, Marching, Piecewise, refusal


class _Modes:
    """The functions of a line for which the mass matrix is the identity, and the stiffness is diagonal."""

    def __init__(self, line: Line) -> None:
        nodes, weights = line.basis.nodes, line.basis.weights
        values, slopes = line.values(nodes), line.values(nodes, 1)
        self.stiffness, vectors = linalg.eigh(slopes.T * weights @ slopes, values.T * weights @ values)
        self.stiffness[0] = 0
        self.trials = values @ vectors, slopes @ vectors
        self.tests, self.unfolded = self.trials[0].T * weights, vectors[line.owners]
        self.interpolating = np.linalg.inv(line.values(line.nodes) @ vectors)


class Projection(Marching):
    def __init__(self, problem: Problem, elements: int, degree: int, step: float | None) -> None:
        if degree < 2:
            raise refusal(
                "the pressure is one degree lower than the velocity, so that needs degree 2 or more"
            )
        super().__init__(problem, elements, degree, step)
        plan = self.plan
        if len(plan.multipliers) != 1 or len(problem.periodic) != len(plan.space):
            raise refusal("the projection takes an incompressible flow that is periodic along all of space")
        (self._pressure,), modes = plan.multipliers, cache(_Modes)
        self._modes = [[modes(line) for line in lines] for lines in self.lines]
        self._moving = [field for field in range(len(problem.fields)) if field != self._pressure]
        self._parts = [self._split(problem.equations[index], f) for f, index in enumerate(plan.equations)]

    def _slot(self, field: int, axis: int, order: int) -> Slot:
        return Slot(field, tuple(order * (other == axis) for other in range(len(self.problem.coordinates))))

    def _split(self, equation: Relation, field: int) -> tuple[dict[Slot, Formula], Formula]:
        """The constant coefficients of the terms that the scheme solves for, and the explicit rest."""
        formula, space, names = equation.formula, self.plan.space, equation.coordinates
        if field == self._pressure:
            own = [self._slot(other, axis, 1) for other in self._moving for axis in space]
        else:
            own = [self._slot(field, self.time, 1), *(self._slot(field, axis, 2) for axis in space)]
            own += [self._slot(self._pressure, axis, 1) for axis in space]
        slopes = dict(zip(formula.slots, formula.partials, strict=True))
        factors = {slot: Formula(slopes.get(slot, sympy.S.Zero), names) for slot in own}
        rest = Formula(formula.expression.xreplace({slot.symbol: sympy.S.Zero for slot in own}), names)
        if (
            any(factor.slots or factor.expression.has(*map(symbol, names)) for factor in factors.values())
            or any(sum(s.orders) > 1 or s.orders[self.time] or s.field == self._pressure for s in rest.slots)
            or (field == self._pressure and not rest.expression.is_zero)
        ):
            raise refusal(f"{quoted(equation.text)} is not of Navier-Stokes' form with constant coefficients")
        return factors, rest

    def solve(self, values: Mapping[str, float]) -> Piecewise | None:
        space, pressure, step, count = self.plan.space, self._pressure, self.step, len(self.plan.space)
        factors = [
            {slot: float(own.at(values).value_on([0] * (count + 1), {})) for slot, own in part.items()}
            for part, _ in self._parts
        ]
        masses = {field: factors[field][self._slot(field, self.time, 1)] for field in self._moving}
        dampings, pushes, sources, laplacian = {}, [], [], np.zeros(())
        for field in self._moving:
            rates = np.ix_(*(modes.stiffness for modes in self._modes[field]))
            dampings[field] = np.ones(())
            for at, axis in enumerate(space):
                viscosity = -factors[field][self._slot(field, axis, 2)] / masses[field]
                dampings[field] = dampings[field] + step * viscosity * rates[at]
                push = factors[field][self._slot(pressure, axis, 1)] / masses[field]
                source = factors[pressure][self._slot(field, axis, 1)]
                pushes += [(field, step * push, self._coupling(field, pressure, at))] * bool(push)
                sources += [(field, source, self._coupling(pressure, field, at))] * bool(source)
                laplacian = (
                    laplacian
                    + step * push * source * np.ix_(*(m.stiffness for m in self._modes[pressure]))[at]
                )
        inverse = np.divide(-1, laplacian, out=np.zeros_like(laplacian), where=laplacian != 0)

        state = {field: self._start(field, values) for field in self._moving}
        kept = [np.empty((len(self.times), *(line.basis.size for line in lines))) for lines in self.lines]
        for index, time in enumerate(self.times):
            if index:
                rests = self._explicit(state, values, time - step)
                state = {f: (state[f] - step / masses[f] * rests[f]) / dampings[f] for f in self._moving}
                p = inverse * sum(
                    factor * across(matrices, state[field]) for field, factor, matrices in sources
                )
                if not np.abs(p).max() < 1e100:
                    return None
                for field, factor, matrices in pushes:
                    state[field] -= factor * across(matrices, p)
                state[pressure] = p
            for field, own in state.items():
                kept[field][index] = across([modes.unfolded for modes in self._modes[field]], own)
        kept[pressure][0] = kept[pressure][1]
        return self.solution(kept)

    def _coupling(self, tested: int, field: int, at: int) -> list[np.ndarray]:
        """Along each axis, from a field to the moments of its derivative along one."""
        pairs = zip(self._modes[tested], self._modes[field], strict=True)
        return [test.tests @ trial.trials[index == at] for index, (test, trial) in enumerate(pairs)]

    def _start(self, field: int, values: Mapping[str, float]) -> np.ndarray:
        lines = self.lines[field]
        wanted = (
            self.starts[field]
            .at(values)
            .value_on(self.coordinates([line.nodes for line in lines], self.times[0]), {})
        )
        shaped = np.broadcast_to(wanted, [line.size for line in lines])
        return across([modes.interpolating for modes in self._modes[field]], shaped)

    def _explicit(
        self, state: dict[int, np.ndarray], values: Mapping[str, float], time: float
    ) -> dict[int, np.ndarray]:
        partial: dict[tuple[int, ...], np.ndarray] = {(field,): own for field, own in state.items()}

        def jet(slot: Slot) -> np.ndarray:
            """Derivatives share the sums along their first axes."""
            key: tuple[int, ...] = (slot.field,)
            for at, axis in enumerate(self.plan.space):
                last, key = key, (*key, slot.orders[axis])
                if key not in partial:
                    matrix = self._modes[slot.field][at].trials[key[-1]]
                    partial[key] = along(matrix, partial[last], at - len(self.plan.space))
            return partial[key]

        nodes, found = [line.basis.nodes for line in self.lines[0]], {}
        for field in self._moving:
            rest = self._parts[field][1].at(values)
            value = rest.value_on(self.coordinates(nodes, time), {slot: jet(slot) for slot in rest.slots})
            found[field] = across(
                [m.tests for m in self._modes[field]], np.broadcast_to(value, list(map(len, nodes)))
            )
        return found
