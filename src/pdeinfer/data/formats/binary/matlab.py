"""MATLAB files: the arrays of numbers in them, and the names of the objects that cannot be read."""

import io
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pdeinfer.data.formats.binary import numeric
from pdeinfer.data.formats.binary.arrays import from_arrays
from pdeinfer.data.formats.sheet import MAX_UNPACKED, Sheet, Wanted, check_unpacked
from pdeinfer.errors import InputError, quoted

Contents = tuple[dict[str, np.ndarray], list[str]]

_NUMBERS = {"", "double", "single", "logical", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))}


def read_matlab(path: Path, wanted: Wanted, name: str) -> Sheet:
    import h5py

    arrays, objects = _version_7_3(path, name) if h5py.is_hdf5(path) else _earlier(path, name)
    unread = ""
    if objects:
        unread = (
            f"MATLAB's objects cannot be read ({', '.join(quoted(key, 30) for key in objects[:4])}), so save "
            "a table with writetable, and times as numbers"
        )
        if not arrays:
            raise InputError(f"{name} holds no arrays of numbers. {unread}.")
    return replace(from_arrays(arrays, wanted, name), unread=unread)


def _earlier(path: Path, name: str) -> Contents:
    """A damaged file can crash SciPy's reader, which therefore runs as a program of its own."""
    command = [sys.executable, "-P", numeric.__file__, str(path.absolute()), str(MAX_UNPACKED)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise ValueError("SciPy cannot read it")
    size, objects, names, *arrays = np.load(io.BytesIO(done.stdout), allow_pickle=False).values()
    check_unpacked(name, size)
    return dict(zip(names.tolist(), arrays, strict=True)), objects.tolist()


def _version_7_3(path: Path, name: str) -> Contents:
    """It is HDF5, with the axes in reverse. Text, objects and empty arrays look like numbers there."""
    import h5py

    datasets: dict[str, Any] = {}
    objects: list[str] = []

    def visit(key: str, item: Any) -> None:
        kind = np.asarray(item.attrs.get("MATLAB_class", b""), "S").item().decode()
        if key.startswith("#") or "MATLAB_empty" in item.attrs or kind in ("char", "cell", "struct"):
            return
        key = key.replace("/", ".")
        if any(key.startswith(f"{parent}.") for parent in objects):
            return
        if kind not in _NUMBERS or "MATLAB_sparse" in item.attrs:
            objects.append(key)
        elif isinstance(item, h5py.Dataset):
            datasets[key] = item

    with h5py.File(path) as file:
        file.visititems(visit)
        check_unpacked(name, sum(item.nbytes for item in datasets.values()))
        arrays = {key: _complex(item[...].T) for key, item in datasets.items()}
    return dict(numeric.arrays_in(arrays)), objects


def _complex(array: np.ndarray) -> np.ndarray:
    return array["real"] + 1j * array["imag"] if array.dtype.names == ("real", "imag") else array
