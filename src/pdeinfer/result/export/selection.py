"""Where and when to export, from the points, the grid and the times that were asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pdeinfer.data.points import by_experiment, check_grid, is_rounded, read_points
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.result.export.layout import Layout
from pdeinfer.result.record import Record
from pdeinfer.result.shape import mesh_of

MAX_TIMES = 10_000
_TIMES = 41  # of a collection, by default
# About how many points a mesh or a box gets in a single file, and in each file of a collection.
_SIZE, _FRAME_SIZE = 60_000, 12_000
_LINE_IN_TIME = 1001


@dataclass(frozen=True)
class Selection:
    """The user's points, or a grid in space, or neither, and then the mesh or a box's grid serves."""

    problem: Problem
    is_series: bool  # whether each time has a file
    coordinates: Collection[str]  # those that the points have
    points: np.ndarray | None = None
    counts: Mapping[str, int] | None = None
    times: np.ndarray | None = None  # None for points, a steady problem, or each experiment's last time

    @classmethod
    def read(
        cls,
        problem: Problem,
        is_series: bool,
        points: Any,
        grid: Mapping[str, int] | None,
        times: Sequence[float] | None,
    ) -> Self:
        if points is not None:
            if grid is not None or times is not None:
                raise InputError("a table of points has its own places and times. Give no grid or times.")
            positions, names = read_points(problem, points)
            selection = cls(problem, is_series, names, points=positions)
        else:
            counts = dict(grid or {})
            chosen = _times(problem, is_series, counts.pop("t", None), times)
            selection = cls(problem, is_series, problem.coordinates, counts=counts, times=chosen)
        selection._check()
        return selection

    @property
    def time_axis(self) -> int | None:
        return self.problem.coordinates.index("t") if "t" in self.problem.coordinates else None

    @property
    def axes(self) -> list[int]:
        """The coordinates along VTK's axes: those of space, and then t if one file has several times."""
        names = [name for name in self.problem.coordinates if name in self.coordinates and name != "t"]
        if set(names) <= {"x", "y", "z"}:
            names.sort()
        if self._spans_time and len(names) < 3:
            names.append("t")
        return [self.problem.coordinates.index(name) for name in names]

    @property
    def _spans_time(self) -> bool:
        if self.is_series or self.time_axis is None:
            return False
        times = self.times if self.points is None else self.points[:, self.time_axis]
        return times is not None and np.ptp(times) > 0

    def _check(self) -> None:
        if len(self.axes) > 3:
            raise InputError("a VTK file has three coordinates of space at most. Write a .nc or a .csv.")
        if self.points is not None:
            if self.is_series and self.time_axis is not None:
                _check_count(len(np.unique(self.points[:, self.time_axis])))
            return
        if self.counts:
            missing = [name for name in self.problem.coordinates if name not in (*self.counts, "t")]
            check_grid(self.problem, {**self.counts, **dict.fromkeys(missing, 0), **self._count_in_time})
        is_on_grid = bool(self.counts) or len(self.problem.coordinates) == 1
        if self._spans_time and not (is_on_grid and self.time_axis in self.axes):
            raise InputError("this .vtu can hold only one time. End the name with .pvd, or give one time.")

    @property
    def _count_in_time(self) -> dict[str, int]:
        if self.time_axis is None:
            return {}
        return {"t": len(self.times) if self._spans_time and self.times is not None else 1}

    def layouts(self, record: Record, index: int) -> Iterator[tuple[float, Layout]]:
        """The layout of each file that one experiment has a part in, with its time."""
        part, time_axis = record.parts[index], self.time_axis
        if self.points is not None:
            yield from self._given(index)
        elif time_axis is None:
            yield 0.0, self._in_space(part)
        elif self._spans_time:
            if len(times := self._times_of(part)):
                yield 0.0, self._on_grid(part, times)
        else:
            layout = self._in_space(part)
            for time in self._times_of(part):
                yield time, layout.at(time_axis, time)

    def _given(self, index: int) -> Iterator[tuple[float, Layout]]:
        assert self.points is not None
        for experiment, _, points in by_experiment(self.problem, self.points):
            if experiment != index:
                continue
            has_times = self.is_series and self.time_axis is not None
            times = points[:, self.time_axis] if has_times else np.zeros(len(points))
            for time in np.unique(times):
                yield time, Layout.of_points(points[times == time])

    def _times_of(self, part: Record) -> np.ndarray:
        start, end = part.problem.extent["t"]
        if self.times is None:
            return np.array([end])
        return self.times[(start <= self.times) & (self.times <= end)]

    def _in_space(self, part: Record) -> Layout:
        if self.counts:
            return self._on_grid(part, np.zeros(0))
        size = _FRAME_SIZE if self.is_series and self.time_axis is not None else _SIZE
        mesh = mesh_of(part)
        if mesh is None:
            return Layout.of_box(part, self.axes, size)
        return Layout.of_mesh(part, mesh, self.axes, size)

    def _on_grid(self, part: Record, times: np.ndarray) -> Layout:
        extent = part.problem.extent
        lines = {name: np.linspace(*extent[name], count) for name, count in (self.counts or {}).items()}
        lines["t"] = times
        return Layout.of_grid(part, {axis: lines[extent.coordinates[axis]] for axis in self.axes})


def _times(
    problem: Problem, is_series: bool, count: int | None, given: Sequence[float] | None
) -> np.ndarray | None:
    """The times that were given, or else even steps and the ends of each experiment."""
    if "t" not in problem.coordinates:
        if count is not None or given is not None:
            raise InputError("this problem has no coordinate t. Leave the times out.")
        return None
    if given is not None:
        if count is not None:
            raise InputError("both the grid and the times give t. Leave one of them out.")
        return _checked(problem, given)
    if count is None and not is_series and len(problem.coordinates) > 1:
        return None
    if count is None:
        count = _TIMES if is_series else _LINE_IN_TIME
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError("the grid needs a whole number of points for t. Write it as t=50.")
    _check_count(count)
    times = np.linspace(*problem.extent["t"], count)
    ends = [experiment.extent["t"] for experiment in problem.experiments]
    return np.union1d(times, ends) if count > 1 else times


def _checked(problem: Problem, given: Sequence[float]) -> np.ndarray:
    try:
        times = np.unique(np.asarray(given, float))
    except (TypeError, ValueError):
        raise InputError("the times must be numbers, as in [0, 10, 60].") from None
    _check_count(len(times))
    start, end = problem.extent["t"]
    clipped = np.clip(times, start, end)
    if not (len(times) and np.isfinite(times).all() and is_rounded(times, clipped, end - start).all()):
        raise InputError(
            f"give times from {start:.8g} to {end:.8g}. To forecast, widen [domain] and fit again."
        )
    starts, ends = np.transpose([experiment.extent["t"] for experiment in problem.experiments])
    is_in_gap = np.all((clipped[:, None] < starts) | (ends < clipped[:, None]), axis=1)
    if is_in_gap.any():
        raise InputError(f"no experiment runs at t = {clipped[is_in_gap][0]:.8g}. Leave that time out.")
    return np.unique(clipped)


def _check_count(times: int) -> None:
    if times > MAX_TIMES:
        raise InputError(f"{times:,} times are over the limit of {MAX_TIMES:,} for VTK. Ask for fewer.")
