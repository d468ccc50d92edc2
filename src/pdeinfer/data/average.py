"""A series of frames of vectors, reduced one at a time to means, stresses and standard errors."""

import itertools
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.formats.sheets import tables_of
from pdeinfer.data.frames import Frame, Grid
from pdeinfer.errors import InputError
from pdeinfer.progress import Report

MAX_FRAMES = 1_000_000
_MOST_THREADS = 4


def average(frames: Any, progress: Report) -> pd.DataFrame:
    tables = tables_of(frames, Path(), MAX_FRAMES)
    if not tables:
        raise InputError("there are no frames to average. Name one or more.")
    stream = _read_ahead(tables)
    first = next(stream)
    grid, dropped, total = Grid(first), 0, 0
    sums = _Sums(len(first.velocities), len(grid))
    for index, frame in enumerate(itertools.chain([first], stream)):
        progress(f"Averaging frame {index + 1:,} of {len(tables):,}")
        frame = frame.in_units_of(first)
        is_good = frame.is_good
        for values, is_given in grid.passes(frame):
            sums.add(values, is_given)
        dropped, total = dropped + int(np.sum(~is_good)), total + len(is_good)
    if dropped == total:
        raise InputError(
            f"every vector is marked as bad or is empty, from {first.name} on. Check the export."
        )
    table = pd.DataFrame(
        dict(zip(first.coordinates, grid.points, strict=True)) | sums.columns(first.velocities)
    )
    table = table[table["count"] > 0].reset_index(drop=True)
    table.attrs = {"frames": total // len(grid), "vectors": total, "dropped": dropped, "units": first.units}
    return table


def _read_ahead(tables: Sequence[Any]) -> Iterator[Frame]:
    """In order. pandas parses without the interpreter, so threads help, and only a few frames are held."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(Frame.read, table) for table in tables[:threads])
        for table in tables[threads:]:
            pending.append(pool.submit(Frame.read, table))
            yield pending.popleft().result()
        yield from (future.result() for future in pending)


class _Sums:
    """Welford's updates, which lose no digits to a large mean."""

    def __init__(self, components: int, points: int) -> None:
        self._pairs = [(k, k) for k in range(components)] + list(itertools.combinations(range(components), 2))
        self._count, self._means = np.zeros(points, int), np.zeros((components, points))
        self._products = np.zeros((len(self._pairs), points))

    def add(self, values: np.ndarray, is_given: np.ndarray) -> None:
        before = np.where(is_given, values - self._means, 0)
        self._count += is_given
        share = 1 / np.maximum(self._count, 1)
        self._means += share * before
        for products, (a, b) in zip(self._products, self._pairs, strict=True):
            products += (1 - share) * before[a] * before[b]

    def columns(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        count = self._count
        stresses = self._products / np.maximum(count, 1)
        errors = np.sqrt(stresses[: len(names)] / np.where(count > 1, count - 1, np.nan))
        return {
            **dict(zip(names, self._means, strict=True)),
            **{names[a] + names[b]: own for (a, b), own in zip(self._pairs, stresses, strict=True)},
            "count": count,
            **{f"{name}_sd": own for name, own in zip(names, errors, strict=True)},
        }
