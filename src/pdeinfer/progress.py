"""How long jobs say what they are doing."""

from collections.abc import Callable

Report = Callable[[str], None]  # It is called with a few words at each stage.


def silent(stage: str) -> None:
    """The report of a caller who wants none."""
