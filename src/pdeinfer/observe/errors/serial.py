"""Serial correlation along each series: a kernel in time, plus independent noise.

The kernel is exponential or, for noise that a filter has smoothed, Matérn's of order 3/2. They belong to
autoregressions of the first and the second order. Taking that regression away from each row leaves a banded
covariance (Ansley 1979), so the work is linear in the rows, at uneven times too.
"""

import numpy as np
from scipy.linalg import lapack

_MIN_NUGGET = 1e-6  # of the variance. Two readings at one time would otherwise have to be equal.
_MATERN_MEMORY = 2.146  # the x at which (1 + x) exp(-x) is 1 / e
_FAR = 1e3  # in memories: no correlation is left


class SerialRoot:
    """The inverse Cholesky factors of R = share kernel(t - t') + (1 - share) I, for several settings.

    Arrays are [columns, settings, sorted rows].
    """

    def __init__(self, gaps: np.ndarray, memories: np.ndarray, shares: np.ndarray, is_smooth: bool) -> None:
        """`gaps` are the times since the row before, and infinite at the start of a series."""
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = np.fmin(gaps / memories[:, None], _FAR)
        nuggets = np.maximum(1 - shares, _MIN_NUGGET)[:, None]
        factorised = _second_order if is_smooth else _first_order
        self._regression, self._band, self._sds = factorised(steps, nuggets)
        self.log_determinants = 2 * np.log(self._sds).sum(axis=1)  # of each R

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """The innovations of `columns`, [columns, sorted rows], under each setting."""
        differences = np.repeat(columns[:, None], len(self._sds), axis=1)
        for lag, coefficients in enumerate(self._regression, 1):
            differences -= _earlier(columns, lag)[:, None] * coefficients
        innovations = self._solve(differences, "N")
        innovations /= self._sds
        return innovations

    def transposed(self, whitened: np.ndarray) -> np.ndarray:
        """The product with the transpose of the whitening matrix."""
        solved = self._solve(whitened / self._sds, "T")
        terms = [
            _earlier(solved * coefficients, -lag) for lag, coefficients in enumerate(self._regression, 1)
        ]
        return solved - sum(terms)

    def _solve(self, array: np.ndarray, transpose: str) -> np.ndarray:
        right_sides = array.reshape(len(array), -1).T
        solved, _ = lapack.dtbtrs(self._band, right_sides, "L", transpose, "U", overwrite_b=True)
        return np.asarray(solved.T.reshape(array.shape))


# The coefficient of each earlier row, and L D Lᵀ of what is left: L in LAPACK's band storage, and the root of
# D. All the settings make one long matrix, since nothing comes before the first row of each.
_Factors = tuple[list[np.ndarray], np.ndarray, np.ndarray]


def _first_order(steps: np.ndarray, nuggets: np.ndarray) -> _Factors:
    correlations = np.exp(-steps)
    diagonal = 1 + (2 * nuggets - 1) * correlations**2
    subdiagonal = (-nuggets * correlations).ravel()
    # LAPACK wants at least two rows.
    variances, multipliers, _ = lapack.dpttrf(np.append(diagonal, 1), np.append(subdiagonal[1:], 0))
    band = np.asfortranarray([np.ones_like(multipliers), multipliers])
    return [correlations], band, np.sqrt(variances[:-1]).reshape(steps.shape)


def _second_order(steps: np.ndarray, nuggets: np.ndarray) -> _Factors:
    """No two rows of a series may have the same time."""
    steps = _MATERN_MEMORY * steps
    decays = np.exp(-steps)
    ratios = steps / _earlier(steps, 1)
    regression = [decays * (1 + ratios), -decays * _earlier(decays, 1) * ratios]
    taps = [np.ones_like(steps), -regression[0], -regression[1]]

    by_lag = [np.ones_like(steps)]  # the correlation of each row with an earlier one
    distances = np.zeros_like(steps)
    for lag in range(4):
        distances += _earlier(steps, lag)
        by_lag.append((1 - nuggets) * (1 + distances) * np.exp(-distances))

    band = np.zeros((3, *steps.shape))
    for below, first, second in np.ndindex(3, 3, 3):
        correlations = _earlier(by_lag[abs(below + second - first)], min(first, below + second))
        band[below] += _earlier(taps[first] * _earlier(taps[second], below) * correlations, -below)
    factor, _ = lapack.dpbtrf(band.reshape(3, -1), lower=True)
    return regression, np.asfortranarray(factor / factor[0]), factor[0].reshape(steps.shape)


def _earlier(array: np.ndarray, lag: int) -> np.ndarray:
    return np.roll(array, lag, axis=-1)
