"""The `dirac` terms: a point source in space, or a short pulse in time."""

from typing import NamedTuple

import numpy as np
import sympy

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.errors import quoted
from pdeinfer.model import Formula
from pdeinfer.model.mesh.location import Location
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.symbols import Dirac, slots_of, symbol

_OVERHANG = 0.02  # as a share of a cell
_PULSE = 1e-6  # the length of an impulse, as a share of the range of time


class PointSource(NamedTuple):
    """The term strength * v(position) in the weak form of a field's equation."""

    field: int
    strength: Formula
    position: tuple[Formula, ...]  # along each axis of space


def is_outside(mesh: Mesh, location: Location) -> bool:
    """Whether a source is further from the mesh than the facets of a curved surface explain."""
    return bool(np.any(location.distances > _OVERHANG * mesh.diameters[location.cells]))


def with_pulses(text: str, residual: sympy.Expr, duration: float) -> sympy.Expr:
    """Spread each impulse in time over one short step."""
    time = symbol("t")
    length = _PULSE * duration
    pulses = {}
    for dirac in residual.atoms(Dirac):
        coordinate, start = dirac.args
        if coordinate == time:
            if not start.is_number:
                raise NotApplicable(f"on a mesh, the time of the impulse in {quoted(text)} must be known")
            is_on = sympy.And(time > start, time < start + length)
            pulses[dirac] = sympy.Piecewise((1 / length, is_on), (0, True))
    return residual.xreplace(pulses)


def point_sources(text: str, residual: sympy.Expr, field: int, axes: Axes) -> list[PointSource]:
    """Raises `NotApplicable` for an impulse along a line or a plane, or one that depends on a field."""
    sources = []
    for factors, strength in impulses(residual).items():
        positions = dict(dirac.args for dirac in factors)
        if len(positions) < len(axes.space) or slots_of(strength):
            raise NotApplicable(
                f"on a mesh, the dirac in {quoted(text)} must be a point source in an equation, whose "
                "strength has no field. Write it as a source in a thin region"
            )
        position = tuple(Formula(positions[x], axes.names) for x in axes.space_symbols)
        sources.append(PointSource(field, Formula(strength.xreplace(positions), axes.names), position))
    return sources
