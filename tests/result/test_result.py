import numpy as np
import pytest

import pdeinfer
from pdeinfer import InputError


def test_predictions_keep_their_order_and_have_the_promised_columns(decay_fit):
    table = decay_fit.predict({"T": [3, 0.5, 3, 5.000001], "other": "a"})
    assert table.t.tolist() == [3, 0.5, 3, 5.000001]
    assert " ".join(table) == "t c c_sd c_low c_high c_obs_low c_obs_high rate rate_sd rate_low rate_high"
    assert (np.diff(table[["c_obs_low", "c_low", "c", "c_high", "c_obs_high"]]) > 0).all()


def test_points_outside_are_refused(decay_fit):
    with pytest.raises(InputError, match=r"row 2: t = 6 is outside.*forecast"):
        decay_fit.predict({"t": [1, 6]})


@pytest.mark.parametrize("grid", [{}, {"x": 3}, {"t": 0}, {"t": 2.5}, {"t": 10**9}])
def test_bad_grids_are_refused(decay_fit, grid):
    with pytest.raises(InputError, match="grid"):
        decay_fit.predict(grid=grid)


def test_the_summary_leads_with_a_contradiction(decay_fit):
    assert repr(decay_fit).startswith("The data contradicts the equations")
    assert list(decay_fit.unknowns.columns) == ["estimate", "sd", "low", "high", "identified"]


def test_a_line_plot_shows_mean_bands_and_data(decay_fit, tmp_path):
    (axes,) = decay_fit.plot(tmp_path / "p.svg").axes
    mean, data = axes.lines
    np.testing.assert_allclose(mean.get_ydata(), 2 * np.exp(-0.7 * mean.get_xdata()), atol=0.06)
    assert (len(data.get_xdata()), len(axes.collections), axes.get_xlabel()) == (20, 2, "t [s]")
    assert (tmp_path / "p.svg").read_text().startswith("<?xml")


def test_a_plane_plot_and_a_grid_keep_their_axes_apart():
    conditions = ["u = x at t = 0"]
    result = pdeinfer.solve(
        pdeinfer.Problem(
            fields="u", equations="u_t = 10", conditions=conditions, domain={"t": [0, 1], "x": [0, 2]}
        )
    )
    table = result.predict(grid={"x": 2, "t": 3})
    np.testing.assert_allclose(table.u, [0, 5, 10, 2, 7, 12], atol=1e-3)
    mesh = result.plot().axes[0].collections[0]
    np.testing.assert_allclose(mesh.get_array(), mesh.get_coordinates() @ [1, 10], atol=1e-3)
