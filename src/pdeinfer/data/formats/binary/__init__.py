"""Files that are not text, each through its own library. None of them unpickles anything."""

import json
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from pdeinfer.data.formats.binary.arrays import from_arrays
from pdeinfer.data.formats.binary.matlab import read_matlab
from pdeinfer.data.formats.binary.netcdf import read_netcdf
from pdeinfer.data.formats.binary.numeric import arrays_in
from pdeinfer.data.formats.binary.workbook import read_workbook
from pdeinfer.data.formats.memory import from_frame, unit_in
from pdeinfer.data.formats.sheet import Sheet, Wanted, check_size, check_unpacked
from pdeinfer.errors import InputError, quoted


def is_binary(path: Path) -> bool:
    return path.suffix.lower() in _READERS


def read(path: Path, wanted: Wanted, name: str) -> Sheet:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked(name, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):
            return _READERS[path.suffix.lower()](path, wanted, name)
    except InputError:
        raise
    except Exception as error:  # Each library reports damage with errors of many kinds.
        raise InputError(
            f"{name} is cut short, damaged or not a {path.suffix} file ({quoted(error, 60)}). "
            "Copy or export it again, or correct its extension."
        ) from None


def _parquet(path: Path, wanted: Wanted, name: str) -> Sheet:
    from pyarrow import parquet

    size = parquet.read_metadata(path)
    check_size(name, size.num_rows, size.num_columns)
    check_unpacked(name, 8 * size.num_rows * size.num_columns)
    frame, schema = pd.read_parquet(path), parquet.read_schema(path)
    # No standard says where units go: in each field's metadata, or as JSON by name in the file's.
    with suppress(KeyError, TypeError, ValueError):
        frame.attrs.setdefault("units", json.loads(schema.metadata[b"units"]))
    for field in schema:
        metadata = {key.decode(errors="replace"): text for key, text in (field.metadata or {}).items()}
        if unit := unit_in(metadata):
            frame.attrs[field.name] = {"units": unit}
    return from_frame(frame, name)


def _numpy(path: Path, wanted: Wanted, name: str) -> Sheet:
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return from_arrays(dict(arrays_in({path.stem: loaded})), wanted, name)
    with loaded:
        return from_arrays(dict(arrays_in(loaded)), wanted, name)


_READERS: dict[str, Callable[[Path, Wanted, str], Sheet]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), read_netcdf),
    **dict.fromkeys((".npz", ".npy"), _numpy),
    ".mat": read_matlab,
}
