import numpy as np
import pytest

from pdeinfer.examples import elements


def test_the_wake_has_the_published_length():
    """Dennis and Chang (1970) give 0.94 diameters at Re 20."""
    x = np.linspace(0.6, 2, 141)
    u = elements.cylinder(around=16)(x, 0 * x)["u"]
    assert x[np.argmax(u > 0)] - 0.5 == pytest.approx(0.94, abs=0.08)


def test_the_plate_stretches_as_hooke_says_far_from_the_hole():
    moved = elements.plate()(np.array([0.075, 0.085, 0.08, 0.08]), np.array([0, 0, -0.02, 0.02]))
    strain = 50e6 / 70e9
    assert (moved["u"][1] - moved["u"][0]) / 0.01 == pytest.approx(strain, rel=0.02)
    assert (moved["v"][3] - moved["v"][2]) / 0.04 == pytest.approx(-0.33 * strain, rel=0.04)
