"""The prior of the cosines that an unknown function's basis leaves out, on a large tensor grid of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator

from pdeinfer.model.subspace import Subspace
from pdeinfer.model.symbolic.functions import Function
from pdeinfer.numerics.splines import SplineGrid
from pdeinfer.priors.hyperprior import FunctionSpectrum, multiplicity
from pdeinfer.priors.options import BASES


@dataclass(frozen=True)
class FineScales:
    """For a function of several coordinates. Variances are in the units of its transformed coefficients."""

    function: Function
    spectrum: FunctionSpectrum  # averaged over any rows of hyperparameters

    @property
    def grid(self) -> SplineGrid:
        """With the margin, a cell for each cosine puts the finest at 2/3 of the Nyquist frequency."""
        return SplineGrid(self.function.ranges, self._count)

    @property
    def variance(self) -> float:
        """The mean variance of their sum."""
        frequencies, _ = self._products
        return float(self._variances @ (1 / multiplicity(frequencies)))

    def root(self) -> LinearOperator:
        """From a standard normal variable for each cosine to the coefficients of the spline of their sum."""
        frequencies, _ = self._products
        table = self.grid.cosines(frequencies[: self._count, -1], self.function.margin)
        sds = np.sqrt(self._variances)[:, None]
        dimension = len(self.function.of)

        def synthesise(columns: np.ndarray) -> np.ndarray:
            return _along_each_axis(table, sds * columns.reshape(len(sds), -1), dimension)

        def analyse(columns: np.ndarray) -> np.ndarray:
            return sds * _along_each_axis(table.T, columns, dimension)

        shape = self.grid.size, len(sds)
        return LinearOperator(shape, synthesise, analyse, synthesise, float, analyse)

    def subspace(self, directions: np.ndarray) -> tuple[Subspace, np.ndarray]:
        """The functions along orthonormal directions of `root`, and the prior sds of their coefficients."""
        frequencies, _ = self._products
        typical = np.sqrt(directions.T**2 @ frequencies**2)
        variances = self.spectrum(typical)
        splines = self.root() @ (directions / np.sqrt(variances))
        single = splines.reshape(*self.grid.shape, -1).astype(np.float32)  # to halve the result's file
        return Subspace(single, typical, variances / self.variance), np.sqrt(variances)

    @property
    def _count(self) -> int:
        return BASES.fine_cosines[len(self.function.of) - 2]

    @cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        return self.function.products(self._count)

    @cached_property
    def _variances(self) -> np.ndarray:
        frequencies, is_left_out = self._products
        return is_left_out * self.spectrum(frequencies)


def _along_each_axis(matrix: np.ndarray, columns: np.ndarray, dimension: int) -> np.ndarray:
    """Multiply by the Kronecker power of a matrix, one factor at a time."""
    rows, size = matrix.shape
    for axis in range(dimension):
        columns = matrix @ columns.reshape(rows**axis, size, -1)
    return columns.reshape(rows**dimension, -1)
