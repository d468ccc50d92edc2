import numpy as np

import pdeinfer
from pdeinfer.backends.unstructured import backend
from pdeinfer.data.gather import gather
from pdeinfer.model.subspace import Subspace
from pdeinfer.numerics.splines import SplineGrid
from pdeinfer.progress import silent
from tests.backends.unstructured.shapes import STRIP, points_in


def test_the_jacobian_by_a_spline_is_that_of_finite_differences_and_has_its_transpose():
    """The equations are nonlinear, coupled and not symmetric, and a reading has the function in it."""
    problem = pdeinfer.Problem(
        fields=["u", "v"],
        equations=["diff(k*u_x, x) + k*u_yy = wind*u_x + u*v", "v_xx + v_yy = k*u"],
        conditions=["u = 1 + y at elsewhere", "v = x at elsewhere"],
        unknowns={"k": {"of": ["x", "y"], "min": 0, "guess": 0.5}},
        define={"flux": "k*u_x"},
        data=[{"experiment": wind, "constants": {"wind": wind}} for wind in (1, 4)],
        **STRIP,
    )
    rng = np.random.default_rng(0)
    grid = SplineGrid(np.array([[0.0, 1.0], [0.0, 1.0]]), 4)
    subspace = Subspace(rng.standard_normal((*grid.shape, 1)), np.ones((1, 2)), np.ones(1))
    problem = problem.with_bases({"k": {"ranges": grid.ranges.tolist(), "size": 1, "subspace": subspace}})
    data = gather(problem, points_in(problem, 40)[:12].assign(experiment=[1, 4] * 6, v=1.0, flux=1.0))
    model = backend.forward_model(problem, silent)

    def rows(change):
        values = problem.values | {"k[1]": 0.2 + change}
        return np.concatenate(list(model.predict(values, data).values.values()))

    jacobian = model.predict(problem.values | {"k[1]": 0.2}, data).by_spline("k", grid)
    differences = (rows(0.03) - rows(-0.03)) / 0.06
    spline = subspace.columns[:, 0]
    np.testing.assert_allclose(jacobian @ spline, differences, atol=1e-3 * np.abs(differences).max())
    np.testing.assert_allclose(spline @ (jacobian.T @ np.eye(len(data))), jacobian @ spline, atol=1e-10)
