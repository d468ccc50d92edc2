"""Newton's method, which keeps its factors for as long as they converge quickly (the chord method)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.unstructured.discretisation.linear.inverse import Inverse
from pdeinfer.backends.unstructured.options import SOLVES
from pdeinfer.errors import SolveFailed


class Root(NamedTuple):
    point: np.ndarray
    inverse: Inverse  # of a Jacobian near it


@dataclass(frozen=True)
class Newton:
    residual: Callable[[np.ndarray], np.ndarray]
    factorise: Callable[[np.ndarray], Inverse]
    length: Callable[[np.ndarray, np.ndarray], float]  # of a correction, relative to the fields at a point
    max_factorisations: int

    def solve(self, point: np.ndarray, inverse: Inverse | None, tolerance: float) -> Root | None:
        """None if the corrections do not shrink: Deuflhard's test of monotonicity."""
        previous = None
        factorisations = 0
        for _ in range(SOLVES.max_corrections):
            deadline.check()
            residual = self.residual(point)
            if not np.isfinite(residual).all():
                return None
            correction = -inverse(residual) if inverse else None
            is_slow = (
                correction is None or self._contraction(correction, previous, point) > SOLVES.slow_contraction
            )
            if is_slow and factorisations < self.max_factorisations:
                factorisations += 1
                try:
                    inverse = self.factorise(point)
                except SolveFailed:
                    return None
                correction = -inverse(residual)
            assert inverse and correction is not None
            length = self.length(correction, point + correction)
            has_stalled = not self._contraction(correction, previous, point) < 1
            if length < tolerance or (has_stalled and length < SOLVES.rounding_error):
                return Root(point + correction, inverse)
            if has_stalled:
                return None
            point, previous = point + correction, correction
        return None

    def _contraction(self, correction: np.ndarray, previous: np.ndarray | None, point: np.ndarray) -> float:
        return 0.0 if previous is None else self.length(correction, point) / self.length(previous, point)
