"""The variables of a weak form. No name in a problem can clash with these, as they hold a space."""

from dataclasses import dataclass
from typing import NamedTuple

import sympy

from pdeinfer.model import Slot
from pdeinfer.model.symbolic.symbols import slots_of, symbol

CELL_SIZE = symbol("cell size")
DEGREE = symbol("polynomial degree")


def normal(coordinate: str) -> sympy.Symbol:
    return symbol(f"normal {coordinate}")


def indicator(region: str) -> sympy.Symbol:
    """1 in the cells of a region of the mesh, and -1 in the others."""
    return symbol(f"region {region}")


def has_indicator(expression: sympy.Basic) -> bool:
    return any(variable.name.startswith("region ") for variable in expression.free_symbols)


def penalty(field: int) -> sympy.Symbol:
    """The size of a field's diffusion coefficient, or of what stands in for it."""
    return symbol(f"penalty {field}")


def forcing(relation: int) -> sympy.Symbol:
    """The model discrepancy of a relation."""
    return symbol(f"forcing {relation}")


def is_forcing(variable: sympy.Symbol) -> bool:
    return variable.name.startswith("forcing ")


class Test(NamedTuple):
    """The test function of one field's equation, or its derivative along an axis."""

    field: int
    axis: int | None = None


Integrand = dict[Test, sympy.Expr]  # the factor on each test function


@dataclass(frozen=True)
class Axes:
    """Which of a problem's coordinates are space, and which is time."""

    names: tuple[str, ...]

    @property
    def time(self) -> int | None:
        return self.names.index("t") if "t" in self.names else None

    @property
    def space(self) -> tuple[int, ...]:
        return tuple(axis for axis, name in enumerate(self.names) if name != "t")

    @property
    def space_symbols(self) -> list[sympy.Symbol]:
        return [symbol(self.names[axis]) for axis in self.space]

    def slot(self, field: int, *axes: int) -> Slot:
        """A field, differentiated along these axes."""
        return Slot(field, tuple(axes.count(axis) for axis in range(len(self.names))))

    def time_order(self, slot: Slot) -> int:
        return 0 if self.time is None else slot.orders[self.time]

    def space_order(self, slot: Slot) -> int:
        return sum(slot.orders) - self.time_order(slot)

    def space_columns(self, slot: Slot) -> tuple[int, ...]:
        """The columns of a mesh along which a slot is differentiated, each as often as it is."""
        return tuple(column for column, axis in enumerate(self.space) for _ in range(slot.orders[axis]))

    def highest_space_order(self, expression: sympy.Basic) -> int:
        """-1 if the expression has no field."""
        return max(map(self.space_order, slots_of(expression)), default=-1)
