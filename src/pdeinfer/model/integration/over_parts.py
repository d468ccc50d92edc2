"""The rules for an integral over a named boundary or region, on a mesh."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import sympy

from pdeinfer.model.geometry.boundaries import Named
from pdeinfer.model.geometry.domain import Domain, is_fixed
from pdeinfer.model.mesh.clipping import Clipped, clipped
from pdeinfer.model.mesh.mesh import Mesh, Quadrature
from pdeinfer.model.symbolic.composite import Edges, Local, MeshEdges, Quantity, read
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.mesh_functions import InRegion
from pdeinfer.model.symbolic.program import Program
from pdeinfer.model.symbolic.symbols import partial, symbol
from pdeinfer.numerics.points import blocks

_BLOCK = 8192  # points at a time, since the derivatives at all of them may not fit in memory
_GAUSS_POINTS = {1: 6, 2: 4, 3: 3}  # along each axis of a simplex, by its dimension
# How far inside a moving region's rim the integrand is extrapolated from, relative to the cell. The fields
# may jump on the facets that stand for the rim, and those miss it by less.
_INWARD = 1e-3


@dataclass(frozen=True, eq=False)
class _OnFacets(MeshEdges):
    """Carries the normals at the Gauss points down to the integrand's `FacetNormal`s."""

    rule: Quadrature | None = None

    def normals(self, points: np.ndarray) -> np.ndarray:
        from scipy.spatial import KDTree

        assert self.rule and self.rule.normals is not None
        nearest = KDTree(self.rule.points.reshape(-1, self.mesh.dimension)).query(points)[1]
        return self.rule.normals.reshape(-1, self.mesh.dimension)[nearest]


