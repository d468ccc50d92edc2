"""Nothing is extrapolated far: tables must span their arguments, and the domain must hold the data."""

import numpy as np
import sympy

from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Face, Problem
from pdeinfer.model.integration.sensors import are_outside
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.symbolic.tables import Lookup
from pdeinfer.outcomes.posterior import Posterior

_SLACK = 0.01  # of a table's range, for the ripples at a corner
_POINTS = 2000
_QUANTILES = (0.002, 0.998)  # of an argument's values, which stand for its range


def check_ranges(problem: Problem, posterior: Posterior) -> None:
    """Refuse a solution in which an argument of a table leaves the range of its rows."""
    expressions = [(relation.as_written, relation.face) for relation in problem.relations]
    expressions += [(problem.scope.lookup(name), None) for name in problem.quantities]
    uses = [(lookup, face) for expression, face in expressions for lookup in expression.atoms(Lookup)]
    for lookup, face in dict.fromkeys(uses):
        table = lookup.table
        for name, knots, argument in zip(table.of, table.knots, lookup.args, strict=True):
            if argument == symbol(name) and name not in problem.dimensions.scales:
                continue  # checked when the table was read
            low, high = _range(problem, posterior, argument, face)
            # Before the start, a table keeps its first value, as a field does.
            short = max(0 if name == "t" else knots[0] - low, high - knots[-1])
            if short > _SLACK * np.ptp(knots):
                raise InputError(
                    f"the table {table.name} runs from {name} = {knots[0]:.6g} to {knots[-1]:.6g}, and "
                    f"does not span the solution, which runs from {low:.4g} to {high:.4g}. It is never "
                    "extrapolated: add rows, or check the units."
                )


def _range(problem: Problem, posterior: Posterior, argument: sympy.Expr, face: Face | None) -> np.ndarray:
    """The range of an argument over the domain, or over one face of it, without its most extreme values."""
    points = problem.extent.sample(_POINTS, face)
    with np.errstate(all="ignore"):
        values = posterior.centre([problem.builder.of(argument)], points)[0]
    return np.quantile(values, _QUANTILES)


def check_inside(problem: Problem, data: Measurements) -> None:
    """Refuse estimates that turn the domain inside out, or that leave measurements well outside it."""
    for name, (low, high) in problem.extent.items():
        if low >= high:
            raise InputError(
                f"the fit has {name} run from {low:.4g} to {high:.4g}, with its ends swapped. "
                "Give their unknowns a min and a max."
            )
    for name, rows in data.quantities.items():
        quantity = problem.quantities[name]
        outside = are_outside(quantity, rows.points, problem.domain)
        if outside.any():
            placing = [key for key in quantity.unknowns if key in problem.reported]
            estimates = ", ".join(f"{key} = {problem.values[key]:.4g}" for key in placing)
            raise InputError(
                f"the best fit has {estimates}, which puts {outside.sum():,} measurements of {name} outside "
                "the domain. Check the units, or give a min and a max that keep them inside."
            )


def check_all_ranges(problem: Problem, posteriors: list[Posterior]) -> None:
    """`check_ranges` for each experiment."""
    for experiment, posterior in zip(problem.experiments, posteriors, strict=True):
        check_ranges(experiment, posterior)
