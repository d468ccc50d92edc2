"""A rough source on a plate, with the field in closed form."""

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from tests.backends.unstructured.shapes import PLATE, points_in

# The field is a sum of waves. The finest are far beyond the cosines that a fit starts with.
_RNG = np.random.default_rng(0)
_WAVES = np.geomspace(3, 60, 40) * np.exp(2j * np.pi * _RNG.uniform(size=40))
_PHASES = _RNG.uniform(0, 2 * np.pi, 40)
_SIZES = 0.5 / np.sqrt(np.abs(_WAVES))
_DIFFUSIVITY = 1e-3


def exact(points):
    """The field u and the source f of u - D (u_xx + u_yy) = f."""
    angles = np.outer(points.x, _WAVES.real) + np.outer(points.y, _WAVES.imag) + _PHASES
    return np.cos(angles) @ (_SIZES / (1 + _DIFFUSIVITY * np.abs(_WAVES) ** 2)), np.cos(angles) @ _SIZES


def far_from_edges(points):
    is_inner = (points[["x", "y"]] - 0.5).abs().max(axis=1) < 0.42
    return points[is_inner & (np.hypot(points.x - 0.5, points.y - 0.5) > 0.28)]


@pytest.fixture(scope="module")
def result():
    problem = pdeinfer.Problem(
        fields="u",
        equations="u - D*(u_xx + u_yy) = gain*f",
        conditions="u_x*n_x + u_y*n_y = 0 at elsewhere",
        constants={"D": _DIFFUSIVITY, "gain": 1},
        unknowns={"f": {"of": ["x", "y"]}},
        define={"doubled": "2*f"},
        data={"noise": {"u": 0.01}},
        **PLATE,
    )
    points = far_from_edges(points_in(problem, 600)).query("x < 0.6")
    noise = np.random.default_rng(1).normal(0, 0.01, len(points))
    return pdeinfer.fit(problem, points.assign(u=exact(points)[0] + noise))


def test_fine_scales_are_found_near_the_data_and_widen_the_band_elsewhere(result):
    assert result.converged and not result.warnings and result.problem.functions["f"].subspace
    table = result.predict(far_from_edges(points_in(result.problem, 2000)))
    truth = exact(table)[1]
    assert np.mean((table.f_low < truth) & (truth < table.f_high)) > 0.88
    is_measured = table.x < 0.55
    assert np.std((table.f - truth)[is_measured]) < 0.3 * np.std(truth)
    assert table.f_sd[table.x > 0.85].median() == pytest.approx(np.std(truth), rel=0.4)
    np.testing.assert_allclose(table.doubled_sd, 2 * table.f_sd, rtol=1e-3)


def test_a_subspace_is_saved_and_carried_to_another_constant(result, tmp_path):
    result.save(tmp_path / "r.nc")
    again = pdeinfer.load(tmp_path / "r.nc")
    points = points_in(result.problem, 20)
    table = result.predict(points)
    pd.testing.assert_frame_equal(again.predict(points), table)
    tripled = again.predict(points, set={"gain": 3})
    np.testing.assert_allclose(tripled.u, 3 * table.u, atol=0.03)
    np.testing.assert_allclose(tripled.f_sd, table.f_sd, rtol=1e-3)
