"""Files are written whole or not at all."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from pdeinfer.errors import InputError


def check_target(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse before the work, not after it."""
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}. Create it first.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file to write.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"cannot write {path}: it or its folder is read-only. Choose another place.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is also an input, and would be lost. Choose another name.")


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """A new file to fill, which takes the place of `path` if nothing goes wrong."""
    check_target(Path(path))
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. Free some space, or choose another place."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
