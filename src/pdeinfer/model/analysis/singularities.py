"""Faces on which the equations are singular, as they are on the axis r = 0. Smoothness is the condition."""

import math
from collections.abc import Sequence

import numpy as np

from pdeinfer.model.geometry.boundaries import Face
from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Slot

_POINTS_ON_FACE = 16


def on_face(formula: Formula, domain: Domain, face: Face) -> tuple[np.ndarray, dict[Slot, np.ndarray]]:
    """The formula and its derivatives by the slots at a few points of a face, in a generic state."""
    ends = domain.ends
    fractions = np.random.default_rng(0).random((_POINTS_ON_FACE, len(ends)))
    points = ends[:, 0] + fractions * (ends[:, 1] - ends[:, 0])
    points[:, face.axis] = ends[face]
    state = 0.3 + 0.4 * fractions[:, 0]  # clear of 0 and 1, at which terms often vanish
    return formula.linearise(points, dict.fromkeys(formula.slots, state))


def smoothness_conditions(equations: Sequence[Formula], domain: Domain, face: Face) -> int:
    """How many conditions smoothness stands in for on a face."""
    count = 0
    for equation in equations:
        order = equation.order(face.axis)
        value, by_slot = on_face(equation, domain, face)
        leading_coefficients = [by_slot[slot] for slot in by_slot if slot.orders[face.axis] == order]
        if not np.isfinite(value).any() or not np.any(leading_coefficients):
            count += math.ceil(order / 2)
    return count


def axes_of_symmetry(equations: Sequence[Formula], domain: Domain) -> list[Face]:
    """The faces in space where a coordinate starts from 0, and only there makes the equations singular."""
    faces = []
    for axis in domain.space:
        if domain.ends[axis, 0] == 0:
            at_low, at_high = (smoothness_conditions(equations, domain, Face(axis, side)) for side in (0, 1))
            if at_low > at_high:
                faces.append(Face(axis, 0))
    return faces
