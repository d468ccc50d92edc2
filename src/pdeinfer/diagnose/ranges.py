"""A table is never extrapolated, so the fields that one depends on must stay within its rows."""

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model import Face, Problem
from pdeinfer.model.symbolic.tables import Lookup
from pdeinfer.outcomes.posterior import Posterior

_SLACK = 0.01  # of a table's range, for the ripples at a corner
_POINTS = 2000
_QUANTILES = (0.002, 0.998)  # of a field's values, which stand for its range


def check_ranges(problem: Problem, posterior: Posterior) -> None:
    """Refuse a solution in which a field leaves the range of a table that takes it as an argument."""
    expressions = [(relation.residual, relation.face) for relation in problem.relations]
    expressions += [(quantity.expression, None) for quantity in problem.quantities.values()]
    uses = [(lookup.table, face) for expression, face in expressions for lookup in expression.atoms(Lookup)]
    for table, face in dict.fromkeys(uses):
        for name, knots in zip(table.of, table.knots, strict=True):
            if name not in problem.fields:
                continue
            low, high = _field_range(problem, posterior, name, face)
            if max(knots[0] - low, high - knots[-1]) > _SLACK * np.ptp(knots):
                raise InputError(
                    f"the table {table.name} runs from {name} = {knots[0]:.6g} to {knots[-1]:.6g}, and "
                    f"does not span the solution, which runs from {low:.4g} to {high:.4g}. It is never "
                    "extrapolated: add rows, or check the units."
                )


def _field_range(problem: Problem, posterior: Posterior, name: str, face: Face | None) -> np.ndarray:
    """The range of a field over the domain, or over one face of it, without its most extreme values."""
    points = problem.domain.sample(_POINTS, face)
    values = posterior.centre([problem.quantities[name]], points)[0]
    return np.quantile(values, _QUANTILES)
