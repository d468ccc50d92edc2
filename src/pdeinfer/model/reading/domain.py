"""Read the domain: its shape, and its holes, named boundaries and regions."""

import sympy

from pdeinfer.errors import InputError, not_built, reading
from pdeinfer.model.geometry.boundaries import Named
from pdeinfer.model.geometry.box import Box
from pdeinfer.model.geometry.dimensions import Dimensions
from pdeinfer.model.geometry.domain import MESH_DIMENSIONS, Domain, is_fixed
from pdeinfer.model.geometry.geometry import Geometry
from pdeinfer.model.geometry.holes import Hole
from pdeinfer.model.schema import is_saved
from pdeinfer.model.scope import Scope
from pdeinfer.model.symbolic.mesh_functions import MeshFunction
from pdeinfer.model.symbolic.symbols import symbol_names


def read_domain(scope: Scope, dimensions: Dimensions) -> Domain:
    """The reference domain."""
    description, ranges = scope.description, dimensions.reference
    for name in description.periodic:
        with reading("periodic", name):
            if name not in ranges:
                raise InputError(f"it is not a coordinate. Use one of {', '.join(ranges)}.")
    # The mesh lies in the reference domain, and a region in the real one.
    regions = {name: dimensions.in_reference(scope.parts.region(name)) for name in description.regions}
    boundaries = {name: _read_boundary(name, scope, dimensions) for name in description.boundaries}
    domain: Domain
    if description.geometry:
        domain = Geometry(description.geometry.data, ranges, description.periodic, boundaries, regions)
    else:
        domain = Box(ranges, description.periodic, (), boundaries, regions)
    domain = domain.with_holes(_read_holes(domain, scope, dimensions))
    for name in boundaries:
        with reading("the boundary", name):
            _check_boundary(name, domain)
    for hole in domain.holes if description.geometry and not is_saved() else ():
        with reading("the hole", hole.name):
            if not len(domain.facets(hole, domain.mesh)):
                raise InputError("it cuts nothing out of the geometry. Check its position and its units.")
    return domain


def _read_holes(domain: Domain, scope: Scope, dimensions: Dimensions) -> list[Hole]:
    if not scope.description.holes:
        return []
    holes = []
    cover = domain.cover_points()
    for name, text in scope.description.holes.items():
        with reading("the hole", name):
            test = scope.test(text)
            _refuse_unknown_ends("A hole", test, dimensions)
            if test.has(MeshFunction):
                raise InputError("a hole cannot be a region of the file. Leave that out of the file instead.")
            holes.append(Hole(name, test, domain))
            cover = cover[~holes[-1].contains(cover)]
            if domain.is_next_to_nothing(cover):
                raise InputError("it covers all of the domain. Check its size, and the side of the < sign.")
    return holes


def _read_boundary(name: str, scope: Scope, dimensions: Dimensions) -> sympy.Basic:
    with reading("the boundary", name):
        test = scope.test(scope.description.boundaries[name])
        if not is_fixed(test, set(scope.coordinates) - {"t"}):
            raise InputError(
                "a boundary may depend only on the coordinates of space and on constants. "
                "Put the rest in its condition, with where."
            )
        _refuse_unknown_ends("A named boundary", test, dimensions)
        return test


def _refuse_unknown_ends(what: str, test: sympy.Basic, dimensions: Dimensions) -> None:
    for coordinate in sorted(symbol_names(test) & dimensions.scales.keys()):
        raise not_built(
            f"{what} along {coordinate}, whose range has an unknown,", "Make that unknown a constant."
        )


def _check_boundary(name: str, domain: Domain) -> None:
    """Refuse a boundary that selects nothing. That of a saved problem did, and it takes a mesh to see."""
    if len(domain.space) == 1:
        is_empty = not domain.ends_where(domain.boundary_tests[name])
    elif len(domain.space) in MESH_DIMENSIONS:
        is_empty = not (is_saved() or len(domain.facets(Named(name, name), domain.mesh)))
    else:
        raise InputError("a named boundary needs one to three coordinates of space. Remove it.")
    if is_empty:
        raise InputError(
            f"it selects no part of the boundary. The domain has {domain.span_in_words}. "
            "Check the units, and the side of the < sign."
        )
