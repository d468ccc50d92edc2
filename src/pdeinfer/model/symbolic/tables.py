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
from pdeinfer.model.symbolic.symbols import is_slot, raised_order, slots_of, symbol


class Lookup(sympy.Function):
    """A table, or one of its derivatives. Each is a subclass."""

    is_real = True
    table: ClassVar["Table"]
    orders: ClassVar[tuple[int, ...]]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        if self.jumps(argindex - 1):
            return sympy.S.Zero
        return self.table.function(raised_order(self.orders, argindex - 1))(*self.args)

    def jumps(self, axis: int) -> bool:
        """Whether it is constant between the knots along one of its arguments."""
        return self.table.is_held or bool(self.orders[axis])

    @property
    def is_called(self) -> bool:
        """Whether its arguments are other than the coordinates or the fields that it is a table of."""
        pairs = zip(self.table.of, self.args, strict=True)
        return not all(x.is_Symbol and (is_slot(x) or x == symbol(name)) for name, x in pairs)

    @property
    def axes_with_field_jumps(self) -> list[int]:
        """The arguments that are fields, and along which it jumps at inner knots."""
        return [
            axis
            for axis, argument in enumerate(self.args)
            if self.jumps(axis) and slots_of(argument) and len(self.table.knots[axis]) > 2
        ]

    def nearest_knot(self, axis: int) -> sympy.Expr:
        """The inner knot that is nearest to one of its arguments."""
        return self.table.around_knots(axis).nearest(self.args[axis])


class AroundKnots(NamedTuple):
    """Functions of an argument that describe the inner knot nearest to it."""

    nearest: type[Lookup]
    previous: type[Lookup]  # the knot before that
    spacing: type[Lookup]  # its distance from its closer neighbour


