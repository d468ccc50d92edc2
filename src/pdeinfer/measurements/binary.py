"""Files that are not text, each through its own library. None of them unpickles anything."""

import io
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.measurements import numeric
from pdeinfer.measurements.arrays import from_arrays
from pdeinfer.measurements.delimited import read_delimited
from pdeinfer.measurements.headers import matching
from pdeinfer.measurements.memory import from_dataset, from_frame
from pdeinfer.measurements.sheet import Sheet, Wanted, check_size
from pdeinfer.measurements.text import Text

MAX_UNPACKED = 2**32


def is_binary(path: Path) -> bool:
    return path.suffix.lower() in _READERS


def read(path: Path, wanted: Wanted, name: str) -> Sheet:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_unpacked(name, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):
            return _READERS[path.suffix.lower()](path, wanted, name)
    except InputError:
        raise
    except Exception as error:  # Each library reports damage with errors of many kinds.
        raise InputError(
            f"{name} is cut short, damaged or not a {path.suffix} file ({quoted(error, 60)}). "
            "Copy or export it again, or correct its extension."
        ) from None


def _check_unpacked(name: str, size: int) -> None:
    if size > MAX_UNPACKED:
        raise InputError(f"{name} unpacks to over the limit of 4 GiB. Save only what is to be fitted.")


def _workbook(path: Path, wanted: Wanted, name: str) -> Sheet:
    """The one sheet that has the most of the wanted headers."""
    with pd.ExcelFile(path, engine="calamine") as book:
        titles = list(map(str, book.sheet_names))
        if wanted.sheet is not None and wanted.sheet not in titles:
            raise InputError(
                f"{name} has no sheet {quoted(wanted.sheet)}.{did_you_mean(wanted.sheet, titles)} "
                f"Set sheet in [[data]] to one of {', '.join(map(quoted, titles[:12]))}."
            )
        found, faults = {}, []
        for title in [wanted.sheet] if wanted.sheet else titles:
            cells = book.parse(title, header=None, dtype=object, keep_default_na=False)
            # As text, a sheet gets the same care for titles, notes and rows of units as any table.
            text = cells.map(_cell).to_csv(sep="\t", header=False, index=False, lineterminator="\n")
            label = f"{name}, sheet {quoted(title)}" if len(titles) > 1 else name
            try:
                found[title] = read_delimited(Text.of(text, label), wanted.headers, "\t")
            except InputError as error:
                faults.append((sum(header in text[:20_000].split() for header in wanted.headers), error))
    scores = {t: sum(bool(matching(h, sheet.headers)) for h in wanted.headers) for t, sheet in found.items()}
    best = max(scores.values(), default=-1)
    if faults and (fault := max(faults, key=lambda pair: pair[0]))[0] > best:
        raise fault[1]
    first, *others = (title for title, score in scores.items() if score == best)
    if others:
        raise InputError(
            f"{name}: the sheets {quoted(first)} and {quoted(others[0])} could both hold the data. "
            f'Choose in [[data]] with sheet = "{quoted(first)[1:-1]}". To fit both, give each a [[data]].'
        )
    return replace(found[first], row_word="row")


def _cell(value: Any) -> str:
    """With an exponent, a number's point cannot be taken for a mark of thousands."""
    return f"{value:.16e}" if isinstance(value, float) else " ".join(str(value).split())


def _parquet(path: Path, wanted: Wanted, name: str) -> Sheet:
    from pyarrow import parquet

    size = parquet.read_metadata(path)
    check_size(name, size.num_rows, size.num_columns)
    _check_unpacked(name, 8 * size.num_rows * size.num_columns)
    return from_frame(pd.read_parquet(path), name)


def check_root(source: Path | BinaryIO) -> None:
    """Where an HDF5 file's attributes are damaged, h5netcdf would print a traceback after its error."""
    import h5py

    with h5py.File(source) as file:
        file.attrs.get("_nc3_strict")


def _netcdf(path: Path, wanted: Wanted, name: str) -> Sheet:
    import h5py
    import xarray

    if h5py.is_hdf5(path):
        check_root(path)
    engine = "h5netcdf" if h5py.is_hdf5(path) else "scipy"
    with xarray.open_dataset(path, engine=engine, decode_timedelta=False) as dataset:
        _check_unpacked(name, dataset.nbytes)
        return from_dataset(dataset, name)


def _numpy(path: Path, wanted: Wanted, name: str) -> Sheet:
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return from_arrays(dict(numeric.arrays_in({path.stem: loaded})), wanted, name)
    with loaded:
        return from_arrays(dict(numeric.arrays_in(loaded)), wanted, name)


def _matlab(path: Path, wanted: Wanted, name: str) -> Sheet:
    import h5py
    from scipy.io import whosmat

    if not h5py.is_hdf5(path):
        _check_unpacked(name, sum(8 * np.prod(shape, dtype=float) for _, shape, _ in whosmat(path)))
        done = subprocess.run([sys.executable, "-P", numeric.__file__, path], capture_output=True)
        if done.returncode:
            raise ValueError("SciPy cannot read it")
        names, *arrays = np.load(io.BytesIO(done.stdout), allow_pickle=False).values()
        return from_arrays(dict(zip(names.tolist(), arrays, strict=True)), wanted, name)
    # Version 7.3 is HDF5, with the axes in reverse and text as numbers.
    sets: dict[str, Any] = {}
    with h5py.File(path) as file:
        file.visititems(lambda key, item: sets.update({key.replace("/", "."): item}))
        sets = {
            key: item
            for key, item in sets.items()
            if isinstance(item, h5py.Dataset) and key[0] != "#" and item.attrs.get("MATLAB_class") != b"char"
        }
        _check_unpacked(name, sum(item.nbytes for item in sets.values()))
        return from_arrays(
            dict(numeric.arrays_in({key: item[...].T for key, item in sets.items()})), wanted, name
        )


_READERS: dict[str, Callable[[Path, Wanted, str], Sheet]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), _netcdf),
    **dict.fromkeys((".npz", ".npy"), _numpy),
    ".mat": _matlab,
}
