import numpy as np
import pytest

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
