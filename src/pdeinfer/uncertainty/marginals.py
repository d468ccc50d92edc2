"""The unknowns' intervals, from a posterior that is nearly Gaussian."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from pdeinfer.estimate.refinement import COST_TOLERANCE
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import BROAD_PRIOR_SD, Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE, Findings
from pdeinfer.uncertainty.intervals import INTERVALS, intervals

_UNMEASURED = 0.25  # a direction that keeps this share of the broad prior's variance is flat
_MIN_LOADING = 0.05  # an unknown with a smaller component along the flat directions stays identified


def covering_gaussian(transform: Transform, mean: np.ndarray, deviations: np.ndarray) -> Gaussian:
    """The Gaussian of draws about a mean, inflated until its 95% intervals of the constants cover theirs.

    An unknown noise level or model discrepancy makes the tails of the draws heavy.
    """
    constants = deviations[:, ~transform.is_basis_coefficient]
    half_widths = np.quantile(np.abs(constants), 0.95, axis=0)
    inflation = np.max(half_widths / (Z95 * constants.std(axis=0) + 1e-300), initial=1)
    factor = np.linalg.qr(deviations).R / math.sqrt(len(deviations))
    return Gaussian(transform, mean, inflation * factor)


def with_intervals(problem: Problem, posterior: Gaussian, findings: Findings) -> Findings:
    """Add the constants' intervals, from their marginal in the posterior.

    Directions in which only the broad prior limits it are taken as flat.
    """
    names = [name for name in problem.reported if name in posterior.transform.names]
    if not names:
        return findings
    marginal = posterior.columns(names)
    transform, mean = marginal.transform, marginal.mean
    # Data with no noise still leaves the numerical error.
    covariance = marginal.covariance + (TRAINING_TOLERANCE / Z95) ** 2 * np.eye(len(names))
    root = _precision_root(covariance)

    def gaussian_cost(z: np.ndarray) -> Point:
        residual = root @ (z - mean)
        return Point(z, float(residual @ residual), np.column_stack([root, residual]))

    box = transform.low, transform.high
    best = minimise(gaussian_cost, gaussian_cost(transform.clip(mean)), box, COST_TOLERANCE)
    estimates = intervals(problem, transform, gaussian_cost, best, INTERVALS.wald_half_width)
    return replace(
        findings,
        unknowns=estimates.unknowns,
        derived=estimates.derived,
        correlations=estimates.correlations,
        warnings=(*estimates.sentences, *findings.warnings),
    )


def _precision_root(covariance: np.ndarray) -> np.ndarray:
    """A factor R of the precision R.T @ R, with no precision along the flat directions."""
    variances, axes = np.linalg.eigh(covariance)
    flat = axes[:, variances >= _UNMEASURED * BROAD_PRIOR_SD**2]
    if flat.size:
        # An unknown that the flat directions hardly move keeps the finite spread that they give it.
        is_moved = np.linalg.norm(flat, axis=1, keepdims=True) > _MIN_LOADING
        measured = null_space(np.where(is_moved, flat, 0).T)
        variances, axes = np.linalg.eigh(measured.T @ covariance @ measured)
        axes = measured @ axes
    return (axes / np.sqrt(variances)).T
