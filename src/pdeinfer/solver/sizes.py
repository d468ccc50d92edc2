"""How large each field has been so far, which is what its errors are measured against."""

import math

import numpy as np

from pdeinfer.problem import Problem
from pdeinfer.solver.space import Space
from pdeinfer.solver.system import System

_FELT = 1e-3  # a field counts as no smaller than this share of the size at which it would matter
_ROUNDING = 1e-6  # or than this share of its level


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
            for slot, slope in expansion.slopes.items():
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
        felt = np.where((self._strengths > 0) & (others > 0), others / self._strengths, np.inf).min(axis=0)
        least = np.maximum(_ROUNDING * np.maximum(high, low), np.where(felt < np.inf, _FELT * felt, 0))
        return np.maximum(ranges, least + 1e-150)
