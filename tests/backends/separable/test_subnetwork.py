import numpy as np
import pytest

from pdeinfer.backends.separable.subnetwork import Subnetwork


@pytest.mark.parametrize("is_periodic", [False, True])
@pytest.mark.parametrize("size", [7, 31, 121])
def test_the_outputs_are_orthonormal_and_the_first_is_one(size, is_periodic):
    nodes, weights = np.polynomial.legendre.leggauss(1200)
    outputs = Subnetwork.of(2.0, 5.0, size, is_periodic)(3.5 + 1.5 * nodes)
    np.testing.assert_allclose(outputs.T * weights / 2 @ outputs, np.eye(size), atol=1e-6)
    np.testing.assert_allclose(outputs[:, 0], 1)


@pytest.mark.parametrize("is_periodic", [False, True])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_derivatives_match_differences(order, is_periodic):
    subnetwork, x, step = Subnetwork.of(-1.0, 3.0, 13, is_periodic), np.linspace(-1, 3, 17), 1e-4
    differences = (subnetwork(x + step, order - 1) - subnetwork(x - step, order - 1)) / (2 * step)
    np.testing.assert_allclose(subnetwork(x, order), differences, atol=1e-5 * np.abs(differences).max())


@pytest.mark.parametrize("is_periodic", [False, True])
def test_the_error_falls_faster_than_a_power_of_the_size(is_periodic):
    x = np.linspace(0, 1, 500)
    exact = np.exp(np.sin(4 * np.pi * x))
    errors = []
    for size in (13, 25, 49):
        outputs = Subnetwork.of(0.0, 1.0, size, is_periodic)(x)
        errors.append(np.std(outputs @ np.linalg.lstsq(outputs, exact)[0] - exact))
    assert errors[2] < errors[1] / 100 and errors[1] < errors[0] / 10
