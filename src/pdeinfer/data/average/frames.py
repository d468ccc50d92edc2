"""One frame of vectors, and the grid that a series of them shares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.formats.cells import numbers
from pdeinfer.data.formats.exports.piv import SPELLINGS
from pdeinfer.data.formats.headers import bare, split_unit
from pdeinfer.data.formats.sheet import Sheet, Wanted, check_size
from pdeinfer.data.formats.sheets import sheet_of
from pdeinfer.errors import InputError, quoted
from pdeinfer.units import conversion

_WANTED = Wanted(("x", "y", "z", "u", "v", "w", "Vx", "Vy"))
_SAME_POINT = 0.02  # a distance, as a share of the grid's spacing. Programs round their coordinates.


@dataclass(frozen=True)
class Frame:
    """The vectors of one table."""

    sheet: Sheet
    rows: pd.Index
    units: dict[str, str]  # of the coordinates, and then of the velocities
    points: np.ndarray  # [coordinates, rows]
    values: np.ndarray  # [velocities, rows]
    is_good: np.ndarray

    @classmethod
    def read(cls, table: Any) -> "Frame":
        sheet = sheet_of(table, _WANTED)
        positions = _positions(sheet)
        shape = np.broadcast_shapes(*map(sheet.shape, positions.values()))
        check_size(sheet.name, int(np.prod(shape, dtype=float)), 0)
        shaped = (numbers(sheet, k).reshape(sheet.shape(k)) for k in positions.values())
        columns = np.array([np.broadcast_to(column, shape).ravel() for column in shaped])
        dimension = 3 if "z" in positions else 2
        points, values = columns[:dimension], columns[dimension:]
        rows = pd.RangeIndex(1, points.shape[1] + 1) if sheet.shapes else sheet.columns[0].index
        if not len(rows):
            raise InputError(f"{sheet.name} has no vectors. Leave it out.")
        empty = np.isnan(points).any(axis=0)
        if empty.any():
            raise sheet.fault(rows, empty, "a coordinate is empty. Give every coordinate, or delete the row.")
        is_good = ~np.broadcast_to(sheet.marked(), shape).ravel() & ~np.isnan(values).any(axis=0)
        units = {name: split_unit(sheet.headers[k])[1] for name, k in positions.items()}
        return cls(sheet, rows, units, points, values, is_good)

    @property
    def name(self) -> str:
        return self.sheet.name

    @property
    def coordinates(self) -> list[str]:
        return list(self.units)[: len(self.points)]

    @property
    def velocities(self) -> list[str]:
        return list(self.units)[len(self.points) :]

    def in_units_of(self, first: "Frame") -> "Frame":
        """This frame, converted to the units of the first. A column with no unit is left as it is."""
        if list(self.units) != list(first.units):
            raise InputError(
                f"{self.sheet.header_place}: it has {', '.join(self.units)}, and {first.name} has "
                f"{', '.join(first.units)}. Average each series apart."
            )
        if self.units == first.units:
            return self
        scales = []
        for name, unit in self.units.items():
            try:
                scales.append([conversion(unit, first.units[name])[0] if unit and first.units[name] else 1])
            except InputError as error:
                raise InputError(
                    f"{self.sheet.header_place}: for {name}, {error}, its unit in {first.name}. "
                    "Export all frames in the same units."
                ) from None
        count = len(self.points)
        return replace(self, points=self.points * scales[:count], values=self.values * scales[count:])


def _positions(sheet: Sheet) -> dict[str, int]:
    """The column of each coordinate and velocity: by name if possible, or else in the order x, y, u, v."""
    headers = [bare(header) for header in sheet.headers]
    positions = {}
    for name, spellings in ({name: (name,) for name in "xyz"} | SPELLINGS).items():
        present = [spelling for spelling in spellings if spelling in headers]
        if present:
            positions[name] = headers.index(present[0])
    free = [k for k in range(len(sheet.columns)) if k not in positions.values() and k not in sheet.marks]
    for pair in ("xy", "uv"):
        if missing := [name for name in pair if name not in positions]:
            positions |= zip(missing, _infer_columns(sheet, missing, free), strict=True)
            free = [k for k in free if k not in positions.values()]
    return {name: positions[name] for name in "xyzuvw" if name in positions}


def _infer_columns(sheet: Sheet, names: list[str], free: list[int]) -> list[int]:
    """The columns among the `free` ones for x and y, for u and v, or for one of them."""
    # 'u/Uinf' and 'u_mean' begin with the name.
    by_prefix = [[k for k in free if bare(sheet.headers[k]).startswith(name)] for name in names]
    if all(by_prefix):
        return [matches[0] for matches in by_prefix]
    # Order counts only where nothing else could be meant.
    if len(free) >= len(names) == 2 and not sheet.shapes:
        return free[:2]
    listed = ", ".join(quoted(header, 30) for header in sheet.headers[:8])
    raise InputError(
        f"{sheet.header_place}: there are no columns for {' and '.join(names)} among {listed}. "
        "Name them x, y, u and v."
    )


class Grid:
    """The distinct points of the first frame, in its order."""

    def __init__(self, first: Frame) -> None:
        self._name = first.name
        _, firsts = np.unique(first.points, axis=1, return_index=True)
        self.points = first.points[:, np.sort(firsts)]
        # The last points that were matched to the grid, and for each pass its rows and their grid indices.
        self._matched_points = np.empty(0)
        self._matched_passes: list[tuple[np.ndarray, np.ndarray]] = []

    def __len__(self) -> int:
        return self.points.shape[1]

    def passes(self, frame: Frame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The velocities at the grid's points, and a mask of the good ones, for each pass over the grid.

        A file that holds several frames makes several passes.
        """
        if np.array_equal(frame.points, self.points):
            yield frame.values, frame.is_good
            return
        if not np.array_equal(frame.points, self._matched_points):
            indices = self._match(frame)
            pass_of_row = pd.Series(indices).groupby(indices).cumcount()
            rows_by_pass = pass_of_row.groupby(pass_of_row).indices.values()
            self._matched_points = frame.points
            self._matched_passes = [(rows, indices[rows]) for rows in rows_by_pass]
        for rows, indices in self._matched_passes:
            values = np.zeros((len(frame.values), len(self)))
            values[:, indices] = frame.values[:, rows]
            is_given = np.zeros(len(self), bool)
            is_given[indices] = frame.is_good[rows]
            yield values, is_given

    def _match(self, frame: Frame) -> np.ndarray:
        """The index on the grid of each row. A frame must cover the whole grid, and lie on it."""
        from scipy.spatial import KDTree

        cure = "Average frames on different grids apart."
        tree = KDTree(self.points.T)
        spacing = np.median(tree.query(self.points.T, [2])[0]) if len(self) > 1 else 0
        distances, indices = tree.query(frame.points.T)
        off = distances > _SAME_POINT * spacing
        if off.any():
            place = ", ".join(f"{x:g}" for x in frame.points[:, np.argmax(off)])
            raise frame.sheet.fault(frame.rows, off, f"({place}) is not on the grid of {self._name}. {cure}")
        missing = len(self) - len(np.unique(indices))
        if missing:
            raise InputError(
                f"{frame.name}, {frame.sheet.row_word} {frame.rows[-1]}: it ends without {missing:,} of the "
                f"{len(self):,} points on the grid of {self._name}. If it is cut short, copy it again. {cure}"
            )
        return indices
