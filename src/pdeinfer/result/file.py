"""The NetCDF file of a result: numbers and JSON, and never code."""

from os import PathLike
from pathlib import Path
from typing import BinaryIO

from pdeinfer.errors import InputError
from pdeinfer.model.schema import saved_problem
from pdeinfer.output import replacing
from pdeinfer.output.groups import from_netcdf, root_attributes, to_netcdf
from pdeinfer.result.record import Record
from pdeinfer.result.storage import from_group, to_group

FORMAT = "pdeinfer result"
FORMAT_VERSION = 4
_FIRST_RELEASED_VERSION = 3


def write(record: Record, path: str | PathLike[str]) -> None:
    root = to_group(record)
    root.attributes = {"format": FORMAT, "format_version": FORMAT_VERSION, **root.attributes}
    root.set(checksum=root.checksum())
    contents = to_netcdf(root)
    with replacing(path) as draft:
        draft.write_bytes(contents)


def read(path: str | PathLike[str]) -> Record:
    try:
        with Path(path).open("rb") as stream:
            try:
                return _read_record(stream)
            except InputError as error:
                raise InputError(f"{path} cannot be opened: {error}") from None
            except MemoryError:
                raise InputError(f"{path} does not fit in memory. Open it on a larger machine.") from None
            except Exception:  # HDF5 reports damage with errors of many kinds.
                raise InputError(
                    f"{path} is not a pdeinfer result, or is damaged. Give one that fit or solve wrote."
                ) from None
    except OSError as error:
        raise InputError(f"cannot read the result {path}: {error.strerror}. Check the path.") from None


def _read_record(stream: BinaryIO) -> Record:
    attributes = root_attributes(stream)
    if attributes.get("format") != FORMAT:
        raise InputError("it is not a pdeinfer result. Give a file that fit or solve wrote with --out.")
    version = int(attributes["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(f"it has format version {version}, beyond {FORMAT_VERSION}. Upgrade pdeinfer.")
    if version < _FIRST_RELEASED_VERSION:
        raise InputError(f"it has format version {version}, from before the first release. Fit again.")
    root = from_netcdf(stream)
    with saved_problem():
        if version == 3:
            from pdeinfer.result.format3 import upgraded

            root = upgraded(root)
        elif root.attributes.pop("checksum") != root.checksum():
            raise InputError("it is damaged, or was changed after it was saved. Copy it again.")
        return from_group(root)
