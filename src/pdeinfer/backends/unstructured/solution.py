"""Fields that are Lagrange polynomials on each cell of a mesh and on each step in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from pdeinfer.backends.common.fields import LinearisedFields
from pdeinfer.backends.common.lagrange import Lagrange
from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.model import Slot
from pdeinfer.model.mesh.interpolation import PointBasis
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.symbolic.composite import MeshEdges
from pdeinfer.numerics.points import blocks

_NUMBERS_PER_BLOCK = 4_000_000
_PEAK = 20  # standard deviations from the mean


@dataclass(frozen=True, eq=False)
class MeshSolution(LinearisedFields):
    """Plain arrays, which need no NGSolve. A steady state has one step, with one node in time.

    The values are at the nodes of the mesh. A sensitivity to the position of a region jumps at its edge, so
    with one of those the values are at the nodes of each cell in turn.
    """

    mesh: Mesh
    axes: Axes
    names: tuple[str, ...]
    times: np.ndarray  # the ends of the steps
    in_time: Lagrange  # on a step from 0 to 1
    values: np.ndarray  # [steps, nodes in time, fields, nodes, columns]
    # What the data have added to the fields, where the equations leave them open. See `levels.py`.
    levels: np.ndarray | None = None

    @property
    def is_continuous(self) -> bool:
        return self.values.shape[3] == len(self.mesh.nodes)

    @property
    def cells(self) -> np.ndarray:
        """The indices of each cell's values."""
        cells = self.mesh.cells
        return cells if self.is_continuous else np.arange(cells.size).reshape(cells.shape)

    @property
    def fields(self) -> np.ndarray:
        """The fields alone, at the nodes of the mesh: [steps, nodes in time, fields, nodes]."""
        if self.is_continuous:
            return self.values[..., 0]
        return self.values[..., np.unique(self.mesh.cells, return_index=True)[1], 0]

    @property
    def node_times(self) -> np.ndarray:
        """[steps, nodes in time]"""
        return self.times[:-1, None] + np.outer(np.diff(self.times), self.in_time.nodes)

    @property
    def edges(self) -> MeshEdges:
        return MeshEdges(self.mesh, lambda axis: self.times if axis == self.axes.time else np.empty(0))

    def jets(
        self, slots: set[Slot], points: np.ndarray, columns: int | None = None
    ) -> dict[Slot, np.ndarray]:
        values = self.values[..., :columns]
        column_count = values.shape[-1]
        jets = {slot: np.empty((column_count, len(points))) for slot in slots}
        numbers_per_point = values.shape[1] * self.mesh.cells.shape[1] * column_count
        for block in blocks(len(points) * bool(slots), 1 + _NUMBERS_PER_BLOCK // numbers_per_point):
            basis = PointBasis.at(self.mesh, points[block][:, list(self.axes.space)])
            in_space = cache(basis)
            nodes = self.cells[basis.cells]
            times = np.zeros(len(nodes)) if self.axes.time is None else points[block, self.axes.time]
            for slot in slots:
                steps, time_weights = self._time_weights(times, self.axes.time_order(slot))
                local = values[steps[:, None], :, slot.field, nodes]
                at_times = np.einsum("pn,pntc->ptc", in_space(self.axes.space_columns(slot)), local)
                jets[slot][:, block] = np.einsum("pt,ptc->cp", time_weights, at_times)
        return jets

    def fields_at(self, times: np.ndarray) -> np.ndarray:
        """The fields at the nodes of the mesh: [times, fields, nodes]."""
        fields = self.fields
        pairs = zip(*self._time_weights(times, 0), strict=True)
        return np.array([np.tensordot(weights, fields[step], 1) for step, weights in pairs])

    def mean(self, at_nodes: np.ndarray) -> np.ndarray:
        """Roughly the mean over space and time of each field of an array in the form of `fields`."""
        mesh = self.mesh
        in_space = np.bincount(mesh.cells.ravel(), np.repeat(mesh.volumes, mesh.cells.shape[1]))
        in_time = np.diff(self.times) / np.ptp(self.times)
        return in_time @ (at_nodes @ (in_space / in_space.sum())).mean(axis=1)

    def typical_extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each field's least and greatest value, without any singular peak, which refinement raises."""
        fields = self.fields
        mean = self.mean(fields)
        reach = _PEAK * np.sqrt(self.mean((fields - mean[:, None]) ** 2))
        return np.maximum(fields.min(axis=(0, 1, 3)), mean - reach), np.minimum(
            fields.max(axis=(0, 1, 3)), mean + reach
        )

    def recombined(self, combinations: np.ndarray, names: tuple[str, ...]) -> Self:
        columns = self.values.reshape(-1, self.values.shape[-1]) @ combinations.T
        return replace(self, names=names, values=columns.reshape(*self.values.shape[:-1], -1))

    def with_sensitivities(self, names: tuple[str, ...], sensitivities: np.ndarray) -> Self:
        """Add columns that are given in the form of `fields`, with one more axis for the names."""
        values = np.concatenate([self.values, self._laid_out(sensitivities)], axis=4)
        return replace(self, names=self.names + names, values=values)

    def with_level_sensitivities(self, changes: Sequence[np.ndarray]) -> Self:
        """Add a column for each of some changes of the levels."""
        if not changes:
            return self
        names = tuple(f"level {index}" for index in range(len(changes)))
        return self.with_sensitivities(names, np.stack(list(map(self.level_values, changes)), axis=-1))

    def with_levels(self, levels: np.ndarray | None) -> Self:
        values = self.values.copy()
        for sign, polynomials in ((-1, self.levels), (1, levels)):
            if polynomials is not None:
                values[..., :1] += sign * self._laid_out(self.level_values(polynomials)[..., None])
        return replace(self, values=values, levels=levels)

    def with_levels_of(self, other: Self) -> Self:
        return self.with_levels(other.levels)

    def level_values(self, levels: np.ndarray) -> np.ndarray:
        """In the form of `fields`. `levels` are [powers of the share of time, fields, 1 + space]."""
        in_space = levels @ np.insert(self.mesh.nodes, 0, 1, axis=1).T
        shares = (self.node_times - self.times[0]) / np.ptp(self.times)
        return np.tensordot(np.polynomial.polynomial.polyvander(shares, len(levels) - 1), in_space, 1)

    def _laid_out(self, at_nodes: np.ndarray) -> np.ndarray:
        return at_nodes if self.is_continuous else at_nodes[:, :, :, self.mesh.cells.ravel()]

    def _time_weights(self, times: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
        """The step of each time, and the weights of that step's nodes for a derivative."""
        steps = np.clip(np.searchsorted(self.times, times) - 1, 0, len(self.values) - 1)
        lengths = np.diff(self.times)[steps]
        shares = (times - self.times[steps]) / lengths
        return steps, self.in_time.values(shares, order) / lengths[:, None] ** order
