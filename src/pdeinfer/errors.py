"""`InputError` is the one exception that users are meant to see. `SolveFailed` stays inside a fit."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum


class InputError(ValueError):
    """Bad input. The message names the cause and the cure; the command prints it and exits with 2."""


def not_built(feature: str, cure: str) -> InputError:
    """The refusal of a part of the format that this version does not implement."""
    return InputError(f"{feature} cannot be used in this version of pdeinfer. {cure}")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, with a leading space, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""


def quoted(text: object, limit: int = 80) -> str:
    """Users' text in quotes, on one line and cut short."""
    line = " ".join(str(text).split())
    line = "".join(character if character.isprintable() else "?" for character in line[: limit + 1])
    return f"'{line[:limit]}...'" if len(line) > limit else f"'{line}'"


class EntryError(InputError):
    """An error in one entry of the description. `text` finds that entry's line in a file."""

    def __init__(self, message: str, text: str) -> None:
        super().__init__(message)
        self.text = text


@contextmanager
def reading(entry: str, text: str) -> Iterator[None]:
    """Say which entry an error is in. The innermost entry is the one to mend."""
    try:
        yield
    except EntryError:
        raise
    except InputError as error:
        raise EntryError(f"in {entry} {quoted(text)}: {error}", text) from None
    except RecursionError:
        raise EntryError(f"in {entry} {quoted(text)}: it is nested too deeply. Simplify it.", text) from None


class Failure(Enum):
    """Why a model gave no value."""

    NO_SOLUTION = "the iterations diverged, or the solution blew up"
    OVER_BUDGET = "the solve ran out of iterations"
    NOT_FINITE = "a prediction or its likelihood is not finite"


class SolveFailed(Exception):
    """A model has no value at some parameters. That is no verdict on them, and users never see it."""

    def __init__(self, reason: Failure) -> None:
        super().__init__(reason.value)
        self.reason = reason