@dataclass(frozen=True)
class NormalComponent:
    """The rule for a `FacetNormal`. Its part is zero, and gives the table its shape."""

    space: tuple[int, ...]
    column: int
    unknowns = ()

    def __call__(self, part: Quantity, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        assert isinstance(edges, _OnFacets)
        table = np.zeros_like(read([part], points, local, edges)[0], float)
        table.reshape(len(points), -1)[:, 0] = edges.normals(points[:, self.space])[:, self.column]
        return table


@dataclass(frozen=True, eq=False)
class OverBoundary:
    domain: Domain
    key: str
    unknowns = ()

    def __call__(self, part: Quantity, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        mesh = _mesh(self.domain, edges)
        facets = self.domain.facets(Named(self.key, self.key), mesh)
        rule = mesh.on_facets(facets, _GAUSS_POINTS[mesh.dimension - 1])
        instants, rows = _instants(self.domain, points)
        return _sums(part, self.domain, instants, rule, local, _OnFacets(mesh, edges, rule))[rows]


@dataclass(frozen=True, eq=False)
class OverRegion:
    """A region that the mesh does not name is cut out of its cells. It may move with unknowns or time."""

    domain: Domain
    key: str
    level: Formula  # negative in the region

    @property
    def unknowns(self) -> Sequence[str]:
        return self.level.unknowns

    def __call__(self, part: Quantity, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        domain = self.domain
        mesh = _mesh(domain, edges)
        instants, rows = _instants(domain, points)
        test = domain.region_tests.get(self.key)
        if self.key in mesh.regions and (test is None or is_fixed(test, domain.space_coordinates)):
            rule = mesh.on_cells(mesh.regions[self.key], _GAUSS_POINTS[mesh.dimension])
            return _sums(part, domain, instants, rule, local, edges)[rows]
        return np.array([self._when(instant, part, mesh, local, edges) for instant in instants])[rows]

    def _when(
        self, instant: np.ndarray, part: Quantity, mesh: Mesh, local: Local, edges: Edges
    ) -> np.ndarray:
        """The integral at one time. By Leibniz's rule, its derivatives gain -∫ f dg / |∇g| over the rim."""
        domain = self.domain
        level = self.level.at(part.values)
        known = {name: part.values[name] for name in level.unknowns}
        if "t" in domain and level.expression.has(symbol("t")):
            known["t"] = instant[domain.coordinates.index("t")]
        inside, rim, sizes = _cut(mesh, level.expression, domain.space_coordinates, tuple(known.items()))
        (total,) = _sums(part, domain, instant[None], inside, local, edges)
        if not (total.ndim and level.unknowns and len(sizes)):
            return total
        on_rim = _placed(domain, instant[None], rim.points[:, 0])
        gradients = np.column_stack([slope.at(part.values)(on_rim, {}) for slope in self._slopes])
        # The level has no slope where the rim is that of a file's region, which does not move.
        steepness = np.linalg.norm(gradients, axis=1, keepdims=True)
        steepness[steepness == 0] = np.inf
        steps = np.zeros(on_rim.shape)
        steps[:, domain.space] = -_INWARD * sizes[:, None] * gradients / steepness
        for block in blocks(len(on_rim), _BLOCK):
            near, far = (read([part], on_rim[block] + k * steps[block], local, edges)[0] for k in (1, 2))
            (levels,) = local([level], on_rim[block])
            speeds = -levels[:, 1:] / steepness[block]
            total[1:] += np.sum(rim.weights[block] * (2 * near - far)[:, :1] * speeds, axis=0)
        return total

    @cached_property
    def _slopes(self) -> list[Formula]:
        slopes = [partial(self.level.expression, symbol(name)) for name in self.domain.space_coordinates]
        return [Formula(slope, self.domain.coordinates) for slope in slopes]


@lru_cache(16)
def _cut(
    mesh: Mesh, level: sympy.Expr, space: tuple[str, ...], known: tuple[tuple[str, float], ...]
) -> Clipped:
    """The regions of a file are taken by cells, since a point on a facet lies in two."""
    regions = list(level.atoms(InRegion))
    signs = [
        np.where(np.isin(np.arange(len(mesh.cells)), mesh.regions[node.region]), 1.0, -1.0)
        for node in regions
    ]
    program = Program([level], [*map(symbol, space), *(symbol(name) for name, _ in known), *regions])

    def values(cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        inputs = [*np.moveaxis(points, -1, 0), *(np.float64(value) for _, value in known)]
        (result,) = program([*inputs, *(sign[cells, None] for sign in signs)])
        return np.broadcast_to(result, points.shape[:-1])

    with np.errstate(all="ignore"):
        return clipped(mesh, values, _GAUSS_POINTS[mesh.dimension])


def _mesh(domain: Domain, edges: Edges) -> Mesh:
    return edges.mesh if isinstance(edges, MeshEdges) else domain.mesh


def _instants(domain: Domain, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points that differ only in space share one integral: a point for each time, and the row of each."""
    points = points.copy()
    points[:, domain.space] = domain.ends[domain.space, 0]
    instants, rows = np.unique(points, axis=0, return_inverse=True)
    return instants, rows.ravel()


def _placed(domain: Domain, instants: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Every position in space at each instant in turn."""
    points = np.repeat(instants, len(positions), axis=0)
    points[:, domain.space] = np.tile(positions, (len(instants), 1))
    return points


def _sums(
    part: Quantity, domain: Domain, instants: np.ndarray, rule: Quadrature, local: Local, edges: Edges
) -> np.ndarray:
    """The weighted sum of a part over the rule's points, at each instant."""
    positions, weights = rule.points.reshape(-1, len(domain.space)), rule.weights.ravel()
    if not len(weights):
        (table,) = local([Formula(sympy.S.Zero, domain.coordinates)], instants)
        return np.array(table, float)
    totals = []
    for times in blocks(len(instants), max(_BLOCK // len(weights), 1)):
        terms = []
        for block in blocks(len(weights), _BLOCK):
            (table,) = read([part], _placed(domain, instants[times], positions[block]), local, edges)
            by_time = table.reshape(-1, len(weights[block]), *table.shape[1:])
            terms.append(np.tensordot(weights[block], by_time, (0, 1)))
        totals.append(np.sum(terms, axis=0))
    return np.concatenate(totals)
