import struct

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather

PROBLEM = Problem(fields="c", equations="c_t = -c", domain={"t": [0, 9]})
HANDLE = np.array([0xDD000000, 2, 1, 1, 1, 1], "<u4")  # all that an object's variable holds


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def with_object(path, arrays, name):
    """Version 5, with the opaque class (17) in which MATLAB keeps a datetime, a table or a string."""
    handle = element(6, struct.pack("<II", 13, 0)) + element(5, struct.pack("<ii", 6, 1))
    handle += element(1, b"") + element(6, HANDLE.tobytes())
    names = b"".join(element(1, text) for text in (name.encode(), b"MCOS", b"datetime"))
    savemat(path, arrays)
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + names + element(14, handle))
    content = path.read_bytes()
    path.write_bytes(content[:128] + opaque + content[128:])


def with_object_7_3(path, arrays, name):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update({**arrays, name: HANDLE, "f/function_handle/c": HANDLE, "C": np.array([0, 0], "u8")})
        file[name].attrs["MATLAB_class"] = np.bytes_("datetime")
        file["f"].attrs["MATLAB_class"] = np.bytes_("function_handle")
        file["C"].attrs["MATLAB_empty"] = 1


@pytest.mark.parametrize("write", [with_object, with_object_7_3])
def test_objects_are_skipped_and_named_if_a_column_is_missing(tmp_path, write):
    t = np.arange(6.0)
    write(tmp_path / "d.mat", {"t": t, "c": 2 * t}, "started")
    assert gather(PROBLEM, tmp_path / "d.mat").values["c"].tolist() == [0, 2, 4, 6, 8, 10]
    write(tmp_path / "d.mat", {"c": 2 * t}, "t")
    with pytest.raises(InputError, match=r"no column 't'.*objects cannot be read \(.*'t'"):
        gather(PROBLEM, tmp_path / "d.mat")


def test_the_size_is_checked_before_anything_is_unpacked(tmp_path, monkeypatch):
    for module in ("sheet", "binary.matlab"):
        monkeypatch.setattr(f"pdeinfer.data.formats.{module}.MAX_UNPACKED", 1000)
    savemat(tmp_path / "d.mat", {"t": np.zeros(200), "c": np.zeros(200)}, do_compression=True)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        gather(PROBLEM, tmp_path / "d.mat")
