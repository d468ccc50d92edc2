"""An expression of coordinates, fields and unknowns, with its derivatives by the last two."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from pdeinfer.model.symbolic.functions import Variation, amplitudes
from pdeinfer.model.symbolic.program import Program
from pdeinfer.model.symbolic.symbols import Slot, expand, partial, slots_of, symbol


class Expansion(NamedTuple):
    """A formula to first order. Each part is an array, or a number where it does not vary."""

    value: Any
    by_slot: dict[Slot, Any]
    by_unknown: Mapping[str, Any]


class _Later(Mapping[str, Any]):
    """Computed when first read. A function has many slopes, and most callers want none of them."""

    def __init__(self, names: Sequence[str], compute: Callable[[], Iterable[Any]]) -> None:
        self._names, self._compute = names, compute

    @cached_property
    def _slopes(self) -> dict[str, Any]:
        return dict(zip(self._names, self._compute(), strict=True))

    def __getitem__(self, name: str) -> Any:
        return self._slopes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _Algebra:
    """What does not depend on the values of the unknowns. It is costly, so equal formulas share it."""

    def __init__(self, expression: sympy.Basic, coordinates: Sequence[str]) -> None:
        self.expression = expand(expression, coordinates)
        self.slots = slots_of(self.expression)
        known = [*map(symbol, coordinates), *(slot.symbol for slot in self.slots)]
        self.functions = dict(sorted(amplitudes(self.expression).items()))
        self.variations = sorted(self.expression.atoms(Variation), key=sympy.default_sort_key)
        names = {name.name for name in self.expression.free_symbols - set(known)}
        self.constants = sorted(names - self.functions.keys())
        self.unknowns = (*self.constants, *(name for own in self.functions.values() for name in own.waves))
        self._inputs = [*known, *map(symbol, [*self.constants, *self.functions])]

    @cached_property
    def partials(self) -> tuple[sympy.Expr, ...]:
        return tuple(partial(self.expression, slot.symbol) for slot in self.slots)

    @cached_property
    def is_linear(self) -> bool:
        switches = self.expression.atoms(sympy.core.relational.Relational)
        return not any(slots_of(part) for part in (*self.partials, *switches))

    @cached_property
    def value(self) -> Program:
        return Program([self.expression], self._inputs)

    @cached_property
    def expansion(self) -> Program:
        by_constant = [partial(self.expression, symbol(name)) for name in self.constants]
        held = {node: sympy.Dummy(real=True) for node in self.variations}
        plain, back = self.expression.xreplace(held), {dummy: node for node, dummy in held.items()}
        by_variation = [partial(plain, dummy).xreplace(back) for dummy in back]
        return Program([self.expression, *self.partials, *by_constant, *by_variation], self._inputs)

    def by_waves(self, inputs: Sequence[Any], by_variation: Sequence[Any]) -> Iterator[Any]:
        known = dict(zip(self._inputs, inputs, strict=True))
        for function in self.functions.values():
            parts = [
                [slope * shape for shape in function.shapes(node.orders, [known[a] for a in node.args[:-1]])]
                for node, slope in zip(self.variations, by_variation, strict=True)
                if node.function is function
            ]
            yield from map(sum, zip(*parts, strict=True))


_algebra = lru_cache(2048)(_Algebra)


class Formula:
    def __init__(
        self, expression: sympy.Basic, coordinates: Sequence[str], values: Mapping[str, float] | None = None
    ) -> None:
        """`values` are those of the unknowns."""
        self._algebra = algebra = _algebra(expression, tuple(coordinates))
        self.expression, self.slots, self.unknowns = algebra.expression, algebra.slots, algebra.unknowns
        self.values, self.dimension = values or {}, len(coordinates)

    @classmethod
    def of_slot(cls, slot: Slot, coordinates: Sequence[str]) -> "Formula":
        return cls(slot.symbol, coordinates)

    def at(self, values: Mapping[str, float]) -> "Formula":
        """The same formula, at other values of the unknowns."""
        formula = copy.copy(self)
        formula.values = values
        return formula

    def order(self, axis: int, field: int | None = None) -> int:
        """The highest derivative along an axis, of one field or of any."""
        return max((slot.orders[axis] for slot in self.slots if field in (None, slot.field)), default=0)

    @property
    def partials(self) -> tuple[sympy.Expr, ...]:
        return self._algebra.partials

    @property
    def is_linear(self) -> bool:
        return self._algebra.is_linear

    def __call__(self, points: Any, jets: Mapping[Slot, Any], xp: Any = np) -> Any:
        """The value at `points` (one row each), where the fields' derivatives are `jets`."""
        with np.errstate(all="ignore"):
            value = self._algebra.value(self._inputs(list(points.T), jets), xp)[0]
        return xp.broadcast_to(value, self._shape(points, jets))

    def linearise(
        self, points: np.ndarray, jets: Mapping[Slot, np.ndarray]
    ) -> tuple[np.ndarray, dict[Slot, np.ndarray]]:
        """The value, and its slope by each slot."""
        return self.expand(points, jets)[:2]

    def expand(self, points: np.ndarray, jets: Mapping[Slot, np.ndarray]) -> Expansion:
        """`on_grid`, for one row for each point, and with every part in the same shape."""
        shape = self._shape(points, jets)
        with np.errstate(all="ignore"):
            value, slopes, by_unknown = self.on_grid(list(points.T), jets)
        return Expansion(
            np.broadcast_to(value, shape),
            {slot: np.broadcast_to(slope, shape) for slot, slope in slopes.items()},
            _Later(self.unknowns, lambda: (np.broadcast_to(slope, shape) for slope in by_unknown.values())),
        )

    def value_on(self, coordinates: Sequence[Any], jets: Mapping[Slot, Any]) -> Any:
        """`on_grid`, without the slopes."""
        return self._algebra.value(self._inputs(coordinates, jets))[0]

    def on_grid(self, coordinates: Sequence[Any], jets: Mapping[Slot, Any]) -> Expansion:
        """Where the coordinates and the jets broadcast against each other."""
        algebra, inputs = self._algebra, self._inputs(coordinates, jets)
        value, *slopes = algebra.expansion(inputs)
        # A slope is infinite at isolated states, such as sqrt(u) at u = 0.
        slopes = [a if np.isfinite(a.sum()) else np.where(np.isfinite(a), a, 0.0) for a in slopes]
        by_slot, rest = dict(zip(self.slots, slopes, strict=False)), slopes[len(self.slots) :]
        if not algebra.functions:
            return Expansion(value, by_slot, dict(zip(self.unknowns, rest, strict=True)))
        count = len(algebra.constants)
        later = _Later(self.unknowns, lambda: [*rest[:count], *algebra.by_waves(inputs, rest[count:])])
        return Expansion(value, by_slot, later)

    def _inputs(self, coordinates: Sequence[Any], jets: Mapping[Slot, Any]) -> list[Any]:
        constants = (np.float64(self.values[name]) for name in self._algebra.constants)
        waves = ([self.values[name] for name in own.waves] for own in self._algebra.functions.values())
        return [*coordinates, *(jets[slot] for slot in self.slots), *constants, *waves]

    def _shape(self, points: Any, jets: Mapping[Slot, Any]) -> tuple[int, ...]:
        return np.broadcast_shapes((len(points),), *(jets[slot].shape for slot in self.slots))
