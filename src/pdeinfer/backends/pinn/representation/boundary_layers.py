"""Where boundary layers may form, and how thick they would be, by dominant balance."""

import numpy as np

from pdeinfer.model import Face, Problem
from pdeinfer.model.analysis.completeness import open_axes
from pdeinfer.model.symbolic.symbols import MAX_ORDER
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import spread
from pdeinfer.scales.sizes import term_sizes, typical_states

# Thicknesses are fractions of the span. A network resolves a layer above `THIN` without stretching.
THIN = 0.03
THINNEST = 1e-8
_POINTS = 32


def possible_layers(problem: Problem, frame: Frame, rng: np.random.Generator) -> dict[Face, float]:
    """Return the thickness at each face that has a condition and may have a thin layer."""
    layers = {}
    for face in sorted({condition.face for condition in problem.conditions if condition.face}):
        thickness = _thickness(problem, frame, face.axis, spread(frame, face, _POINTS, rng))
        if thickness < THIN:
            layers[face] = thickness
    return layers


def open_layers(problem: Problem, frame: Frame, rng: np.random.Generator) -> dict[Face, float]:
    """Return the thickness at each face that lacks a condition and lies beside a singularity, like a well."""
    layers = {}
    for axis in open_axes(problem):
        interior_length = _thickness(problem, frame, axis, spread(frame, None, _POINTS, rng))
        for face in (Face(axis, 0), Face(axis, 1)):
            thickness = _thickness(problem, frame, axis, spread(frame, face, _POINTS, rng))
            if thickness < THIN * interior_length:
                layers[face] = thickness
    return layers


def _thickness(problem: Problem, frame: Frame, index: int, points: np.ndarray) -> float:
    """Return the shortest length along an axis over which the highest derivative balances a lower one.

    If the terms of orders n and k have the sizes sₙ and sₖ over a length L, they balance over the length
    L (sₙ / sₖ)^(1 / (n - k)).
    """
    axis = frame.axes[index]
    thickness = 1.0
    for equation in problem.equations:
        formula = equation.formula
        highest = formula.order(index)
        sizes = np.zeros(MAX_ORDER + 1)
        for slot, size in term_sizes(frame, formula, points).items():
            sizes[slot.orders[index]] += np.median(size)
        # On an axis of symmetry the coefficients are zero or infinite, and the field is smooth.
        if not sizes[highest]:
            continue
        if not np.isfinite(formula(points, typical_states(frame, formula, points))).any():
            continue
        length = float(axis.length(points[:1, index])[0]) / axis.span
        for order in range(highest):
            if sizes[order]:
                ratio = (sizes[highest] / sizes[order]) ** (1 / (highest - order))
                thickness = min(thickness, length * ratio)
    return max(float(thickness), THINNEST)
