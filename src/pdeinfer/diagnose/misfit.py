"""Tests for lack of fit: whether the residuals are more than noise, and how much of them is model error.

Model error is smooth. So it shows in the first few cosines of the points' ranks, or as a correlation between
nearest neighbours.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree
from scipy.special import chdtrc, fdtrc, ndtr

from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.options import MISFIT
from pdeinfer.numerics import neighbours
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.errors.censored import are_clear
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.observe.model import ObservationModel
from pdeinfer.outcomes.findings import NEGLIGIBLE

_MAX_ROWS = 6000
_MAX_COSINES = 256
_RANK_TOLERANCE = 1e-7  # the relative size below which a singular value of the Jacobian counts as zero
_SPANNED = 1e-4  # the share of a cosine that is left
_SEED = 8_675_309  # unlike any that simulated noise is likely to have
_TINY = 1e-300  # keeps a divisor from being zero


@dataclass(frozen=True)
class Misfit:
    """The result of the tests. Sizes are root mean squares, as shares of their quantity's scale."""

    p_value: float  # the probability that noise alone would look like this
    smooth_squares: float  # the sum of squares of the model error in the residuals, in units of the noise
    size: float  # of all that is not noise, in the quantity that is fitted worst
    reduced_chi_square: float  # of the rows with known noise, or 1 if there are none
    numerical_error: float  # a cautious bound on its size

    @property
    def is_significant(self) -> bool:
        return self.p_value < MISFIT.significance

    @property
    def is_lack_of_fit(self) -> bool:
        """The verdict on the equations: the misfit is significant, and numerical error cannot explain it."""
        return bool(self.is_significant and self.size > max(self.numerical_error, NEGLIGIBLE))


def misfit_of(
    models: Mapping[str, ObservationModel],
    scales: Mapping[str, float],
    numerical_error: float,
    jacobians: Mapping[str, np.ndarray] | None = None,
    fitted_kernels: Collection[str] = (),
) -> Misfit:
    """Test the standardised residuals for smooth structure, and by chi-square where the noise is known.

    The p-values are combined by Bonferroni's correction. `jacobians` has the derivatives of the means by
    the parameters that were fitted. Without it the tests are cautious, since a fit leaves its residuals
    smaller and rougher than noise.

    The quantities in `fitted_kernels` were whitened by a correlation that was fitted to them. That leaves the
    spectrum of noise only roughly flat, so only a clear peak in it counts.
    """
    total_rows = sum(len(model.mean) for model in models.values())
    p_values = []
    smooth_squares = size = total_chi_square = total_freedom = 0.0
    for name, model in models.items():
        residuals = model.standardised
        is_clear = are_clear(model)
        count = int(is_clear.sum())
        if not count:
            continue
        jacobian = model.whiten(jacobians[name]) if jacobians else np.empty((len(residuals), 0))
        sample = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(is_clear))[:_MAX_ROWS])
        table = np.column_stack([jacobian[sample], residuals[sample]])
        min_variance = 0.0 if model.rows.is_estimated else 1.0
        p_value, smooth_in_sample = structure(model.rows.points[sample], table, min_variance)
        if name in fitted_kernels:
            level = MISFIT.whitened_peak * max(np.mean(residuals[sample] ** 2), min_variance)
            p_value, _ = structure(model.rows.points[sample], table, level, by_neighbours=False)
        p_values.append(p_value)
        smooth = smooth_in_sample * count / len(sample)

        excess = smooth  # the sum of squares that noise does not account for
        is_known = ~model.is_estimated & is_clear
        if is_known.any():
            chi_square = np.sum(residuals[is_known] ** 2)
            freedom = max(is_known.sum() * (1 - jacobian.shape[1] / total_rows), 1)
            p_values.append(chdtrc(freedom, chi_square))
            total_chi_square += chi_square
            total_freedom += freedom
            excess = max(smooth, chi_square - freedom)
        smooth_squares += excess if count < MISFIT.few_rows else smooth
        # Rows with a stated sd that is huge hardly count. A noise that was learned is typical of its rows.
        variance = (
            np.mean(model.sds**2) if (model.is_estimated | ~is_clear).all() else 1 / np.mean(model.sds**-2.0)
        )
        size = max(size, math.sqrt(excess * variance / len(residuals)) / scales[name])
    reduced_chi_square = total_chi_square / total_freedom if total_freedom else 1.0
    return Misfit(float(_bonferroni(p_values)), smooth_squares, size, reduced_chi_square, numerical_error)


def examine(likelihood: Likelihood, point: Point, numerical_error: float = 0.0) -> Misfit:
    """`misfit_of` at an optimum. The numerical error is at least the bound that its prediction gives."""
    prediction = point.state
    is_fitted = _are_fitted(likelihood, point)
    models = likelihood.observed(prediction)
    jacobians = {name: likelihood.jacobian(name, point.z, prediction)[:, is_fitted] for name in models}
    kernels = with_kernels(likelihood.data)
    return misfit_of(
        models, likelihood.scales, max(numerical_error, prediction.error_bound), jacobians, kernels
    )


