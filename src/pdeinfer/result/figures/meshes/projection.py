"""A solid's surface as seen from one direction, by an orthographic projection and a depth buffer.

Matplotlib's 3D axes sort whole triangles by depth, which fails on graded meshes, and they hide no markers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import distance_transform_edt, maximum_filter

from pdeinfer.model.mesh.subdivision import Subdivision

# Where the viewer is. Between them, they see every face of a box.
DIRECTIONS = {"from above": np.array([0.55, -0.9, 0.68]), "from below": np.array([-0.55, 0.9, -0.68])}

_PIXELS = 760  # along the longer side
_MARGIN = 4  # pixels
_STRIDE = 3  # between the pixels at which a label may stand
_LIGHT = np.array([-0.3, 0.55, -0.78])  # in the picture's axes
_AMBIENT = 0.72  # the brightness of a face that the light grazes
_CREASE = np.cos(np.radians(28))  # between the normals on the two sides of a drawn edge
_STEP = 12  # a change of depth that is drawn as an edge, in pixels
_SKIN = 38  # A sensor this many pixels behind the surface is drawn on it.
_EDGE_BRIGHTNESS = 0.3
_AXES_AT = (0.04, -0.08)  # in fractions of the picture
_AXIS_LABEL: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small", "color": "0.25"}


class Projection:
    """Positions in the picture are in pixels: to the right, up, and away from the viewer."""

    def __init__(self, surface: Subdivision, direction: np.ndarray) -> None:
        away = -direction / np.linalg.norm(direction)
        right = np.cross(away, [0, 0, 1])
        right /= np.linalg.norm(right)
        self._rotation = np.column_stack([right, np.cross(right, away), away])
        turned = surface.nodes @ self._rotation
        self._origin = turned.min(axis=0)
        self._scale = _PIXELS / np.ptp(turned[:, :2], axis=0).max()

        corners = self.project(surface.nodes)[surface.simplices]
        width, height = corners[..., :2].max(axis=(0, 1)).astype(int) + _MARGIN
        self.triangles, self._depths = _depth_buffer(corners, (height, width))  # -1 is the background
        self._is_covered = self.triangles >= 0
        seen = self.triangles[self._is_covered]
        self._vertices = surface.simplices[seen]
        self._weights = _barycentric(corners[seen, :, :2], np.argwhere(self._is_covered)[:, ::-1])
        self._brightness = self._lighting(_normals(corners))

    def project(self, positions: np.ndarray) -> np.ndarray:
        # The silhouette is kept off the centres of pixels, where front and back would tie.
        return (positions @ self._rotation - self._origin) * self._scale + _MARGIN + 0.5

    def sees(self, positions: np.ndarray) -> np.ndarray:
        """Whether nothing hides each position."""
        x, y, depths = self.project(positions).T
        height, width = self._depths.shape
        pixels = y.round().clip(0, height - 1).astype(int), x.round().clip(0, width - 1).astype(int)
        return depths <= maximum_filter(self._depths, 3)[pixels] + _SKIN

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Values at the surface's nodes, at each pixel that it covers."""
        return (values[self._vertices] * self._weights).sum(axis=1)

    def pick(self, values: np.ndarray) -> np.ndarray:
        """Values of the surface's triangles, at each pixel that it covers."""
        return values[self.triangles[self._is_covered]]

    def middle(self, is_chosen: np.ndarray) -> tuple[float, tuple[int, int]]:
        """The radius and the centre of the largest disc in the picture of some triangles."""
        coarse = self.triangles[::_STRIDE, ::_STRIDE]
        radii = distance_transform_edt(is_chosen[coarse] & (coarse >= 0))
        row, column = np.unravel_index(radii.argmax(), radii.shape)
        return radii.max() * _STRIDE, (int(column) * _STRIDE, int(row) * _STRIDE)

    def draw(self, axes: Axes, colours: np.ndarray, labels: Sequence[str]) -> None:
        """Draw the surface in a colour for each pixel that it covers, and the directions of its axes."""
        image = np.ones((*self.triangles.shape, 3), np.float32)
        image[self._is_covered] = colours[..., :3]
        image *= self._brightness[..., None]
        axes.imshow((255 * image).astype(np.uint8), origin="lower", interpolation="antialiased")
        axes.set_axis_off()
        axes.autoscale(False)
        for label, direction in zip(labels, self._rotation[:, :2], strict=True):
            arrow = {"arrowstyle": "<-", "color": "0.35", "lw": 0.8, "shrinkA": 0, "shrinkB": 0}
            tip = tuple(26 * direction)
            axes.annotate(label, _AXES_AT, tip, "axes fraction", "offset points", arrow, **_AXIS_LABEL)

    def _lighting(self, normals: np.ndarray) -> np.ndarray:
        """Lambert's shading of each pixel, with dark lines along creases and silhouettes."""
        seen = np.vstack([normals, np.zeros(3)]).astype(np.float32)[self.triangles]
        brightness = np.where(self._is_covered, _AMBIENT + (1 - _AMBIENT) * np.abs(seen @ _LIGHT), 1)
        depths = np.where(self._is_covered, self._depths, 0)
        for axis in (0, 1):
            is_crease = np.einsum("ijk,ijk->ij", seen, np.roll(seen, 1, axis)) < _CREASE
            is_step = np.abs(depths - np.roll(depths, 1, axis)) > _STEP
            is_on_solid = self._is_covered | np.roll(self._is_covered, 1, axis)
            brightness[(is_crease | is_step) & is_on_solid] = _EDGE_BRIGHTNESS
        return brightness


