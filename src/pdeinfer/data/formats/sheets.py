"""Whatever the user points at, as sheets: paths, globs, DataFrames, Datasets and dicts of arrays."""

import glob
import os
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from pdeinfer.data.formats import binary
from pdeinfer.data.formats.exports import read_text
from pdeinfer.data.formats.exports.piv import as_vectors
from pdeinfer.data.formats.memory import in_memory
from pdeinfer.data.formats.sheet import Sheet, Wanted
from pdeinfer.data.formats.text import Text, check_bytes
from pdeinfer.errors import InputError

MAX_FILES = 10_000
# What programs leave beside a table: locks, editors' backups, and the system's notes on files and folders.
_LEFTOVER = re.compile(
    r"(?i)~\$.*|~.*\.tmp|\.~lock\..*|\.[_#].*|#.*#|.*~|\..*\.sw[a-p]|\.DS_Store|Thumbs\.db|desktop\.ini"
)


def sheets_of(given: Any, wanted: Wanted, directory: Path = Path()) -> Iterator[Sheet]:
    return (sheet_of(table, wanted, directory) for table in tables_of(given, directory, MAX_FILES))


def tables_of(given: Any, directory: Path, most: int) -> list[Any]:
    """The paths, and then the tables in memory. A file that is named twice counts once."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    named = [item for item in items if isinstance(item, str | PathLike)]
    paths = [path for item in named for path in expand(item, directory)]
    # The shell may have expanded a pattern, so a list is sifted as its matches would be.
    files = {path.resolve(): path for path in paths if not _LEFTOVER.fullmatch(path.name)}
    if paths and not files:
        raise InputError(f"{paths[0]} is a program's lock, backup or hidden file. Name the table itself.")
    if len(files) > most:
        raise InputError(f"{len(files):,} files are over the limit of {most:,}. Join them, or choose fewer.")
    return [*files.values(), *(item for item in items if not isinstance(item, str | PathLike))]


def expand(pattern: str | PathLike[str], directory: Path) -> list[Path]:
    path = Path(pattern)
    # '~$run.xlsx' is a file's name, and not a user's folder. Path.expanduser would raise an error for it.
    if len(path.parts) > 1:
        path = Path(os.path.expanduser(path))  # noqa: PTH111
    if not glob.has_magic(str(path)) or (directory / path).exists():
        return [directory / path]
    names = sorted(glob.glob(str(path), root_dir=directory, recursive=True))  # noqa: PTH207
    if files := [directory / name for name in names if not (directory / name).is_dir()]:
        return files
    raise InputError(f"no file matches {directory / path}. Check the pattern.")


def sheet_of(table: Any, wanted: Wanted, directory: Path = Path()) -> Sheet:
    if not isinstance(table, Path):
        return in_memory(table)
    name = str(table.relative_to(directory) if table.is_relative_to(directory) else table)
    try:
        check_bytes(table.stat().st_size, name)
        if binary.is_binary(table):
            return as_vectors(binary.read(table, wanted, name), wanted.headers)
        return read_text(Text.open(table, name), wanted.headers)
    except OSError as error:
        raise InputError(f"cannot read the table {table}: {error.strerror}. Check the path.") from None
