import numpy as np
import pytest

import pdeinfer
from tests.backends.unstructured.shapes import STRIP, points_in

# Each is smooth on the strip, and is checked against NumPy's value of the same definition.
FORMULAS = [
    "sin(x) + cos(y) + tan(x) + asin(y) + acos(y)/2 + atan(x) + atan2(y, x + 1)",
    "sinh(x) + cosh(y) + tanh(x) + tanh(1000 + x) + asinh(-x) + acosh(2 + y) + atanh(y) + sech(x)",
    "exp(x) + log(1 + y) + erf(x) + 2*erfc(y) + sqrt(1 + x) + (1 + y)**-1.5 + (x - 2)**-3 + 2**x",
    "abs(x - 2) + sign(y - 1) + min(x, 2, 3 + y) + max(-1, y) + where(u > 99, u - 99, 0)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_each_function_means_what_it_does_elsewhere(formula):
    problem = pdeinfer.Problem(**STRIP, fields="u", equations="u = f", define={"f": formula})
    table = pdeinfer.solve(problem, method="solver").predict(points_in(problem))
    np.testing.assert_allclose(table.u, table.f, atol=1e-4)


def test_tables_of_space_and_of_a_field():
    # With k = 1 + u, u + u**2/2 is linear.
    problem = pdeinfer.Problem(
        **STRIP,
        fields="u",
        equations="diff(k*u_x, x) + diff(k*u_y, y) = 0",
        conditions=["u = edge at x = 0", "u = edge at x = 1", "u_y = 0 at elsewhere"],
        tables={
            "k": {"of": "u", "data": {"u": [-1, 3], "k": [0, 4]}},
            "edge": {"of": "x", "data": {"x": [0, 1], "edge": [0, 2]}},
        },
    )
    table = pdeinfer.solve(problem, method="solver").predict(points_in(problem))
    np.testing.assert_allclose(table.u, np.sqrt(1 + 8 * table.x) - 1, atol=1e-3)
