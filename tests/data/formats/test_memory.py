import numpy as np
import pandas as pd
import pint
import pyarrow as pa
import pytest
import xarray as xr
from pyarrow import parquet

from pdeinfer import Problem
from pdeinfer.data.gather import gather

COLUMNS, UNITS = {"t": [1.0, 2.0], "u": [3.6, 7.2]}, {"t": "min", "u": "km/h"}


def frame(**attributes):
    table = pd.DataFrame(COLUMNS)
    table.attrs = attributes
    return table


def saved(table, path):
    parquet.write_table(table, path / "d.parquet")
    return path / "d.parquet"


def dataset(**attributes):
    values = (np.array(COLUMNS["u"]) / attributes.get("scale_factor", 1)).tolist()
    return xr.Dataset(
        {"u": ("t", values, {"units": "km h-1", **attributes})}, {"t": ("t", [1, 2], {"Units": "min"})}
    )


TABLES = {
    "attrs": lambda _: frame(units=UNITS),
    "attrs and an index": lambda _: frame(units=UNITS).set_index("t"),
    "attrs by column": lambda _: frame(**{name: {"unit": unit} for name, unit in UNITS.items()}),
    "two levels": lambda _: frame().set_axis(
        pd.MultiIndex.from_tuples([("t", "min"), ("u", "[km/h]")]), axis=1
    ),
    "dataset": lambda _: dataset(),
    "packed dataset": lambda _: dataset(scale_factor=0.1),
    "data arrays": lambda _: dict(dataset().variables),
    "quantities": lambda _: {name: pint.Quantity(COLUMNS[name], unit) for name, unit in UNITS.items()},
    "parquet attrs": lambda path: frame(units=UNITS).to_parquet(path / "d.pq") or path / "d.pq",
    "parquet fields": lambda path: saved(
        pa.table(
            COLUMNS, pa.schema([pa.field(k, pa.float64(), metadata={"units": u}) for k, u in UNITS.items()])
        ),
        path,
    ),
    "parquet schema": lambda path: saved(
        pa.table(COLUMNS, metadata={"units": '{"t": "min", "u": "km/h"}'}), path
    ),
}


def read(table, **data):
    problem = Problem(
        fields="u", equations="u_t = 1", domain={"t": [0, 1e6]}, units={"t": "s", "u": "m/s"}, data=data
    )
    rows = gather(problem, table).quantities["u"]
    return [*rows.points[:, 0], *rows.values]


@pytest.mark.parametrize("kind", TABLES)
def test_units_in_metadata_are_converted(tmp_path, kind):
    assert read(TABLES[kind](tmp_path)) == pytest.approx([60, 120, 1, 2])


def test_dates_of_another_calendar():
    times = xr.date_range("2024-02-28", periods=2, calendar="noleap", use_cftime=True)
    table = xr.Dataset({"u": ("t", [1, 2])}, {"t": times})
    assert read(table, columns={"t": {"origin": "2024-02-28"}}) == [0, 86_400, 1, 2]
