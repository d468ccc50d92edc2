"""The names of boundaries and regions. A file's may have spaces or dashes, and any case."""

import re
from collections.abc import Collection

from pdeinfer.errors import did_you_mean

_MAX_LISTED = 20


def identifier(name: str) -> str:
    """A file's name for a part as a formula can have it: "Left wall" becomes Left_wall."""
    word = "_".join(re.findall(r"\w+", name)) or "_"
    return f"_{word}" if word[0].isdigit() else word


def matching(written: str, names: Collection[str]) -> str | None:
    """The name that is written so, or else the only one that differs from it in case and punctuation."""
    if written in names:
        return written
    spellings = {identifier(written).casefold(), f"boundary_{written}", f"region_{written}"}
    alike = [name for name in names if identifier(name).casefold() in spellings]
    return alike[0] if len(alike) == 1 else None


def choices(written: str, names: Collection[str], kind: str) -> str:
    """Sentences that offer the closest name and list the others, with a leading space."""
    if not names:
        return ""
    listed = ", ".join(list(names)[:_MAX_LISTED])
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return f"{did_you_mean(written, names)} The {kind} are {listed}{more}."
