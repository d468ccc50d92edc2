"""Linear maps from tensors of weights to derivatives of the fields at points, and their transposes.

They take one axis at a time (sum factorisation), so their work is all in matrix products. They use only what
NumPy's arrays and JAX's share, and so run on a processor or on a card.
"""

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from pdeinfer.model import Slot

Array = Any  # NumPy's or JAX's
Orders = tuple[int, ...]
Key = TypeVar("Key")

STATIC = {"static": True}  # marks an attribute that JAX compiles in
_MAX_GRID = 4  # nodes for each point, of a grid that holds the points
_MAX_PADDING = 2  # places for each point, in chunks that each have one time
_OUTPUTS_PER_CHUNK = 4  # over a chunk's span of time, about twice as many combinations of them matter


class Outputs(Protocol):
    """Functions of one coordinate, such as those of a subnetwork."""

    @property
    def size(self) -> int: ...

    def __call__(self, x: np.ndarray, order: int) -> np.ndarray:
        """A derivative, as [points, functions]."""


def along(tensor: Array, matrix: Array | None, axis: int) -> Array:
    """Multiply one axis of a tensor by a matrix. None is the identity."""
    if matrix is None:
        return tensor
    before, size, after = tensor.shape[:axis], tensor.shape[axis], tensor.shape[axis + 1 :]
    if after:
        product = matrix @ tensor.reshape(math.prod(before), size, math.prod(after))
    else:
        product = tensor.reshape(-1, size) @ matrix.T
    return product.reshape(*before, len(matrix), *after)


def along_all(tensor: Array, matrices: Sequence[Array]) -> Array:
    for axis, matrix in enumerate(matrices):
        tensor = along(tensor, matrix, axis)
    return tensor


def summed(pairs: Iterable[tuple[Key, Array]]) -> dict[Key, Array]:
    """The sum of the arrays that have each key."""
    sums: dict[Key, Array] = {}
    for key, array in pairs:
        sums[key] = sums[key] + array if key in sums else array
    return sums


@dataclass(frozen=True)
class Grid:
    """The nodes of a tensor-product grid. Derivatives that begin alike share their first products."""

    # For each axis and order: [nodes, outputs], or None for the identity.
    matrices: tuple[dict[int, Array], ...]

    @classmethod
    def of(
        cls, subnetworks: Sequence[Outputs], lines: Sequence[np.ndarray], slots: Collection[Slot]
    ) -> "Grid":
        matrices = []
        for axis, (subnetwork, line) in enumerate(zip(subnetworks, lines, strict=True)):
            orders = {slot.orders[axis] for slot in slots}
            matrices.append({order: subnetwork(line, order) for order in orders})
        return cls(tuple(matrices))

    def jets(self, weights: Array, slots: Collection[Slot]) -> dict[Slot, Array]:
        tensors = {Slot(slot.field, ()): weights[slot.field] for slot in slots}
        for axis, matrices in enumerate(self.matrices):
            begun = {Slot(slot.field, slot.orders[: axis + 1]) for slot in slots}
            tensors = {
                slot: along(tensors[Slot(slot.field, slot.orders[:-1])], matrices[slot.orders[-1]], axis)
                for slot in sorted(begun)
            }
        return tensors

    def transposed(self, jets: Mapping[Slot, Array]) -> dict[int, Array]:
        """The transpose of `jets`, for each field."""
        for axis in reversed(range(len(self.matrices))):
            matrices = {order: m if m is None else m.T for order, m in self.matrices[axis].items()}
            jets = summed(
                (Slot(slot.field, slot.orders[:-1]), along(jet, matrices[slot.orders[-1]], axis))
                for slot, jet in jets.items()
            )
        return {slot.field: tensor for slot, tensor in jets.items()}