def _depth_buffer(corners: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The nearest triangle at each pixel, and its depth. The triangles are filled along scan lines."""
    corners = np.take_along_axis(corners, np.argsort(corners[..., 1], axis=1)[..., None], axis=1)
    triangles, rows = _integers_between(corners[:, 0, 1], corners[:, 2, 1])
    bottom, middle, top = corners[triangles].transpose(1, 0, 2)
    is_low = (rows < middle[:, 1])[:, None]
    on_long_edge = _at_height(bottom, top, rows)
    on_short_edge = _at_height(np.where(is_low, bottom, middle), np.where(is_low, middle, top), rows)

    x, _, start_depths = on_long_edge.T
    widths, _, rises = (on_short_edge - on_long_edge).T
    spans, columns = _integers_between(x + np.minimum(widths, 0), x + np.maximum(widths, 0))
    depths = start_depths[spans] + (columns - x[spans]) / widths[spans] * rises[spans]
    pixels = rows[spans] * shape[1] + columns

    nearest_depths = np.full(shape, np.inf)
    np.minimum.at(nearest_depths.ravel(), pixels, depths)
    is_nearest = depths == nearest_depths.ravel()[pixels]
    nearest = np.full(shape, -1)
    nearest.ravel()[pixels[is_nearest]] = triangles[spans[is_nearest]]
    return nearest, nearest_depths


def _integers_between(lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The integers in each half-open interval, after the index of that interval."""
    starts = np.ceil(lows).astype(int)
    counts = np.ceil(highs).astype(int) - starts
    intervals = np.repeat(np.arange(len(counts)), counts)
    return intervals, np.arange(len(intervals)) + (starts - np.cumsum(counts) + counts)[intervals]


def _at_height(low: np.ndarray, high: np.ndarray, heights: np.ndarray) -> np.ndarray:
    fractions = (heights - low[:, 1]) / (high[:, 1] - low[:, 1])
    return low + fractions[:, None] * (high - low)


def _barycentric(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y = (corners - points[:, None]).transpose(2, 0, 1)
    following, last = [1, 2, 0], [2, 0, 1]
    areas = np.abs(x[:, following] * y[:, last] - y[:, following] * x[:, last]) + np.finfo(float).tiny
    return areas / areas.sum(axis=1, keepdims=True)


def _normals(corners: np.ndarray) -> np.ndarray:
    """Unit normals that point to the viewer's side."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals[normals[:, 2] > 0] *= -1
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + np.finfo(float).tiny)
