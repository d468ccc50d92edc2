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
from pdeinfer.data.units import conversion
from pdeinfer.errors import InputError, quoted

_WANTED = Wanted(("x", "y", "z", "u", "v", "w", "Vx", "Vy"))
_SAME = 0.02  # of the spacing. Programs round their coordinates.


@dataclass(frozen=True)
class Frame:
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
        points, values = np.split(columns, [2 + ("z" in positions)])
        rows = pd.RangeIndex(1, points.shape[1] + 1) if sheet.shapes else sheet.columns[0].index
        if not len(rows):
            raise InputError(f"{sheet.name} has no vectors. Leave it out.")
        if (empty := np.isnan(points).any(axis=0)).any():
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
    """By name or, where the names are others, in the order x, y, u, v."""
    names = list(map(bare, sheet.headers))
    spellings = {name: (name,) for name in "xyz"} | SPELLINGS
    found = {
        own: names.index(name) for own, listed in spellings.items() for name in listed[::-1] if name in names
    }
    is_named = {"x", "y"} <= found.keys(), {"u", "v"} <= found.keys()
    others = [k for k, column in enumerate(sheet.columns) if k not in found.values() and k not in sheet.marks]
    for pair, named in zip(("xy", "uv"), is_named, strict=True):
        if not named:
            # 'u/Uinf' and 'u_mean' begin with the name. Order counts only where nothing else could be meant.
            starts = [[k for k in others if names[k].startswith(name)] for name in pair]
            is_clear = all(starts) or (len(others) >= 2 and not (set(pair) & found.keys() or sheet.shapes))
            if not is_clear:
                listed = ", ".join(quoted(header, 30) for header in sheet.headers[:8])
                raise InputError(
                    f"{sheet.header_place}: there are no columns for {' and '.join(pair)} among {listed}. "
                    "Name them x, y, u and v."
                )
            found |= zip(pair, [own[0] for own in starts] if all(starts) else others, strict=False)
            others = [k for k in others if k not in found.values()]
    return {name: found[name] for name in "xyzuvw" if name in found}


class Grid:
    """The distinct points of the first frame, in its order."""

    def __init__(self, first: Frame) -> None:
        self._name = first.name
        _, firsts = np.unique(first.points, axis=1, return_index=True)
        self.points = first.points[:, np.sort(firsts)]
        self._known: tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]] = np.empty(0), []

    def __len__(self) -> int:
        return self.points.shape[1]

    def passes(self, frame: Frame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The velocities at the grid's points, and where they count. A file may hold several frames."""
        if np.array_equal(frame.points, self.points):
            yield frame.values, frame.is_good
            return
        if not np.array_equal(frame.points, self._known[0]):
            points = self._match(frame)
            turns = pd.Series(points).groupby(points).cumcount()
            self._known = (
                frame.points,
                [(rows, points[rows]) for rows in turns.groupby(turns).indices.values()],
            )
        for rows, points in self._known[1]:
            values, is_given = np.zeros((len(frame.values), len(self))), np.zeros(len(self), bool)
            values[:, points], is_given[points] = frame.values[:, rows], frame.is_good[rows]
            yield values, is_given

    def _match(self, frame: Frame) -> np.ndarray:
        from scipy.spatial import KDTree

        tree, cure = KDTree(self.points.T), "Average frames on different grids apart."
        spacing = np.median(tree.query(self.points.T, [2])[0]) if len(self) > 1 else 0
        distances, points = tree.query(frame.points.T)
        if (off := distances > _SAME * spacing).any():
            place = ", ".join(f"{x:g}" for x in frame.points[:, np.argmax(off)])
            raise frame.sheet.fault(frame.rows, off, f"({place}) is not on the grid of {self._name}. {cure}")
        if lacking := len(self) - len(np.unique(points)):
            raise InputError(
                f"{frame.name}, {frame.sheet.row_word} {frame.rows[-1]}: it ends without {lacking:,} of the "
                f"{len(self):,} points on the grid of {self._name}. If it is cut short, copy it again. {cure}"
            )
        return points
