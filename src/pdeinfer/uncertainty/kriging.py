"""What the readings already taken tell of the errors of new ones, by simple kriging along each sensor.

Given the parameters, the errors of the old readings are known. So a new reading with the Jacobian H has the
Jacobian H - K₁₀ K₀₀⁻¹ J, and errors with the covariance K₁₁ - K₁₀ K₀₀⁻¹ K₀₁.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular


@dataclass(frozen=True)
class ErrorKernel:
    """The covariance of the errors of some readings of one quantity. Each array has an entry for each."""

    sensors: np.ndarray  # their numbers
    series: np.ndarray  # likewise. A series is one sensor's readings in one experiment.
    times: np.ndarray
    white: np.ndarray  # the variance that is independent of all other readings
    bias: np.ndarray  # the effect of the sensor's offset, if that is one sd
    serial: np.ndarray  # the sd of the part whose correlation decays exponentially
    memory: float
    accumulated: np.ndarray  # the variance of a random walk, which rises along each series

    @property
    def variances(self) -> np.ndarray:
        return self.white + self.bias**2 + self.serial**2 + self.accumulated

    def covariance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The matrix between two sets of readings, which are all by one sensor."""
        along_series = np.minimum.outer(self.accumulated[first], self.accumulated[second])
        if self.memory:
            gaps = np.abs(np.subtract.outer(self.times[first], self.times[second]))
            along_series += np.outer(self.serial[first], self.serial[second]) * np.exp(-gaps / self.memory)
        covariance = along_series * np.equal.outer(self.series[first], self.series[second])
        covariance += np.outer(self.bias[first], self.bias[second])
        return covariance + np.equal.outer(first, second) * self.white[second]


class NewReadings:
    """The first `count` readings of a kernel, given the errors of all the others."""

    def __init__(self, kernel: ErrorKernel, jacobian: np.ndarray, count: int) -> None:
        """`jacobian` has a row for each of the kernel's readings."""
        self._kernel = kernel
        self._sensors = kernel.sensors[:count]
        self._explained: dict[int, np.ndarray] = {}  # K₁₀ over the Cholesky factor of K₀₀, by sensor
        rows = jacobian[:count].copy()
        variances = kernel.variances[:count]
        for sensor in np.intersect1d(self._sensors, kernel.sensors[count:]):
            new = np.flatnonzero(self._sensors == sensor)
            old = count + np.flatnonzero(kernel.sensors[count:] == sensor)
            root = np.linalg.cholesky(kernel.covariance(old, old))
            explained = solve_triangular(root, kernel.covariance(old, new), lower=True).T
            rows[new] -= explained @ solve_triangular(root, jacobian[old], lower=True)
            variances[new] -= np.sum(explained**2, axis=1)
            self._explained[sensor] = explained
        self._sds = np.sqrt(variances)
        self.rows = rows / self._sds[:, None]  # the Jacobian, in units of the noise

    def correlation(self, reading: int) -> np.ndarray:
        """The correlation of every new reading's error with that of one."""
        sensor = self._sensors[reading]
        members = np.flatnonzero(self._sensors == sensor)
        covariance = self._kernel.covariance(members, np.array([reading]))[:, 0]
        if sensor in self._explained:
            explained = self._explained[sensor]
            covariance -= explained @ explained[np.searchsorted(members, reading)]
        correlation = np.zeros(len(self._sensors))
        correlation[members] = covariance / self._sds[members] / self._sds[reading]
        return correlation
