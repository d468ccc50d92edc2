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

from pdeinfer.data.average.frames import Frame, Grid
from pdeinfer.data.formats.sheets import tables_of
from pdeinfer.errors import InputError
from pdeinfer.progress import Report

MAX_FRAMES = 1_000_000
_MOST_THREADS = 4


def average(frames: Any, progress: Report) -> pd.DataFrame:
    """The mean velocities, Reynolds stresses, counts and standard errors at each point of the grid."""
    tables = tables_of(frames, Path(), MAX_FRAMES)
    if not tables:
        raise InputError("there are no frames to average. Name one or more.")
    stream = _read_ahead(tables)
    first = next(stream)
    grid = Grid(first)
    dropped = total = 0
    moments = _RunningMoments(len(first.velocities), len(grid))
    for index, frame in enumerate(itertools.chain([first], stream)):
        progress(f"Averaging frame {index + 1:,} of {len(tables):,}")
        frame = frame.in_units_of(first)
        for values, is_given in grid.passes(frame):
            moments.add(values, is_given)
        dropped += int(np.sum(~frame.is_good))
        total += len(frame.is_good)
    if dropped == total:
        raise InputError(
            f"every vector is marked as bad or is empty, from {first.name} on. Check the export."
        )
    coordinates = dict(zip(first.coordinates, grid.points, strict=True))
    table = pd.DataFrame(coordinates | moments.columns(first.velocities))
    table = table[table["count"] > 0].reset_index(drop=True)
    table.attrs = {"frames": total // len(grid), "vectors": total, "dropped": dropped, "units": first.units}
    return table


def column_units(mean: pd.DataFrame) -> dict[str, str]:
    """The unit of each column of the table from `average` that has one."""
    given = {name: unit for name, unit in mean.attrs["units"].items() if unit}
    units = given | {f"{name}_sd": unit for name, unit in given.items()}
    for first, second in itertools.product(given, repeat=2):
        if given[first] == given[second]:
            units[first + second] = f"({given[first]})^2"
    return {name: unit for name, unit in units.items() if name in mean}


def with_units_in_headers(mean: pd.DataFrame) -> pd.DataFrame:
    """The table from `average` with headers such as "u [m/s]", as a text file needs them."""
    return mean.rename(columns={name: f"{name} [{unit}]" for name, unit in column_units(mean).items()})


def _read_ahead(tables: Sequence[Any]) -> Iterator[Frame]:
    """The frames in order, read a few ahead. Threads help, because pandas releases the GIL as it parses."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(Frame.read, table) for table in tables[:threads])
        for table in tables[threads:]:
            pending.append(pool.submit(Frame.read, table))
            yield pending.popleft().result()
        yield from (future.result() for future in pending)


class _RunningMoments:
    """Means and sums of products of deviations by Welford's updates, which lose no digits to a large mean."""

    def __init__(self, components: int, points: int) -> None:
        self._pairs = [(k, k) for k in range(components)] + list(itertools.combinations(range(components), 2))
        self._count = np.zeros(points, int)
        self._means = np.zeros((components, points))
        self._products = np.zeros((len(self._pairs), points))

    def add(self, values: np.ndarray, is_given: np.ndarray) -> None:
        deviations = np.where(is_given, values - self._means, 0)  # from the means before this frame
        self._count += is_given
        weight = 1 / np.maximum(self._count, 1)
        self._means += weight * deviations
        for products, (a, b) in zip(self._products, self._pairs, strict=True):
            products += (1 - weight) * deviations[a] * deviations[b]

    def columns(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        count = self._count
        stresses = self._products / np.maximum(count, 1)
        variances = stresses[: len(names)]
        standard_errors = np.sqrt(variances / np.where(count > 1, count - 1, np.nan))
        return {
            **dict(zip(names, self._means, strict=True)),
            **{names[a] + names[b]: stress for (a, b), stress in zip(self._pairs, stresses, strict=True)},
            "count": count,
            **{f"{name}_sd": error for name, error in zip(names, standard_errors, strict=True)},
        }
