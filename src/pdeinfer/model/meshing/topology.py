"""Simplices as rows of vertex numbers: their faces, and their subdivision at points on edges."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

from pdeinfer.model.mesh.mesh import row_labels

_LONG = 0.8  # of the longest edge of a triangle


@cache
def local_faces(vertex_count: int, size: int) -> np.ndarray:
    """The subsets of a simplex's vertices that have this size: its edges for 2."""
    return np.array(list(itertools.combinations(range(vertex_count), size)), int).reshape(-1, size)


def faces(simplices: np.ndarray, size: int) -> np.ndarray:
    """The faces with `size` vertices: [simplices, faces, size]."""
    return simplices[:, local_faces(simplices.shape[1], size)]


def edges(simplices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct edges, and the numbers of each simplex's edges among them."""
    ends = faces(simplices, 2)
    keys, numbers = np.unique(_edge_keys(ends), return_inverse=True)
    return np.column_stack([keys >> 32, keys & (2**32 - 1)]), numbers.reshape(ends.shape[:2])


def row_positions(table: np.ndarray, simplices: np.ndarray) -> np.ndarray:
    """The row of the table with the same vertices as each simplex, in any order, or -1."""
    if not len(table) or not len(simplices):
        return np.full(len(simplices), -1)
    labels = row_labels(np.sort(np.vstack([table, simplices]), axis=1))
    rows = np.full(labels.max() + 1, -1)
    rows[labels[: len(table)]] = np.arange(len(table))
    return rows[labels[len(table) :]]


class Splits(NamedTuple):
    """A new vertex on each of some edges. The edges are split in this order."""

    edges: np.ndarray
    fractions: np.ndarray  # of the way from the first end to the second
    first_vertex: int  # the number of the vertex on the first edge


class Subdivision(NamedTuple):
    simplices: np.ndarray
    parents: np.ndarray
    weights: np.ndarray  # [simplices, vertices, parent's vertices]: barycentric coordinates in the parent


def subdivide(simplices: np.ndarray, splits: Splits) -> Subdivision:
    """Bisect each simplex at its split edges in turn. All follow one order, so neighbours conform."""
    count, size = simplices.shape
    pairs = local_faces(size, 2)
    unsplit = len(splits.edges)
    turns = row_positions(splits.edges, faces(simplices, 2).reshape(-1, 2)).reshape(count, len(pairs))
    turns[turns < 0] = unsplit
    is_at_vertex = (pairs[None] == np.arange(size)[:, None, None]).any(axis=2)

    pending = Subdivision(simplices, np.arange(count), np.broadcast_to(np.eye(size), (count, size, size)))
    finished = []
    while True:
        is_done = turns.min(axis=1, initial=unsplit) == unsplit
        finished.append([part[is_done] for part in pending])
        if is_done.all():
            break
        # Each simplex appears twice. In each copy, the new vertex replaces one end of the edge.
        rows = np.repeat(np.flatnonzero(~is_done), 2)
        pending, turns = Subdivision(*(part[rows] for part in pending)), turns[rows]
        children = np.arange(len(rows))
        edge, ends = turns.min(axis=1), pairs[turns.argmin(axis=1)]
        replaced, kept = ends[children, children % 2], ends[children, 1 - children % 2]
        is_second_end = pending.simplices[children, replaced] == splits.edges[edge, 1]
        share = np.where(is_second_end, splits.fractions[edge], 1 - splits.fractions[edge])[:, None]
        weights = pending.weights
        weights[children, replaced] = (
            share * weights[children, replaced] + (1 - share) * weights[children, kept]
        )
        pending.simplices[children, replaced] = splits.first_vertex + edge
        turns[is_at_vertex[replaced]] = unsplit
    children, parents, weights = map(np.concatenate, zip(*finished, strict=True))
    order = np.argsort(parents, kind="stable")
    return Subdivision(children[order], parents[order], weights[order])


def longest_edge_splits(
    points: np.ndarray, simplices: np.ndarray, marked: np.ndarray, all_edges: bool
) -> Splits:
    """The midpoints of all edges of the marked cells, or of the longest, and others to keep angles bounded.

    A triangle is split first at a long edge. Rivara, and Plaza and Carey, take only the longest, which
    spreads much further in space.
    """
    ends, numbers = edges(simplices)
    lengths = np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1)
    order = np.argsort(-lengths, kind="stable")
    ranks = np.argsort(order)[numbers]
    size = simplices.shape[1]
    sides = faces(local_faces(size, 3), 2).reshape(-1, 2)
    triangles = ranks[:, row_positions(local_faces(size, 2), sides)].reshape(-1, 3)
    longest = triangles.min(axis=1)
    sorted_lengths = lengths[order]
    is_long = sorted_lengths[triangles] >= _LONG * sorted_lengths[longest, None]

    is_split = np.zeros(len(ends), bool)
    is_split[ranks[marked] if all_edges else ranks[marked].min(axis=1)] = True
    while True:
        has_split = is_split[triangles]
        needed = longest[has_split.any(axis=1) & ~(has_split & is_long).any(axis=1)]
        if not len(needed):
            return Splits(ends[order[is_split]], np.full(is_split.sum(), 0.5), len(points))
        is_split[needed] = True


def _edge_keys(ends: np.ndarray) -> np.ndarray:
    first, second = ends[..., 0].astype(np.int64), ends[..., 1].astype(np.int64)
    return np.minimum(first, second) << 32 | np.maximum(first, second)
