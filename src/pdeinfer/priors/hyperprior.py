"""The hyperprior: how large and how smooth each Gaussian process may be, and how large the noise."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pdeinfer.response import Forcing, listed_forcings

# The prior variances of an unknown function's cosines, given their frequencies.
FunctionSpectrum = Callable[[np.ndarray], np.ndarray]


class _Range(NamedTuple):
    """A prior that is nearly log-uniform from `low` to `high`, with tails for strong evidence to reach."""

    low: float
    high: float
    lower_tail: float = 1.0  # the factor by which the value at 3 sd below the median lies below `low`
    upper_tail: float = 1.0  # and by which the value at 3 sd above it lies above `high`


# Lengths are fractions of a coordinate's range.
_DISCREPANCY_SIZE = _Range(3e-3, 5.0, 7)  # as a fraction of the relations' terms
# The fraction of that size that each kind of forcing has. Local basis functions and wrong terms act where the
# fields are most sensitive, so they move them much further for the same size.
_DISCREPANCY_FRACTIONS = {
    "even": _Range(0.03, 1.0, 3),
    "local": _Range(1e-4, 0.1, 7),
    "terms": _Range(1e-3, 0.2, 4),
}
_DISCREPANCY_LENGTH = _Range(0.05, 4.0, 1, 1000)  # it may well be constant along a coordinate
_FIELD_ORDER = 2.5  # the Matérn smoothness of a discrepancy or a free field
_FREE_SIZE = _Range(0.1, 10.0, 3)  # of what the physics leaves open, as a fraction of the field's scale
_FREE_LENGTH = _Range(0.02, 3.0, 3)
# The sd of an unknown function: of its logarithm, or as a fraction of its scale. One that is declared is
# expected to vary, so it takes evidence to make it nearly constant.
_FUNCTION_SIZE = _Range(0.25, 3.0, 200, 30)
_FUNCTION_LENGTH = _Range(0.06, 1.0, 6, 6)
_FUNCTION_ORDER = _Range(1.5, 8.0, 3, 2)  # the Matérn smoothness: about the number of its derivatives
_NOISE = _Range(1e-6, 2.0)  # as a fraction of the quantity's scale
_NUMERICAL_ERROR_LENGTH = 0.2  # the numerical error counts as a forcing this smooth


def matern_spectrum(frequencies: np.ndarray, lengths: np.ndarray, orders: np.ndarray | float) -> np.ndarray:
    """Return the variances of the coefficients of cosines, for each row of lengths: [rows, cosines].

    The Matérn kernel of order n in d coordinates has the spectral density (1 + |l k|² / 2n)^-(n + d / 2).
    The sum of the cosines has a mean variance of 1.
    """
    return _normalised(_matern_density(frequencies, lengths, orders), frequencies)


def _matern_density(frequencies: np.ndarray, lengths: np.ndarray, orders: np.ndarray | float) -> np.ndarray:
    orders = np.reshape(orders, (-1, 1))
    dimension = frequencies.shape[1]
    squared_frequencies = lengths**2 @ frequencies.T**2
    return multiplicity(frequencies) * (1 + squared_frequencies / (2 * orders)) ** -(orders + dimension / 2)


def spectrum(frequencies: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the `matern_spectrum` of a product of kernels, one along each coordinate."""
    density = np.ones((len(lengths), len(frequencies)))
    for axis_frequencies, length in zip(frequencies.T, lengths.T, strict=True):
        distinct, inverse = np.unique(axis_frequencies, return_inverse=True)
        if distinct.any():
            density *= matern_spectrum(distinct[:, None], length[:, None], _FIELD_ORDER)[:, inverse]
    return _normalised(density, frequencies)


def usual_spectrum(forcing: Forcing, length: float) -> np.ndarray:
    """Return `spectrum` for a forcing with the same correlation length along every axis."""
    lengths = np.full((1, forcing.frequencies.shape[1]), length)
    return spectrum(forcing.frequencies, lengths)[0]


def multiplicity(frequencies: np.ndarray) -> np.ndarray:
    """A cosine stands for the frequencies k and -k. Its mean square is one over this."""
    return 2.0 ** np.count_nonzero(frequencies, axis=1)


