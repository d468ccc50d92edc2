"""A table is never extrapolated, so the fields that one depends on must stay within its rows."""

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.model.holes import are_open
from pdeinfer.model.places import anywhere
from pdeinfer.model.symbolic.tables import Lookup
from pdeinfer.outcomes.posterior import Posterior

_SLACK = 0.01  # of a table's range, for the ripples at a corner
_POINTS = 2000


def check_ranges(problem: Problem, posterior: Posterior) -> None:
    users = [(r.residual, r.face) for r in problem.relations] + [
        (f.expression, None) for f in problem.quantities.values()
    ]
    for table, face in {(node.table, face): None for own, face in users for node in own.atoms(Lookup)}:
        for name, knots in (
            pair for pair in zip(table.of, table.knots, strict=True) if pair[0] in problem.fields
        ):
            points = anywhere(problem, _POINTS)
            if face:
                points[:, face.axis] = posterior.axes[face.axis].end(face.side)
            values = posterior.centre([problem.quantities[name]], points[are_open(problem.holes, points)])[0]
            low, high = np.quantile(values, [0.002, 0.998])
            if max(knots[0] - low, high - knots[-1]) > _SLACK * np.ptp(knots):
                raise InputError(
                    f"the table {table.name} runs from {name} = {knots[0]:.6g} to {knots[-1]:.6g}, and "
                    f"does not span the solution, which runs from {low:.4g} to {high:.4g}. It is never "
                    "extrapolated: add rows, or check the units."
                )
