import numpy as np
import pytest

import pdeinfer
from tests.backends.unstructured.shapes import DISC, FLOW, LAPLACE, SQUARE, STRIP, assert_exact


def test_the_homotopy_reaches_the_driven_cavity_at_a_reynolds_number_of_1000():
    problem = pdeinfer.Problem(
        **FLOW,
        conditions=["u = 1 at lid", "v = 0 at lid", "u = 0 at elsewhere", "v = 0 at elsewhere"],
        domain=SQUARE,
        boundaries={"lid": "y = 1"},
        constants={"nu": 0.001},
    )
    table = pdeinfer.solve(problem, accuracy=0.005).predict({"x": [0.5, 0.5], "y": [0.1719, 0.9531]})
    # Botella and Peyret, Computers & Fluids 27 (1998), table 9.
    np.testing.assert_allclose(table.u, [-0.38857, 0.47233], atol=0.01)


def test_fluxes_that_do_not_balance_have_no_steady_state():
    problem = pdeinfer.Problem(**LAPLACE, **DISC, conditions="u_x*n_x + u_y*n_y = 1 + x at rim")
    result = pdeinfer.solve(problem, method="solver")
    assert not result.converged and "no solution" in result.warnings[0]


@pytest.mark.parametrize(
    ("conductivity", "exact"),
    [
        ("sqrt(u_x**2 + u_y**2)", "sqrt(2)/3*(1 - (x**2 + y**2)**0.75)"),
        ("(u_x**2 + u_y**2)**-0.25", "(1 - (x**2 + y**2)**1.5)/12"),
    ],
    ids=["zero at rest", "infinite at rest"],
)
def test_a_power_law_starts_away_from_rest(conductivity, exact):
    equation = "diff(k*u_x, x) + diff(k*u_y, y) = -1"
    define = {"k": conductivity, "exact": exact}
    assert_exact(**DISC, fields="u", equations=equation, conditions="u = 0 at rim", define=define)


def test_radiation_into_empty_space_sets_the_level():
    assert_exact(
        **DISC,
        fields="u",
        equations="15*(u_xx + u_yy) + 1e4 = 0",
        conditions="-15*(u_x*n_x + u_y*n_y) = 5.67e-8*u**4 at rim",
        define={"exact": "(5e3/5.67e-8)**0.25 + 1e4/60*(1 - x**2 - y**2)"},
    )


def test_fields_that_are_zero_or_constant_need_no_refinement():
    walls = [f"{text} at elsewhere" for text in ("u = y", "v = 0", "T = 300")]
    result = assert_exact(
        **STRIP,
        fields=[*FLOW["fields"], "T"],
        equations=[*FLOW["equations"], "u*T_x + v*T_y = diff(T*T_x, x) + diff(T*T_y, y)"],
        conditions=walls,
        constants={"nu": 0.1},
        define={"exact": "y"},
    )
    assert len(result.posteriors[0].mesh.cells) < 200


def test_the_pressure_is_right_in_the_edges_and_corners_of_a_solid():
    velocity = {"u": "sin(y + z)", "v": "0", "w": "0"}
    equations = [
        f"p_{x} = {u}_xx + {u}_yy + {u}_zz + 2*{velocity[u]}" for u, x in zip("uvw", "xyz", strict=True)
    ]
    problem = pdeinfer.Problem(
        fields=[*"uvwp"],
        equations=[*equations, "u_x + v_y + w_z = 0"],
        conditions=[f"{u} = {value} at elsewhere" for u, value in velocity.items()],
        domain=dict.fromkeys("xyz", (0, 1)),
        holes={"cut": "x + y + z > 1.2"},
    )
    mesh = problem.domain.mesh
    on_edges = mesh.nodes[mesh.facet_nodes(mesh.outer_facets).ravel()]
    table = pdeinfer.solve(problem, accuracy=0.01).predict(dict(zip("xyz", on_edges.T, strict=True)))
    assert np.nanmax(np.abs(table.p)) < 0.05
