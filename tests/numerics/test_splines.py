import numpy as np
import pytest

from pdeinfer.numerics.splines import SplineGrid


@pytest.mark.parametrize("order", [0, 1])
def test_the_spline_of_a_product_of_cosines_has_its_values_and_derivatives(order):
    grid = SplineGrid(np.array([[1.0, 3.0], [0.0, 1.0]]), 40)
    along_x, along_y = grid.cosines(np.array([9.0, 4.0]), 0.25).T
    x, y = np.linspace(1, 3, 17)[:, None], np.linspace(0, 1, 7)
    values = grid.basis((order, 0), [x, y]) @ np.outer(along_x, along_y).ravel()
    exact = 4.5**order * np.cos(9 * ((x - 1) / 2 + 0.25) + order * np.pi / 2) * np.cos(4 * (y + 0.25))
    np.testing.assert_allclose(values, exact.ravel(), atol=1e-3)
