"""Tables that are already in memory: DataFrames, Datasets and dicts of arrays."""

import math
import re
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.formats.headers import is_usual
from pdeinfer.data.formats.sheet import Sheet, check_size
from pdeinfer.errors import InputError


@dataclass(frozen=True)
class Variable:
    """An array of a Dataset or a NetCDF file."""

    name: str
    unit: str
    dimensions: Sequence[Hashable]
    values: np.ndarray


def in_memory(given: Any) -> Sheet:
    # Only a caller who has imported xarray can hold one of its objects.
    if (xarray := sys.modules.get("xarray")) and isinstance(given, xarray.Dataset | xarray.DataArray):
        is_set = isinstance(given, xarray.Dataset)
        return _from_dataset(
            given if is_set else given.to_dataset(name=given.name or "unnamed"), "the Dataset"
        )
    if isinstance(given, pd.Series):
        given, attributes = given.to_frame(), given.attrs
        given.attrs = {**attributes, given.columns[0]: attributes}
    if isinstance(given, pd.DataFrame):
        return from_frame(given, "the DataFrame")
    if isinstance(given, Mapping):
        return _from_dict(given)
    raise InputError(
        f"a {type(given).__name__} is not a table. Give a path, a DataFrame, a Dataset or a dict of arrays."
    )


def unit_in(attributes: Any) -> str:
    """From the attributes of a variable. That of a time is followed by its calendar."""
    if not isinstance(attributes, Mapping):
        return ""
    unit, calendar = (
        _as_text(next((v for k, v in attributes.items() if str(k).lower() in keys), ""))
        for keys in (("units", "unit"), ("calendar",))
    )
    return f"{unit}, {calendar} calendar" if unit and calendar else unit


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple | None):
        return ""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _unit_of(values: Any) -> str:
    """Of an array with attributes, or of a quantity from pint, unyt or Astropy."""
    if hasattr(values, "attrs"):
        return unit_in(values.attrs)
    if getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M"):  # Their unit is a resolution.
        return ""
    return _as_text(getattr(values, "units", getattr(values, "unit", None)))


def _header(name: object, unit: str) -> str:
    return f"{name} [{unit}]" if unit else str(name)


def from_frame(frame: pd.DataFrame, name: str) -> Sheet:
    """Units may stand in `attrs`, by column, or in a second level of the columns."""
    attributes = frame.attrs
    by_name = attributes.get("units", attributes.get("unit"))
    if isinstance(by_name, list | tuple) and len(by_name) == frame.shape[1]:
        by_name = dict(zip(frame.columns, by_name, strict=True))
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    headers, columns = [], [frame.iloc[:, k] for k in range(frame.shape[1])]
    for key in frame.columns:
        unit = _as_text(by_name.get(key)) if isinstance(by_name, Mapping) else ""
        unit = unit or unit_in(attributes.get(key))
        if isinstance(key, tuple) and len(key) == 2:
            below = "" if str(key[1]).startswith("Unnamed:") else str(key[1])
            if not below or below[0] in "[(" or is_usual(below):
                key, unit = key[0], unit or re.sub(r"^[\[(](.*)[\])]$", r"\1", below)
        headers.append(_header(key, unit))
    return Sheet.of(name, headers, columns)


def _magnitudes(values: Any) -> Any:
    return getattr(values, "magnitude", values)


def from_variables(variables: Sequence[Variable], name: str) -> Sheet:
    """Each lies along some of the dimensions, and broadcasts against the others."""
    fullest_first = sorted(variables, key=lambda variable: -variable.values.ndim)
    order = list(dict.fromkeys(dimension for variable in fullest_first for dimension in variable.dimensions))
    headers, columns, shapes = [], [], []
    # A square matrix along one dimension twice is no column.
    for variable in (v for v in variables if len(set(v.dimensions)) == len(v.dimensions)):
        sizes = dict(zip(variable.dimensions, variable.values.shape, strict=True))
        headers.append(_header(variable.name, variable.unit))
        columns.append(
            variable.values.transpose(np.argsort(list(map(order.index, variable.dimensions)))).ravel()
        )
        shapes.append(tuple(sizes.get(dimension, 1) for dimension in order) or (1,))
    return Sheet.of(name, headers, columns, shapes)


def _from_dataset(dataset: Any, name: str) -> Sheet:
    import xarray

    check_size(name, max((v.size for v in dataset.variables.values()), default=0), len(dataset.variables))
    dataset = xarray.decode_cf(dataset, decode_times=False, decode_timedelta=False, decode_coords=False)
    variables = [
        Variable(str(key), unit_in(v.attrs) or _unit_of(v.data), v.dims, np.asarray(_magnitudes(v.data)))
        for key, v in dataset.variables.items()
    ]
    return from_variables(variables, name)


def _from_dict(given: Mapping[Any, Any]) -> Sheet:
    try:
        # np.asarray would read the numbers that lie under a mask.
        arrays = [
            np.ma.filled(a.astype(float), np.nan) if np.ma.isMaskedArray(a) else np.asarray(a)
            for a in map(_magnitudes, given.values())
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
    headers = [_header(key, _unit_of(values)) for key, values in given.items()]
    return Sheet.of("the dict", headers, [np.broadcast_to(array, shape).ravel() for array in arrays])
