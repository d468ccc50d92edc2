"""What the names of regions and boundaries mean in a formula. They are apart from the names of numbers."""

import re
from collections.abc import Callable

import sympy

from pdeinfer.errors import InputError, quoted, reading
from pdeinfer.model.geometry.domain import MESH_DIMENSIONS
from pdeinfer.model.geometry.holes import level_set
from pdeinfer.model.geometry.names import choices, identifier, matching
from pdeinfer.model.schema import Description
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.parser import NAME
from pdeinfer.model.symbolic.symbols import (
    BoundaryIntegral,
    Diff,
    Dirac,
    Integral,
    Nonlocal,
    Normal,
    RegionIntegral,
    slots_of,
    symbol,
)


class NamedParts:
    def __init__(self, description: Description, read_test: Callable[[str], sympy.Basic]) -> None:
        self._texts = description.regions
        self._read_test = read_test
        self._space = tuple(name for name in description.ranges if name != "t")
        self._part = description.geometry.data if description.geometry else None
        self._tests: dict[str, sympy.Basic | None] = {}  # None while a region waits for those that it uses
        mesh = self._part.mesh if self._part else None
        # For each name, its key in a mesh.
        self.regions = {identifier(key): key for key in (mesh.regions if mesh else ())}
        self.regions |= {name: name for name in description.regions}
        self.boundaries = {identifier(key): key for key in (mesh.boundaries if mesh else ())}
        self.boundaries |= {name: name for name in (*description.holes, *description.boundaries)}
        _check_names(description)

    def has(self, written: str) -> bool:
        return matching(written, {**self.regions, **self.boundaries}) is not None

    def region(self, written: str) -> sympy.Basic:
        """The test that a region's name stands for."""
        name = matching(written, self.regions)
        if name is None:
            raise InputError(
                f"a comparison is needed here, such as x < 1, and {quoted(written)} is not a region."
                + choices(written, self.regions, "regions")
            )
        if name not in self._texts:
            assert self._part
            return self._part.in_region(self.regions[name], self._space)
        if name not in self._tests:
            self._tests[name] = None
            with reading("the region", name):
                self._tests[name] = _checked(self._read_test(self._texts[name]))
        test = self._tests[name]
        if test is None:
            raise InputError(f"the region {name} is defined through itself. Break the circle.")
        return test

    def integral(self, integrand: sympy.Expr, written: str) -> sympy.Expr:
        """The integral over a named boundary or region."""
        names = {**self.regions, **self.boundaries}
        name = matching(written, names)
        if name is None:
            raise InputError(
                f"integral is taken along {quoted(written)}, which is not a coordinate, boundary or region."
                + (choices(written, names, "names") or " Use one of those in [domain].")
            )
        space = [symbol(coordinate) for coordinate in self._space]
        is_boundary = name in self.boundaries and name not in self._texts
        if len(space) == 1 and not is_boundary:
            return Integral(sympy.Piecewise((integrand, self.region(name)), (0, True)), *space)
        if len(space) not in MESH_DIMENSIONS:
            raise InputError(
                f"an integral over {name} needs two or three coordinates of space. "
                "On a line, write the value at the end, as u(0, t)."
            )
        if integrand.has(Dirac):
            raise InputError(f"an integral over {name} cannot have a dirac. Write the value at its point.")
        if is_boundary:
            return BoundaryIntegral.of(integrand, self.boundaries[name], space)
        if integrand.has(Normal):
            raise InputError(f"{name} is a region, and has no normal. Integrate over a boundary.")
        return RegionIntegral.of(integrand, self.regions[name], level_set(self.region(name)), space)


def _checked(test: sympy.Basic) -> sympy.Basic:
    if slots_of(test) or test.has(Diff, Dirac, Nonlocal, Normal, Variation):
        raise InputError(
            "a region may depend only on coordinates, constants and unknown constants. "
            "Write a comparison of a field where it is used."
        )
    level_set(test)
    return test


def _check_names(description: Description) -> None:
    kinds = {**dict.fromkeys(description.ranges, "coordinate"), **dict.fromkeys(description.holes, "hole")}
    for kind, names in (("boundary", description.boundaries), ("region", description.regions)):
        for name in names:
            with reading(f"the {kind}", name):
                if not re.fullmatch(NAME, name) or name in ("and", "or", "not", "at"):
                    raise InputError(
                        "this cannot be a name. Use letters, digits and _, and start with a letter."
                    )
                if name in kinds:
                    raise InputError(f"the name is also that of a {kinds[name]}. Rename one of them.")
            kinds[name] = kind
