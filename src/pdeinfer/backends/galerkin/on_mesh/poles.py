"""Keep a step in time from passing over a pole of the equations.

A rate such as u / (K + u) with a small K is nearly constant on both sides of its pole. So a step across it
would show no error, and the solution would carry on below zero.
"""

from functools import lru_cache

import numpy as np
import sympy

from pdeinfer.backends.common.radau import Step
from pdeinfer.backends.galerkin.discretisation.system import Jets, grid
from pdeinfer.backends.galerkin.on_mesh.newton import Newton
from pdeinfer.model import Formula
from pdeinfer.model.symbolic.symbols import slots_of


class Poles:
    """The poles of a problem in time alone. In space, a field may dip across one between the nodes."""

    def __init__(self, newton: Newton) -> None:
        space = self._space = newton.space
        self._denominators: list[Formula] = []
        if not space.mesh:
            for equation in newton.problem.equations:
                for denominator in _denominators(equation.formula.expression):
                    self._denominators.append(Formula(denominator, space.coordinates, newton.values))

    def are_crossed(self, step: Step, increments: np.ndarray, start: np.ndarray) -> bool:
        """Whether a denominator changes its sign in a step from the state `start`."""
        if not self._denominators:
            return False
        space = self._space
        values = start[0, 0] + np.vstack([np.zeros_like(increments[0]), increments])
        jets = Jets(space, space.interior, [values])
        times = grid(space, space.interior, np.append(step.times[-1] - step.length, step.times))
        for denominator in self._denominators:
            along_step = denominator.value_on(times, jets)
            if along_step.min() < 0 < along_step.max():
                return True
        return False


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
