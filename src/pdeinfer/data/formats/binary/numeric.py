"""The arrays of numbers in a nest of containers.

As a program, it copies those of a MATLAB file to standard output, as an npz. A damaged file can crash SciPy's
reader, which therefore gets a process of its own.
"""

import io
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np


def arrays_in(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The arrays of numbers, also those in a struct, a record array or a cell array of equal parts."""
    for key in entries:
        try:
            value = entries[key]
            if isinstance(value, np.ndarray) and value.dtype.names:
                value = {field: value[field] for field in value.dtype.names}
            if isinstance(value, Mapping):
                yield from arrays_in(value, f"{prefix}{key}.")
                continue
            array = np.asarray(value)
            array = np.array(array.tolist()) if array.dtype == object else array
        except ValueError:  # a pickle, or cells of unequal sizes
            continue
        # Fourier solvers often save a real field as complex.
        array = np.real_if_close(array, 1e-9) if array.dtype.kind == "c" else array
        if array.size and array.dtype.kind in "fiubmM" and not key.startswith("__"):
            yield prefix + key, array.astype(int) if array.dtype == bool else array


def _without_objects(entries: Mapping[str, Any], objects: list[str], prefix: str = "") -> dict[str, Any]:
    """Their names are added to `objects`. SciPy gives only the numbers by which MATLAB finds them."""
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    kept = {}
    for key, value in entries.items():
        if isinstance(value, MatlabOpaque | MatlabFunction):
            objects.append(prefix + (value.flat[0][0].decode() if key == "None" else key))
        elif isinstance(value, Mapping):
            kept[key] = _without_objects(value, objects, f"{prefix}{key}.")
        else:
            kept[key] = value
    return kept


def _as_npz(path: Path, most_bytes: int) -> bytes:
    """The size when unpacked, the names of the objects, those of the arrays, and then the arrays."""
    from scipy.io import matlab

    with path.open("rb") as file:
        is_version_4 = matlab.matfile_version(file)[0] == 0
        parts = (
            [io.BytesIO(path.read_bytes())] if is_version_4 else [p for _, p in matlab.varmats_from_mat(file)]
        )
    size, objects, arrays = 0.0, list[str](), dict[str, np.ndarray]()
    for part in parts:
        with suppress(TypeError):  # An object has no shape.
            size += sum(8.0 * math.prod(shape) for _, shape, _ in matlab.whosmat(part))
    for part in parts if size <= most_bytes else ():
        arrays.update(arrays_in(_without_objects(matlab.loadmat(part, simplify_cells=True), objects)))
    # A pipe of Windows claims that it can seek, so the archive is first written to memory.
    np.savez(archive := io.BytesIO(), size, objects, list(arrays), *arrays.values())
    return archive.getvalue()


if __name__ == "__main__":
    sys.stdout.buffer.write(_as_npz(Path(sys.argv[1]), int(sys.argv[2])))
