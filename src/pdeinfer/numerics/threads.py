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
# How many threads the caller allowed BLAS before `one_thread`, or 0 outside it.
_allowed: ContextVar[int] = ContextVar("allowed", default=0)


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread, except within `threads_for`. The caller's setting comes back afterwards."""
    thread_counts = [pool["num_threads"] for pool in _pools().info()]
    token = _allowed.set(min(thread_counts, default=0))
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _allowed.reset(token)


def threads_for(multiplications: float) -> AbstractContextManager:
    """Give BLAS the caller's threads back, if the work is large enough to gain from them."""
    threads = _allowed.get()
    if threads > 1 and multiplications > _WORTH_THREADS:
        return _pools().limit(limits=threads)
    return nullcontext()


def in_parallel(task: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Map a task over the items, on as many threads as the caller allowed BLAS."""
    threads = min(len(items), _allowed.get())
    if threads < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        # The context carries NumPy's settings for floating-point errors.
        jobs = [pool.submit(copy_context().run, task, item) for item in items]
        return [job.result() for job in jobs]
