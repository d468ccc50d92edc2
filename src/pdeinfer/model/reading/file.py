"""Read a problem file, with errors that name the file and the line."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pdeinfer.errors import EntryError, InputError

MAX_FILE_BYTES = 1_000_000

Built = TypeVar("Built")


def read_problem_file(path: Path, build: Callable[..., Built]) -> Built:
    """Call `build` with the entries of a TOML file as keyword arguments."""
    text = _read_text(path)
    try:
        return build(**tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put formulas in straight double quotes, "
            "and write numbers as 0.5 or 1e-3."
        ) from None
    except InputError as error:
        line = _line_number(error.text, text) if isinstance(error, EntryError) else None
        place = f"{path}, line {line}" if line else path
        raise InputError(f"{place}: {error}") from None


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the problem {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Give a TOML problem file, saved as UTF-8.") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a problem file. Is it the data file?")
    return text


def _line_number(entry: str, text: str) -> int | None:
    """The first line on which an entry stands as a key, or else in quotes."""
    as_key = rf"^[ \t]*{re.escape(entry)}[ \t]*="
    in_quotes = rf"^[^#\n]*[\"']{re.escape(entry)}[\"']"
    for pattern in (as_key, in_quotes):
        if match := re.search(pattern, text, re.MULTILINE):
            return text.count("\n", 0, match.start()) + 1
    return None
