"""The shape that `[geometry]` describes, once it is read. A problem and its result carry it along."""

import hashlib
from functools import cached_property

import numpy as np
import sympy

from pdeinfer.model.geometry.rounding import rounding_errors
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.mesh.surface import Surface
from pdeinfer.model.meshing import Cad, Polygon
from pdeinfer.model.symbolic.mesh_functions import InRegion, MeshFunction
from pdeinfer.model.symbolic.symbols import symbol

# Relative to the part's size.
_ON_MESH = 1e-9
_ON_SURFACE = 1e-4
# How many times its sagitta a point may be off a facet, by the mesh's degree. The turn between two facets
# only estimates the sagitta, and a curved facet has most of it already.
_SAGITTAS = {1: 2.0, 2: 0.2}
_SAGITTAS_OF_HIGHER_DEGREE = 0.05


class Part:
    """A shape, and a mesh of it with the file's names. Points are in space alone, as [points, space]."""

    def __init__(self, shape: Polygon | Cad | Mesh, mesh: Mesh, ends: np.ndarray, origin: str) -> None:
        """`ends` are its ranges, as [space, 2]. `origin` has the entries that it was read from, as text."""
        self.shape = shape
        self.mesh = mesh
        self.ends = ends
        self.origin = origin
        self.size = float(np.ptp(ends, axis=1).max())

    def __reduce__(self) -> tuple:
        return Part, (self.shape, self.mesh, self.ends, self.origin)

    def __repr__(self) -> str:
        return f"<mesh of {len(self.mesh.cells):,} cells, {self._digest}>"

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.mesh, self.mesh.outer_facets)

    @cached_property
    def allowances(self) -> np.ndarray:
        """How far the true surface may be from each outer facet."""
        is_exact = isinstance(self.shape, Polygon)
        factor = 0 if is_exact else _SAGITTAS.get(self.mesh.degree, _SAGITTAS_OF_HIGHER_DEGREE)
        return factor * self.surface.sagittas + _ON_SURFACE * self.size

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is in a cell of the mesh."""
        tolerance = _ON_MESH * self.size + 8 * np.spacing(np.abs(self.ends).max())
        is_inside = np.all(
            (self.ends[:, 0] - tolerance <= points) & (points <= self.ends[:, 1] + tolerance), 1
        )
        is_inside[is_inside] = self.mesh.locate(points[is_inside]).distances <= tolerance
        return is_inside

    def excludes(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is further outside than flat facets and rounded coordinates explain."""
        is_outside = ~self.contains(points)
        is_near = np.all(np.abs(points - self.ends.mean(axis=1)) < self.size, axis=1)
        near = points[is_outside & is_near]
        facets, distances = self.surface.nearest(near)
        rounding = np.linalg.norm(rounding_errors(near, self.ends), axis=1)
        is_outside[is_outside & is_near] = distances > self.allowances[facets] + rounding
        return is_outside

    def depths(self, points: np.ndarray) -> np.ndarray:
        """The signed distance from the surface, which is negative outside."""
        distances = self.surface.nearest(points).distances
        return np.where(self.contains(points), distances, -distances)

    def depth(self, coordinates: tuple[str, ...]) -> sympy.Expr:
        """`depths` as an expression."""
        return self._depth(*map(symbol, coordinates))

    def in_region(self, key: str, coordinates: tuple[str, ...]) -> sympy.Basic:
        """The test for a region that the file names."""
        return self._in_regions[key](*map(symbol, coordinates)) > 0

    @cached_property
    def _depth(self) -> type[MeshFunction]:
        def slope(axis: int) -> type[MeshFunction]:
            return MeshFunction.define(f"slope_{axis}", lambda points: -self.surface.normals(points)[:, axis])

        return MeshFunction.define("depth", self.depths, gradient=list(map(slope, range(len(self.ends)))))

    @cached_property
    def _in_regions(self) -> dict[str, type[InRegion]]:
        def function(key: str) -> type[InRegion]:
            def signs(points: np.ndarray) -> np.ndarray:
                return np.where(np.isin(self.mesh.locate(points).cells, self.mesh.regions[key]), 1.0, -1.0)

            return InRegion.define(f"in_{key}", signs, region=key)

        return {key: function(key) for key in self.mesh.regions}

    @cached_property
    def _digest(self) -> str:
        """It tells two meshes apart wherever a problem is known by its text."""
        mesh = self.mesh
        digest = hashlib.sha256(repr([*mesh.regions, *mesh.boundaries]).encode())
        for array in (mesh.nodes, mesh.cells, *mesh.regions.values(), *mesh.boundaries.values()):
            digest.update(array.tobytes())
        return digest.hexdigest()[:12]
