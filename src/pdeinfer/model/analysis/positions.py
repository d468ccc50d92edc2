"""The unknowns that are positions in space: of a region, a point source or a peak."""

import sympy

from pdeinfer.model.problem import Problem
from pdeinfer.model.symbolic.switches import features
from pdeinfer.model.symbolic.symbols import partial, slots_of, symbol, symbol_names


def position_ranges(problem: Problem) -> dict[str, tuple[float, float]]:
    """Each unknown a that a feature has only as x - a, with the part of x's range within its bounds."""
    ranges = {}
    residuals = sympy.Tuple(*(relation.as_written for relation in problem.relations))
    for level in sorted(features(residuals), key=sympy.default_sort_key):
        names = set() if slots_of(level) else symbol_names(level)
        for name in names & problem.unknowns.keys():
            for coordinate in sorted(names & set(problem.domain.space_coordinates)):
                by_both = partial(level, symbol(name)) + partial(level, symbol(coordinate))
                unknown = problem.unknowns[name]
                low, high = problem.extent[coordinate]
                low, high = max(low, unknown.low), min(high, unknown.high)
                if low < high and sympy.expand_mul(by_both).is_zero:
                    ranges[name] = low, high
    return dict(sorted(ranges.items()))
