"""Mesh a shape so that it conforms to its holes, regions and boundaries, and refine the mesh."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing.comparisons import as_solid, normal_form
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.levels import Levels
from pdeinfer.model.meshing.occ import process
from pdeinfer.model.meshing.occ.csg import Frame
from pdeinfer.model.meshing.shapes import Cad, Shape
from pdeinfer.model.meshing.topology import longest_edge_splits
from pdeinfer.model.symbolic.symbols import symbol

_Tests = tuple[tuple[str, sympy.Basic], ...]


class Triangulation:
    def __init__(self, mesh: CurvedMesh) -> None:
        self._mesh = mesh
        self._meshes: dict[int, Mesh] = {}

    def mesh(self, degree: int) -> Mesh:
        """The cells are the same, and in the same order, for every degree."""
        if degree not in self._meshes:
            self._meshes[degree] = self._mesh.with_degree(degree)
        return self._meshes[degree]

    def refined(self, marked: np.ndarray) -> "Triangulation":
        """Halve every edge of the cells in a boolean mask, and split others as needed to conform."""
        linear = self._mesh.linear
        return Triangulation(self._mesh.split(longest_edge_splits(linear.nodes, linear.cells, marked)))


def triangulate(
    shape: Shape,
    coordinates: tuple[str, ...],
    holes: Mapping[str, sympy.Basic],
    regions: Mapping[str, sympy.Basic],
    boundaries: Mapping[str, sympy.Basic],
) -> Triangulation:
    """A coarse mesh that conforms to each test, which is a SymPy boolean of the coordinates."""
    return _triangulate(shape, coordinates, *(tuple(tests.items()) for tests in (holes, regions, boundaries)))


@lru_cache(maxsize=16)
def _triangulate(shape: Shape, coordinates: tuple[str, ...], *named_tests: _Tests) -> Triangulation:
    holes, regions, boundaries = ({name: normal_form(test) for name, test in tests} for tests in named_tests)
    symbols = tuple(map(symbol, coordinates))
    if isinstance(shape, Mesh):
        mesh = CurvedMesh.of_mesh(shape)
    else:
        frame = Frame.around(shape.ranges)
        solids = [[as_solid(test, symbols, frame) for test in tests.values()] for tests in (holes, regions)]
        millimetre = shape.millimetre if isinstance(shape, Cad) else 1.0
        try:
            mesh = process.call("generation", "generate", shape, millimetre, frame, *solids, seconds=120)
        except process.Failed as failure:
            raise InputError(f"The shape cannot be meshed: {failure}.") from None
    levels = Levels(symbols, np.ptp(mesh.linear.nodes, axis=0).max())
    centres = mesh.centres()
    outer = mesh.linear.outer_facets
    points = mesh.on_facets(outer, np.full((1, mesh.dimension - 1), 1 / mesh.dimension))[:, 0]
    sizes = mesh.linear.diameters[outer // (mesh.dimension + 1)]
    cells = {name: np.flatnonzero(levels.holds(test, centres)) for name, test in regions.items()}
    facets = {
        name: outer[np.abs(levels.distances(test, points)) < 1e-3 * sizes] for name, test in holes.items()
    }
    facets |= {
        name: outer[levels.distances(test, points) < 1e-6 * sizes] for name, test in boundaries.items()
    }
    return Triangulation(mesh.with_names(cells, facets))
