"""A model discrepancy in the discrete equations.

A term's factor is one more unknown in its formula. The modes are a right-hand side.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from pdeinfer.backends.galerkin.discretisation.basis import across
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.discretisation.system import grid
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.model import Formula, Problem
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.priors.discrepancy import Discrepancy, ModeBasis, TermBasis


def exact_relations(problem: Problem, plan: Plan) -> set[int]:
    """Return the relations that can have no discrepancy, as nearly any would leave them with no solution.

    A field that is defined up to a constant, like the pressure in a closed box, has an equation that must
    balance the boundary conditions on that equation's fields.
    """
    equations = {plan.equations[field] for field in plan.up_to_a_constant}
    fields = {slot.field for index in equations for slot in problem.relations[index].formula.slots}
    return equations | {index for index, field in plan.condition_fields.items() if field in fields}


def with_uncertain_terms(problem: Problem, discrepancy: Discrepancy) -> Problem:
    """Add the discrepancy's parameters to the unknowns, and multiply each term by its factor."""
    relations = list(problem.relations)
    for basis in discrepancy.on(problem).bases:
        if not isinstance(basis.functions, TermBasis):
            continue
        relation = relations[basis.relation]
        original = problem.relations[basis.relation].residual
        # A formula has its derivatives written out, which would lose the conservation form.
        as_written = {
            Formula(term, problem.coordinates).expression: term for term in sympy.Add.make_args(original)
        }
        residual = relation.residual
        for name, term in zip(basis.names, basis.functions.terms, strict=True):
            if term.expression != 0:
                residual += symbol(name) * as_written[term.expression] - as_written[term.expression]
        relations[basis.relation] = relation.rewritten(residual)
    return problem.with_relations(relations, discrepancy.unknowns)


class RightSide:
    """The modes of a discrepancy. Their coefficients are among the unknowns `names`."""

    def __init__(
        self, discrepancy: Discrepancy | None, values: Mapping[str, float], names: Sequence[str]
    ) -> None:
        self.values = np.array([values[name] for name in names])
        columns = {name: column for column, name in enumerate(names)}
        # For each relation, each set of its modes with their columns.
        self._modes: dict[int, list[tuple[ModeBasis, list[int]]]] = {}
        for basis in discrepancy.bases if discrepancy else ():
            if isinstance(basis.functions, ModeBasis):
                entry = basis.functions, [columns[name] for name in basis.names]
                self._modes.setdefault(basis.relation, []).append(entry)

    def __bool__(self) -> bool:
        return bool(self._modes)

    def at_points(self, relation: int, points: np.ndarray) -> np.ndarray:
        """Return a relation's right-hand side, and then its derivative by each unknown: [columns, points]."""
        by_unknown = np.zeros((len(self.values), len(points)))
        for modes, columns in self._modes.get(relation, ()):
            by_unknown[columns] = modes.values(points).T
        return np.vstack([self.values @ by_unknown, by_unknown])

    def by_unknowns(self, space: Space, times: np.ndarray) -> np.ndarray:
        """Return its derivatives, integrated against the test functions: [unknowns, stages, rows]."""
        rows = np.zeros((len(self.values), len(times), space.size))
        relations = [*space.plan.equations, *space.plan.condition_fields]
        for relation, block in zip(relations, space.blocks, strict=False):
            for modes, columns in self._modes.get(relation, ()):
                tested = across(block.tests, modes.on_grid(grid(space, block.patch, times)))
                rows[columns, :, block.rows] = tested.reshape(len(columns), len(times), -1)
        return rows
