"""The subnetwork of one coordinate: a hidden layer of tanh neurons, and orthonormal outputs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import roots_legendre

# A neuron's slope times the spacing. Steeper ones leave ripples, and flatter ones are nearly dependent.
_STEEPNESS = 0.4
_OVERHANG = 3  # the spacings by which the neurons reach past the two ends together
_ROUGHNESS_ORDER = 3  # the derivative by which the outputs are ordered
_DEPENDENT = 1e-9  # a singular value of the neurons, over the largest


@dataclass(frozen=True, eq=False)
class Subnetwork:
    """Its outputs are orthonormal in the mean over its range. The first is 1.

    The input is the position from -1 to 1 or, on a periodic coordinate, the cosine and sine of π times that.
    """

    low: float
    high: float
    hidden: np.ndarray  # [inputs and then the bias, neurons]
    output: np.ndarray  # [neurons and then the bias, outputs]

    @classmethod
    def of(cls, low: float, high: float, size: int, is_periodic: bool) -> "Subnetwork":
        """Its neurons are evenly spaced, and each output is rougher than the last.

        A periodic one has an odd size, since its waves come in pairs.
        """
        standard = _periodic(size | 1) if is_periodic else _bounded(size)
        return replace(standard, low=low, high=high)

    @property
    def size(self) -> int:
        return self.output.shape[1]

    @property
    def is_periodic(self) -> bool:
        return len(self.hidden) == 3

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Roughly the number of half waves of each output, which is its place in the order of roughness."""
        numbers = np.arange(self.size, dtype=float)
        if self.is_periodic:
            numbers = 2 * np.ceil(numbers / 2)
        return np.sqrt(self.projection_from(self.resized(self.size)) ** 2 @ numbers**2)

    def rotated(self, rotation: np.ndarray) -> "Subnetwork":
        return replace(self, output=self.output @ rotation)

    def resized(self, size: int) -> "Subnetwork":
        return Subnetwork.of(self.low, self.high, size, self.is_periodic)

    def __call__(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """A derivative of the outputs, as [points, outputs]."""
        half_range = (self.high - self.low) / 2
        positions = (x - self.low) / half_range - 1
        return _neurons(self.hidden, positions, order) @ self.output / half_range**order

    @cached_property
    def exact_rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes, and the weights of a mean that is exact for products of outputs, to rounding."""
        positions, weights = _gauss_rule(len(self.output))
        return self.low + (positions + 1) / 2 * (self.high - self.low), weights

    @cached_property
    def gauss_rule(self) -> tuple[np.ndarray, np.ndarray]:
        """One node for each output, and the weights of a mean.

        The nodes are the eigenvalues of the position's matrix, as in Golub and Welsch's method. They are
        almost evenly spaced, and so need to be fewer than Gauss-Legendre nodes by a factor of π/2.
        """
        if self.is_periodic:
            nodes = np.linspace(self.low, self.high, self.size, endpoint=False)
            return nodes, np.full(self.size, 1 / self.size)
        x, weights = self.exact_rule
        outputs = self(x)
        offsets, vectors = np.linalg.eigh(outputs.T * (weights * (x - self.low)) @ outputs)
        return self.low + offsets, vectors[0] ** 2

    def mean_squares(self, order: int) -> np.ndarray:
        """Of a derivative of each output."""
        if not order:
            return np.ones(self.size)
        x, weights = self.exact_rule
        return weights @ self(x, order) ** 2

    def projection_from(self, other: "Subnetwork") -> np.ndarray:
        """The matrix that takes weights on the outputs of `other` to the nearest function of these."""
        x, weights = self.resized(max(self.size, other.size)).exact_rule
        return self(x).T * weights @ other(x)


def _neurons(hidden: np.ndarray, positions: np.ndarray, order: int) -> np.ndarray:
    """A derivative of each neuron, and then of the constant 1. Taylor series follow from y' = (1 - y²) z'."""
    z = [_inputs(positions, len(hidden) == 3, k) @ hidden / math.factorial(k) for k in range(order + 1)]
    y = [np.tanh(z[0])]
    slopes = []  # the series of 1 - y²
    for k in range(order):
        slopes.append((k == 0) - sum(y[j] * y[k - j] for j in range(k + 1)))
        y.append(sum((j + 1) * z[j + 1] * slopes[k - j] for j in range(k + 1)) / (k + 1))
    return np.column_stack([math.factorial(order) * y[order], np.full(len(positions), order == 0)])


def _inputs(positions: np.ndarray, is_periodic: bool, order: int) -> np.ndarray:
    """A derivative of the inputs, and then of the constant 1."""
    constant = np.full(len(positions), float(order == 0))
    if is_periodic:
        angles = np.pi * (positions + order / 2)
        return np.column_stack([np.pi**order * np.cos(angles), np.pi**order * np.sin(angles), constant])
    linear = positions if order == 0 else np.full(len(positions), float(order == 1))
    return np.column_stack([linear, constant])


@lru_cache(256)
def _bounded(size: int) -> Subnetwork:
    count = size - 1
    spacing = 2 / max(count - 1 - _OVERHANG, 1)
    centres = spacing * (np.arange(count) - (count - 1) / 2)
    hidden = _STEEPNESS / spacing * np.array([np.ones(count), -centres])
    return _with_outputs(hidden, size)


@lru_cache(256)
def _periodic(size: int) -> Subnetwork:
    """Each neuron rises and falls once. Without a bias, they would all lack the even harmonics."""
    count = 2 * size
    angles = 2 * np.pi * np.arange(count) / count
    slope = _STEEPNESS * count / (2 * np.pi)
    hidden = np.array([slope * np.cos(angles), slope * np.sin(angles), np.full(count, _STEEPNESS / 2)])
    return _with_outputs(hidden, size)


def _with_outputs(hidden: np.ndarray, size: int) -> Subnetwork:
    """The smoothest orthonormal combinations of the neurons, which are Demmler and Reinsch's basis."""
    positions, weights = _gauss_rule(hidden.shape[1] + 1)

    def weighted(output: np.ndarray, order: int) -> np.ndarray:
        return np.sqrt(weights)[:, None] * _neurons(hidden, positions, order) @ output

    def smoothest_first(output: np.ndarray, order: int) -> np.ndarray:
        return output @ np.linalg.svd(weighted(output, order), full_matrices=False).Vh[::-1].T

    constant = np.eye(hidden.shape[1] + 1)[:, -1:]
    means = weights @ _neurons(hidden, positions, 0)[:, :-1]
    centred = np.vstack([np.eye(len(means)), -means])
    _, sizes, axes = np.linalg.svd(weighted(centred, 0), full_matrices=False)
    is_independent = sizes > _DEPENDENT * sizes[0]
    output = smoothest_first(centred @ axes[is_independent].T / sizes[is_independent], _ROUGHNESS_ORDER)
    # Low polynomials have no such roughness, so their slopes order them.
    flat = slice(_ROUGHNESS_ORDER - 1)
    output[:, flat] = smoothest_first(output[:, flat], 1)
    return Subnetwork(-1.0, 1.0, hidden, np.hstack([constant, output])[:, :size])


@lru_cache(256)
def _gauss_rule(neurons: int) -> tuple[np.ndarray, np.ndarray]:
    positions, weights = roots_legendre(4 * neurons + 16)
    return positions, weights / 2
