import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer import InputError
from pdeinfer.data.average import with_units_in_headers


def series(count=6):
    rng, (x, y) = np.random.default_rng(0), np.meshgrid(np.arange(4.0), np.arange(3.0))
    frames = []
    for _ in range(count):
        u, v = rng.normal(size=(2, 12))
        mask = (rng.random(12) < 0.3) | (np.arange(12) == 5)
        frames.append(
            pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "u": 1e6 + u, "v": u + v, "mask": 1 * mask})
        )
    return frames


def written(tmp_path, frames):
    for index, frame in enumerate(frames):
        frame.to_csv(tmp_path / f"f{index}.csv", index=False)
    return tmp_path / "f*.csv"


def test_it_agrees_with_pandas(tmp_path):
    frames = series()
    frames[2] = frames[2][::-1]
    mean, good = pdeinfer.average(written(tmp_path, frames)), pd.concat(frames).query("mask == 0")
    groups = good.groupby(["y", "x"])
    u, v = (good[["u", "v"]] - groups[["u", "v"]].transform("mean").to_numpy()).to_numpy().T
    expected = good.assign(uu=u * u, vv=v * v, uv=u * v).groupby(["y", "x"], as_index=False).mean()
    expected[["count", "u_sd", "v_sd"]] = np.column_stack([groups.size(), groups.u.sem(), groups.v.sem()])
    assert list(mean) == ["x", "y", "u", "v", "uu", "vv", "uv", "count", "u_sd", "v_sd"]
    np.testing.assert_allclose(mean, expected[list(mean)], rtol=1e-7)
    assert (mean.attrs["frames"], mean.attrs["dropped"]) == (6, 72 - len(good))


def test_one_file_may_hold_the_series(tmp_path):
    frames = [frame.drop(columns="mask") for frame in series()]
    stacked = pd.concat(dict(enumerate(frames)), names=["time", None]).reset_index("time")
    stacked.set_index(["time", "y", "x"]).to_xarray().to_netcdf(tmp_path / "all.nc")
    for whole in (stacked, tmp_path / "all.nc"):
        pd.testing.assert_frame_equal(pdeinfer.average(whole), pdeinfer.average(frames))


def test_one_frame_has_no_standard_error_and_any_headers():
    frame = series(1)[0].iloc[:, :4]
    for headers in (["x/c", "y/c", "u/U", "v/U"], ["X [mm]", "Y [mm]", "Vx [m/s]", "Vy [m/s]"], list("abcd")):
        mean = pdeinfer.average(frame.set_axis(headers, axis=1))
        np.testing.assert_equal(mean[["x", "y", "u", "v"]].to_numpy(), frame.to_numpy())
        assert mean.u_sd.isna().all() and not mean.uu.any()


def test_frames_take_the_units_of_the_first():
    frame = series(1)[0].iloc[:, :4]
    first = frame.set_axis(["x [mm]", "y [mm]", "u [m/s]", "v [m/s]"], axis=1)
    mean = pdeinfer.average(
        [first, (first / [10, 10, 1e-3, 1]).set_axis(["x cm", "y cm", "u mm/s", "v"], axis=1)]
    )
    np.testing.assert_allclose(mean[["x", "y", "u", "v"]], frame)
    with pytest.raises(InputError, match=r"for u, 'px' cannot be converted to 'm/s'"):
        pdeinfer.average([first, first.rename(columns={"u [m/s]": "u [px]"})])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda frame: frame.assign(x=frame.x + 0.5),
            r"f1.csv, line 2: \(0.5, 0\) is not on the grid of .*f0",
        ),
        (lambda frame: frame[:8], "f1.csv, line 9: it ends without 4 of the 12 points"),
        (lambda frame: frame.assign(w=1.0), "f1.csv, line 1: it has x, y, u, v, w"),
    ],
)
def test_frames_that_differ_are_refused(tmp_path, change, message):
    first, second = series(2)
    with pytest.raises(InputError, match=message):
        pdeinfer.average(written(tmp_path, [first, change(second)]))


def test_a_real_series(shared_data):
    paths = sorted((shared_data / "piv/tsi").iterdir())
    stack = np.array([np.loadtxt(path, delimiter=",", skiprows=1) for path in paths])
    expected = np.ma.masked_array(stack[..., 2], stack[..., 4] <= 0).mean(axis=0).compressed()
    np.testing.assert_allclose(pdeinfer.average(paths).u, expected, atol=1e-12)


def test_a_column_with_the_exact_name_wins_over_one_that_begins_with_it():
    frame = series(1)[0].iloc[:, :4].set_axis(["x", "y", "u", "v_mean"], axis=1)
    for table in (frame, frame.assign(u_rms=7.0)):
        np.testing.assert_equal(pdeinfer.average(table)[["x", "y", "u", "v"]].to_numpy(), frame.to_numpy())


def test_a_mean_in_a_text_file_is_fitted_in_the_units_of_the_problem(tmp_path):
    headers = ["x [mm]", "y [mm]", "u [cm/s]", "v [cm/s]"]
    mean = pdeinfer.average([pd.DataFrame([[500, 250, u, 1]], columns=headers) for u in (10, 30)])
    with_units_in_headers(mean).to_csv(tmp_path / "mean.csv", index=False)
    problem = pdeinfer.Problem(
        fields=["u"],
        equations=["u_xx + u_yy = 0"],
        domain={"x": [0, 1], "y": [0, 1]},
        define={"uu": "u**2"},
        units={"x": "m", "y": "m", "u": "m/s", "uu": "m^2/s^2"},
    )
    read = pdeinfer.check(problem, tmp_path / "mean.csv").data.quantities
    np.testing.assert_allclose(
        [*read["u"].points[0], *read["u"].values, *read["u"].sd], [0.5, 0.25, 0.2, 0.1]
    )
    np.testing.assert_allclose(read["uu"].values, 0.01)
