"""The multivariate normal distribution."""

import numpy as np


class Normal:
    """It has the covariance factor.T @ factor. Points are rows."""

    def __init__(self, mean: np.ndarray, factor: np.ndarray) -> None:
        self.mean = mean
        self.factor = factor

    @property
    def covariance(self) -> np.ndarray:
        return self.factor.T @ self.factor

    def colour(self, white: np.ndarray) -> np.ndarray:
        """Map standard normal points to points of this distribution."""
        return self.mean + white @ self.factor

    def whiten(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `colour`, for a factor that is square and regular."""
        return np.linalg.solve(self.factor.T, (points - self.mean).T).T

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The log-density, without the constant that all normal distributions of one dimension share."""
        return -0.5 * np.sum(self.whiten(points) ** 2, axis=1) - np.linalg.slogdet(self.factor).logabsdet


def factor_of(covariance: np.ndarray, min_variance: float = 0.0) -> np.ndarray:
    """A square factor F of a covariance F.T @ F, from its eigenvectors. The covariance may be singular."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(variances, min_variance))).T
