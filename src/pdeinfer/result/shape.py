"""The mesh on which a problem is drawn and exported, and its regions where a fit has put them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import sympy

from pdeinfer.data.points import needs
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.model.geometry.boundaries import Face, Patch
from pdeinfer.model.geometry.domain import MESH_DEGREE, MESH_DIMENSIONS, is_fixed
from pdeinfer.model.integration.sensors import places_read
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.relations import split_condition
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import symbol, symbol_names
from pdeinfer.outcomes.posterior import MeshedPosterior
from pdeinfer.result.record import Record

_MAX_SCANNED_ROWS = 100_000


def mesh_of(record: Record) -> Mesh | None:
    """The mesh of a record that has one experiment, in real coordinates. None if a grid has to serve."""
    if isinstance(record.posterior, MeshedPosterior):
        return in_real_coordinates(record.problem, record.posterior.mesh)
    mesh = named_mesh(record.problem, record.findings.estimates)
    return in_real_coordinates(record.problem, mesh) if mesh else None


def named_mesh(problem: Problem, estimates: Mapping[str, float]) -> Mesh | None:
    """The domain's mesh, with the regions as they are at the start of time. None for a box or a line."""
    domain = problem.domain
    if domain.is_box or len(domain.space) not in MESH_DIMENSIONS:
        return None
    start = {symbol("t"): sympy.Float(domain["t"][0])} if "t" in domain else {}
    space = domain.space_coordinates
    moving = {name: test for name, test in domain.region_tests.items() if not is_fixed(test, space)}
    stopped = {name: _fitted(test, problem, estimates).xreplace(start) for name, test in moving.items()}
    regions = {name: test for name, test in stopped.items() if is_fixed(test, space)}
    try:
        return domain.triangulate(regions).mesh(MESH_DEGREE) if regions else domain.mesh
    except InputError:
        # A network also fits holes that have no mesh, such as those that move.
        return None


def in_real_coordinates(problem: Problem, mesh: Mesh) -> Mesh:
    if problem.extent == problem.domain:
        return mesh
    points = problem.to_real(placed(problem.domain.ends[:, 0], problem, mesh.nodes))
    return replace(mesh, nodes=points[:, problem.domain.space])


def placed(through: np.ndarray, problem: Problem, positions: np.ndarray) -> np.ndarray:
    """Positions in space as points of the problem, at the time of the point `through`."""
    points = np.tile(through, (len(positions), 1))
    points[:, problem.domain.space] = positions
    return points


def regions_at(
    problem: Problem, estimates: Mapping[str, float], points: np.ndarray, known: Mapping[str, np.ndarray] = {}
) -> dict[str, np.ndarray]:
    """For each region, a mask of the points that lie in it. Some may be `known` by their keys in a mesh."""
    parts, masks = problem.scope.parts, {}
    for name, key in parts.regions.items():
        test = parts.region(name)
        if key in known and symbol_names(test) <= set(problem.domain.space_coordinates):
            masks[name] = known[key]
        else:
            indicator = sympy.Piecewise((1, _fitted(test, problem, estimates)), (0, True))
            masks[name] = Formula(indicator, problem.coordinates)(points, {}) > 0
    return masks


def region_masks(mesh: Mesh, cells: np.ndarray) -> dict[str, np.ndarray]:
    return {key: np.isin(cells, members) for key, members in mesh.regions.items()}


def _fitted(test: sympy.Basic, problem: Problem, estimates: Mapping[str, float]) -> sympy.Basic:
    """A test with numbers in place of its unknowns: their estimates, or else their guesses."""
    values = {**problem.values, **{name: x for name, x in estimates.items() if np.isfinite(x)}}
    return test.xreplace({symbol(name): sympy.Float(value) for name, value in values.items()})


def named_facets(problem: Problem, mesh: Mesh) -> dict[str, np.ndarray]:
    """The facets of each boundary that has a name or a condition, by what follows "at" in one."""
    domain = problem.domain
    names = {boundary: name for name, boundary in domain.named_boundaries.items()}
    for condition in problem.conditions:
        place = condition.place
        if isinstance(place, Patch) or (isinstance(place, Face) and place.axis in domain.space):
            _, sides = split_condition(condition.text)
            names.setdefault(place, " = ".join(side.strip() for side in sides))
    facets: dict[str, np.ndarray] = {}
    # In a box, elsewhere stands for several faces.
    for boundary, name in names.items():
        facets[name] = np.union1d(facets.get(name, np.zeros(0, int)), domain.facets(boundary, mesh))
    return facets


def sensor_positions(problem: Problem, data: Measurements) -> np.ndarray:
    """The distinct places in space that were measured, from the rows or from a call such as T(0, 1)."""
    space = problem.domain.space
    positions = [np.zeros((0, len(space)))]
    for name, rows in data.quantities.items():
        points = rows.points[:_MAX_SCANNED_ROWS]
        if set(problem.domain.space_coordinates) <= set(needs(problem, name)):
            positions.append(points[:, space])
        else:
            positions += [place[:, space] for place in places_read(problem.quantities[name], points, space)]
    return np.unique(np.vstack(positions), axis=0)
