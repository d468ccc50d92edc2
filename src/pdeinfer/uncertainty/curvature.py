"""The Laplace approximation at an optimum, and the flat directions, of which the data says nothing."""

import math

import numpy as np

from pdeinfer.model.gaussian import BROAD_PRIOR_SD, Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point

_NULL = 3e-5  # a singular value of the normalised Jacobian that numerical error could account for
_LEAKAGE = 3e-3  # the share of a gradient that may lie along flat directions, for its sd to be finite
_FLAT_VARIANCE = 1e12


class Curvature:
    """The covariance (J^T J)^-1 of the transformed parameters, by the SVD of J with normalised columns."""

    def __init__(self, point: Point) -> None:
        jacobian = point.jacobian
        size = jacobian.shape[1]
        self._z = point.z
        self._norms = np.linalg.norm(jacobian, axis=0) + 1e-6
        # The zeros give a full set of singular vectors, even with fewer rows than unknowns.
        padded = np.vstack([jacobian / self._norms, np.zeros((size, size))])
        _, singular_values, vectors = np.linalg.svd(padded, full_matrices=False)
        is_null = singular_values < _NULL
        self._null_vectors = vectors[is_null]  # in the normalised parameters
        self._flat = np.linalg.qr((self._null_vectors / self._norms).T).Q.T  # orthonormal rows, in z
        self._root = vectors[~is_null] / singular_values[~is_null, None] / self._norms

    def sd(self, gradient: np.ndarray) -> float:
        """The sd of a function with this gradient, by the delta method.

        It is infinite if the function changes along a flat direction.
        """
        scaled = gradient / self._norms
        along_flat = np.linalg.norm(self._null_vectors @ scaled)
        is_estimable = along_flat <= _LEAKAGE * np.linalg.norm(scaled) < math.inf
        return float(np.linalg.norm(self._root @ gradient)) if is_estimable else math.inf

    @property
    def covariance(self) -> np.ndarray:
        """The covariance, with a huge variance along each flat direction."""
        return self._root.T @ self._root + _FLAT_VARIANCE * self._flat.T @ self._flat

    def gaussian(self, transform: Transform) -> Gaussian:
        """The Laplace approximation."""
        return Gaussian(transform, self._z, self.factor)

    @property
    def factor(self) -> np.ndarray:
        """A factor F of the covariance F.T @ F, with no direction wider than `BROAD_PRIOR_SD`."""
        determined = self._root - self._root @ self._flat.T @ self._flat
        _, sds, axes = np.linalg.svd(
            np.vstack([determined, BROAD_PRIOR_SD * self._flat]), full_matrices=False
        )
        return np.minimum(sds, BROAD_PRIOR_SD)[:, None] * axes
