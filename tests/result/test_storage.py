import pandas as pd
import pytest
import xarray as xr

import pdeinfer
from benchmarks.inverse_problems import draw
from pdeinfer.result import storage


@pytest.mark.parametrize(
    ("name", "method", "noise"),
    [
        ("reaction-chain", "solver", 0.3),
        ("heated-plate", "solver", None),
        ("heated-plate", "pinn", None),
        ("only-together", "solver", None),
        ("tiny-beside-large", "solver", None),
        ("reaction-chain", "prior", None),
    ],
)
def test_a_result_with_unknowns_opens_whole(name, method, noise, tmp_path):
    problem, data = draw(name, noise=noise)
    result = pdeinfer.fit(problem, data, method=method)
    result.save(tmp_path / "r.nc")
    again = pdeinfer.load(tmp_path / "r.nc")
    assert (again.to_dict(), repr(again)) == (result.to_dict(), repr(result))
    pd.testing.assert_frame_equal(again.predict(data), result.predict(data))
    again.save(tmp_path / "again.nc")
    with xr.open_datatree(tmp_path / "again.nc") as tree:
        assert tree.attrs["method"] == method


def test_a_large_solution_is_solved_again(tmp_path, monkeypatch):
    problem, data = draw("steel-quench")
    result = pdeinfer.fit(problem, data)
    result.save(tmp_path / "whole.nc")
    monkeypatch.setattr(storage, "MOST_STORED", 100)
    result.save(tmp_path / "lean.nc")
    assert (tmp_path / "lean.nc").stat().st_size < (tmp_path / "whole.nc").stat().st_size - 10_000
    pd.testing.assert_frame_equal(
        pdeinfer.load(tmp_path / "lean.nc").predict(data), result.predict(data), atol=0.01
    )
