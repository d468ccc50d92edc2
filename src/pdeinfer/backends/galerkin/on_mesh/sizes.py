"""How large each field has been so far, which is what its errors are measured against."""

import math

import numpy as np

from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.discretisation.system import System
from pdeinfer.backends.galerkin.options import STEPS
from pdeinfer.model import Problem


class Sizes:
    """A field's size is its range, estimated from its coefficients, with a floor for a field that is flat."""

    def __init__(self, problem: Problem, space: Space) -> None:
        count = len(problem.fields)
        spans = [high - low for low, high in problem.domain.values()]
        self._space = space
        # A field of size 1 has derivatives of about 1 over these.
        self._length_scales = {}
        for equation in problem.equations:
            for slot in equation.formula.slots:
                powers = (span**order for span, order in zip(spans, slot.orders, strict=True))
                self._length_scales[slot] = math.prod(powers)
        # The other coefficients are those of sines and cosines, which oscillate about the level.
        self._is_level = space.constant > 0
        self._off_diagonal = 1 - np.eye(count)
        self._constraints = list(space.plan.multipliers)
        self._couplings = np.zeros((count, count))  # [equations, fields]: the terms of a field of size 1
        # For each field: its highest level, minus its lowest level, and its largest oscillation.
        self._extremes = np.array([np.full(count, -np.inf), np.full(count, -np.inf), np.zeros(count)])
        self.so_far = np.zeros(count)

    def including(self, vectors: np.ndarray) -> np.ndarray:
        """Return the sizes as they would be if these vectors of coefficients were added."""
        return self._sizes(self._extremes_with(vectors))

    def add(self, vectors: np.ndarray) -> None:
        self._extremes = self._extremes_with(vectors)
        self.so_far = self._sizes(self._extremes)

    def couple(self, system: System) -> None:
        """Measure how strongly each field enters each equation, which gives a size to one that stays zero."""
        self._couplings[:] = 0
        for row, expansion in zip(self._couplings, system.expansions, strict=False):
            for slot, partial in expansion.by_slot.items():
                row[slot.field] += abs(partial).sum() / partial.size / self._length_scales[slot]

    def _extremes_with(self, vectors: np.ndarray) -> np.ndarray:
        highest = vectors.max(axis=0)
        minus_lowest = -vectors.min(axis=0)
        by_coefficient = np.array([highest, minus_lowest, np.maximum(highest, minus_lowest)])
        by_coefficient[:2, ~self._is_level] = -np.inf
        by_coefficient[2, self._is_level] = 0
        by_field = np.maximum.reduceat(by_coefficient, self._space.starts[:-1], axis=1)
        return np.maximum(self._extremes, by_field)

    def _sizes(self, extremes: np.ndarray) -> np.ndarray:
        highest, minus_lowest, oscillation = extremes
        ranges = highest + minus_lowest + 2 * oscillation
        # These three are [equations, fields].
        other_terms = (self._couplings * ranges) @ self._off_diagonal
        appears = self._couplings > 0
        balancing = np.where(appears, other_terms / self._couplings, 0)
        least_balancing = balancing.min(axis=0, where=appears, initial=balancing.max())
        floors = [
            STEPS.level_floor * np.maximum(highest, minus_lowest),
            STEPS.balance_floor * np.where(appears.any(axis=0), least_balancing, 0),
            STEPS.component_floor * balancing[self._constraints].max(axis=0, initial=0),
            STEPS.rounding_floor * np.minimum(balancing.max(axis=0), ranges.max()),
        ]
        return np.max([ranges, *floors], axis=0) + 1e-150
