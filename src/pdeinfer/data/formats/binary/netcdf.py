"""NetCDF in all its variants. Its library masks fill values and invalid ones, and unpacks the rest."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pdeinfer.data.formats.memory import Variable, from_variables, unit_in
from pdeinfer.data.formats.sheet import Sheet, Wanted, check_size, check_unpacked

_PADDING = 2**16  # bytes. The library reads a classic header in blocks, and so past the end of a short file.


def read_netcdf(path: Path, wanted: Wanted, name: str) -> Sheet:
    import netCDF4
    from scipy.io import netcdf_file

    content = bytearray(path.read_bytes())
    is_classic = content.startswith(b"CDF")
    if content[:4] in (b"CDF\1", b"CDF\2"):
        # A wrong count in a classic header can crash the library. SciPy's reader raises an error for it.
        netcdf_file(path).close()
    content += bytes(_PADDING * is_classic)
    with netCDF4.Dataset("table", memory=content) as dataset:
        variables = dict(_variables(dataset))
        check_size(name, max((v.size for v in variables.values()), default=0), len(variables))
        check_unpacked(name, sum(8 * variable.size for variable in variables.values()))
        if is_classic:
            _check_whole(variables, content)
        # A variable of a group goes by its own name, where no other has that.
        counts = Counter(variable.name for variable in variables.values())
        return from_variables(
            [_read(v.name if counts[v.name] == 1 else key, v) for key, v in variables.items()], name
        )


def _variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, variable in group.variables.items():
        # Compound types and ragged arrays are no columns.
        if variable.dtype is str or isinstance(variable.datatype, np.dtype) or _is_enum(variable):
            yield prefix + key, variable
    for key, subgroup in group.groups.items():
        yield from _variables(subgroup, f"{prefix}{key}.")


def _is_enum(variable: Any) -> bool:
    return hasattr(variable.datatype, "enum_dict")


def _check_whole(variables: dict[str, Any], content: bytearray) -> None:
    """The library would read zeros past the end of a classic file. No value may depend on what lies there."""

    def last_values() -> list[bytes]:
        return [np.asarray(v[(-1,) * v.ndim or ...]).tobytes() for v in variables.values() if v.size]

    for variable in variables.values():
        variable.set_auto_maskandscale(False)
        variable.set_auto_chartostring(False)
    before = last_values()
    content[-_PADDING:] = b"\1" * _PADDING
    if not variables or last_values() != before:
        raise ValueError("it ends before its data does")
    for variable in variables.values():
        variable.set_auto_maskandscale(True)


def _read(key: str, variable: Any) -> Variable:
    variable.set_auto_chartostring(False)
    values, attributes = variable[...], {key: variable.getncattr(key) for key in variable.ncattrs()}
    dimensions = [f"{dimension.group().path}/{dimension.name}" for dimension in variable.get_dims()]
    if variable.dtype is str:
        values = np.asarray(values, object)
    elif variable.dtype.kind == "S":
        # Text is an array of characters, along the last dimension.
        characters = np.atleast_1d(np.ma.filled(values, b""))
        joined = np.ascontiguousarray(characters).view(f"S{max(characters.shape[-1], 1)}")
        values, dimensions = (
            np.char.decode(joined, errors="replace").reshape(characters.shape[:-1]),
            dimensions[:-1],
        )
    elif np.ma.is_masked(values):
        values = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return Variable(key, unit_in(attributes), dimensions, np.asarray(values))
