"""Whatever the user points at, as sheets: paths, globs, DataFrames, Datasets and dicts of arrays."""

import glob
import math
import sys
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.errors import InputError
from pdeinfer.measurements.delimited import read_delimited
from pdeinfer.measurements.sheet import Sheet, check_size

MAX_FILES = 10_000


def sheets_of(given: Any, wanted: Collection[str], directory: Path = Path()) -> Iterator[Sheet]:
    """`wanted` are the headers that mark a file's header line. A file that is named twice counts once."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    named = [item for item in items if isinstance(item, str | PathLike)]
    files = {path.resolve(): path for item in named for path in expand(item, directory)}
    if len(files) > MAX_FILES:
        raise InputError(
            f"{len(files):,} files are over the limit of {MAX_FILES:,}. Join them, or choose fewer."
        )
    for path in files.values():
        yield read_delimited(
            path, wanted, str(path.relative_to(directory) if path.is_relative_to(directory) else path)
        )
    yield from (_in_memory(item) for item in items if not isinstance(item, str | PathLike))


def expand(pattern: str | PathLike[str], directory: Path) -> list[Path]:
    path = Path(pattern).expanduser()
    if not glob.has_magic(str(path)) or (directory / path).exists():
        return [directory / path]
    if found := sorted(glob.glob(str(path), root_dir=directory, recursive=True)):  # noqa: PTH207
        return [directory / name for name in found]
    raise InputError(f"no file matches {directory / path}. Check the pattern.")


def _in_memory(given: Any) -> Sheet:
    # Only a caller who has imported xarray can hold one of its objects.
    if (xarray := sys.modules.get("xarray")) and isinstance(given, xarray.Dataset | xarray.DataArray):
        return _from_dataset(
            given if isinstance(given, xarray.Dataset) else given.to_dataset(name=given.name or "unnamed")
        )
    if isinstance(given, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(given)
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        return _sheet("the DataFrame", list(frame.columns), [frame.iloc[:, k] for k in range(frame.shape[1])])
    if isinstance(given, Mapping):
        return _from_arrays(given)
    raise InputError(
        f"a {type(given).__name__} is not a table. Give a path, a DataFrame, a Dataset or a dict of arrays."
    )


def _from_arrays(given: Mapping[Any, Any]) -> Sheet:
    try:
        # np.asarray would read the numbers that lie under a mask.
        arrays = [
            np.ma.filled(a.astype(float), np.nan) if np.ma.isMaskedArray(a) else np.asarray(a)
            for a in given.values()
        ]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shape = None
    if (
        shape is None
        or not any(array.size == math.prod(shape) for array in arrays)
        or len({a.ndim for a in arrays} - {0}) > 1
    ):
        raise InputError("the arrays of the dict differ in shape. Give each name one value for each point.")
    return _sheet("the dict", list(given), [np.broadcast_to(array, shape).ravel() for array in arrays])


def _from_dataset(dataset: Any) -> Sheet:
    dimensions, headers, columns, shapes = list(dataset.sizes), [], [], []
    for name, variable in dataset.variables.items():
        check_size("the Dataset", variable.size, 0)
        unit = variable.attrs.get("units")
        values = variable.set_dims(dimensions).values
        headers.append(f"{name} [{unit}]" if unit else name)
        columns.append(values.ravel())
        shapes.append(values.shape or (1,))
    return _sheet("the Dataset", headers, columns, shapes)


def _sheet(
    name: str, headers: list[Any], arrays: list[Any], shapes: list[tuple[int, ...]] | None = None
) -> Sheet:
    check_size(name, max(map(len, arrays), default=0), len(arrays))
    columns = [pd.Series(array).set_axis(pd.RangeIndex(1, len(array) + 1)) for array in arrays]
    return Sheet(name, [" ".join(str(header).split()) for header in headers], columns, shapes=shapes)
