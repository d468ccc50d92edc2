"""How large each field has been so far, which is what its errors are measured against."""

import math

import numpy as np

from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.discretisation.system import System
from pdeinfer.model import Problem

# A field counts as no smaller than these shares:
_ROUNDING = 1e-6  # of its level,
_FELT = 1e-3  # of the size at which it would matter in one of its equations,
_COMPONENT = 0.03  # of the other components of a velocity,
_MIXING = 1e-9  # and of the fields whose rounding errors reach it.


class Sizes:
    def __init__(self, problem: Problem, space: Space) -> None:
        self._space, count = space, len(problem.fields)
        spans = [high - low for low, high in problem.domain.values()]
        self._lengths = {
            slot: math.prod(span**order for span, order in zip(spans, slot.orders, strict=True))
            for equation in problem.equations
            for slot in equation.formula.slots
        }
        self._is_level, self._others = space.constant > 0, 1 - np.eye(count)
        self._constraints = list(space.plan.multipliers)
        self._strengths = np.zeros((count, count))  # of each field, in each equation
        self._extremes = np.array([[-np.inf], [-np.inf], [0.0]]) * np.ones(count)  # highest, -lowest, wave
        self.so_far = np.zeros(count)

    def including(self, vectors: np.ndarray) -> np.ndarray:
        """The sizes, if these coefficients were to count."""
        return self._sizes(self._with(vectors))

    def add(self, vectors: np.ndarray) -> None:
        self._extremes = self._with(vectors)
        self.so_far = self._sizes(self._extremes)

    def couple(self, system: System) -> None:
        """Let a field that stays at zero be measured against the others in its equations."""
        self._strengths[:] = 0
        for row, expansion in zip(self._strengths, system.expansions, strict=False):
            for slot, slope in expansion.by_slot.items():
                row[slot.field] += abs(slope).sum() / slope.size / self._lengths[slot]

    def _with(self, vectors: np.ndarray) -> np.ndarray:
        high, low = vectors.max(axis=0), -vectors.min(axis=0)
        parts = np.array([high, low, np.maximum(high, low)])
        parts[:2, ~self._is_level], parts[2, self._is_level] = -np.inf, 0
        return np.maximum(self._extremes, np.maximum.reduceat(parts, self._space.starts[:-1], axis=1))

    def _sizes(self, extremes: np.ndarray) -> np.ndarray:
        high, low, wave = extremes
        ranges = high + low + 2 * wave
        others = (self._strengths * ranges) @ self._others
        is_in = self._strengths > 0
        felt = np.where(is_in, others / self._strengths, 0)
        floors = [
            _ROUNDING * np.maximum(high, low),
            _FELT * felt.min(axis=0, where=is_in, initial=felt.max()) * is_in.any(axis=0),
            _COMPONENT * felt[self._constraints].max(axis=0, initial=0),
            _MIXING * np.minimum(felt.max(axis=0), ranges.max()),
        ]
        return np.max([ranges, *floors], axis=0) + 1e-150
