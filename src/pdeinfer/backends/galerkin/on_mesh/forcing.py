"""A model discrepancy in the discrete equations.

A term's factor is one more unknown in its formula. The modes are a right-hand side.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import across
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.discretisation.system import grid
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.model import Problem
from pdeinfer.priors.discrepancy import Discrepancy, ModeBasis


def exact_relations(problem: Problem, plan: Plan) -> set[int]:
    """Return the relations that can have no discrepancy, as nearly any would leave them with no solution.

    A field that is defined up to a constant, like the pressure in a closed box, has an equation that must
    balance the boundary conditions on that equation's fields.
    """
    equations = {plan.equations[field] for field in plan.up_to_a_constant}
    fields = {slot.field for index in equations for slot in problem.relations[index].formula.slots}
    return equations | {index for index, field in plan.condition_fields.items() if field in fields}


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