class Table:
    """Values on a tensor grid of knots, which are interpolated multilinearly or held until the next knot.

    Beyond the grid they stay as at its edge, which only a trial solution may rely on.
    """

    def __init__(self, name: str, entry: TableEntry) -> None:
        self.name = name
        self.of = tuple(entry.of)
        self.is_held = entry.between == "hold"
        # Until its file has been read, it stands as a constant.
        self.knots = [np.array([0.0, 1.0])] * len(self.of)
        self.values = np.ones((2,) * len(self.of))
        self._has_rows = entry.data is not None
        if entry.data is not None:
            self.knots, self.values = _on_grid(name, self.of, entry.data)
        elif entry.path is None:
            raise InputError('it has no rows. Give it a path, as in { path = "log.csv", of = ["t"] }.')
        self._functions: dict[tuple[int, ...], type[Lookup]] = {}
        self.around_knots = cache(self._around_knots)

    def function(self, orders: tuple[int, ...]) -> type[Lookup]:
        """The SymPy function for a derivative of the table."""
        if orders not in self._functions:
            attributes = {"table": self, "orders": orders}
            self._functions[orders] = type(f"Lookup_{self.name}_{orders}", (Lookup,), attributes)
        return self._functions[orders]

    def called(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        """The table at other arguments than its own. Any that are numbers must lie within its rows."""
        for name, knots, x in zip(self.of, self.knots, arguments, strict=True):
            if self._has_rows and x.is_number and not knots[0] <= float(x) <= knots[-1]:
                raise InputError(
                    f"the table {self.name} runs from {name} = {knots[0]:.8g} to {knots[-1]:.8g}, and is "
                    f"read at {float(x):.8g}. It is never extrapolated: add rows, or check the units."
                )
        return self.function((0,) * len(self.of))(*arguments)

    def _around_knots(self, axis: int) -> AroundKnots:
        knots = self.knots[axis]
        midpoints = (knots[:-1] + knots[1:]) / 2
        gaps = np.diff(knots)

        def held(name: str, values: np.ndarray) -> type[Lookup]:
            data = {"x": midpoints.tolist(), name: [*values.tolist(), values[-1]]}
            return Table(name, TableEntry(of=["x"], between="hold", axes=[], data=data)).function((0,))

        return AroundKnots(
            held(f"{self.name} nearest {axis}", knots[1:-1]),
            held(f"{self.name} previous {axis}", knots[:-2]),
            held(f"{self.name} spacing {axis}", np.minimum(gaps[:-1], gaps[1:])),
        )

    def at(self, xp: Any, orders: Sequence[int], arguments: Sequence[Any]) -> Any:
        """Evaluate a derivative of the table, in the array library `xp`."""
        stencils = []
        for knots, order, x in zip(self.knots, orders, arguments, strict=True):
            stencils.append(self._stencil(xp, xp.asarray(knots), order, x))
        values = xp.asarray(self.values)
        total = 0
        for corner in itertools.product(*stencils):
            indices, weights = zip(*corner, strict=True)
            total = total + values[indices] * math.prod(weights)
        return total

    def _stencil(self, xp: Any, knots: Any, order: int, x: Any) -> list[tuple[Any, Any]]:
        """The index and the weight of each knot that contributes at x, along one argument."""
        preceding = xp.searchsorted(knots, x, side="right") - 1
        if self.is_held:
            return [(xp.clip(preceding, 0, len(knots) - 1), 1.0)]
        cell = xp.clip(preceding, 0, len(knots) - 2)
        width = knots[cell + 1] - knots[cell]
        clipped = xp.clip(x, knots[0], knots[-1])
        if order == 0:
            fraction = (clipped - knots[cell]) / width
            return [(cell, 1 - fraction), (cell + 1, fraction)]
        weight = xp.where(x == clipped, 1 / width, 0.0)
        return [(cell, -weight), (cell + 1, weight)]

    def turns(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """The inner knots along an axis, and the step or the bend at each, relative to the table's range.

        A bend is the distance of a value from the chord between its two neighbours.
        """
        knots = self.knots[axis]
        values = np.moveaxis(self.values, axis, -1)
        changes = np.diff(values)
        widths = np.diff(knots)
        if self.is_held:
            sizes = changes[..., :-1]
        else:
            sizes = np.diff(changes / widths) / (1 / widths[1:] + 1 / widths[:-1])
        other_axes = tuple(range(values.ndim - 1))
        largest = np.abs(sizes).max(axis=other_axes, initial=0)
        return knots[1:-1], largest / (np.ptp(values) or 1)


def _on_grid(
    name: str, of: Sequence[str], data: Mapping[str, list[float]]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Arrange a table's rows as the knots along each argument, and an array of values."""
    lengths = {len(column) for column in data.values()}
    if set(data) != {*of, name} or len(lengths) > 1:
        raise InputError(f"its data needs the columns {', '.join(of)} and {name}, all of one length.")
    rows = np.column_stack([data[key] for key in (*of, name)])
    if not np.isfinite(rows).all():
        raise InputError("its data has a value that is not finite. Remove that row.")

    knots, indices = [], []
    for column in rows.T[:-1]:
        distinct, inverse = np.unique(column, return_inverse=True)
        knots.append(distinct)
        indices.append(inverse)
    shape = tuple(map(len, knots))
    if min(shape) < 2:
        raise InputError(f"it has fewer than two values of {of[shape.index(min(shape))]}. Add rows.")
    if len(of) > 1 and len(np.unique(np.column_stack(indices), axis=0)) < math.prod(shape):
        raise InputError(
            f"its rows do not fill a grid of {' by '.join(map(str, shape))}. "
            f"Give a value for every combination of {' and '.join(of)}."
        )

    values = np.empty(shape)
    values[*indices] = rows[:, -1]
    is_overwritten = values[*indices] != rows[:, -1]
    if is_overwritten.any():
        point = rows[is_overwritten][0, :-1]
        place = ", ".join(f"{key} = {x:.8g}" for key, x in zip(of, point, strict=True))
        raise InputError(f'it has two values at {place}. Keep one, or write steps with between = "hold".')
    return knots, values