@dataclass(frozen=True)
class Chunks:
    """Scattered points, in chunks that each span a short range of one axis.

    There the outputs of that axis have a low rank, which is 1 for a frame. A value is then a bilinear form
    in two Khatri-Rao products of outputs.
    """

    # For each derivative: [chunks * rank, outputs], and the two products as [chunks, points, columns].
    factors: dict[Orders, tuple[Array, Array, Array]]
    axis: int = field(metadata=STATIC)
    sizes: tuple[int, ...] = field(metadata=STATIC)

    @classmethod
    def of(
        cls,
        subnetworks: Sequence[Outputs],
        chunks: np.ndarray,
        axis: int,
        slots: Collection[Slot],
        tolerance: float,
    ) -> "Chunks":
        """`chunks` is [chunks, points, coordinates]."""
        factors = {}
        for orders in {slot.orders for slot in slots}:
            outputs = [
                subnetwork(chunks[..., index].ravel(), orders[index]).reshape(*chunks.shape[:2], -1)
                for index, subnetwork in enumerate(subnetworks)
            ]
            combinations = _row_space(outputs[axis], chunks[..., axis], tolerance)
            parts = [outputs.pop(axis) @ combinations.mT, *outputs]
            widths = [part.shape[-1] for part in parts]
            split = min(range(1, len(parts)), key=lambda k: math.prod(widths[:k]) + 2 * math.prod(widths[k:]))
            factors[orders] = (
                combinations.reshape(-1, subnetworks[axis].size),
                _khatri_rao(parts[:split]),
                _khatri_rao(parts[split:]),
            )
        return cls(factors, axis, tuple(subnetwork.size for subnetwork in subnetworks))

    def jets(self, weights: Array, slots: Collection[Slot]) -> dict[Slot, Array]:
        """The fields go together, since reading the factors takes as long as a product with them."""
        xp = weights.__array_namespace__()
        jets: dict[Slot, Array] = {}
        for orders, own in _by_orders(slots).items():
            combinations, left, right = self.factors[orders]
            stacked = xp.stack([xp.moveaxis(weights[slot.field], self.axis, 0) for slot in own])
            forms = combinations @ stacked.reshape(len(own), self.sizes[self.axis], -1)
            forms = forms.reshape(len(own), len(left), left.shape[-1], right.shape[-1])
            side_by_side = xp.moveaxis(forms, 0, 2).reshape(len(left), left.shape[-1], -1)
            halves = (left @ side_by_side).reshape(*left.shape[:2], len(own), -1)
            jets |= zip(own, xp.einsum("cpfk,cpk->fcp", halves, right), strict=True)
        return jets

    def transposed(self, jets: Mapping[Slot, Array]) -> dict[int, Array]:
        parts: list[tuple[int, Array]] = []
        for orders, own in _by_orders(jets).items():
            tensors = self._transposed(orders, [jets[slot] for slot in own])
            parts += zip([slot.field for slot in own], tensors, strict=True)
        return summed(parts)

    def _transposed(self, orders: Orders, jets: Sequence[Array]) -> Array:
        xp = jets[0].__array_namespace__()
        combinations, left, right = self.factors[orders]
        halves = xp.einsum("fcp,cpk->cpfk", xp.stack(jets), right)
        side_by_side = left.mT @ halves.reshape(*left.shape[:2], -1)
        forms = xp.moveaxis(side_by_side.reshape(len(left), left.shape[-1], len(jets), -1), 2, 0)
        stacked = combinations.T @ forms.reshape(len(jets), len(combinations), -1)
        others = self.sizes[: self.axis] + self.sizes[self.axis + 1 :]
        return xp.moveaxis(stacked.reshape(len(jets), -1, *others), 1, 1 + self.axis)


