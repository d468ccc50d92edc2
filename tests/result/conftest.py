import pytest

import pdeinfer


@pytest.fixture(scope="session")
def annulus():
    """Conduction from r = 1 to 3. The solution is ln r in the sleeve, and four times as steep outside."""
    problem = pdeinfer.Problem(
        fields="u",
        equations="diff(k*u_x, x) + diff(k*u_y, y) = 0",
        conditions=["u = 0 at bore", "u = log(2) + 4*log(1.5) at outside"],
        domain={"x": [-3.1, 3.1], "y": [-3.1, 3.1]},
        holes={"bore": "x**2 + y**2 < 1", "outside": "x**2 + y**2 > 9"},
        regions={"sleeve": "x**2 + y**2 < 4"},
        define={
            "k": "where(sleeve, 4, 1)",
            "slope": "sqrt(u_x**2 + u_y**2)",
            "chord": "integral(1 + 0*u, y)",
        },
    )
    return pdeinfer.solve(problem)


@pytest.fixture(scope="session")
def wedge():
    """Half a cube, in which the solution is z + t."""
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_t = u_xx + u_yy + u_zz + 1",
        conditions=["u = z at t = 0", "u = z + t at elsewhere"],
        domain={"t": [0, 1], "x": [-1, 1], "y": [-1, 1], "z": [-1, 1]},
        holes={"cut": "x + y > 0"},
    )
    return pdeinfer.solve(problem)
