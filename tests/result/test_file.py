import h5netcdf
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pdeinfer
from pdeinfer import InputError
from pdeinfer.result.storage import from_group, to_group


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
        assert (dataset.attrs["format_version"], dataset.t.attrs["units"]) == (4, "s")
        np.testing.assert_allclose(dataset.c, decay_fit.predict({"t": dataset.t.values}).c)
    with xr.open_datatree(saved) as tree:
        assert len(tree["data-c/values"]) == 20


@pytest.mark.parametrize(("version", "cure"), [(1, "Fit again"), (2, "Fit again"), (99, "Upgrade")])
def test_another_format_is_refused(saved, version, cure):
    with h5netcdf.File(saved, "a") as file:
        file.attrs["format_version"] = version
    with pytest.raises(InputError, match=rf"version {version},.*{cure}"):
        pdeinfer.load(saved)


@pytest.mark.parametrize("changes", [{"kind": "other"}, {"version": 99}])
def test_a_newer_kind_of_fields_is_refused(decay_fit, changes):
    root = to_group(decay_fit)
    root.groups["experiment-0"].set(**changes)
    with pytest.raises(InputError, match=r"of the kind.*Upgrade"):
        from_group(root)


def test_a_changed_digit_is_noticed(saved):
    saved.write_bytes(saved.read_bytes().replace(b'"k": 0.4', b'"k": 0.5'))
    with pytest.raises(InputError, match="damaged"):
        pdeinfer.load(saved)


def test_damage_is_noticed(saved, capfd):
    whole = saved.read_bytes()
    with h5py.File(saved) as file:
        at = file["data-c/values"].id.get_chunk_info(0).byte_offset + 8
    for broken in (b"", b"t,c\n1,2\n", whole[: len(whole) // 2], whole[:at] + b"12345678" + whole[at + 8 :]):
        saved.write_bytes(broken)
        with pytest.raises(InputError, match="not a pdeinfer result"):
            pdeinfer.load(saved)
    assert capfd.readouterr().err == ""


def test_a_small_file_that_would_fill_the_memory_is_refused(saved):
    with h5netcdf.File(saved, "a") as file:
        file["data-c"].dimensions["many"] = 10**10
        file["data-c"].create_variable("zeros", ["many"], float, chunks=(1000,))
    with pytest.raises(InputError, match="over 4 GiB"):
        pdeinfer.load(saved)


def test_every_array_is_described(saved):
    with xr.open_datatree(saved) as tree:
        assert all(array.long_name for node in tree.subtree for array in node.data_vars.values())
