"""How large and how smooth the forcing may be, and how large the noise. Each is nearly log-uniform."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from pdeinfer.response import Forcing

_SIZE = (3e-3, 5.0)  # of the model error, as a share of the relations' terms
# Of that size, for each forcing. Local waves and wrong terms act where the fields are most sensitive, so
# they move them much further for the same size.
_SHARES = {"even": (0.03, 1.0), "local": (1e-4, 0.1), "terms": (1e-3, 0.2)}
_LENGTH = (0.05, 5.0)  # as a share of a coordinate's range
_FREE_SIZE = (0.1, 10.0)  # of what the physics leaves open, as a share of the field's scale
_FREE_LENGTH = (0.02, 3.0)
_NOISE = (1e-6, 2.0)  # as a share of the quantity's scale
_TAIL = 0.01  # lets strong evidence go below a range, by a quarter of it at three standard deviations
_ERROR_LENGTH = 0.2  # the representation's own error counts as a forcing this smooth


def spectrum(frequencies: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Variances of waves that sum to a Matérn 5/2 field of variance 1: [settings, waves]."""
    density = np.ones((len(lengths), len(frequencies)))
    for along, length in zip(frequencies.T, lengths.T, strict=True):
        distinct, position = np.unique(along, return_inverse=True)
        if distinct.any():
            density *= (np.where(distinct, 2, 1) / (1 + (length[:, None] * distinct) ** 2 / 5) ** 3)[
                :, position
            ]
    return density / (density @ 0.5 ** np.count_nonzero(frequencies, axis=1))[:, None]


class Hyperprior:
    """Maps settings, which are standard normal, to variances. With `doubt` off, the physics holds."""

    def __init__(self, forcings: Sequence[Forcing], noises: int, doubt: bool = True) -> None:
        self._ranges: list[tuple[float, float]] = []
        self.noises = self._add(_NOISE, noises)
        axes = forcings[0].frequencies.shape[1]
        self._floor = np.concatenate(
            [f.error**2 * spectrum(f.frequencies, np.full((1, axes), _ERROR_LENGTH))[0] for f in forcings]
        )
        # For each forcing: the settings whose product is its size, and those that are its lengths.
        self._parts: list[tuple[Forcing, list[int], list[int]]] = []
        if doubt:
            size, lengths = self._add(_SIZE, 1), self._add(_LENGTH, axes)
            for forcing in (f for f in forcings if f.kind != "free"):
                own = size + self._add(_SHARES[forcing.kind], 1)
                self._parts.append((forcing, own, lengths))
        if free := [f for f in forcings if f.kind == "free"]:
            lengths = self._add(_FREE_LENGTH, axes)
            self._parts += [(f, self._add(_FREE_SIZE, 1), lengths) for f in free]

    def __len__(self) -> int:
        return len(self._ranges)

    def values(self, settings: np.ndarray) -> np.ndarray:
        low, high = np.log(np.reshape(self._ranges, (-1, 2))).T
        tails = _TAIL * np.minimum(settings, 0) ** 3
        tails[:, self.noises] = 0
        return np.exp(low + (high - low) * (ndtr(settings) + tails))

    def variances(self, settings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of settings: the variances of the amplitudes, and those of the unknown noises."""
        values = self.values(settings)
        variances = np.tile(self._floor, (len(settings), 1))
        for forcing, factors, lengths in self._parts:
            size = values[:, factors].prod(axis=1, keepdims=True)
            variances[:, forcing.columns] += size**2 * spectrum(forcing.frequencies, values[:, lengths])
        return variances, values[:, self.noises] ** 2

    def _add(self, limits: tuple[float, float], count: int) -> list[int]:
        self._ranges += [limits] * count
        return list(range(len(self._ranges) - count, len(self._ranges)))
