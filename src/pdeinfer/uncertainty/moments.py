"""The unknowns' intervals, from a posterior that is nearly Gaussian."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import AIM, Findings
from pdeinfer.uncertainty.assessment import ENOUGH
from pdeinfer.uncertainty.curvature import BROAD
from pdeinfer.uncertainty.intervals import intervals

_UNMOVED = 0.25  # a direction that keeps this share of a broad belief's variance was not measured


class Moments(NamedTuple):
    """Over the coordinates of some unknowns."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def spanning(
        cls, mean: np.ndarray, deviations: np.ndarray, is_basis_coefficient: np.ndarray
    ) -> "Moments":
        """With the 95% intervals of some draws. An unknown noise or forcing makes their tails heavy."""
        ratios = np.quantile(np.abs(deviations), 0.95, axis=0) / (Z95 * deviations.std(axis=0) + 1e-300)
        stretch = np.max(ratios[~is_basis_coefficient], initial=1)
        return cls(mean, stretch**2 * deviations.T @ deviations / len(deviations))


def with_unknowns(problem: Problem, transform: Transform, whole: Moments, findings: Findings) -> Findings:
    """The constants' intervals, without the limit that the broad belief put on their width."""
    if not (own := [transform.names.index(name) for name in problem.reported if name in transform.names]):
        return findings
    transform, mean = transform.only(problem.reported), whole.mean[own]
    # Data with no noise still leaves the numerical error.
    covariance = whole.covariance[np.ix_(own, own)] + (AIM / Z95) ** 2 * np.eye(len(own))
    variances, axes = np.linalg.eigh(covariance)
    if (flat := axes[:, variances >= _UNMOVED * BROAD**2]).size:
        # An unknown that a flat direction hardly moves stays identified, and keeps the spread that it gives.
        rest = null_space(np.where(np.linalg.norm(flat, axis=1, keepdims=True) > 0.05, flat, 0).T)
        variances, axes = np.linalg.eigh(rest.T @ covariance @ rest)
        axes = rest @ axes
    root = (axes / np.sqrt(variances)).T

    def surrogate(z: np.ndarray) -> Point:
        residual = root @ (z - mean)
        return Point(z, float(residual @ residual), np.column_stack([root, residual]))

    box = transform.low, transform.high
    best = minimise(surrogate, surrogate(transform.clip(mean)), box, ENOUGH)
    found = intervals(problem, transform, surrogate, best, 0.05)
    return replace(
        findings,
        unknowns=found.unknowns,
        derived=found.derived,
        correlations=found.correlations,
        warnings=(*found.sentences, *findings.warnings),
    )
