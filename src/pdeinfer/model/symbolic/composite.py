"""Formulas that look beyond one point: integrals along a coordinate, and jumps across a seam.

Each is a function of some parts, and each part is a weighted sum of a local formula over a few places. So
anything that can evaluate local formulas, with or without slopes, evaluates these too, through `read`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import sympy

from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Slot

# For each local formula, its values at some points; or [points, columns], with slopes after the values.
Local = Callable[[Sequence[Formula], np.ndarray], Iterable[np.ndarray]]
# The ends of panels along an axis, on each of which the fields are smooth.
Edges = Callable[[int], np.ndarray]


class Rule(Protocol):
    """How a part follows from its formula."""

    @property
    def unknowns(self) -> Iterable[str]:
        """Those that move its places."""

    def __call__(self, part: "Quantity", points: np.ndarray, local: Local, edges: Edges) -> np.ndarray: ...


@dataclass(frozen=True)
class Beside:
    """At the point, or a hair from it."""

    axis: int = 0
    offset: float = 0.0
    unknowns = ()

    def __call__(self, part: "Quantity", points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        shifted = points + self.offset * (np.arange(points.shape[1]) == self.axis)
        return read([part], shifted, local, edges)[0]


@dataclass(frozen=True, eq=False)
class Composite:
    expression: sympy.Expr
    parts: tuple[tuple["Quantity", Rule], ...]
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
        return tuple(sorted({name for pair in self.parts for half in pair for name in half.unknowns}))

    @property
    def values(self) -> Mapping[str, float]:
        return self.parts[0][0].values

    @property
    def is_linear(self) -> bool:
        return self.outer.is_linear and all(part.is_linear for part, _ in self.parts)

    def at(self, values: Mapping[str, float]) -> "Composite":
        return replace(self, parts=tuple((part.at(values), rule) for part, rule in self.parts))

    def read(self, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        tables = [rule(part, points, local, edges) for part, rule in self.parts]
        values = {slot: tables[slot.field].reshape(len(points), -1)[:, 0] for slot in self.outer.slots}
        value, slopes = self.outer.linearise(points, values)
        if tables[0].ndim == 1:
            return value
        total = np.sum([slope[:, None] * tables[slot.field] for slot, slope in slopes.items()], axis=0)
        total[:, 0] = value
        return total


Quantity = Formula | Composite


def read(formulas: Sequence[Quantity], points: np.ndarray, local: Local, edges: Edges) -> list[np.ndarray]:
    """What `local` gives, for formulas of any kind. The local ones among them still share one call."""
    plain = [formula for formula in formulas if isinstance(formula, Formula)]
    tables = iter(local(plain, points) if plain else ())
    return [next(tables) if isinstance(f, Formula) else f.read(points, local, edges) for f in formulas]
