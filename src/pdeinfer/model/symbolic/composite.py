"""Formulas that look beyond one point: integrals, values at other places, and jumps across an interface.

Each is a function of some parts, and each part is a weighted sum of a local formula over a few points. So
anything that can evaluate local formulas, with or without derivatives, evaluates these too, through `read`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import sympy

from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Slot

# Evaluates local formulas at points. Each gives [points], or [points, columns] with its values in the first
# column and their derivatives in the others.
Local = Callable[[Sequence[Formula], np.ndarray], Iterable[np.ndarray]]
# The ends of panels along an axis, on each of which the fields are smooth. In space, an interface at which
# the fields are split is listed twice.
Edges = Callable[[int], np.ndarray]


@dataclass(frozen=True, eq=False)
class MeshEdges:
    """The `Edges` of fields on a mesh. Integrals over named boundaries and regions use that mesh."""

    mesh: Mesh
    along: Edges = lambda axis: np.empty(0)  # for the axes that have panels, such as t

    def __call__(self, axis: int) -> np.ndarray:
        return self.along(axis)


class Rule(Protocol):
    """How to evaluate a part: at which points its formula is read, and with what weights."""

    @property
    def unknowns(self) -> Iterable[str]:
        """The unknowns on which those points depend."""

    def __call__(self, part: "Quantity", points: np.ndarray, local: Local, edges: Edges) -> np.ndarray: ...


@dataclass(frozen=True)
class Beside:
    """The rule that evaluates a part at the point itself, or at a small offset along one axis."""

    axis: int = 0
    offset: float = 0.0
    unknowns = ()

    def __call__(self, part: "Quantity", points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        shift = np.zeros(points.shape[1])
        shift[self.axis] = self.offset
        return read([part], points + shift, local, edges)[0]


@dataclass(frozen=True, eq=False)
class Composite:
    """An outer formula of some parts, each of which is evaluated by its rule."""

    expression: sympy.Expr
    parts: tuple[tuple["Quantity", Rule], ...]
    outer: Formula  # with the parts in the place of fields

    @classmethod
    def sum(cls, parts: Sequence[tuple[Formula, Beside]], coordinates: Sequence[str]) -> "Composite":
        placeholders = [Slot(index, (0,) * len(coordinates)).symbol for index in range(len(parts))]
        outer = Formula(sympy.Add(*placeholders), coordinates)
        expression = sympy.Add(*(part.expression for part, _ in parts))
        return cls(expression, tuple(parts), outer)

    @property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(sorted({slot for part, _ in self.parts for slot in part.slots}))

    @property
    def unknowns(self) -> tuple[str, ...]:
        names: set[str] = set()
        for part, rule in self.parts:
            names.update(part.unknowns, rule.unknowns)
        return tuple(sorted(names))

    @property
    def values(self) -> Mapping[str, float]:
        first_part, _ = self.parts[0]
        return first_part.values

    @property
    def is_linear(self) -> bool:
        return self.outer.is_linear and all(part.is_linear for part, _ in self.parts)

    def at(self, values: Mapping[str, float]) -> "Composite":
        return replace(self, parts=tuple((part.at(values), rule) for part, rule in self.parts))

    def read(self, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        """Evaluate it in the form that `local` gives. Any derivatives follow by the chain rule."""
        tables = [rule(part, points, local, edges) for part, rule in self.parts]
        values = {slot: tables[slot.field].reshape(len(points), -1)[:, 0] for slot in self.outer.slots}
        value, by_part = self.outer.linearise(points, values)
        if tables[0].ndim == 1:
            return value
        terms = [derivative[:, None] * tables[slot.field] for slot, derivative in by_part.items()]
        total = np.sum(terms, axis=0)
        total[:, 0] = value
        return total


Quantity = Formula | Composite


def read(formulas: Sequence[Quantity], points: np.ndarray, local: Local, edges: Edges) -> list[np.ndarray]:
    """Evaluate formulas of any kind through `local`. The local ones among them share one call."""
    local_formulas = [formula for formula in formulas if isinstance(formula, Formula)]
    local_tables = iter(local(local_formulas, points) if local_formulas else ())
    tables = []
    for formula in formulas:
        if isinstance(formula, Formula):
            tables.append(next(local_tables))
        else:
            tables.append(formula.read(points, local, edges))
    return tables
