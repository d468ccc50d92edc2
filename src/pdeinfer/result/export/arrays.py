"""The columns of a table of predictions, at the points of a layout."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from scipy.interpolate import interpn

from pdeinfer.data.points import needs
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.result.export.layout import Layout
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record

_TABULATED_POINTS = {1: 201, 2: 31}  # along each axis of an integral's table, by the number of axes


def point_arrays(record: Record, index: int, layout: Layout, given: Collection[str]) -> dict[str, np.ndarray]:
    """The coordinates that are `given`, and the quantities that need no others, in the experiment `index`."""
    problem = record.problem
    pairs = zip(problem.coordinates, layout.points.T, strict=True)
    arrays = {name: x for name, x in pairs if name in given}
    groups = defaultdict(list)
    for name, quantity in problem.quantities.items():
        coordinates = needs(problem, name)
        if set(coordinates) <= set(given):
            groups[tuple(map(problem.coordinates.index, coordinates)), is_pointwise(quantity)].append(name)

    for (axes, is_local), names in groups.items():
        space = [axis for axis in axes if axis in problem.domain.space]
        if layout.is_mesh and not is_local and 0 < len(space) < len(problem.domain.space):
            arrays |= _interpolated(record, index, layout, names, space)
        else:
            arrays |= _repeated(record, index, layout, names, list(axes))
    return arrays


def _repeated(
    record: Record, index: int, layout: Layout, names: list[str], axes: list[int]
) -> dict[str, np.ndarray]:
    """Evaluate quantities once for each position along their axes. A force, say, is then a single value."""
    _, distinct, repeats = np.unique(layout.probes[:, axes], axis=0, return_index=True, return_inverse=True)
    columns = _columns(record, index, layout.probes[distinct], names, layout.is_mesh)
    return {name: values[repeats.ravel()] for name, values in columns.items()}


def _interpolated(
    record: Record, index: int, layout: Layout, names: list[str], axes: list[int]
) -> dict[str, np.ndarray]:
    """Interpolate integrals along a coordinate from a table. Each node of a mesh would need its own line."""
    positions = layout.probes[:, axes]
    lines = np.linspace(positions.min(axis=0), positions.max(axis=0), _TABULATED_POINTS[len(axes)]).T
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    points = np.tile(layout.probes[0], (grid[..., 0].size, 1))
    points[:, axes] = grid.reshape(-1, len(axes))
    columns = _columns(record, index, points, names, are_inside=True)
    tables = {name: values.reshape(grid.shape[:-1]) for name, values in columns.items()}
    return {name: interpn(tuple(lines), table, positions) for name, table in tables.items()}


def _columns(
    record: Record, index: int, points: np.ndarray, names: list[str], are_inside: bool
) -> dict[str, np.ndarray]:
    if record.problem.has_experiments:
        points = np.column_stack([points, np.full(len(points), index)])
    table = predictions(record, points, names, are_inside)
    return {column: table[column].to_numpy() for column in table.columns[points.shape[1] :]}
