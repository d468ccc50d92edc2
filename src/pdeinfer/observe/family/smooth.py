"""Model error as a rival to correlated noise: a smooth Gaussian process that all the sensors share."""

import numpy as np

_SIZE = 64  # basis functions
_MARGIN = 0.25  # the cosines span a range that is larger by this at each end (Solin and Särkkä 2020)
_SMOOTHNESS = 3.5  # the order of the Matérn kernel. An exponential kernel has 0.5.


class SmoothBasis:
    """Products of cosines along the axes of some points, smoothest first."""

    def __init__(self, points: np.ndarray, dimension: int) -> None:
        """A column of `points` beyond the `dimension` numbers the experiments."""
        wavenumbers = np.zeros((1, 0), int)  # [basis functions, axes so far]
        levels = [len(np.unique(line)) for line in points.T]
        for count in levels:
            along_axis = np.arange(min(2 * count - 1, _SIZE))
            pairs = np.column_stack(
                [np.repeat(wavenumbers, len(along_axis), axis=0), np.tile(along_axis, len(wavenumbers))]
            )
            wavenumbers = pairs[np.argsort(np.sum(pairs**2, axis=1), kind="stable")[:_SIZE]]
        frequencies = np.pi * wavenumbers / (1 + 2 * _MARGIN)
        self._values = np.ones((len(points), len(wavenumbers)))
        for line, along_axis in zip(points.T, frequencies.T, strict=True):
            self._values *= np.cos(np.outer(_warped(line) + _MARGIN, along_axis))
        self._squared_frequencies = np.sum(frequencies[:, :dimension] ** 2, axis=1)
        self._exponent = _SMOOTHNESS + np.count_nonzero(np.array(levels[:dimension]) > 1) / 2
        # Experiments have no order, so their differences need not be smooth.
        self._weights = 1 / (1 + wavenumbers[:, dimension:].sum(axis=1))

    @property
    def values(self) -> np.ndarray:
        return self._values

    def sds(self, length: float) -> np.ndarray:
        """Those of the coefficients, for a process with a mean square of 1."""
        spectrum = (
            self._weights * (1 + self._squared_frequencies * length**2 / (2 * _SMOOTHNESS)) ** -self._exponent
        )
        return np.sqrt(spectrum / np.mean(self._values**2 @ spectrum))


def _warped(line: np.ndarray) -> np.ndarray:
    """A logarithmic map onto [0, 1] that takes the median to the middle, for points that are graded.

    Ranks would do that too, but their scatter makes a smooth function rough.
    """
    shares = (line - line.min()) / (np.ptp(line) or 1)
    median = np.clip(np.median(shares), 1e-6, 1 - 1e-6)
    growth = (1 - 2 * median) / median**2
    return np.log1p(growth * shares) / np.log1p(growth) if growth else shares
