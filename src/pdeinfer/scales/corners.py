"""Stretching at the corners where boundary or initial conditions jump, and the solution is singular."""

from dataclasses import replace

from pdeinfer.model import Face, Problem
from pdeinfer.model.analysis.structure import jumps_in_conditions
from pdeinfer.scales.frame import Corner, Frame

# Thicknesses of layers, as fractions of the span. Diffusion spreads as the root of time, so time needs the
# thinner one.
_CORNER_LAYER = 1e-4
_CORNER_LAYER_IN_TIME = 1e-6
# Residuals count for less inside a layer, so a thin one would leak what a given flux brings in.
_FLUX_LAYER = 1e-2
_REACH = 10  # the number of thicknesses within which a condition is relaxed
_MAX_CORNERS = 64  # more are the steps of a logged signal, and too many to stretch each


def stretched_at_corners(frame: Frame, problem: Problem) -> Frame:
    """Return the frame with a corner at each jump in the problem's conditions."""
    jumps = sorted(jumps_in_conditions(problem, frame.scales))
    if len(jumps) > _MAX_CORNERS:
        return frame
    for face, axis, position in jumps:
        frame = _with_corner(frame, face, axis, position, flux_faces(problem))
    return frame


def flux_faces(problem: Problem) -> set[Face]:
    """Return the faces whose conditions all have a normal derivative."""
    faces, without_derivative = set(), set()
    for condition in problem.conditions:
        if condition.face:
            faces.add(condition.face)
            if not condition.formula.order(condition.face.axis):
                without_derivative.add(condition.face)
    return faces - without_derivative


def _with_corner(frame: Frame, face: Face, index: int, position: float, fluxes: set[Face]) -> Frame:
    """Stretch both axes where a face's conditions jump along the axis `index`, and relax them beside it."""
    axis = frame.axes[index]
    if axis.periodic:
        return frame
    along = _layer_thickness(frame, index)
    if position in (axis.low, axis.high):
        adjoining = Face(index, 1 if position == axis.high else 0)
        if adjoining in fluxes:
            along = _FLUX_LAYER
        along = min(axis.layers[adjoining.side] or 1, along)
        frame = frame.with_layer(adjoining, along)
    elif (position, along) not in axis.steps:
        frame = frame.with_axis(index, replace(axis, steps=(*axis.steps, (position, along))))

    across = _FLUX_LAYER if face in fluxes else _layer_thickness(frame, face.axis)
    frame = frame.with_layer(face, min(frame.axes[face.axis].layers[face.side] or 1, across))
    corner = Corner(face.axis, face.side, index, position, _REACH * along * axis.span)
    return replace(frame, corners=(*frame.corners, corner))


def _layer_thickness(frame: Frame, index: int) -> float:
    return _CORNER_LAYER_IN_TIME if index == frame.time else _CORNER_LAYER
