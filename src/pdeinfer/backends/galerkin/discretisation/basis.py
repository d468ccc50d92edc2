"""Functions along one coordinate: spline finite elements if it is bounded, and Fourier modes if periodic."""

from abc import ABC, abstractmethod
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg
from scipy.interpolate import BSpline

gauss = cache(legendre.leggauss)


class Basis(ABC):
    size: int
    breaks: np.ndarray  # between which a function is nearly a polynomial
    nodes: np.ndarray  # of its quadrature
    weights: np.ndarray  # which sum to 1
    constant: np.ndarray  # the coefficients of the function 1
    share: float  # about what a coefficient's square adds to the mean square

    def __init__(self) -> None:
        self.on_nodes = cache(lambda order: self.values(self.nodes, order))

    @abstractmethod
    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """A derivative of each function: [points, functions]."""

    @abstractmethod
    def dirac(self, x: float, order: int) -> np.ndarray:
        """Values on the nodes, whose quadrature with any of the functions is its derivative at x."""

    @cached_property
    def spacing(self) -> np.ndarray:
        """The mean distance between the nodes, near each of them."""
        widths = np.diff(self.breaks)
        return np.interp(self.nodes, self.breaks[1:] - widths / 2, widths) * len(widths) / len(self.nodes)

    @cached_property
    def moments(self) -> np.ndarray:
        """Maps values on the nodes to their mean products with each function."""
        return self.on_nodes(0).T * self.weights

    @cached_property
    def projector(self) -> np.ndarray:
        """Maps values on the nodes to the coefficients that fit them best."""
        rows = self.moments / np.abs(self.moments).sum(axis=1, keepdims=True)
        return linalg.solve(rows @ self.on_nodes(0), rows, check_finite=False)


class Splines(Basis):
    """Polynomials between `breaks`. Each repeat of an inner break lets one more derivative jump there."""

    def __init__(self, breaks: np.ndarray, degree: int, repeats: np.ndarray, points: int) -> None:
        super().__init__()
        self.breaks, self.degree, self._repeats, self._points = breaks, degree, repeats, points
        knots = np.repeat(breaks, np.concatenate([[degree + 1], repeats, [degree + 1]]))
        self.size = len(knots) - degree - 1
        self._functions = BSpline.construct_fast(knots, np.eye(self.size), degree)
        (shares, weights), widths = gauss(points), np.diff(breaks)[:, None]
        self.nodes = (breaks[:-1, None] + widths * (shares + 1) / 2).ravel()
        self.weights = (widths * weights).ravel() / (2 * widths.sum())
        self.constant, self.share = np.ones(self.size), 1 / self.size

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        return self._functions(x, order)

    def dirac(self, x: float, order: int) -> np.ndarray:
        # On an element, the kernel that reproduces polynomials. One on a break is shared by its two.
        widths, kernel = np.diff(self.breaks), np.zeros((len(self.breaks) - 1, self._points))
        own = np.flatnonzero(np.abs(2 * x - self.breaks[1:] - self.breaks[:-1]) < widths * (1 + 1e-5))
        series = legendre.legder(np.diag(2.0 * np.arange(self._points) + 1), order)
        for k in own:
            at = legendre.legval(2 * (x - self.breaks[k]) / widths[k] - 1, series) * (2 / widths[k]) ** order
            kernel[k] = legendre.legval(gauss(self._points)[0], at) / widths[k] / len(own)
        return kernel.ravel()

    def differentiated(self, order: int) -> "Splines":
        """The space of these functions' derivatives, on the same quadrature."""
        return Splines(self.breaks, self.degree - order, self._repeats, self._points)

    def meeting(self, orders: tuple[tuple[int, ...], tuple[int, ...]]) -> np.ndarray:
        """Combinations of the functions whose derivatives of these orders vanish at each end, as rows."""
        ends = []
        for side, own in enumerate(orders):
            reach = max(own, default=-1) + 1
            near = slice(self.size - reach, self.size) if side else slice(reach)
            rows = np.reshape([self.values(self.breaks[[-side]], k)[0, near] for k in own], (len(own), reach))
            ends.append(linalg.null_space(rows / np.abs(rows).max(axis=1, keepdims=True)).T if own else rows)
        return linalg.block_diag(ends[0], np.eye(self.size - ends[0].shape[1] - ends[1].shape[1]), ends[1])

    @cached_property
    def roughness(self) -> list[np.ndarray]:
        """Each maps coefficients to an estimate of the error at the inner breaks, from a derivative's jump.

        The constant is right for the shortest wave, and cautious for a smooth function.
        """
        widths, inner, found = np.diff(self.breaks), self.breaks[1:-1], []
        for order in range(self.degree + 1 - self._repeats.min(), self.degree + 1):
            jumps = self.values(inner, order) - self.values(np.nextafter(inner, -np.inf), order)
            found.append(jumps * (np.sqrt(widths[1:] * widths[:-1]) ** order / np.pi ** (order + 1))[:, None])
        return found


class Fourier(Basis):
    """A constant, and then a cosine and a sine for each wave number. Triple products are summed exactly."""

    def __init__(self, low: float, high: float, waves: int) -> None:
        super().__init__()
        self._low, self.size, self.share = low, 2 * waves + 1, 0.5
        self.numbers = (np.arange(self.size) + 1) // 2
        self._rates = 2 * np.pi * self.numbers / (high - low)
        self._phases = np.where(np.arange(self.size) % 2 | (self.numbers == 0), 0, -np.pi / 2)
        count = 3 * waves + 1
        self.nodes, self.weights = (
            low + (high - low) * (np.arange(count) + 0.5) / count,
            np.full(count, 1 / count),
        )
        self.constant, self.breaks = 1.0 * (self.numbers == 0), np.linspace(low, high, 2 * waves + 2)

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        angles = np.outer(x - self._low, self._rates) + (self._phases + order * np.pi / 2)
        return self._rates**order * np.cos(angles)

    def dirac(self, x: float, order: int) -> np.ndarray:
        span = 2 * np.pi / self._rates[1]
        return self.on_nodes(0) @ ((2 - self.constant) * self.values(np.array([x]), order)[0]) / span


def along(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    """The matrix applied to one axis of the array, which counts from the end."""
    shape, behind = list(array.shape), array.shape[array.ndim + axis + 1 :]
    shape[axis] = len(matrix)
    if axis == -1:
        return (array.reshape(-1, array.shape[-1]) @ matrix.T).reshape(shape)
    return (matrix @ array.reshape(-1, array.shape[axis], int(np.prod(behind)))).reshape(shape)


def across(matrices: list[np.ndarray], array: np.ndarray) -> np.ndarray:
    """A matrix applied to each of the last axes."""
    for axis in range(-1, -len(matrices) - 1, -1):
        array = along(matrices[axis], array, axis)
    return array
