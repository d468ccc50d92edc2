"""Functions along one coordinate: spline finite elements if it is bounded, and Fourier modes if periodic."""

from abc import ABC, abstractmethod
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg
from scipy.interpolate import BSpline

gauss = cache(legendre.leggauss)

_ON_BREAK = 1e-5  # a point this near an element, relative to its half-width, counts as on its end


class BSplines:
    """The B-splines of one degree on a vector of knots."""

    def __init__(self, knots: np.ndarray, degree: int) -> None:
        self.knots = knots
        self.degree = degree
        self.size = len(knots) - degree - 1
        self.breaks, multiplicities = np.unique(knots, return_counts=True)
        self.interfaces = self.breaks[1:-1][multiplicities[1:-1] > degree]  # where the splines may jump
        self._splines = BSpline(knots, np.eye(self.size), degree)

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        return self._splines(x, order)


class Trigonometric:
    """The functions 1, cos θ, sin θ, cos 2θ, sin 2θ and so on, where θ goes once round from low to high."""

    def __init__(self, low: float, high: float, size: int) -> None:
        self.low = low
        self.high = high
        self.size = size
        self.breaks = np.linspace(low, high, size + 1)
        self.interfaces = np.empty(0)
        indices = np.arange(size)
        self.wave_numbers = (indices + 1) // 2
        self._frequencies = 2 * np.pi * self.wave_numbers / (high - low)
        is_sine = (indices > 0) & (indices % 2 == 0)
        self._phases = np.where(is_sine, -np.pi / 2, 0)

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        angles = np.outer(x - self.low, self._frequencies) + (self._phases + order * np.pi / 2)
        return self._frequencies**order * np.cos(angles)


Functions = BSplines | Trigonometric


class Basis(ABC):
    """Functions with a quadrature, for Galerkin's method."""

    nodes: np.ndarray  # of its quadrature
    weights: np.ndarray  # which sum to 1
    constant: np.ndarray  # the coefficients of the function 1
    norm_weight: float  # about what a coefficient's square adds to the mean square

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self.size = functions.size
        self.breaks = functions.breaks  # between which a function is nearly a polynomial
        self.on_nodes = cache(lambda order: self.values(self.nodes, order))

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Return a derivative of each function, as [points, functions]."""
        return self.functions.values(x, order)

    @abstractmethod
    def dirac(self, x: float, order: int) -> np.ndarray:
        """Return values on the nodes, whose quadrature with any of the functions is its derivative at x."""

    @cached_property
    def spacing(self) -> np.ndarray:
        """The mean distance between the nodes, near each of them."""
        widths = np.diff(self.breaks)
        centres = self.breaks[1:] - widths / 2
        return np.interp(self.nodes, centres, widths) * len(widths) / len(self.nodes)

    @cached_property
    def moments(self) -> np.ndarray:
        """The matrix that maps values on the nodes to their mean products with each function."""
        return self.on_nodes(0).T * self.weights

    @cached_property
    def projector(self) -> np.ndarray:
        """The matrix that maps values on the nodes to the coefficients of their L2 projection."""
        rows = self.moments / np.abs(self.moments).sum(axis=1, keepdims=True)
        return linalg.solve(rows @ self.on_nodes(0), rows, check_finite=False)


class Splines(Basis):
    """B-splines, with Gauss quadrature at `points` nodes in each element.

    At an inner break of multiplicity m, the derivatives from order degree + 1 - m up may jump.
    """

    def __init__(self, breaks: np.ndarray, degree: int, multiplicities: np.ndarray, points: int) -> None:
        knots = np.repeat(breaks, np.concatenate([[degree + 1], multiplicities, [degree + 1]]))
        super().__init__(BSplines(knots, degree))
        self.degree = degree
        self._multiplicities = multiplicities
        self._points = points
        gauss_nodes, gauss_weights = gauss(points)
        widths = np.diff(breaks)[:, None]
        self.nodes = (breaks[:-1, None] + widths * (gauss_nodes + 1) / 2).ravel()
        self.weights = (widths * gauss_weights).ravel() / (2 * widths.sum())
        self.constant = np.ones(self.size)
        self.norm_weight = 1 / self.size

    def dirac(self, x: float, order: int) -> np.ndarray:
        """Use the reproducing kernel of the polynomials on an element of width h: Σ (2n+1) Pₙ(x) Pₙ(y) / h.

        A point on a break is shared equally by its two elements.
        """
        widths = np.diff(self.breaks)
        twice_distances = np.abs(2 * x - self.breaks[1:] - self.breaks[:-1])
        elements = np.flatnonzero(twice_distances < widths * (1 + _ON_BREAK))
        series = legendre.legder(np.diag(2.0 * np.arange(self._points) + 1), order)
        kernel = np.zeros((len(widths), self._points))
        for element in elements:
            width = widths[element]
            local_x = 2 * (x - self.breaks[element]) / width - 1
            coefficients = legendre.legval(local_x, series) * (2 / width) ** order
            kernel[element] = legendre.legval(gauss(self._points)[0], coefficients) / width / len(elements)
        return kernel.ravel()

    def differentiated(self, order: int) -> "Splines":
        """Return the space of these functions' derivatives, on the same quadrature."""
        return Splines(self.breaks, self.degree - order, self._multiplicities, self._points)

    def vanishing_at_ends(self, orders: tuple[tuple[int, ...], tuple[int, ...]]) -> np.ndarray:
        """Return rows that combine the functions, so that derivatives of these orders vanish at each end."""
        lower = self._vanishing_at_end(0, orders[0])
        upper = self._vanishing_at_end(1, orders[1])
        unaffected = np.eye(self.size - lower.shape[1] - upper.shape[1])
        return linalg.block_diag(lower, unaffected, upper)

    def _vanishing_at_end(self, side: int, orders: tuple[int, ...]) -> np.ndarray:
        if not orders:
            return np.empty((0, 0))
        # Only this many functions have a derivative of those orders at the end.
        count = max(orders) + 1
        if side == 0:
            end, nearest = self.breaks[:1], slice(count)
        else:
            end, nearest = self.breaks[-1:], slice(self.size - count, self.size)
        rows = np.array([self.values(end, order)[0, nearest] for order in orders])
        return linalg.null_space(rows / np.abs(rows).max(axis=1, keepdims=True)).T

    @cached_property
    def error_indicators(self) -> list[np.ndarray]:
        """For each order k, the matrix from coefficients to the jumps h^k [u^(k)] / π^(k+1) at the breaks.

        That estimates the error. The constant is right for the shortest wave that the mesh holds, and is
        cautious for a smooth function.
        """
        widths = np.diff(self.breaks)
        sizes = np.sqrt(widths[1:] * widths[:-1])
        inner = self.breaks[1:-1]
        indicators = []
        for order in range(self.degree + 1 - self._multiplicities.min(), self.degree + 1):
            jumps = self.values(inner, order) - self.values(np.nextafter(inner, -np.inf), order)
            indicators.append(jumps * (sizes**order / np.pi ** (order + 1))[:, None])
        return indicators


