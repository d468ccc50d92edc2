"""Keep a step in time from passing over a pole of the equations.

A rate such as u / (K + u) with a small K is nearly constant on both sides of its pole. So a step across it
would show no error, and the solution would carry on below zero.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from pdeinfer.backends.common.radau import Step
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.discretisation.system import Jets, grid
from pdeinfer.model import Formula, Problem
from pdeinfer.model.symbolic.symbols import slots_of

_MAX_CHANGE = 0.1  # of a denominator in the last iteration, as a share of its value


class Poles:
    """The poles of a problem in time alone. In space, a field may dip across one between the nodes."""

    def __init__(self, problem: Problem, space: Space, values: Mapping[str, Any]) -> None:
        self._space = space
        self._denominators: list[Formula] = []
        if not space.mesh:
            for equation in problem.equations:
                for denominator in _denominators(equation.formula.expression):
                    self._denominators.append(Formula(denominator, space.coordinates, values))

    def are_crossed(self, step: Step, increments: np.ndarray, start: np.ndarray) -> bool:
        """Whether a denominator changes its sign in a step from the state `start`."""
        if not self._denominators:
            return False
        values = start[0, 0] + np.vstack([np.zeros_like(increments[0]), increments])
        times = np.append(step.times[-1] - step.length, step.times)
        return any(along_step.min() < 0 < along_step.max() for along_step in self._evaluated(times, values))

    def have_converged(self, step: Step, increments: np.ndarray, update: np.ndarray) -> bool:
        """Whether Newton's update is small beside the distance to each pole, however small that is.

        Within the tolerance of a pole, iterates that the tolerance alone accepts would drift across it.
        """
        if not self._denominators:
            return True
        values = step.histories[0][0] + increments
        before = np.array(self._evaluated(step.times, values))
        after = np.array(self._evaluated(step.times, values + update))
        return bool(np.all(np.abs(after - before) <= _MAX_CHANGE * np.abs(before)))

    def _evaluated(self, times: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        """Each denominator at these times, given the fields' values at them."""
        space = self._space
        jets = Jets(space, space.interior, [values])
        points = grid(space, space.interior, times)
        return [denominator.value_on(points, jets) for denominator in self._denominators]


@lru_cache(256)
def _denominators(expression: sympy.Expr) -> list[sympy.Expr]:
    """The denominators that are a constant plus a multiple of a field's value, in terms that are rational.

    Any other term may have a removable singularity, as u / (1 - exp(-u)) has, which a solution can cross.
    """
    denominators = []
    for product in sympy.preorder_traversal(expression):
        for factor in product.args if product.is_Mul else ():
            base, exponent = factor.as_base_exp()
            slots = slots_of(base)
            if not (exponent.is_negative and len(slots) == 1 and not any(slots[0].orders)):
                continue
            field = slots[0].symbol
            is_linear = base.is_polynomial(field) and sympy.degree(base, field) == 1
            if is_linear and base.xreplace({field: 0}) != 0 and product.is_rational_function(field):
                denominators.append(base)
    return denominators
