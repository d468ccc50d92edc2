import numpy as np
import pytest

from pdeinfer.numerics.roots import sign_change


def test_smooth_functions_take_far_fewer_steps_than_bisection():
    cubes, calls = np.linspace(0.1, 20, 50), []

    def function(x, brackets):
        calls.append(len(x))
        return x**3 - cubes[brackets]

    roots = sign_change(function, np.zeros(50), np.full(50, 3.0))
    np.testing.assert_allclose(roots, np.cbrt(cubes), rtol=0, atol=4e-15)
    assert sum(calls) < 15 * 50


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sign(x - 0.3),
        lambda x: np.maximum(x - 0.3, 0),
        lambda x: np.sqrt(x - 0.3),
        lambda x: (0.3 - x) ** 9,
    ],
    ids=["jump", "plateau", "undefined", "flat"],
)
def test_the_point_is_just_past_the_change_of_sign(function):
    left, right = np.array([0.0, 1.0]), np.array([1.0, 0.0])
    with np.errstate(invalid="ignore"):
        roots = sign_change(lambda x, _: function(x), left, right)
        assert np.array_equal(function(roots) > 0, function(right) > 0)
    np.testing.assert_allclose(roots, 0.3, rtol=0, atol=1e-15)
