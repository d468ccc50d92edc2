"""Serial correlation: an exponential kernel along each series, plus independent noise."""

import numpy as np
from scipy.linalg import lapack

_MIN_NUGGET = 1e-6  # of the variance. Two readings at one time would otherwise have to be equal.


class SerialRoot:
    """Inverse Cholesky factors of R = share exp(-|t - t'| / memory) + (1 - share) I, for many settings.

    Taking away the correlation times the row before leaves a tridiagonal covariance (Ansley 1979). So the
    work is linear in the rows, at uneven times too. Arrays are [columns, settings, sorted rows].
    """

    def __init__(self, gaps: np.ndarray, memories: np.ndarray, shares: np.ndarray) -> None:
        """`gaps` are the times since the row before, and infinite at the start of a series."""
        with np.errstate(divide="ignore", invalid="ignore"):
            self._lags = np.nan_to_num(np.exp(-gaps / memories[:, None]))
        nuggets = np.maximum(1 - shares, _MIN_NUGGET)[:, None]
        diagonal = 1 + (2 * nuggets - 1) * self._lags**2
        subdiagonal = (-nuggets * self._lags).ravel()
        # All the settings make one long matrix, since each starts with a lag of zero. LAPACK wants two rows.
        variances, multipliers, _ = lapack.dpttrf(np.append(diagonal, 1), np.append(subdiagonal[1:], 0))
        self._band = np.asfortranarray([np.ones_like(multipliers), multipliers])
        self._sds = np.sqrt(variances[:-1]).reshape(self._lags.shape)
        self.log_determinants = 2 * np.log(self._sds).sum(axis=1)  # of each R

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """The innovations of `columns`, [columns, sorted rows], under each setting."""
        differences = np.roll(columns, 1, axis=1)[:, None] * -self._lags
        differences += columns[:, None]
        innovations = self._solve(differences, "N")
        innovations /= self._sds
        return innovations

    def transposed(self, whitened: np.ndarray) -> np.ndarray:
        """The product with the transpose of the whitening matrix."""
        solved = self._solve(whitened / self._sds, "T")
        return solved - np.roll(solved * self._lags, -1, axis=2)

    def _solve(self, array: np.ndarray, transpose: str) -> np.ndarray:
        right_sides = array.reshape(len(array), -1).T
        solved, _ = lapack.dtbtrs(self._band, right_sides, "L", transpose, "U", overwrite_b=True)
        return np.asarray(solved.T.reshape(array.shape))
