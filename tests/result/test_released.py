"""Results that version 0.4.0 saved. Beside each is the table that it predicted then."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import pdeinfer

FOLDER = Path(__file__).with_name("format-3")
NAMES = [
    "aquifer", "dosing", "enzyme", "fin", "outbreak", "pinn",
    "published-fem", "published-pinn", "solve", "viscosity", "weight-prior",
]  # fmt: skip


def assert_predicts(result, expected):
    points = expected.filter(["experiment", *result.problem.coordinates])
    predicted = result.predict(points)
    assert list(predicted) == list(expected)
    for column in expected.columns.difference(points.columns):
        size = expected[column].fillna(0).abs().max()
        np.testing.assert_allclose(predicted[column], expected[column], 0, 1e-4 * size, err_msg=column)


@pytest.mark.parametrize("name", ["bend", "channel", "detail", "layers", "left-out", "wall", "well"])
def test_what_format_3_left_to_its_reader_is_restored(name):
    """These have repeated knots, a pressure, details, stretched axes, no stored solution, or a pole."""
    assert_predicts(pdeinfer.load(FOLDER / f"{name}.nc"), pd.read_csv(FOLDER / f"{name}.csv"))


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_predicts_reports_and_survives_saving_again(name, tmp_path, monkeypatch):
    result, expected = pdeinfer.load(FOLDER / f"{name}.nc"), pd.read_csv(FOLDER / f"{name}.csv")
    assert_predicts(result, expected)

    # The figures are drawn. Turning them into pixels is slow, and is tested elsewhere.
    monkeypatch.setattr(Figure, "savefig", lambda *args, **options: None)
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"problem.toml {' '.join([*result.request.data, '--method'])}" in page and "<img" in page

    result.save(tmp_path / "again.nc")
    again = pdeinfer.load(tmp_path / "again.nc")
    assert (again.to_dict(), repr(again), again.request) == (result.to_dict(), repr(result), result.request)
    assert_predicts(again, expected)


def test_renamed_entries_are_kept(tmp_path):
    pdeinfer.load(FOLDER / "viscosity.nc").save(tmp_path / "again.nc")
    with xr.open_dataset(tmp_path / "again.nc") as root:
        assert json.loads(root.findings)["inflation_factor"] == pytest.approx(1.00064405)


def test_divergences_are_booleans_as_arviz_needs(tmp_path):
    result = pdeinfer.load(FOLDER / "enzyme.nc")
    assert result.draws["sample_stats/diverging"].dtype == bool
    result.save(tmp_path / "again.nc")
    with xr.open_datatree(tmp_path / "again.nc") as tree:
        assert tree["sample_stats/diverging"].dtype == bool
        xr.testing.assert_equal(tree["posterior"].to_dataset(False), result.draws["posterior"].to_dataset())


@pytest.mark.parametrize(
    ("name", "limit", "value"),
    [("dosing", "experiments.MAX_UNKNOWNS", 10), ("wall", "symbolic.switches.MAX_SWITCHES", 1)],
)
def test_a_problem_past_a_later_limit_opens(name, limit, value, monkeypatch):
    monkeypatch.setattr(f"pdeinfer.model.{limit}", value)
    result = pdeinfer.load(FOLDER / f"{name}.nc")
    assert_predicts(result, pd.read_csv(FOLDER / f"{name}.csv"))
    with pytest.raises(pdeinfer.InputError, match="limit"):
        pdeinfer.Problem(**result.problem.to_dict())
