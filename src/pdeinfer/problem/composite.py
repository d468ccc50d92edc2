"""Formulas that look beyond one point: integrals along a coordinate, and jumps across a seam.

Each is a function of some parts, and each part is a weighted sum of a local formula over a few places. So
anything that can evaluate local formulas, with or without slopes, evaluates these too, through `read`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sympy

from pdeinfer.problem.formula import Formula
from pdeinfer.problem.functions import Variation
from pdeinfer.problem.holes import Hole, are_open
from pdeinfer.problem.symbols import Integral, Slot, expand, outermost, slots_of, symbol

_GAUSS = np.polynomial.legendre.leggauss(4)
_NODES = 2048  # at a time

# For each local formula, its values at some points; or [points, columns], with slopes after the values.
Local = Callable[[Sequence[Formula], np.ndarray], Iterable[np.ndarray]]
# The ends of panels along an axis, on each of which the fields are smooth.
Panels = Callable[[int], np.ndarray]
Part = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Beside:
    """At the point, or a hair from it."""

    axis: int = 0
    offset: float = 0.0

    def __call__(self, part: Part, points: np.ndarray, panels: Panels) -> np.ndarray:
        return part(points + self.offset * (np.arange(points.shape[1]) == self.axis))


@dataclass(frozen=True)
class Along:
    """The integral over one coordinate, outside the holes."""

    axis: int
    holes: Sequence[Hole]

    def __call__(self, part: Part, points: np.ndarray, panels: Panels) -> np.ndarray:
        is_along, edges = np.arange(points.shape[1]) == self.axis, panels(self.axis)
        lines, owners = np.unique(points * ~is_along, axis=0, return_inverse=True)
        (shares, weights), sums = _GAUSS, []
        for own in np.array_split(
            lines, min(len(lines), len(lines) * len(edges) * len(shares) // _NODES + 1)
        ):
            low, high = (
                (own[:, None] + ends[:, None] * is_along).reshape(-1, len(is_along))
                for ends in (edges[:-1], edges[1:])
            )
            for hole in self.holes:
                for end, other in ((low, high), (high, low)):
                    if (cut := hole.holds(end) & ~hole.holds(other)).any():
                        end[cut] = hole.crossing(end[cut], other[cut])
            nodes = (low[:, None] + (high - low)[:, None] * (shares[:, None] + 1) / 2).reshape(
                -1, len(is_along)
            )
            table, is_open = part(nodes).T, are_open(self.holes, nodes)
            weighted = np.where(is_open, table, 0) * np.outer((high - low)[:, self.axis], weights / 2).ravel()
            sums.append(weighted.reshape(*table.shape[:-1], len(own), -1).sum(axis=-1).T)
        return np.concatenate(sums)[owners.ravel()]


@dataclass(frozen=True, eq=False)
class Composite:
    expression: sympy.Expr
    parts: tuple[tuple["Quantity", Beside | Along], ...]
    outer: Formula  # with the parts in the place of fields

    @classmethod
    def sum(cls, parts: Sequence[tuple[Formula, Beside]], coordinates: Sequence[str]) -> "Composite":
        outer = sympy.Add(*(Slot(k, (0,) * len(coordinates)).symbol for k in range(len(parts))))
        return cls(
            sympy.Add(*(part.expression for part, _ in parts)), tuple(parts), Formula(outer, coordinates)
        )

    @property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(sorted({slot for part, _ in self.parts for slot in part.slots}))

    @property
    def unknowns(self) -> tuple[str, ...]:
        return tuple(sorted({name for part, _ in self.parts for name in part.unknowns}))

    @property
    def values(self) -> Mapping[str, float]:
        return self.parts[0][0].values

    @property
    def is_linear(self) -> bool:
        return self.outer.is_linear and all(part.is_linear for part, _ in self.parts)

    def at(self, values: Mapping[str, float]) -> "Composite":
        return replace(self, parts=tuple((part.at(values), place) for part, place in self.parts))

    def read(self, points: np.ndarray, local: Local, panels: Panels) -> np.ndarray:
        def one(part: Quantity, nodes: np.ndarray) -> np.ndarray:
            return read([part], nodes, local, panels)[0]

        tables = [place(partial(one, part), points, panels) for part, place in self.parts]
        values = {slot: tables[slot.field].reshape(len(points), -1)[:, 0] for slot in self.outer.slots}
        value, slopes = self.outer.linearise(points, values)
        if tables[0].ndim == 1:
            return value
        total = np.sum([slope[:, None] * tables[slot.field] for slot, slope in slopes.items()], axis=0)
        total[:, 0] = value
        return total


Quantity = Formula | Composite


def read(formulas: Sequence[Quantity], points: np.ndarray, local: Local, panels: Panels) -> list[np.ndarray]:
    """What `local` gives, for formulas of any kind. The local ones among them still share one call."""
    plain = [formula for formula in formulas if isinstance(formula, Formula)]
    found = iter(local(plain, points) if plain else ())
    return [next(found) if isinstance(f, Formula) else f.read(points, local, panels) for f in formulas]


def quantity(expression: sympy.Expr, coordinates: Sequence[str], holes: Sequence[Hole]) -> Quantity:
    if not expression.has(Integral) or not (expression := expand(expression, coordinates)).has(Integral):
        return Formula(expression, coordinates)
    parts: dict[sympy.Expr, tuple[Quantity, Beside | Along]] = {
        node: (quantity(node.args[0], coordinates, holes), Along(coordinates.index(node.args[1].name), holes))
        for node in outermost(expression, Integral)
    }
    rest = expression.xreplace(dict.fromkeys(parts, symbol(coordinates[0])))
    parts |= {node: (Formula(node, coordinates), Beside()) for node in outermost(rest, Variation)}
    rest = expression.xreplace(dict.fromkeys(parts, symbol(coordinates[0])))
    names = sorted(rest.free_symbols - set(map(symbol, coordinates)), key=str)
    parts |= {name: (Formula(name, coordinates), Beside()) for name in names}
    fields = {node: Slot(k, (0,) * len(coordinates)).symbol for k, node in enumerate(parts)}
    return Composite(expression, tuple(parts.values()), Formula(expression.xreplace(fields), coordinates))


def varies_along(expression: sympy.Basic, coordinate: str) -> bool:
    """False where it is integrated over that coordinate, or is made of functions of the others."""
    own = symbol(coordinate)
    over = {node: sympy.Dummy() for node in expression.atoms(Integral) if node.args[1] == own}
    rest = expression.xreplace(over)
    return bool(not (over or rest.has(Variation)) or slots_of(rest) or rest.has(own))