def with_kernels(data: Measurements) -> list[str]:
    """The quantities whose errors are correlated in time or in space."""
    return [name for name, errors in data.errors.items() if errors.memory or errors.window]


def _are_fitted(likelihood: Likelihood, point: Point) -> np.ndarray:
    """Which unknowns have absorbed the misfit along their column of the Jacobian.

    An unknown at a bound has not, and nor has one that is on its way to zero.
    """
    low, high = likelihood.box
    effects = np.linalg.norm(point.jacobian, axis=0)
    return (low < point.z) & (point.z < high) & (effects > MISFIT.min_effect)


def structure(
    points: np.ndarray, table: np.ndarray, least: float = 0.0, by_neighbours: bool = True
) -> tuple[float, float]:
    """Test a residual for smooth structure. Returns the p-value, and the smooth part's sum of squares.

    `table` is [Jacobian | residual], and the variance of the noise is `least` or more. Nested F tests compare
    the first 2, 4, 8, ... cosines with all the rest. Many rows also get a test of their nearest neighbours.
    """
    count = len(table)
    jacobian, residual = table[:, :-1], table[:, -1]
    ranks, cosines = _cosine_basis(points)
    fitted_basis = linalg.orth(jacobian / (np.linalg.norm(jacobian, axis=0) + _TINY), _RANK_TOLERANCE)
    rank = fitted_basis.shape[1]
    cosines = cosines[:, : (count - rank) // 2]
    # Of a cosine that the Jacobian all but spans, only a trace is left, which may follow the noise. A random
    # direction takes its place, so that the tests keep their degrees of freedom.
    remainders = np.linalg.norm(cosines - fitted_basis @ (fitted_basis.T @ cosines), axis=0)
    is_spanned = remainders < _SPANNED * np.linalg.norm(cosines, axis=0)
    cosines[:, is_spanned] = np.random.default_rng(_SEED).standard_normal((count, is_spanned.sum()))
    if not cosines.size or not residual.any():
        return 1.0, 0.0

    # The residual along the Jacobian was fitted, and says nothing. QR splits the rest into sequential sums
    # of squares: one for each cosine, and last the remainder.
    _, triangle = linalg.qr(np.column_stack([fitted_basis, cosines, residual]), mode="raw")
    squares = triangle[rank:, -1] ** 2
    smooth_freedoms = np.unique(np.minimum(2 ** np.arange(1, 9), cosines.shape[1]))
    rough_freedoms = count - rank - smooth_freedoms
    smooth_squares = np.cumsum(squares)[smooth_freedoms - 1]
    rough_squares = np.cumsum(squares[::-1])[::-1][smooth_freedoms]
    variances = np.maximum(rough_squares / rough_freedoms, least + _TINY)
    p_values = fdtrc(smooth_freedoms, rough_freedoms, smooth_squares / smooth_freedoms / variances).tolist()
    # Noise is allowed the mean of its chi-square distribution, and one standard deviation more.
    noise_squares = variances * (smooth_freedoms + np.sqrt(2 * smooth_freedoms))
    excess = float(np.max(smooth_squares - noise_squares, initial=0))

    if by_neighbours and count > 4 * _MAX_COSINES:
        p_value, shared_squares = _neighbour_correlation(ranks, residual)
        p_values.append(p_value)
        excess = max(excess, shared_squares)
    return _bonferroni(p_values), excess


def _neighbour_correlation(ranks: np.ndarray, residual: np.ndarray) -> tuple[float, float]:
    """A one-sided z test of the sum of products of nearest neighbours' residuals.

    Returns the p-value, and a lower bound at two standard errors on the sum of squares that they share.
    """
    _, nearest = KDTree(ranks).query(ranks, 2)
    pairs = np.unique(np.sort(nearest, axis=1), axis=0)
    products = residual[pairs].prod(axis=1)
    standard_error = np.linalg.norm(products) + _TINY
    p_value = ndtr(-products.sum() / standard_error)
    return p_value, (products.sum() - 2 * standard_error) * len(residual) / len(pairs)


def _bonferroni(p_values: list[float]) -> float:
    return min(p_values) * len(p_values) if p_values else 1.0


def _cosine_basis(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' ranks r from 0 to 1, and the products of cos(pi k r) over the axes, smoothest first."""
    ranks = [neighbours.ranks(line) for line in points.T]
    wavenumbers = np.zeros((1, 0), int)  # [basis functions, axes so far]
    for line in points.T:
        along_axis = np.arange(min(len(np.unique(line)), _MAX_COSINES))
        combinations = np.column_stack(
            [np.repeat(wavenumbers, len(along_axis), axis=0), np.tile(along_axis, len(wavenumbers))]
        )
        smoothest_first = np.argsort(np.sum(combinations**2, axis=1), kind="stable")
        wavenumbers = combinations[smoothest_first[:_MAX_COSINES]]
    basis = np.ones((len(points), len(wavenumbers)))
    for axis_ranks, axis_wavenumbers in zip(ranks, wavenumbers.T, strict=True):
        cosines = np.cos(np.pi * np.outer(axis_ranks, np.arange(axis_wavenumbers.max() + 1)))
        basis *= cosines[:, axis_wavenumbers]
    return np.column_stack(ranks), basis
