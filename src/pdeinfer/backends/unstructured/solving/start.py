"""Where Newton's method starts if the equations are degenerate at rest."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.backends.unstructured.discretisation.coefficients import State
from pdeinfer.backends.unstructured.solving.system import System

_AMPLITUDES = 10.0 ** np.arange(-12, 12.5, 0.5)


def away_from_rest(
    system: System, values: Mapping[str, float], rest: np.ndarray, fields: list[int]
) -> np.ndarray:
    """Make each of these fields harmonic between its given values, plus a multiple of the torsion function.

    The multiple is that of Galerkin's method with this one function. So the fields have a gradient and about
    the right size, as a power law or radiation into empty space needs.
    """
    space, forms = system.space, system.laplace_forms
    at_zero = State(values, 0.0, [0 * rest])
    inverse = system.auxiliary_inverse(forms, at_zero)
    harmonic = -inverse(forms.residual(at_zero))
    torsion = inverse(space.mass @ space.interpolate(np.ones((len(space.fields), len(space.nodes)))))
    start = rest.copy()
    for field in fields:
        start[space.spans[field]] = harmonic[space.spans[field]]
    for field in fields:
        shape = torsion * space.by_field()[:, field]
        shape /= np.abs(shape).max()
        start += _amplitude(system, values, start, shape) * shape
    return start


def _amplitude(system: System, values: Mapping[str, float], start: np.ndarray, shape: np.ndarray) -> float:
    """Roughly the least at which the residual is orthogonal to the shape, with positive ones first."""
    for sign in (1, -1):
        previous = np.nan
        for amplitude in sign * _AMPLITUDES:
            product = shape @ system.forms.residual(State(values, 0.0, [start + amplitude * shape]))
            if product * previous < 0:
                return float(amplitude)
            previous = product
    return 0.0
