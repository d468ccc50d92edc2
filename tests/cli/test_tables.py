from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray

import pdeinfer
from pdeinfer.data.gather import gather
from pdeinfer.output import tables

# u = a*x, on a range that differs between the experiments.
RUNS = {
    "fields": "u",
    "equations": "u_t = u_xx",
    "conditions": ["u = a*x at t = 0", "u = 0 at x = 0", "u = a*L at x = L"],
    "domain": {"x": [0, "L"], "t": [0, 1]},
    "units": {"x": "mm", "t": "s", "u": "°C"},
    "data": [
        {"experiment": "=µ", "constants": {"a": 2, "L": 1}},
        {"experiment": "θ", "constants": {"a": 3, "L": 2}},
    ],
}


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    path = tmp_path_factory.mktemp("solved") / "runs.nc"
    pdeinfer.solve(pdeinfer.Problem(**RUNS)).save(path)
    return path


@pytest.mark.parametrize("suffix", ["csv", "tsv", "XLSX", "parquet", "Nc", "dat"])
def test_predictions_are_read_back_as_data(run, solved, suffix):
    assert run(f"predict {solved} --grid t=2,x=3 --out p.{suffix}")[0] == 0
    rows = gather(pdeinfer.Problem(**RUNS), f"p.{suffix}").quantities["u"]
    x, _, experiment = rows.points.T
    assert sorted(x) == sorted([0, 0.5, 1, 0, 1, 2] * 2)
    np.testing.assert_allclose(rows.values, (2 + experiment) * x, atol=1e-6)


def test_a_grid_keeps_its_dimensions_and_units(run, solved):
    run(f"predict {solved} --grid t=2,x=3 --out p.nc")
    with xarray.open_dataset("p.nc") as grid:
        assert grid.u.sizes == {"experiment": 2, "t": 2, "x_index": 3}
        assert [grid[name].units for name in ("x", "t", "u", "u_sd")] == ["mm", "s", "°C", "°C"]
        np.testing.assert_allclose(grid.u.sel(experiment="θ", t=1), [0, 3, 6], atol=1e-6)
        assert grid.x.values.tolist() == [[0, 0.5, 1], [0, 1, 2]]


def test_suggestions_and_averages_follow_the_suffix(run, decay_fit):
    decay_fit.save("r.nc")
    assert run("suggest r.nc d.csv --count 2 --out s.xlsx")[0] == 0
    assert pd.read_excel("s.xlsx", engine="openpyxl").columns.tolist() == ["t", "variance_left"]
    Path("frame.csv").write_text("X [mm];Y [mm];Vx [m/s];Vy [m/s]\n0;0;1,5;1\n1;0;2;3\n")
    assert run("average frame.csv")[1].splitlines()[1] == "0,0,1.5,1,0,0,0,1,nan,nan"
    run("average frame.csv --out m.nc")
    with xarray.open_dataset("m.nc") as mean:
        assert (mean.u.values.tolist(), mean.x.units, mean.uv.units) == ([1.5, 2], "mm", "(m/s)^2")


@pytest.mark.parametrize(
    "line",
    [
        *(f"predict no.nc --grid t=2 --out p.{suffix}" for suffix in ("vtk", "MAT", "h5", "xls", "csv.gz")),
        "suggest no.nc --out p.npz",
        "average no.vec --out p.ods",
        "fit p.toml no.csv --out r.csv",
        "solve p.toml --out r.json",
        "report no.nc --out r.pdf",
        "plot no.nc --out r.html",
    ],
)
def test_a_suffix_that_would_be_belied_is_refused_before_any_input_is_read(run, line):
    status, _, err = run(line)
    assert status == 2 and line.split()[-1] in err and "End " in err


def test_more_rows_than_a_sheet_holds_are_refused_before_the_work(run, decay_fit, monkeypatch):
    decay_fit.save("r.nc")
    monkeypatch.setattr(pdeinfer.Result, "predict", None)
    assert "1,048,576 rows" in run("predict r.nc --grid t=1048576 --out p.xlsx")[2]
    monkeypatch.setattr(tables, "MAX_SHEET_ROWS", 1)
    assert "3 rows" in run("predict r.nc d.csv --out p.xlsx")[2]
    Path("frame.csv").write_text("x,y,u,v\n0,0,1,1\n1,0,2,3\n")
    assert "2 rows" in run("average frame.csv missing.csv --out p.xlsx")[2]
