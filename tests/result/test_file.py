from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pdeinfer
from pdeinfer import InputError


@pytest.fixture
def saved(decay_fit, tmp_path):
    decay_fit.save(tmp_path / "r.nc")
    return tmp_path / "r.nc"


def test_a_result_opens_whole(decay_fit, saved):
    again = pdeinfer.load(saved)
    assert (again.to_dict(), repr(again)) == (decay_fit.to_dict(), repr(decay_fit))
    np.testing.assert_equal(vars(again.data.quantities["c"]), vars(decay_fit.data.quantities["c"]))
    pd.testing.assert_frame_equal(again.predict(grid={"t": 30}), decay_fit.predict(grid={"t": 30}))


def test_xarray_sees_the_fields(decay_fit, saved):
    with xr.open_dataset(saved) as dataset:
        assert (dataset.attrs["format_version"], dataset.t.attrs["units"]) == (3, "s")
        np.testing.assert_allclose(dataset.c, decay_fit.predict({"t": dataset.t.values}).c)
    with xr.open_datatree(saved) as tree:
        assert len(tree["data-0/values"]) == 20


@pytest.mark.parametrize("name", ["mixture", "draws", "unknowns", "solutions"])
def test_files_of_version_1_predict_what_they_did_when_saved(name):
    path = Path(__file__).with_name("version-1") / f"{name}.nc"
    result = pdeinfer.load(path)
    with xr.open_dataset(path) as dataset:
        saved = dataset.to_dataframe().reset_index()
    np.testing.assert_allclose(
        result.predict(saved)[["u", "u_sd"]], saved[["u", "u_sd"]], rtol=1e-6, atol=1e-8
    )
    assert (result.observations, list(result.noise), len(result.set_aside)) == (12, ["u"], 0)
    assert result.method == {"unknowns": "pinn", "solutions": "solver"}.get(name, "prior")
    assert ("k" in result.unknowns.index) == (result.method != "prior")


def test_a_newer_format_is_refused(saved):
    with h5netcdf.File(saved, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        pdeinfer.load(saved)


def test_damage_is_noticed(decay_fit, saved):
    whole = saved.read_bytes()
    at = whole.index(decay_fit.posterior.tangent.shift[:4].tobytes())
    for broken in (b"", b"t,c\n1,2\n", whole[: len(whole) // 2], whole[:at] + b"12345678" + whole[at + 8 :]):
        saved.write_bytes(broken)
        with pytest.raises(InputError, match="not a pdeinfer result"):
            pdeinfer.load(saved)
