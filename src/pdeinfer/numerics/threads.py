"""BLAS threads. NumPy and SciPy each bring a pool, and the two slow each other down on small matrices."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  Its pool must be loaded before the pools are listed.
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WORTH_THREADS = 2e8  # multiplications
_allowed: ContextVar[int] = ContextVar("allowed", default=0)


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Except within `threads_for`. The caller's setting comes back afterwards."""
    token = _allowed.set(min((pool["num_threads"] for pool in _pools().info()), default=0))
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _allowed.reset(token)


def threads_for(multiplications: float) -> AbstractContextManager:
    """The caller's threads, if the work is large."""
    is_worth = _allowed.get() > 1 and multiplications > _WORTH_THREADS
    return _pools().limit(limits=_allowed.get()) if is_worth else nullcontext()


def in_parallel(task: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """On as many threads as the caller allowed BLAS. NumPy's settings for errors carry over."""
    if min(len(items), _allowed.get()) < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(min(len(items), _allowed.get())) as pool:
        return [job.result() for job in [pool.submit(copy_context().run, task, item) for item in items]]
