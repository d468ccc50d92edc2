"""Small problems on shapes. The definition `exact` is the field u."""

import numpy as np
import pandas as pd

import pdeinfer

SQUARE = {"x": [0, 1], "y": [0, 1]}
PLATE = {"domain": SQUARE, "holes": {"pin": "(x - 0.5)**2 + (y - 0.5)**2 < 0.04"}}
DISC = {"domain": {"x": [-1.1, 1.1], "y": [-1.1, 1.1]}, "holes": {"rim": "x**2 + y**2 > 1"}}
STRIP = {"domain": SQUARE, "holes": {"top": "y > 0.4"}}
LAPLACE = {"fields": "u", "equations": "u_xx + u_yy = 0"}
INSULATED = "u_x*n_x + u_y*n_y = 0"
STRESSES = {
    "sxx": "E/(1 - nu**2)*(u_x + nu*v_y)",
    "syy": "E/(1 - nu**2)*(v_y + nu*u_x)",
    "sxy": "E/(2*(1 + nu))*(u_y + v_x)",
}
ELASTIC = {"fields": ["u", "v"], "equations": ["sxx_x + sxy_y = 0", "sxy_x + syy_y = 0"]}
FLOW = {
    "fields": ["u", "v", "p"],
    "equations": [
        "u*u_x + v*u_y + p_x = nu*(u_xx + u_yy)",
        "u*v_x + v*v_y + p_y = nu*(v_xx + v_yy)",
        "u_x + v_y = 0",
    ],
}


def through_time(shape, end):
    return shape | {"domain": shape["domain"] | {"t": [0, end]}}


def points_in(problem, count=300):
    return pd.DataFrame(problem.domain.sample(count), columns=problem.coordinates)


def assert_exact(tolerance=1e-4, accuracy=None, **entries):
    """Solve, and require an error within the tolerance that the band mostly covers."""
    problem = pdeinfer.Problem(**entries)
    result = pdeinfer.solve(problem, method="solver", accuracy=accuracy)
    table = result.predict(points_in(problem))
    assert result.converged and "mesh" in result.reason
    assert np.sqrt(np.mean((table.u - table.exact) ** 2)) < tolerance * np.ptp(table.exact)
    assert np.mean((table.u_low <= table.exact) & (table.exact <= table.u_high)) > 0.9
    return result
