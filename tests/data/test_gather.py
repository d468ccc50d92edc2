import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather


def heat(**entries):
    domain = {"x": [0, "2*pi"], "t": [0, 100]}
    return Problem(
        fields="T", equations="T_t = T_xx", domain=domain, define={"q": "-T_x", "eta": "x/2"}, **entries
    )


def rows_of(data, name="T"):
    rows = data.quantities[name]
    return np.column_stack([rows.points, rows.values]).tolist()


def test_every_kind_of_table_gives_the_same_rows():
    columns = {"x": [1.0, 1, 2, 2], "t": [5.0, 6, 5, 6], "T": [10, 11, np.nan, 13]}
    frame = pd.DataFrame(columns)
    grid = frame.set_index(["t", "x"]).to_xarray().transpose("x", "t")
    masked = {**columns, "T": np.ma.masked_equal([10, 11, -999, 13], -999)}
    scattered = xr.Dataset({name: ("n", values) for name, values in columns.items()})
    for table in (
        columns,
        masked,
        frame,
        frame.set_index("t"),
        grid,
        grid["T"],
        scattered,
        [frame[:1], frame[1:]],
    ):
        assert rows_of(gather(heat(), table)) == [[1, 5, 10], [1, 6, 11], [2, 6, 13]]


def test_a_variable_is_not_repeated_along_dimensions_that_it_lacks():
    dataset = xr.Dataset({"T": ("x", [1.0, 2]), "other": ("z", [1, 2, 3])}, {"x": [1.0, 2], "t": 4.0})
    assert rows_of(gather(heat(), dataset)) == [[1, 4, 1], [2, 4, 2]]
    with pytest.raises(InputError, match="lacks a dimension"):
        gather(heat(), dataset.assign_coords(t=("t", [1.0, 2, 3])))


def test_each_quantity_has_its_own_cells_and_noise():
    table = {
        "x": [1, 2, 3],
        "t": 0,
        "T": [7, None, 9],
        "T_sd": [0.5, None, None],
        "q": [None, 3, 4],
        "eta": 1,
    }
    data = gather(heat(data={"noise": {"T": 0.1}}), table)
    assert list(data.quantities) == ["T", "q"]
    assert (rows_of(data, "q"), data.quantities["T"].sd.tolist()) == ([[2, 0, 3], [3, 0, 4]], [0.5, 0.1])
    assert np.isnan(data.quantities["q"].sd).all()
    assert "used columns x, t, T_sd, T, q; ignored 'eta'" in data.notes[0]


def test_letter_case_never_confuses_two_names():
    with pytest.raises(InputError, match="no column 't'"):
        gather(heat(), {"x": [1], "time": [2], "T": [3]})


def test_columns_scale_shift_and_fill():
    columns = {
        "x": {"value": "pi"},
        "t": {"from": 1, "scale": 60},
        "T": {"from": "raw", "scale": -2, "offset": 5},
    }
    data = gather(heat(data={"columns": columns}), {"minutes": [1], "raw": [3], "raw_sd": [0.1]})
    assert (rows_of(data), data.quantities["T"].sd.tolist()) == ([[np.pi, 60, -1]], [0.2])


def test_units_in_headers_are_converted():
    problem = heat(units={"x": "m", "t": "s", "T": "K", "q": "K/m"})
    data = gather(
        problem, {"x [mm]": [500], "t (min)": [1], "T [°C]": [20], "T_sd": [0.5], "q [K mm-1]": [2]}
    )
    np.testing.assert_allclose([*rows_of(data), *rows_of(data, "q")], [[0.5, 60, 293.15], [0.5, 60, 2000]])
    np.testing.assert_allclose(data.quantities["T"].sd, 0.5)


@pytest.mark.parametrize(
    "unit", ["kg", "furlongs per", "m**9**9**9", "m^9^9^9", "(((m^9)^9)^9)^9", "9**9**9"]
)
def test_a_unit_that_does_not_convert_is_refused(unit):
    with pytest.raises(InputError, match="Mend the header"):
        gather(heat(units={"x": "m"}), {f"x [{unit}]": [1], "t": [1], "T": [1]})