def _normalised(variances: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    return variances / (variances @ (1 / multiplicity(frequencies)))[:, None]


class _FieldPrior(NamedTuple):
    """The indices of the hyperparameters of a model discrepancy or a free field."""

    forcing: Forcing
    size_factors: list[int]  # their product is its sd
    lengths: list[int]


class _FunctionPrior(NamedTuple):
    """The indices of the hyperparameters of an unknown function."""

    forcing: Forcing
    size: int
    order: int
    lengths: list[int]


class Hyperprior:
    """Maps hyperparameters, which are standard normal a priori, to variances."""

    def __init__(
        self, forcings: Sequence[Forcing], noises: Sequence[str], has_discrepancy: bool = True
    ) -> None:
        """`noises` names the quantities of unknown noise. Without `has_discrepancy`, the physics is exact."""
        self._forcings = forcings
        self._ranges: list[_Range] = []
        self._labels: list[str] = []
        self._noises = [self._add(_NOISE, f"{name}_noise") for name in noises]
        self._fixed_variances = _fixed_variances(forcings)

        dimension = forcings[0].frequencies.shape[1]
        self._fields: list[_FieldPrior] = []
        if has_discrepancy:
            self._add_discrepancy(dimension)
        self._add_free_fields(dimension)
        self._functions = [self._add_function(forcing) for forcing in forcings if forcing.kind == "function"]

    def __len__(self) -> int:
        return len(self._ranges)

    def values(self, hyperparameters: np.ndarray) -> np.ndarray:
        """Return the sizes, lengths and orders that standard normal hyperparameters h stand for.

        The logarithm of each is linear in the normal distribution function of h, plus a cubic for the tails.
        """
        low, high, lower_tail, upper_tail = np.log(np.reshape(self._ranges, (-1, 4))).T
        tail = np.where(hyperparameters < 0, lower_tail, upper_tail)
        cubic = np.clip(hyperparameters / 3, -1.5, 1.5) ** 3
        return np.exp(low + (high - low) * ndtr(hyperparameters) + tail * cubic)

    def variances(self, hyperparameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the variances of the coefficients and of the noises, for each row of hyperparameters."""
        values = self.values(hyperparameters)
        variances = np.tile(self._fixed_variances, (len(hyperparameters), 1))
        for forcing, size_factors, lengths in self._fields:
            sizes = values[:, size_factors].prod(axis=1, keepdims=True)
            variances[:, forcing.columns] += sizes**2 * spectrum(forcing.frequencies, values[:, lengths])
        for forcing, size, order, lengths in self._functions:
            shape = matern_spectrum(forcing.frequencies, values[:, lengths], values[:, order])
            variances[:, forcing.columns] = values[:, [size]] ** 2 * shape
        return variances, values[:, self._noises] ** 2

    def function_spectrum(self, index: int, hyperparameters: np.ndarray) -> FunctionSpectrum:
        """Return the spectrum of one function, continued past its basis and averaged over the rows."""
        forcing, size, order, lengths = self._functions[index]
        values = self.values(hyperparameters)
        density = partial(_matern_density, lengths=values[:, lengths], orders=values[:, order])
        totals = density(forcing.frequencies) @ (1 / multiplicity(forcing.frequencies))
        weights = values[:, size] ** 2 / totals / len(values)
        return lambda frequencies: weights @ density(frequencies)

    def of_functions(self) -> "Hyperprior":
        """Return the hyperprior of the unknown functions alone. Its hyperparameters are the last of these."""
        functions = [prior.forcing for prior in self._functions]
        parts = [(forcing.kind, forcing.index, forcing.frequencies, 0.0) for forcing in functions]
        return Hyperprior(listed_forcings(parts), (), False)

    def named(
        self, hyperparameters: np.ndarray, scales: Mapping[str, float] | None = None
    ) -> dict[str, np.ndarray]:
        """Return `values` by name, with a noise in its quantity's units. Names that recur are numbered."""
        units = {f"{name}_noise": scale for name, scale in (scales or {}).items()}
        values = self.values(hyperparameters)
        by_name = {}
        for index, label in enumerate(self._labels):
            name = label
            if self._labels.count(label) > 1:
                name += f"_{self._labels[:index].count(label) + 1}"
            by_name[name] = values[..., index] * units.get(label, 1)
        return by_name

    def _add_discrepancy(self, dimension: int) -> None:
        """Each equation errs on its own scales, as closures and balances do. Conditions take the first's."""
        size = self._add(_DISCREPANCY_SIZE, "error_size")
        # A condition's forcing is constant across its face.
        is_of_equation = [
            forcing.kind == "even" and forcing.frequencies.any(axis=0).all() for forcing in self._forcings
        ]
        equations = dict.fromkeys(
            [0, *(forcing.index for forcing in compress(self._forcings, is_of_equation))]
        )
        lengths = {
            index: self._add_several(_DISCREPANCY_LENGTH, "error_length", dimension) for index in equations
        }
        for forcing in self._forcings:
            if forcing.kind in _DISCREPANCY_FRACTIONS:
                fraction = self._add(_DISCREPANCY_FRACTIONS[forcing.kind], "error_share")
                self._fields.append(
                    _FieldPrior(forcing, [size, fraction], lengths.get(forcing.index, lengths[0]))
                )

    def _add_free_fields(self, dimension: int) -> None:
        free = [forcing for forcing in self._forcings if forcing.kind == "free"]
        if not free:
            return
        lengths = self._add_several(_FREE_LENGTH, "free_length", dimension)
        for forcing in free:
            size = self._add(_FREE_SIZE, "free_size")
            self._fields.append(_FieldPrior(forcing, [size], lengths))

    def _add_function(self, forcing: Forcing) -> _FunctionPrior:
        size = self._add(_FUNCTION_SIZE, "function_size")
        order = self._add(_FUNCTION_ORDER, "function_order")
        lengths = self._add_several(_FUNCTION_LENGTH, "function_length", forcing.frequencies.shape[1])
        return _FunctionPrior(forcing, size, order, lengths)

    def _add(self, limits: _Range, label: str) -> int:
        """Add a hyperparameter, and return its index."""
        self._ranges.append(limits)
        self._labels.append(label)
        return len(self._ranges) - 1

    def _add_several(self, limits: _Range, label: str, count: int) -> list[int]:
        return [self._add(limits, label) for _ in range(count)]


def _fixed_variances(forcings: Sequence[Forcing]) -> np.ndarray:
    """Return the variances that no hyperparameter sets: of the numerical error and the whitened unknowns."""
    variances = np.concatenate(
        [forcing.error**2 * usual_spectrum(forcing, _NUMERICAL_ERROR_LENGTH) for forcing in forcings]
    )
    for forcing in forcings:
        if forcing.kind == "unknowns":
            variances[forcing.columns] = 1
    return variances
