"""The Gaussian at an optimum, and the directions in which the data says nothing."""

import math

import numpy as np

from pdeinfer.numerics.trust_region import Point

_NULL = 3e-5  # a singular value of the normalised Jacobian that numerical error could account for
BROAD = 2.0  # the standard deviation that stands in for none at all, in predictions


class Curvature:
    def __init__(self, point: Point) -> None:
        jacobian = point.rows[:, :-1]
        norms = np.linalg.norm(jacobian, axis=0) + 1e-6
        _, values, vectors = np.linalg.svd(np.vstack([jacobian / norms, np.zeros((len(norms),) * 2)]), False)
        is_null = values < _NULL
        self._units, self._null = norms, vectors[is_null]
        self._root = vectors[~is_null] / values[~is_null, None] / norms
        self._flat = np.linalg.qr((self._null / norms).T)[0].T

    def sd(self, gradient: np.ndarray) -> float:
        """Of a function with this gradient. It is infinite if the function changes along a flat direction."""
        scaled = gradient / self._units
        is_closed = np.linalg.norm(self._null @ scaled) <= 3e-3 * np.linalg.norm(scaled) < math.inf
        return float(np.linalg.norm(self._root @ gradient)) if is_closed else math.inf

    @property
    def covariance(self) -> np.ndarray:
        """Flat directions get a huge variance."""
        return self._root.T @ self._root + 1e12 * self._flat.T @ self._flat

    @property
    def factor(self) -> np.ndarray:
        """A root of the covariance, with no direction wider than `BROAD`."""
        own = self._root - self._root @ self._flat.T @ self._flat
        _, sds, axes = np.linalg.svd(np.vstack([own, BROAD * self._flat]), False)
        return np.minimum(sds, BROAD)[:, None] * axes
