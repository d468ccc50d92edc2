"""Check the outline that `polygon` gives."""

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model.meshing import Polygon

_SAME_POINT = 1e-9  # relative to the polygon's size


def simple_polygon(corners: np.ndarray) -> Polygon:
    """The anticlockwise polygon with these corners, without repeats. Refuses one that meets itself."""
    size = np.ptp(corners, axis=0).max() if len(corners) else 0
    steps = np.linalg.norm(np.roll(corners, -1, axis=0) - corners, axis=1)
    corners = corners[steps > _SAME_POINT * size]
    if len(corners) < 3:
        raise InputError("it has fewer than three different corners. Add some.")
    starts = (corners - corners[0]) @ [1, 1j] / size
    ends = np.roll(starts, -1)
    meets = _meeting_sides(starts, ends)
    if meets.any():
        first, second = (f"({x:.6g}, {y:.6g})" for x, y in corners[np.argwhere(meets)[0]])
        raise InputError(
            f"it crosses or touches itself, on the sides that begin at {first} and {second}. "
            "List the corners in their order around the outline."
        )
    is_clockwise = np.sum(starts.conj() * ends).imag < 0
    return Polygon(tuple(map(tuple, (corners[::-1] if is_clockwise else corners).tolist())))


def _meeting_sides(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether side j crosses side i, or starts on it without being its neighbour. Points are complex."""
    sides = (ends - starts)[:, None]
    # Each corner, in the frame in which side i runs from 0 to 1.
    local = (starts - starts[:, None]) / sides
    heights = local.imag * np.abs(sides)
    signs = np.sign(heights) * (np.abs(heights) > _SAME_POINT)
    straddles = signs * np.roll(signs, -1, axis=1) < 0
    is_on_side = (signs == 0) & (np.abs(local.real - 0.5) < 0.5 + _SAME_POINT)
    itself = np.eye(len(starts), dtype=bool)
    return (straddles & straddles.T) | (is_on_side & ~itself & ~np.roll(itself, 1, axis=1))