@dataclass(frozen=True)
class Points:
    """Points in their given order, each of which has a place in a grid or in chunks."""

    layout: Grid | Chunks
    places: Array  # of each point, in the flattened layout
    shape: tuple[int, ...] = field(metadata=STATIC)  # of the layout

    @classmethod
    def of(
        cls,
        subnetworks: Sequence[Outputs],
        points: np.ndarray,
        slots: Collection[Slot],
        tolerance: float = 1e-12,
    ) -> "Points":
        """`tolerance` is the relative error that the values may have."""
        lines, indices = zip(*(np.unique(line, return_inverse=True) for line in points.T), strict=True)
        shape = tuple(map(len, lines))
        if math.prod(shape) <= _MAX_GRID * len(points):
            places = np.asarray(np.ravel_multi_index(indices, shape))
            return cls(Grid.of(subnetworks, lines, slots), places, shape)

        axis, members, places = _in_chunks(indices, [subnetwork.size for subnetwork in subnetworks])
        chunks = Chunks.of(subnetworks, points[members], axis, slots, tolerance)
        return cls(chunks, places, members.shape)

    @classmethod
    def at_nearest_nodes(
        cls,
        subnetworks: Sequence[Outputs],
        points: np.ndarray,
        slots: Collection[Slot],
        lines: Sequence[np.ndarray],
    ) -> "Points":
        """Move the points to the nodes of a grid, on which products cost the same however many they are."""
        indices = [
            np.searchsorted((line[:-1] + line[1:]) / 2, x) for line, x in zip(lines, points.T, strict=True)
        ]
        shape = tuple(map(len, lines))
        return cls(Grid.of(subnetworks, lines, slots), np.ravel_multi_index(indices, shape), shape)

    def jets(self, weights: Array, slots: Collection[Slot]) -> dict[Slot, Array]:
        return {slot: jet.ravel()[self.places] for slot, jet in self.layout.jets(weights, slots).items()}

    def transposed(self, jets: Mapping[Slot, Array]) -> dict[int, Array]:
        return self.layout.transposed({slot: self._summed_by_place(jet) for slot, jet in jets.items()})

    def _summed_by_place(self, values: Array) -> Array:
        count = math.prod(self.shape)
        if isinstance(values, np.ndarray):
            return np.bincount(self.places, values, count).astype(values.dtype).reshape(self.shape)
        return values.__array_namespace__().bincount(self.places, values, length=count).reshape(self.shape)


def _by_orders(slots: Iterable[Slot]) -> dict[Orders, list[Slot]]:
    return summed((slot.orders, [slot]) for slot in sorted(slots))


def _in_chunks(indices: Sequence[np.ndarray], sizes: Sequence[int]) -> tuple[int, np.ndarray, np.ndarray]:
    """`indices` rank the points along each axis.

    Returns the axis to divide, the points of each chunk, and each point's place in that table.
    """
    count = len(indices[0])
    frames = np.array([index.max() + 1 for index in indices])
    frame_sizes = np.array([np.bincount(index).max() for index in indices])
    # The axis that saves the most has few distinct values for its outputs, or else the most outputs.
    has_frames = (frames * frame_sizes <= _MAX_PADDING * count) & (frames < sizes * frame_sizes)
    axis = int(np.argmax(np.where(has_frames, _OUTPUTS_PER_CHUNK**2, 1) * sizes))
    order = np.argsort(indices[axis], kind="stable")
    if has_frames[axis]:
        chunk_of = indices[axis][order]
    else:
        chunk_of = np.arange(count) * min(sizes[axis] // _OUTPUTS_PER_CHUNK + 1, count) // count

    counts = np.bincount(chunk_of)
    starts = np.cumsum(counts) - counts
    places = np.empty(count, int)
    places[order] = chunk_of * counts.max() + np.arange(count) - starts[chunk_of]
    # An empty place repeats the last point of its chunk.
    members = order[starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)]
    return axis, members, places


def _row_space(outputs: np.ndarray, positions: np.ndarray, tolerance: float) -> np.ndarray:
    """Orthonormal rows that span each chunk's outputs, as [chunks, rank, outputs]."""
    is_frame = not np.ptp(positions, axis=1).any()
    _, sizes, rows = np.linalg.svd(outputs[:, :1] if is_frame else outputs, full_matrices=False)
    rank = (sizes >= tolerance * sizes[:, :1]).sum(axis=1).max()
    return rows[:, :rank]


def _khatri_rao(parts: Sequence[np.ndarray]) -> np.ndarray:
    """For each point, all the products of one column from each part."""
    return functools.reduce(lambda a, b: (a[..., None] * b[..., None, :]).reshape(*a.shape[:2], -1), parts)
