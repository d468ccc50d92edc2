"""A limit on the time of a fit. Long loops call `check`, and leave their best answer with `checkpoint`."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


class OutOfTime(Exception):
    """`best` builds the answer from the last checkpoint."""

    def __init__(self, best: Callable[[], Any]) -> None:
        self.best = best


@dataclass
class _Deadline:
    end: float  # by `time.perf_counter`
    best: Callable[[], Any] = lambda: None


_CURRENT = ContextVar[_Deadline | None]("deadline", default=None)


@contextmanager
def until(end: float) -> Iterator[None]:
    token = _CURRENT.set(_Deadline(end) if end < math.inf else None)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def check() -> None:
    """Raises `OutOfTime` once, so that the answer can then be built with the same code."""
    deadline = _CURRENT.get()
    if deadline and time.perf_counter() > deadline.end:
        deadline.end = math.inf
        raise OutOfTime(deadline.best)


def has_passed() -> bool:
    """Whether `check` has raised."""
    deadline = _CURRENT.get()
    return deadline is not None and deadline.end == math.inf


def checkpoint(best: Callable[[], Any]) -> None:
    """`best` is called only if time runs out before the next checkpoint."""
    if deadline := _CURRENT.get():
        deadline.best = best
