"""A text file, of which only the ends are decoded unless the whole is asked for."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pdeinfer.data.formats.sheet import MAX_ROWS, check_size
from pdeinfer.errors import InputError

MAX_BYTES = 2**30
_END = 100_000  # bytes. An even number, so that it splits no unit of UTF-16.


@dataclass
class Text:
    name: str
    top: str  # the first whole lines
    tail: str
    path: Path | None  # None if `top` is all of it
    encoding: str = "utf-8"  # that of `top`

    @classmethod
    def of(cls, whole: str, name: str) -> "Text":
        return cls(name, _checked(whole, name), whole[-_END:], None)

    @classmethod
    def open(cls, path: Path, name: str) -> "Text":
        size = path.stat().st_size
        with path.open("rb") as file:
            if size < 4 * _END:
                whole, _ = decode(file.read(size or MAX_BYTES + 1))  # a pipe has no size
                return cls.of(whole, name)
            head = file.read(_END)
            file.seek(-_END, io.SEEK_END)
            tail = file.read()
        # Half a character at the end would make valid UTF-8 invalid.
        while not head[-2:].isascii():
            head = head[:-2]
        top, encoding = decode(head)
        whole_lines = _checked(top, name).rpartition("\n")[0]
        return cls(name, whole_lines, _with_newlines(tail.decode(encoding, "replace")), path, encoding)

    @cached_property
    def whole(self) -> str:
        return _checked(decode(self.path.read_bytes())[0], self.name) if self.path else self.top


def decode(raw: bytes) -> tuple[str, str]:
    """The text and its encoding: that of a byte-order mark, else UTF-8 if it is valid, else Windows-1252."""
    from bs4.dammit import UnicodeDammit

    if not raw:
        return "", "utf-8"
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"])
    return _with_newlines(decoded.unicode_markup or ""), decoded.original_encoding or "utf-8"


def check_bytes(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} is over the limit of 1 GiB. Average or thin it, or drop unused columns.")


def _with_newlines(text: str) -> str:
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def _checked(text: str, name: str) -> str:
    check_bytes(len(text), name)
    if "\0" in text:
        raise InputError(
            f"{name} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
            "Save it as 'CSV UTF-8', or export it as text."
        )
    if len(text) > 2 * MAX_ROWS:
        check_size(name, text.count("\n"), 0)
    return text
