import h5netcdf
import netCDF4
import numpy as np
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]


def write(path, stored, kind="i2", variant="NETCDF4", time=None, **attributes):
    """Four records, of which `stored` has the first few as they are in the file."""
    with netCDF4.Dataset(path, "w", format=variant) as file:
        file.createDimension("t", None)
        file.createVariable("t", "f8", ("t",))[:] = [1, 2, 3, 4]
        file["t"].setncatts(time or {})
        variable = file.createVariable("c", kind, ("t",))
        variable.set_auto_maskandscale(False)
        variable.setncatts(attributes)
        variable[: len(stored)] = stored
    return path


def read(path, units=None, **data):
    problem = Problem(fields="c", equations="c_t = -c", domain={"t": [0, 99]}, units=units or {}, data=data)
    rows = gather(problem, path).quantities["c"]
    return dict(zip(rows.points[:, 0].tolist(), rows.values.tolist(), strict=True))


@pytest.mark.parametrize("variant", FORMATS)
@pytest.mark.parametrize("kind", ["i2", "i4", "f4", "f8"])
def test_records_that_were_never_written_are_not_measurements(tmp_path, variant, kind):
    path = write(tmp_path / "µ.nc", [2, 4], kind, variant, scale_factor=0.5, add_offset=10.0)
    assert read(path) == {1: 11, 2: 12}


@pytest.mark.parametrize(
    "attributes",
    [
        {"missing_value": np.array([-9, 99], "i2")},
        {"valid_range": np.array([0, 50], "i2")},
        {"valid_min": np.int16(0), "valid_max": np.int16(50)},
        {"missing_value": np.array([-9.0, 99.0])},
    ],
)
def test_missing_and_invalid_values_are_not_measurements(tmp_path, attributes):
    assert read(write(tmp_path / "d.nc", [5, -9, 99, 6], **attributes)) == {1: 5, 4: 6}


@pytest.mark.parametrize("variant", FORMATS[:3])
def test_a_classic_file_that_is_cut_anywhere_is_refused(tmp_path, variant):
    content = write(tmp_path / "d.nc", [5, 6, 7, 8], "f8", variant).read_bytes()
    for length in range(1, len(content), 7):
        (tmp_path / "d.nc").write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            read(tmp_path / "d.nc")


@pytest.mark.parametrize(("calendar", "first"), [("standard", 0), ("noleap", 24), ("360_day", -24)])
def test_times_count_from_the_origin_in_the_calendar_of_the_file(tmp_path, calendar, first):
    time = {"units": "days since 2024-02-28 00:00:00", "calendar": calendar}
    path = write(tmp_path / "d.nc", [5, 6, 7, 8], time=time)
    times = read(path, {"t": "h"}, columns={"t": {"origin": "2024-03-01"}}, where="t >= 0")
    assert {value: t for t, value in times.items()}[7] == first + 24


def test_groups_and_text_are_read_beside_a_file_that_h5py_has_open(tmp_path):
    with netCDF4.Dataset(tmp_path / "d.nc", "w") as file:
        file.createDimension("n", 2)
        file.createDimension("letters", 3)
        file.createVariable("t", "f8", ("n",))[:] = [1, 2]
        file.createVariable("experiment", "S1", ("n", "letters"))[:] = [list("one"), ["b", "", ""]]
        file.createGroup("run").createVariable("c", "f8", ("n",))[:] = [5, 6]
    data = [{"experiment": name} for name in ("b", "one")]
    problem = Problem(fields="c", equations="c_t = -c", domain={"t": [0, 9]}, data=data)
    with h5netcdf.File(tmp_path / "other.nc", "w") as other:
        assert [part.values["c"].tolist() for part in gather(problem, tmp_path / "d.nc").parts] == [[6], [5]]
        other.attrs["title"] = "written meanwhile"
    with netCDF4.Dataset(tmp_path / "other.nc") as other:
        assert other.title == "written meanwhile"


def test_a_wrong_count_in_a_classic_header_is_refused(tmp_path):
    content = bytearray(write(tmp_path / "d.nc", [5], variant=FORMATS[0]).read_bytes())
    content[12] = 0x80  # the first byte of the number of dimensions
    (tmp_path / "d.nc").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "d.nc")
