"""Polynomial interpolation on an interval."""

import numpy as np
from numpy.polynomial import legendre


class Lagrange:
    """The Lagrange polynomials of some nodes in [0, 1]. They are evaluated as Legendre series."""

    def __init__(self, nodes: np.ndarray) -> None:
        self.nodes = nodes
        # Maps values at the nodes to Legendre coefficients.
        self.to_legendre = np.linalg.inv(legendre.legvander(2 * nodes - 1, len(nodes) - 1))

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Return the matrix that maps values at the nodes to a derivative at x."""
        series = legendre.legder(self.to_legendre, order, 2)
        return legendre.legvander(2 * x - 1, len(series) - 1) @ series
