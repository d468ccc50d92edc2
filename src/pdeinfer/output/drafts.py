"""Files are written whole or not at all."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

from pdeinfer.errors import InputError

_DRAFT = re.compile(r"\.[0-9a-f]{12}\.part")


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
def replacing(path: str | PathLike[str], *, clear: bool = True) -> Iterator[Path]:
    """A new file to fill, which takes the place of `path` if nothing goes wrong.

    A caller that writes many files into one folder calls `clear_drafts` once, and passes `clear=False`.
    """
    check_target(Path(path))
    target = Path(os.path.realpath(path))
    if clear:
        clear_drafts(target.parent)
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    with ExitStack() as stack:
        # Where a file system has no locks, no other run gets this one either, and so the draft is safe.
        with suppress(OSError):
            stack.enter_context(_locked(draft, may_wait=True))
        try:
            draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, exist_ok=False)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        except OSError as error:
            # Windows does not replace a file that a spreadsheet has open.
            is_in_use = isinstance(error, PermissionError)
            cure = "Close any program that has it open" if is_in_use else "Free some space"
            raise InputError(
                f"cannot write {path}: {error.strerror}. {cure}, or choose another place."
            ) from None
        finally:
            # A draft that has taken its place leaves nothing behind.
            if draft.exists():
                _delete(draft)


def companion(draft: Path, number: int) -> Path:
    """A further file, which the caller must move to its place. It is deleted with an unfinished draft."""
    return draft.with_name(f"{draft.name}.{number}")


def _delete(draft: Path) -> None:
    for path in [*draft.parent.glob(f"{draft.name}.[0-9]*"), draft]:
        path.unlink(missing_ok=True)


def clear_drafts(folder: Path) -> None:
    """Delete the drafts of killed runs. A live run holds a lock on its draft, which ends with its process."""
    names = {path.name.removesuffix(".lock") for path in folder.glob(".*.part*")}
    for name in filter(_DRAFT.fullmatch, names):
        with suppress(OSError), _locked(folder / name, may_wait=False):
            _delete(folder / name)


@contextmanager
def _locked(draft: Path, may_wait: bool) -> Iterator[None]:
    """The lock is a file beside the draft, since Windows cannot rename a file that is held open."""
    from filelock import FileLock

    lock = draft.with_name(f"{draft.name}.lock")
    with FileLock(lock, blocking=may_wait):
        try:
            yield
        finally:
            # On Windows this fails, and filelock deletes the file as it lets go.
            with suppress(OSError):
                lock.unlink()
