import numpy as np
import pytest

import pdeinfer
from pdeinfer.outcomes.detail import Details, fit_detail


def ripples(points):
    return np.sin(points @ np.array([25, 0.02])[: points.shape[1]])


@pytest.mark.parametrize("dimension", [1, 2])
def test_ripples_are_found_and_noise_is_not(dimension):
    rng = np.random.default_rng(0)
    points, others = rng.random((2, 3000, dimension)) * [1, 1000][:dimension]
    noise, sds = rng.normal(0, 0.1, 3000), np.full(3000, np.nan)
    assert fit_detail(points, noise, sds, rng) is None
    detail, error = fit_detail(points, ripples(points) + noise, sds, rng)
    assert error == pytest.approx(0.11, abs=0.025)
    assert np.std(detail(others, (0,) * dimension) - ripples(others)) < 0.08
    slope = (ripples(others + 1e-6 * np.eye(dimension)[0]) - ripples(others)) / 1e-6
    assert np.std(detail(others, (1, 0)[:dimension]) - slope) < 0.5 * np.std(slope)
    assert not detail(others + 1e4, (0,) * dimension).any()


def test_a_fit_follows_detail_that_its_forcing_cannot_and_saves_it(decay, tmp_path):
    rng = np.random.default_rng(0)
    t, others = rng.uniform(0, 5, (2, 3000))

    def truth(t):
        return 2 * np.exp(-0.7 * t) + 0.05 * np.sin(120 * t)

    result = pdeinfer.fit(decay, {"t": t, "c": truth(t) + rng.normal(0, 0.01, len(t))})
    result.save(tmp_path / "r.nc")
    table = pdeinfer.load(tmp_path / "r.nc").predict({"t": others})
    np.testing.assert_array_equal(table, result.predict({"t": others}))
    assert np.std(table.c - truth(others)) < 0.01 and result.set_aside.empty
    assert np.mean((table.c_low < truth(others)) & (truth(others) < table.c_high)) > 0.9


def test_the_solver_carries_detail_into_its_definitions():
    problem = pdeinfer.Problem(
        fields=["c"],
        equations=["c_t = -c"],
        conditions=["c = 2 at t = 0"],
        domain={"t": [0, 1]},
        define={"square": "c**2"},
    )
    rng = np.random.default_rng(0)
    points = rng.random((2000, 1))
    detail, _ = fit_detail(points, 0.01 * ripples(points), np.full(2000, np.nan), rng)
    posterior = pdeinfer.solve(problem).posterior.with_details(Details({0: detail}), {"c": 0.1})
    c, square = posterior.components(problem.quantities, points)
    smooth = 2 * np.exp(-points[:, 0])
    np.testing.assert_allclose(c.means[:, 0], smooth + 0.01 * ripples(points), atol=5e-4)
    np.testing.assert_allclose(square.means, c.means**2)
    np.testing.assert_allclose(c.sds, 1.5 * 0.01 * np.sin(np.pi / 4), rtol=0.1)
    np.testing.assert_allclose(square.sds[:, 0], 2 * smooth * c.sds[:, 0], rtol=1e-3)
    assert (c.noise == 0.1).all()
