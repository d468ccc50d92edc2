"""The column that names each row's sensor."""

import pandas as pd
import xarray as xr

from pdeinfer import Problem, check
from pdeinfer.data.gather import gather


def rod(**entries):
    return Problem(fields="T", equations="T_t = T_xx", domain={"x": [0, 1], "t": [0, 9]}, **entries)


def sensors(problem, tables):
    data = gather(problem, tables)
    numbers = data.quantities["T"].sensor
    return None if numbers is None else [data.sensors[k] if k >= 0 else None for k in numbers]


def test_one_name_is_one_sensor_in_all_tables(tmp_path):
    (tmp_path / "a.csv").write_text("Sensor,x,t,T\nleft,0,1,5\n01,1,1,6\n,1,2,7\n")
    others = [{"SENSOR": [1.0, 2.0], "x": 0, "t": 3, "T": 1}, {"sensor": ["Left "], "x": 0, "t": 4, "T": 1}]
    tables = [tmp_path / "a.csv", *others, {"x": [0], "t": 5, "T": 1}]
    assert sensors(rod(), tables) == ["left", "01", None, "01", "2", "left", None]
    assert "2 named sensors" in gather(rod(), tables).notes[0]


def test_columns_maps_or_names_the_sensor(tmp_path):
    table = {"probe": ["a", "b"], "x": [0, 1], "t": 1, "T": [2, 3]}
    assert sensors(rod(data={"columns": {"sensor": "probe"}}), table) == ["a", "b"]
    assert sensors(rod(data={"columns": {"sensor": {"value": "TC 1"}}}), table) == ["TC 1", "TC 1"]
    by_place = rod(data={"columns": {"sensor": "x", "x": "x"}})
    assert sensors(by_place, table) == ["0", "1"]
    assert not check(by_place, table).warnings


def test_a_column_of_readings_names_no_sensor():
    table = {"x": [0, 1], "t": 1, "T": [2, 3]}
    assert sensors(rod(), table | {"Sensor [mV]": [0.1, 0.2]}) is None
    for name in ("sensor", "Sensor"):
        assert sensors(rod(define={name: "2*T"}), table | {"sensor": [4, 6]}) is None


def test_a_dimension_may_run_over_the_sensors(tmp_path):
    coordinates = {"sensor": ["a", "b"], "x": ("sensor", [0.2, 0.8]), "t": [1, 2]}
    dataset = xr.Dataset({"T": (("t", "sensor"), [[1, 2], [3, 4]])}, coordinates)
    dataset.to_netcdf(tmp_path / "a.nc")
    for table in (dataset, tmp_path / "a.nc"):
        assert sensors(rod(), table) == ["a", "b", "a", "b"]
    unrelated = xr.Dataset({"T": ("t", [1, 2])}, {"t": [1, 2], "x": 0.5, "sensor": ["a", "b", "c"]})
    assert sensors(rod(), unrelated) is None


def test_check_counts_sensors_and_censored_rows():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "t": [1, 2, 1, 2], "T": ["<1", "2", "3", "4"]})
    checked = check(rod(data={"noise": {"T": {"memory": 2}}}), table)
    expected = {"observations": 4, "censored": 1, "sensors": 2, "stated": {"memory": 2}}
    assert checked.to_dict()["measured"] == {"T": expected}
    for words in ("Sensors: 2 of T.", "1 of T censored below", "stated as memory = 2"):
        assert words in repr(checked)