def test_tables_in_different_units_are_not_mixed():
    with pytest.raises(InputError, match=r"'mm'.*'m'.*\[units\]"):
        gather(heat(), [{"x [mm]": [1], "t": [1], "T": [1]}, {"x [m]": [1], "t": [1], "T": [1]}])


@pytest.mark.parametrize(
    "stamps",
    [
        ["2026-03-01 06:00", "2026-03-14 00:00"],
        ["2026-03-01T06:00+02:00", "2026-03-14T00:00+02:00"],
        ["01.03.2026 06:00", "14.03.2026 00:00"],
        ["3/1/2026 06:00", "3/14/2026 00:00"],
        pd.to_datetime(["2026-03-01 06:00", "2026-03-14 00:00"]),
    ],
)
def test_timestamps_count_from_the_origin(stamps):
    problem = heat(units={"t": "day"}, data={"columns": {"t": {"from": "when", "origin": "2026-03-01"}}})
    np.testing.assert_allclose(
        gather(problem, {"x": 1, "when": stamps, "T": 1}).quantities["T"].points[:, 1], [0.25, 13]
    )


def test_a_date_that_reads_two_ways_is_refused():
    problem = heat(units={"t": "day"}, data={"columns": {"t": {"origin": "2026-01-01"}}})
    with pytest.raises(InputError, match="day or the month"):
        gather(problem, {"x": 1, "t": ["01/02/2026"], "T": 1})


def test_where_keeps_rows_before_the_domain_is_checked():
    table = {"x": [1, 2, 50], "t": 0, "T": [7, 8, 9], "flag": [1, 0, 1]}
    assert rows_of(gather(heat(data={"where": "eta < pi and flag > 0"}), table)) == [[1, 0, 7]]


@pytest.mark.parametrize("x", [6.2832, 6.28319, float(np.float32(2 * np.pi)), -1e-9])
def test_points_outside_by_rounding_are_kept(x):
    assert gather(heat(), {"x": [x], "t": [1], "T": [1]}).quantities["T"].points[0, 0] in (0, 2 * np.pi)


@pytest.mark.parametrize("x", [6.285, -1e-3, 1000])
def test_points_further_outside_are_refused(x):
    with pytest.raises(InputError, match=r"row 2: x = .* outside the domain.*units"):
        gather(heat(), {"x": [1, x], "t": 1, "T": 1})


def test_paths_are_relative_to_the_problem_and_count_once(tmp_path):
    for index in (1, 2):
        (tmp_path / f"run{index}.csv").write_text(f"x,T\n{index},5\n")
    problem = heat(data={"path": "run*.csv", "columns": {"t": {"value": 3}}})
    problem.directory = tmp_path
    assert rows_of(gather(problem)) == [[1, 3, 5], [2, 3, 5]]
    assert rows_of(gather(problem, [tmp_path / "run2.csv", tmp_path / "*2.csv"])) == [[2, 3, 5]]


def test_one_table_stands_for_an_experiment_only_if_its_settings_agree():
    table = {"x": [1, 2], "t": [5, 6], "T": [10, 11], "experiment": ["a", "b"]}
    data = [{"experiment": name, "path": f"{k}.csv", "noise": {"T": 0.5}} for k, name in enumerate("aab")]
    assert gather(heat(data=data), table).quantities["T"].sd.tolist() == [0.5, 0.5]
    data[1]["noise"] = {"T": 2}
    with pytest.raises(InputError, match="'a' has several"):
        gather(heat(data=data), table)


def test_the_limit_counts_the_values_of_all_tables(monkeypatch):
    monkeypatch.setattr("pdeinfer.data.gather.MAX_OBSERVATIONS", 5)
    table = {"x": [1, 2], "t": [5, 6], "T": [10, 11]}
    assert len(gather(heat(), [table] * 2)) == 4
    with pytest.raises(InputError, match="limit of 5"):
        gather(heat(), [table] * 3)
