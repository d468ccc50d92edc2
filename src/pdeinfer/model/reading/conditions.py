"""Read the conditions, and find the part of the boundary that each names."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pdeinfer.errors import InputError, quoted, reading
from pdeinfer.model.analysis.singularities import axes_of_symmetry
from pdeinfer.model.geometry.boundaries import ELSEWHERE, Boundary, Elsewhere, Face, Flat, Named, Patch
from pdeinfer.model.geometry.dimensions import Dimensions
from pdeinfer.model.geometry.domain import ON_PLANE, Domain
from pdeinfer.model.geometry.geometry import Geometry
from pdeinfer.model.geometry.names import choices, matching
from pdeinfer.model.relations import Relation, read_relation, split_condition
from pdeinfer.model.schema import is_saved
from pdeinfer.model.scope import Scope
from pdeinfer.model.symbolic.formula import Formula

_ON_BOUNDARY = 1e-9  # how far a condition may be from its face, as a fraction of the range
_ON_FLAT = 1e-4  # the same for a geometry, whose size is known to few digits


def read_conditions(
    scope: Scope, domain: Domain, dimensions: Dimensions, equations: Sequence[Formula]
) -> tuple[Relation, ...]:
    """A condition that holds on several whole faces or holes of a box becomes a relation on each."""
    texts = scope.description.conditions
    places = {}
    for text in texts:
        with reading("the condition", text):
            places[text] = _places(split_condition(text)[1], scope, domain, dimensions)
    named = [place for boundaries in places.values() for place in boundaries]
    conditions = []
    for text in texts:
        with reading("the condition", text):
            equality, _ = split_condition(text)
            for place in places[text] or _elsewhere(named, domain, equations):
                conditions.append(read_relation(text, equality, scope, domain, dimensions, place))
    return tuple(conditions)


def _places(sides: list[str], scope: Scope, domain: Domain, dimensions: Dimensions) -> list[Boundary]:
    """The boundaries for "COORDINATE = VALUE" or for a name, and none for elsewhere."""
    name = sides[0].strip() if sides else ""
    if len(sides) == 2:
        return [_at_value(name, sides[1], scope, domain, dimensions)]
    boundaries = domain.named_boundaries
    if len(sides) == 1 and name == ELSEWHERE and name not in boundaries:
        return []
    if len(sides) == 1 and (key := matching(name, boundaries)):
        return _named(boundaries[key], domain)
    names = choices(name, [*boundaries, ELSEWHERE], "names")
    raise InputError(
        f"it does not name one face or hole, nor a boundary.{names} "
        'Write "left = right at COORDINATE = VALUE", or end it with "at" and one of those.'
    )


def _named(boundary: Boundary, domain: Domain) -> list[Boundary]:
    if not isinstance(boundary, Named):
        return [boundary]
    if len(domain.space) == 1:
        return list(domain.ends_where(domain.boundary_tests[boundary.name]))
    is_of_file = boundary.name not in domain.boundary_tests
    if isinstance(domain, Geometry) and is_of_file and not len(domain.facets(boundary, domain.part.mesh)):
        raise InputError(
            f"{boundary.name} lies inside the part. Fields and fluxes are continuous there with no condition."
        )
    return [boundary]


def _at_value(name: str, text: str, scope: Scope, domain: Domain, dimensions: Dimensions) -> Boundary:
    if name not in domain:
        raise InputError(f"{quoted(name)} is not a coordinate. Use one of {', '.join(domain)}.")
    if name in domain.periodic:
        raise InputError(f"{name} is periodic, so it has no faces. Remove the condition, or the periodicity.")
    if isinstance(domain, Geometry) and name != "t":
        return _flat_at(name, scope.number(text), domain)
    if name in dimensions.scales:
        face = _moving_face(name, text, scope, domain, dimensions)
    else:
        face = _face_at(name, scope.number(text), domain)
    if domain.is_covered(face):
        raise InputError("its face lies inside a hole. Write the condition at that hole.")
    return face


def _face_at(name: str, value: float, domain: Domain) -> Face:
    """The face on which the coordinate `name` has this value."""
    low, high = domain[name]
    side = 1 if abs(value - high) < abs(value - low) else 0
    if abs(value - domain[name][side]) > _ON_BOUNDARY * (high - low):
        raise InputError(
            f"{name} = {value:.12g} is not on the boundary. Use {name} = {low:.12g} or {name} = {high:.12g}, "
            "or give the value as a measurement."
        )
    return Face(list(domain).index(name), side)


def _flat_at(name: str, value: float, domain: Geometry) -> Flat:
    """The flat part of a geometry's boundary on which the coordinate `name` has this value."""
    axis = domain.coordinates.index(name)
    low, high = domain[name]
    mesh = domain.part.mesh
    heights = mesh.nodes[mesh.facet_nodes(mesh.outer_facets), domain.space.index(axis)]
    flats = heights[np.ptp(heights, axis=1) <= ON_PLANE * (high - low)].mean(axis=1)
    if len(flats) and np.abs(flats - value).min() <= _ON_FLAT * (high - low):
        nearest = float(flats[np.abs(flats - value).argmin()])
        return domain.flat(axis, value if abs(nearest - value) <= _ON_BOUNDARY * (high - low) else nearest)
    raise InputError(
        f"no flat part of the boundary lies at {name} = {value:.12g}. The geometry runs from {low:.6g} to "
        f"{high:.6g}. Check the units, or name the part in [boundaries]."
    )


def _moving_face(name: str, text: str, scope: Scope, domain: Domain, dimensions: Dimensions) -> Face:
    """The face at a position along a coordinate whose ends have unknowns."""
    in_reference = dimensions.reference_position(name, scope.expression(text))
    if in_reference.is_number:
        with suppress(InputError):
            return _face_at(name, float(in_reference), domain)
    low, high = (end if isinstance(end, str) else f"{end:.12g}" for end in scope.description.ranges[name])
    raise InputError(
        "its place is not on the boundary for all values of the unknowns. "
        f"Use {name} = {low} or {name} = {high}."
    )


def _elsewhere(named: Sequence[Boundary], domain: Domain, equations: Sequence[Formula]) -> list[Boundary]:
    """What the other conditions leave of the boundary in space. An axis of symmetry is no boundary."""
    others = list(filter(domain.bounds_space, named))
    others += axes_of_symmetry(equations, domain)
    if isinstance(domain, Geometry) or any(isinstance(place, Patch) for place in others):
        rest = Elsewhere(ELSEWHERE, tuple(dict.fromkeys([*others, *domain.periodic_faces])))
        places: list[Boundary] = [rest] if is_saved() or len(domain.facets(rest, domain.mesh)) else []
    else:
        faces = [face for face in domain.faces if face.axis in domain.space and not domain.is_covered(face)]
        wholes: list[Boundary] = [*faces, *domain.holes]
        places = [place for place in wholes if place not in others]
    if not places:
        raise InputError(
            "the other conditions name all of the boundary, for one field or another. "
            "Remove it, or name its place."
        )
    return places
