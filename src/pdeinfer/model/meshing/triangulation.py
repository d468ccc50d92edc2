"""Mesh a shape so that it conforms to its holes, regions and boundaries, and refine the mesh."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing.comparisons import Test, normal_form
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.exact import exact_mesh
from pdeinfer.model.meshing.fitting import fit_cells, name_boundaries
from pdeinfer.model.meshing.levels import Levels
from pdeinfer.model.meshing.names import with_regions, without_holes
from pdeinfer.model.meshing.occ.process import Failed
from pdeinfer.model.meshing.projection import FittedMesh
from pdeinfer.model.meshing.shapes import Shape
from pdeinfer.model.symbolic.symbols import symbol

_Items = tuple[tuple[str, sympy.Basic], ...]


class Triangulation:
    """A mesh that knows its true curves and surfaces."""

    def __init__(self, fitted: FittedMesh) -> None:
        self._fitted = fitted
        self._meshes: dict[int, Mesh] = {}

    def mesh(self, degree: int) -> Mesh:
        """The cells are the same, and in the same order, for every degree."""
        if degree not in self._meshes:
            self._meshes[degree] = self._fitted.mesh.with_degree(degree)
        return self._meshes[degree]

    def refined(self, marked: np.ndarray) -> "Triangulation":
        """Halve every edge of the cells in a boolean mask, and split others as needed to conform."""
        return Triangulation(self._fitted.refined(marked))


def triangulate(
    shape: Shape,
    coordinates: tuple[str, ...],
    holes: Mapping[str, sympy.Basic],
    regions: Mapping[str, sympy.Basic],
    boundaries: Mapping[str, sympy.Basic],
) -> Triangulation:
    """A coarse mesh that conforms to each test, which is a SymPy boolean of the coordinates.

    Its regions and boundaries are those given, which may be empty, the holes' surfaces, and any that the
    shape names. No name may be used twice. docs/methods/meshing.md has the method.
    """
    items = (tuple(tests.items()) for tests in (holes, regions, boundaries))
    return _triangulate(shape, coordinates, *items)


@lru_cache(maxsize=16)
def _triangulate(
    shape: Shape, coordinates: tuple[str, ...], holes: _Items, regions: _Items, boundaries: _Items
) -> Triangulation:
    fitted, levels = _with_cells(shape, coordinates, holes, regions)
    return Triangulation(name_boundaries(fitted, _normal_forms(boundaries), levels))


@lru_cache(maxsize=4)
def _with_cells(
    shape: Shape, coordinates: tuple[str, ...], hole_items: _Items, region_items: _Items
) -> tuple[FittedMesh, Levels]:
    """All but the named boundaries. A shape is often meshed without them first."""
    holes, regions = _normal_forms(hole_items), _normal_forms(region_items)
    widths = np.ptp(shape.nodes, axis=0) if isinstance(shape, Mesh) else np.ptp(shape.ranges, axis=1)
    levels = Levels(tuple(map(symbol, coordinates)), widths.max())
    first = _first_mesh(shape, holes, regions, levels)

    other_holes = {name: test for name, test in holes.items() if name not in first.mesh.linear.boundaries}
    other_regions = {name: test for name, test in regions.items() if name not in first.mesh.linear.regions}
    fitted = fit_cells(first, [*other_holes.values(), *other_regions.values()], levels)
    mesh = without_holes(with_regions(fitted.mesh, other_regions, levels), other_holes, levels)
    return replace(fitted, mesh=mesh), levels


def _normal_forms(items: _Items) -> dict[str, Test]:
    return {name: normal_form(test) for name, test in items}


def _first_mesh(
    shape: Shape, holes: Mapping[str, Test], regions: Mapping[str, Test], levels: Levels
) -> FittedMesh:
    """It names the holes and regions that it has. The others are left to be cut along their levels."""
    if isinstance(shape, Mesh):
        return FittedMesh(CurvedMesh.of_mesh(shape))
    if holes or regions:
        # Netgen can fail at very sharp tips and narrow gaps. Cutting cannot, but gives worse cells.
        with suppress(Failed):
            return exact_mesh(shape, holes, regions, levels)
    try:
        return exact_mesh(shape, {}, {}, levels)
    except Failed as failure:
        raise InputError(
            f"The shape cannot be meshed: {failure}. Look for sides that cross or just touch, and for very "
            "thin parts, or mesh it in another program and give that file as [geometry]."
        ) from None