class Fourier(Basis):
    """A constant, and then a cosine and a sine for each wave number.

    The quadrature is exact for products of three functions, which is the 3/2 rule against aliasing.
    """

    def __init__(self, low: float, high: float, highest_wave_number: int) -> None:
        functions = Trigonometric(low, high, 2 * highest_wave_number + 1)
        super().__init__(functions)
        self.wave_numbers = functions.wave_numbers
        self._period = high - low
        count = 3 * highest_wave_number + 1
        self.nodes = low + (high - low) * (np.arange(count) + 0.5) / count
        self.weights = np.full(count, 1 / count)
        self.constant = np.where(self.wave_numbers == 0, 1.0, 0.0)
        self.norm_weight = 0.5

    def dirac(self, x: float, order: int) -> np.ndarray:
        """Use the Dirichlet kernel."""
        inverse_mean_squares = 2 - self.constant
        at_x = self.values(np.array([x]), order)[0]
        return self.on_nodes(0) @ (inverse_mean_squares * at_x) / self._period


def along(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    """Apply the matrix to one axis of the array. `axis` is negative: it counts from the end."""
    shape = list(array.shape)
    shape[axis] = len(matrix)
    if axis == -1:
        return (array.reshape(-1, array.shape[-1]) @ matrix.T).reshape(shape)
    trailing_size = int(np.prod(array.shape[axis + 1 :]))
    return (matrix @ array.reshape(-1, array.shape[axis], trailing_size)).reshape(shape)


def across(matrices: list[np.ndarray], array: np.ndarray) -> np.ndarray:
    """Apply one matrix to each of the array's last axes, which is to apply their Kronecker product."""
    for axis in range(-1, -len(matrices) - 1, -1):
        array = along(matrices[axis], array, axis)
    return array
