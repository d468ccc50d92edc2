"""The elements of a mesh file, and how each kind splits into simplices."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pdeinfer.errors import InputError

MAX_FILE_BYTES = 300_000_000
MAX_CELLS = 2_000_000  # triangles or tetrahedra


class Kind(NamedTuple):
    """A kind of element, with its nodes in the order of VTK: the vertices, and then the middles of edges."""

    dimension: int
    vertices: int
    edges: tuple[tuple[int, ...], ...] = ()
    sides: tuple[tuple[int, ...], ...] = ()  # in the order of Abaqus


def _tuples(digits: str) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(map(int, word)) for word in digits.split())


VERTEX = Kind(0, 1)
LINE = Kind(1, 2, _tuples("01"))
TRIANGLE = Kind(2, 3, _tuples("01 12 20"), _tuples("01 12 20"))
QUADRILATERAL = Kind(2, 4, _tuples("01 12 23 30"), _tuples("01 12 23 30"))
TETRAHEDRON = Kind(3, 4, _tuples("01 12 20 03 13 23"), _tuples("012 031 132 230"))
PYRAMID = Kind(3, 5, _tuples("01 12 23 30 04 14 24 34"), _tuples("0123 041 142 243 340"))
WEDGE = Kind(3, 6, _tuples("01 12 20 34 45 53 03 14 25"), _tuples("012 354 0341 1452 2530"))
HEXAHEDRON = Kind(
    3, 8, _tuples("01 12 23 30 45 56 67 74 04 15 26 37"), _tuples("0123 4765 0451 1562 2673 3740")
)
FACET_KINDS = {kind.vertices: kind for kind in (LINE, TRIANGLE, QUADRILATERAL)}


class Block(NamedTuple):
    kind: Kind
    nodes: np.ndarray  # [elements, nodes of one]

    @property
    def vertices(self) -> np.ndarray:
        return self.nodes[:, : self.kind.vertices]

    @property
    def is_quadratic(self) -> bool:
        return self.nodes.shape[1] > self.kind.vertices


class Elements(NamedTuple):
    """What a file holds. The elements are numbered through all the blocks in turn."""

    points: np.ndarray
    blocks: Sequence[Block]
    element_sets: Mapping[str, np.ndarray]  # a set that has only a number is named by its digits
    node_sets: Mapping[str, np.ndarray] = {}


def damaged(format_name: str) -> InputError:
    return InputError(f"it is damaged, cut short, or not in the format of {format_name}. Export it again.")


def check_count(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"its {count:,} cells are over the limit of {MAX_CELLS:,}. Export a coarser mesh: "
            "it is refined where that matters."
        )


def simplices(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of simplices that fill the elements, and the element that each is a part of.

    This is the pulling triangulation: an element is the cone from its lowest vertex over the sides that lack
    it, and so is each side. Two elements therefore cut the side that they share alike.
    """
    kind, vertices = block.kind, block.vertices
    if kind.vertices == kind.dimension + 1:
        return vertices, np.arange(len(vertices))
    apexes = vertices.min(axis=1)
    cones, parents = [], []
    for side in kind.sides:
        opposite = np.flatnonzero((vertices[:, side] != apexes[:, None]).all(axis=1))
        bases, rows = simplices(Block(FACET_KINDS[len(side)], vertices[opposite][:, side]))
        cones.append(np.column_stack([apexes[opposite[rows]], bases]))
        parents.append(opposite[rows])
    cells = np.concatenate(cones)
    # An element may repeat a vertex, to stand for one of a simpler kind.
    is_proper = np.diff(np.sort(cells, axis=1)).all(axis=1)
    return cells[is_proper], np.concatenate(parents)[is_proper]


def middles(block: Block, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges and diagonals of second-order elements, as pairs of vertices, and the middle of each.

    That of a diagonal is the centre of its quadrilateral or hexahedron, by the serendipity element's map.
    """
    kind, nodes = block
    on_edge = {frozenset(edge): points[nodes[:, kind.vertices + k]] for k, edge in enumerate(kind.edges)}
    pairs = list(kind.edges)
    positions = list(on_edge.values())
    for side in (*kind.sides, tuple(range(kind.vertices))):
        around = [position for edge, position in on_edge.items() if edge <= set(side)]
        corners = points[nodes[:, side]].sum(axis=1)
        if len(side) == len(around) == 4:
            pairs += [side[0::2], side[1::2]]
            positions += 2 * [np.sum(around, axis=0) / 2 - corners / 4]
        elif len(side) == HEXAHEDRON.vertices:
            pairs += _tuples("06 17 24 35")
            positions += 4 * [np.sum(around, axis=0) / 4 - corners / 4]
    return np.concatenate([nodes[:, pair] for pair in pairs]), np.concatenate(positions)
