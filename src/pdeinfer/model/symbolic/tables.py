"""Known functions from `[tables]`, as SymPy functions that carry their numbers."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.schema import TableEntry
from pdeinfer.model.symbolic.symbols import slots_of


class Lookup(sympy.Function):
    """A table, or one of its derivatives. Each is a subclass."""

    is_real = True
    table: ClassVar["Table"]
    orders: ClassVar[tuple[int, ...]]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        if self.jumps(argindex - 1):
            return sympy.S.Zero
        orders = tuple(order + (axis == argindex - 1) for axis, order in enumerate(self.orders))
        return self.table.function(orders)(*self.args)

    def jumps(self, axis: int) -> bool:
        """Whether it is constant between the rows along one of its arguments."""
        return self.table.is_held or bool(self.orders[axis])

    @property
    def axes_with_field_jumps(self) -> list[int]:
        """The arguments that are fields, and along which it jumps at inner rows."""
        return [
            axis
            for axis, argument in enumerate(self.args)
            if self.jumps(axis) and slots_of(argument) and len(self.table.knots[axis]) > 2
        ]

    def nearest_knot(self, axis: int) -> sympy.Expr:
        """The inner row that is nearest to one of its arguments."""
        return self.table.around_knots(axis).nearest(self.args[axis])


class AroundKnots(NamedTuple):
    """Functions of an argument that describe the inner knot nearest to it."""

    nearest: type[Lookup]
    previous: type[Lookup]  # the knot before that
    spacing: type[Lookup]  # its distance from its closer neighbour


class Table:
    """Values on a grid. Beyond it they stay as at its edge, which only a trial solution may rely on."""

    def __init__(self, name: str, entry: TableEntry) -> None:
        self.name, self.of, self.is_held = name, tuple(entry.of), entry.between == "hold"
        # Until its file has been read, it stands as a constant.
        self.knots, self.values = [np.array([0.0, 1.0])] * len(self.of), np.ones((2,) * len(self.of))
        if entry.data is not None:
            self.knots, self.values = _on_grid(name, self.of, entry.data)
        elif entry.path is None:
            raise InputError('it has no rows. Give it a path, as in { path = "log.csv", of = ["t"] }.')
        self._functions: dict[tuple[int, ...], type[Lookup]] = {}
        self.around_knots = cache(self._around_knots)

    def function(self, orders: tuple[int, ...]) -> type[Lookup]:
        if orders not in self._functions:
            parts = {"table": self, "orders": orders}
            self._functions[orders] = type(f"Lookup_{self.name}_{orders}", (Lookup,), parts)
        return self._functions[orders]

    def _around_knots(self, axis: int) -> AroundKnots:
        knots = self.knots[axis]
        midpoints, gaps = (knots[:-1] + knots[1:]) / 2, np.diff(knots)

        def held(name: str, values: np.ndarray) -> type[Lookup]:
            data = {"x": midpoints.tolist(), name: [*values.tolist(), values[-1]]}
            return Table(name, TableEntry(of=["x"], between="hold", axes=[], data=data)).function((0,))

        return AroundKnots(
            held(f"{self.name} nearest {axis}", knots[1:-1]),
            held(f"{self.name} previous {axis}", knots[:-2]),
            held(f"{self.name} spacing {axis}", np.minimum(gaps[:-1], gaps[1:])),
        )

    def at(self, xp: Any, orders: Sequence[int], arguments: Sequence[Any]) -> Any:
        """A derivative, in the array library `xp`."""
        corners = []
        for knots, order, x in zip(map(xp.asarray, self.knots), orders, arguments, strict=True):
            cell = xp.clip(xp.searchsorted(knots, x, side="right") - 1, 0, len(knots) - 2 + self.is_held)
            if self.is_held:
                corners.append([(cell, 1.0)])
                continue
            width, within = knots[cell + 1] - knots[cell], xp.clip(x, knots[0], knots[-1])
            rise = (x == within) / width if order else (within - knots[cell]) / width
            corners.append([(cell, (not order) - rise), (cell + 1, rise)])
        values = xp.asarray(self.values)
        return sum(
            values[tuple(cell for cell, _ in corner)] * math.prod(weight for _, weight in corner)
            for corner in itertools.product(*corners)
        )

    def turns(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """The inner knots along an axis, and the step or the bend at each as a share of the table's range."""
        knots, values = self.knots[axis], np.moveaxis(self.values, axis, -1)
        changes, widths = np.diff(values), np.diff(knots)
        if self.is_held:
            sizes = changes[..., :-1]
        else:
            sizes = np.diff(changes / widths) / (1 / widths[1:] + 1 / widths[:-1])
        largest = np.abs(sizes).max(axis=tuple(range(values.ndim - 1)), initial=0)
        return knots[1:-1], largest / (np.ptp(values) or 1)


def _on_grid(
    name: str, of: Sequence[str], data: Mapping[str, list[float]]
) -> tuple[list[np.ndarray], np.ndarray]:
    if set(data) != {*of, name} or len(set(map(len, data.values()))) > 1:
        raise InputError(f"its data needs the columns {', '.join(of)} and {name}, all of one length.")
    rows = np.column_stack([data[key] for key in (*of, name)])
    if not np.isfinite(rows).all():
        raise InputError("its data has a value that is not finite. Remove that row.")
    knots, cells = zip(*(np.unique(line, return_inverse=True) for line in rows.T[:-1]), strict=True)
    shape = tuple(map(len, knots))
    if min(shape) < 2:
        raise InputError(f"it has fewer than two values of {of[shape.index(min(shape))]}. Add rows.")
    if math.prod(shape) > len(np.unique(np.column_stack(cells), axis=0) if len(of) > 1 else rows):
        raise InputError(
            f"its rows do not fill a grid of {' by '.join(map(str, shape))}. "
            f"Give a value for every combination of {' and '.join(of)}."
        )
    values = np.empty(shape)
    values[cells] = rows[:, -1]
    if (differs := values[cells] != rows[:, -1]).any():
        place = ", ".join(f"{key} = {x:.8g}" for key, x in zip(of, rows[differs][0], strict=False))
        raise InputError(f'it has two values at {place}. Keep one, or write steps with between = "hold".')
    return list(knots), values
