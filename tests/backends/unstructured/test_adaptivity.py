import pytest

from pdeinfer.backends.unstructured.solver import Solver
from pdeinfer.errors import Failure, SolveFailed
from tests.backends.unstructured.shapes import DISC, LAPLACE, assert_exact

CORNER = {
    **LAPLACE,
    "conditions": ["u = 0 at notch", "u = exact at elsewhere"],
    "domain": {"x": [-1, 1], "y": [-1, 1]},
    "holes": {"notch": "x < 0 and y < 0"},
    "define": {"exact": "(x**2 + y**2)**(1/3)*sin(2/3*(atan2(y - x, x + y) + 3*pi/4))"},
}


@pytest.mark.parametrize(("accuracy", "most_cells"), [(1e-5, 800), (1e-7, 5000)])
def test_a_re_entrant_corner_takes_few_cells_for_each_digit(accuracy, most_cells):
    result = assert_exact(accuracy, accuracy, **CORNER)
    assert len(result.posteriors[0].mesh.cells) < most_cells


def test_a_solid_with_a_cavity():
    assert_exact(
        2e-3,
        accuracy=0.005,
        fields="u",
        equations="u_xx + u_yy + u_zz = 0",
        conditions=["u_x*n_x + u_y*n_y + u_z*n_z = 0 at ball", "u = exact at elsewhere"],
        domain=dict.fromkeys("xyz", (-1, 1)),
        holes={"ball": "x**2 + y**2 + z**2 < 0.25"},
        define={"exact": "x*(1 + 0.0625/(x**2 + y**2 + z**2)**1.5)"},
    )


def test_a_mesh_that_has_no_steady_state_is_refined(monkeypatch):
    solve = Solver.solve

    def failing_if_coarse(solver, values, grid, *arguments, **keywords):
        if len(grid.mesh.cells) < 300:
            raise SolveFailed(Failure.NO_SOLUTION)
        return solve(solver, values, grid, *arguments, **keywords)

    monkeypatch.setattr(Solver, "solve", failing_if_coarse)
    equation = "u_xx + u_yy = u**2 - exact**2"
    assert_exact(**DISC, fields="u", equations=equation, conditions="u = x at rim", define={"exact": "x"})
