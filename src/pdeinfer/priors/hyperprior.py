"""How large and how smooth the forcing may be, and how large the noise."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pdeinfer.response import Forcing, listed_forcings


class _Range(NamedTuple):
    """Nearly log-uniform, with tails for strong evidence to reach."""

    low: float
    high: float
    tail: float = 1.0  # the factor by which a setting of -3 lies below `low`
    head: float = 1.0  # and by which one of 3 lies above `high`


_SIZE = _Range(3e-3, 5.0, 7)  # of the model error, as a share of the relations' terms
# Of that size, for each forcing. Local waves and wrong terms act where the fields are most sensitive, so
# they move them much further for the same size.
_SHARES = {"even": _Range(0.03, 1.0, 3), "local": _Range(1e-4, 0.1, 7), "terms": _Range(1e-3, 0.2, 4)}
_LENGTH = _Range(0.05, 4.0, 1, 1000)  # as a share of a coordinate's range, along which it may well be flat
_FREE_SIZE = _Range(0.1, 10.0, 3)  # of what the physics leaves open, as a share of the field's scale
_FREE_LENGTH = _Range(0.02, 3.0, 3)
# Of an unknown function: in its logarithm, or as a share of its scale. One that is declared is expected to
# vary, so it takes evidence to make it nearly flat.
_VARIATION = _Range(0.25, 3.0, 200, 30)
_FUNCTION_LENGTH = _Range(0.06, 1.0, 6, 6)
_ORDER = _Range(1.5, 8.0, 3, 2)  # Matérn's: about the number of derivatives that it has
_NOISE = _Range(1e-6, 2.0)  # as a share of the quantity's scale
_EXCESS = _Range(1.0, 100.0)  # of the noise's smooth part, over that of independent errors
_ERROR_LENGTH = 0.2  # the representation's own error counts as a forcing this smooth


def spectrum(frequencies: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Variances of waves that sum to a product of Matérn 5/2 fields, of variance 1: [settings, waves]."""
    density = np.ones((len(lengths), len(frequencies)))
    for along, length in zip(frequencies.T, lengths.T, strict=True):
        distinct, position = np.unique(along, return_inverse=True)
        if distinct.any():
            power = np.where(distinct, 2, 1) / (1 + (length[:, None] * distinct) ** 2 / 5) ** 3
            density *= power[:, position]
    return density / (density @ 0.5 ** np.count_nonzero(frequencies, axis=1))[:, None]


def usual_spectrum(forcing: Forcing, length: float) -> np.ndarray:
    return spectrum(forcing.frequencies, np.full((1, forcing.frequencies.shape[1]), length))[0]


def _matern(frequencies: np.ndarray, lengths: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """`spectrum`, for one Matérn field of any order in all the coordinates."""
    orders, varying = orders[:, None], np.count_nonzero(frequencies, axis=1)
    density = (1 + lengths**2 @ frequencies.T**2 / (2 * orders)) ** -(orders + frequencies.shape[1] / 2)
    return 2.0**varying * density / density.sum(axis=1, keepdims=True)


class Hyperprior:
    """Maps settings, which are standard normal, to variances. With `doubt` off, the physics holds."""

    def __init__(
        self, forcings: Sequence[Forcing], noises: Sequence[str], excesses: int, has_discrepancy: bool = True
    ) -> None:
        self._ranges, self._labels, self._forcings = list[_Range](), list[str](), forcings
        self._noises = [self._add(_NOISE, 1, f"{name}_noise")[0] for name in noises]
        self._noises += self._add(_EXCESS, excesses, "noise_excess")
        axes = forcings[0].frequencies.shape[1]
        self._floor = np.concatenate([f.error**2 * usual_spectrum(f, _ERROR_LENGTH) for f in forcings])
        for forcing in (f for f in forcings if f.kind == "unknowns"):
            self._floor[forcing.columns] = 1
        # For each forcing: the settings whose product is its size, and those that are its lengths.
        self._parts: list[tuple[Forcing, list[int], list[int]]] = []
        if has_discrepancy:
            size, lengths = self._add(_SIZE, 1, "error_size"), self._add(_LENGTH, axes, "error_length")
            with_discrepancy = (f for f in forcings if f.kind in _SHARES)
            self._parts += [
                (f, size + self._add(_SHARES[f.kind], 1, "error_share"), lengths) for f in with_discrepancy
            ]
        if free := [f for f in forcings if f.kind == "free"]:
            lengths = self._add(_FREE_LENGTH, axes, "free_length")
            self._parts += [(f, self._add(_FREE_SIZE, 1, "free_size"), lengths) for f in free]
        # For each function: its size and its order, and its lengths.
        self._functions = [
            (
                f,
                self._add(_VARIATION, 1, "function_size") + self._add(_ORDER, 1, "function_order"),
                self._add(_FUNCTION_LENGTH, f.frequencies.shape[1], "function_length"),
            )
            for f in forcings
            if f.kind == "function"
        ]

    def __len__(self) -> int:
        return len(self._ranges)

    def values(self, settings: np.ndarray) -> np.ndarray:
        low, high, tail, head = np.log(np.reshape(self._ranges, (-1, 4))).T
        beyond = np.where(settings < 0, tail, head) * np.clip(settings / 3, -1.5, 1.5) ** 3
        return np.exp(low + (high - low) * ndtr(settings) + beyond)

    def variances(self, settings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of settings: the variances of the amplitudes, and those of the unknown noises."""
        values = self.values(settings)
        variances = np.tile(self._floor, (len(settings), 1))
        for forcing, factors, lengths in self._parts:
            sizes = values[:, factors].prod(axis=1, keepdims=True)
            variances[:, forcing.columns] += sizes**2 * spectrum(forcing.frequencies, values[:, lengths])
        for forcing, (size, order), lengths in self._functions:
            shape = _matern(forcing.frequencies, values[:, lengths], values[:, order])
            variances[:, forcing.columns] = values[:, [size]] ** 2 * shape
        return variances, values[:, self._noises] ** 2

    def of_functions(self) -> "Hyperprior":
        """For their waves alone. Its settings are the last of these."""
        own = [(f.kind, f.index, f.frequencies, 0.0) for f in self._forcings if f.kind == "function"]
        return Hyperprior(listed_forcings(own), (), 0, False)

    def named(self, settings: np.ndarray, scales: Mapping[str, float] | None = None) -> dict[str, np.ndarray]:
        """Their values, with a noise in the units of its quantity. Names that recur are numbered."""
        units, found = {f"{name}_noise": scale for name, scale in (scales or {}).items()}, {}
        for index, (label, values) in enumerate(
            zip(self._labels, np.moveaxis(self.values(settings), -1, 0), strict=True)
        ):
            number = f"_{self._labels[:index].count(label) + 1}" * (self._labels.count(label) > 1)
            found[label + number] = values * units.get(label, 1)
        return found

    def _add(self, limits: _Range, count: int, label: str) -> list[int]:
        self._ranges += [limits] * count
        self._labels += [label] * count
        return list(range(len(self._ranges) - count, len(self._ranges)))
