"""The arrays of numbers in a nest of containers.

As a program, it copies those of a MATLAB file to standard output, as an npz. A damaged file can crash SciPy's
reader, which therefore gets a process of its own.
"""

import sys
from collections.abc import Iterator, Mapping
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


if __name__ == "__main__":
    from scipy.io import loadmat

    found: dict[str, Any] = dict(arrays_in(loadmat(sys.argv[1], simplify_cells=True)))
    np.savez(sys.stdout.buffer, list(found), *found.values())
