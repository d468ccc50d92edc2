"""Tables as NetCDF: a variable for each column, along the dimensions of a grid or else along `row`."""

import math
from collections.abc import Mapping
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import pandas as pd

_METADATA_BYTES = 4096  # more than a variable needs beside its values
_TEXT_BYTES = 48  # the same for a string


def write_netcdf(
    table: pd.DataFrame, path: Path, units: Mapping[str, str], grid: Mapping[str, int] | None
) -> None:
    if grid is None:
        dimensions = {"row": len(table)}
        variables = {name: (["row"], column.to_numpy()) for name, column in table.items()}
    else:
        dimensions, variables = _on_grid(table, grid)
    _try_space(path, sum(_most_bytes(values) for _, values in variables.values()))
    with h5netcdf.File(path, "w") as file:
        file.dimensions = dimensions
        for name, (along, values) in variables.items():
            dtype = h5py.string_dtype() if values.dtype == object else values.dtype
            missing = np.nan if values.dtype.kind == "f" and name not in dimensions else None
            variable = file.create_variable(name, along, dtype, data=values, fillvalue=missing)
            if units.get(name):
                variable.attrs["units"] = units[name]


def _on_grid(
    table: pd.DataFrame, grid: Mapping[str, int]
) -> tuple[dict[str, int], dict[str, tuple[list[str], np.ndarray]]]:
    """A coordinate whose range differs between experiments lies along two dimensions."""
    arrays = {name: column.to_numpy().reshape(list(grid.values())) for name, column in table.items()}
    axes = {name: _axes_of(arrays[name], axis) for axis, name in enumerate(grid)}
    # A variable with the name of a dimension must lie along that alone.
    dimensions = [name if len(axes[name]) == 1 else f"{name}_index" for name in grid]
    variables = {}
    for name, values in arrays.items():
        kept = axes.get(name, range(len(grid)))
        index = tuple(slice(None) if axis in kept else 0 for axis in range(len(grid)))
        variables[name] = [dimensions[axis] for axis in kept], values[index]
    return dict(zip(dimensions, grid.values(), strict=True)), variables


def _axes_of(coordinate: np.ndarray, own_axis: int) -> list[int]:
    """Its own axis, and any other along which it varies."""
    return [
        axis
        for axis in range(coordinate.ndim)
        if axis == own_axis or np.any(coordinate != coordinate.take([0], axis))
    ]


def _most_bytes(values: np.ndarray) -> int:
    if values.dtype != object:
        return _METADATA_BYTES + values.nbytes
    longest = max((len(text.encode()) for text in set(values.flat)), default=0)
    return 2 * _METADATA_BYTES + values.size * (_TEXT_BYTES + longest)


def _try_space(path: Path, size: int) -> None:
    """HDF5 crashes on a full disk. A plain write of as many bytes raises `OSError` instead."""
    block = bytes(2**16)
    with path.open("wb") as file:
        for _ in range(math.ceil(size / len(block))):
            file.write(block)
