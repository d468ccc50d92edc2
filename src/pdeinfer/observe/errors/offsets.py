"""Sensor offsets: each sensor adds a bias of its own to all its rows.

With u the whitened effect of a unit bias, a sensor's whitened rows have the covariance I + offset² u uᵀ.
"""

import numpy as np


class Offsets:
    """Arrays are [..., sorted rows]."""

    def __init__(self, sensors: np.ndarray, effects: np.ndarray) -> None:
        self._sensors = sensors
        self._starts = np.flatnonzero(np.diff(sensors, prepend=-1))
        self._effects = effects
        self._squares = self._sums(effects)

    def log_determinant(self, offset: np.ndarray | float) -> np.ndarray:
        return np.log1p(np.square(offset) * self._squares).sum(axis=-1)

    def whiten(self, columns: np.ndarray, offset: float) -> np.ndarray:
        """The product with the symmetric inverse root, which shrinks the part along u."""
        shrinkage = 1 - 1 / np.sqrt(1 + offset**2 * self._squares)
        biases = self._sums(columns) * shrinkage / self._squares
        return columns - self._effects * biases[..., self._sensors]

    def explained(self, columns: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """What each of `offsets` takes from the Gram matrix of `columns`, by Sherman and Morrison's formula.

        `columns` is [columns, settings, sorted rows], and the result [offsets, settings, columns, columns].
        """
        sums = self._sums(columns).transpose(1, 0, 2)
        variances = offsets[:, None, None] ** 2
        weights = variances / (1 + variances * self._squares)
        return np.array([sums * weight[:, None] @ sums.transpose(0, 2, 1) for weight in weights])

    def _sums(self, columns: np.ndarray) -> np.ndarray:
        """The inner product with u, over each sensor's rows."""
        return np.add.reduceat(columns * self._effects, self._starts, axis=-1)
