"""A solver's fields with their sensitivities, and formulas of them by the chain rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from pdeinfer.model import Formula, Quantity, Slot, read
from pdeinfer.model.symbolic.composite import Edges

_MOST_LEVEL_DEGREE = 3
_ROWS_PER_LEVEL_DEGREE = 10


class LinearisedFields(ABC):
    """Their arrays have a column for the fields, and then one for each sensitivity."""

    names: tuple[str, ...]  # of the variables to which those are sensitivities

    @abstractmethod
    def jets(
        self, slots: set[Slot], points: np.ndarray, columns: int | None = None
    ) -> dict[Slot, np.ndarray]:
        """Evaluate these derivatives of the fields, each as [columns, points]."""

    @property
    @abstractmethod
    def edges(self) -> Edges:
        """Where integrals of the fields are to be split."""

    @abstractmethod
    def recombined(self, combinations: np.ndarray, names: tuple[str, ...]) -> Self:
        """The fields whose columns are `combinations` of these, as [new columns, columns]."""

    @abstractmethod
    def with_levels_of(self, other: Self) -> Self:
        """What the equations leave open, such as the level of a pressure, is taken from other fields."""

    def shifted(self, changes: np.ndarray) -> Self:
        """The fields to first order in `changes` of the variables."""
        combinations = np.eye(1 + len(changes))
        combinations[0, 1:] = changes
        return self.recombined(combinations, self.names)

    def evaluate(self, formulas: Iterable[Quantity], points: np.ndarray) -> np.ndarray:
        """Return the values, as [formulas, points]."""
        return np.array(read(list(formulas), points, self._evaluate_pointwise, self.edges))

    def expand(
        self,
        formulas: Mapping[str, Quantity],
        points: np.ndarray,
        unknowns: list[str],
        added: Callable[[Slot, np.ndarray], np.ndarray | float] = lambda slot, points: 0.0,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each formula's values, and its total derivatives by the unknowns as [points, unknowns].

        `added` is a further part of the fields.
        """

        def expand_pointwise(pointwise: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
            jets = self.jets(_slots_of(pointwise), nodes)
            for slot, jet in jets.items():
                jet[0] += added(slot, nodes)
            for formula in pointwise:
                yield self._chain_rule(self._as_solved(formula, nodes), nodes, jets, unknowns)

        tables = read(list(formulas.values()), points, expand_pointwise, self.edges)
        return ((table[:, 0], table[:, 1:]) for table in tables)

    def _evaluate_pointwise(self, formulas: Sequence[Formula], points: np.ndarray) -> list[np.ndarray]:
        jets = self.jets(_slots_of(formulas), points, 1)
        values = {slot: jet[0] for slot, jet in jets.items()}
        return [self._as_solved(formula, points)(points, values) for formula in formulas]

    def _chain_rule(
        self, formula: Formula, points: np.ndarray, jets: Mapping[Slot, np.ndarray], unknowns: list[str]
    ) -> np.ndarray:
        """Return f and df/dθ = Σ (∂f/∂u) du/dθ + ∂f/∂θ, as [points, 1 + unknowns]."""
        rows = {name: row for row, name in enumerate(unknowns, 1)}
        value, by_slot, by_unknown = formula.expand(points, {slot: jet[0] for slot, jet in jets.items()})
        table = np.zeros((1 + len(unknowns), len(points)))
        table[0] = value
        for slot, partial in by_slot.items():
            table[[rows[name] for name in self.names]] += partial * jets[slot][1:]
        for name in rows.keys() & by_unknown:
            table[rows[name]] += by_unknown[name]
        return table.T

    def _as_solved(self, formula: Formula, points: np.ndarray) -> Formula:
        """The formula with any changes that the solver made to the equations."""
        return formula


def level_degree(times: np.ndarray) -> int:
    """The degree in time of a level that is fitted to rows at these times."""
    return min(len(np.unique(times)) - 1, len(times) // _ROWS_PER_LEVEL_DEGREE, _MOST_LEVEL_DEGREE)


def _slots_of(formulas: Sequence[Formula]) -> set[Slot]:
    return {slot for formula in formulas for slot in formula.slots}
