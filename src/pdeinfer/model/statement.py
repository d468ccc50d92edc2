"""What a problem says, once it is read and checked."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import sympy

from pdeinfer.model.geometry.dimensions import Dimensions
from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.geometry.holes import Hole
from pdeinfer.model.integration.integrals import Quantities
from pdeinfer.model.relations import Relation
from pdeinfer.model.schema import Description
from pdeinfer.model.scope import Scope
from pdeinfer.model.sources import Source, StatedErrors
from pdeinfer.model.symbolic.composite import Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.functions import Function
from pdeinfer.model.symbolic.tables import Table
from pdeinfer.model.unknowns import Unknown


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Statement:
    """The symbolic form of one experiment, or of several together. It never changes."""

    description: Description  # the entries as they were written
    name: str  # of the experiment. The whole problem has none.
    scope: Scope
    domain: Domain  # on which the relations hold. Where its ends have unknowns, it is the reference domain.
    dimensions: Dimensions
    tables: Mapping[str, Table]
    constants: dict[str, float]
    equations: tuple[Relation, ...]
    conditions: tuple[Relation, ...]
    # The fields and the definitions that vary: what data may measure, and what predictions hold. They take
    # real coordinates.
    quantities: dict[str, Quantity]
    derived: dict[str, Formula]  # the definitions that are made of unknowns alone
    # The constants and the functions' levels come first, and then the functions' coefficients.
    unknowns: dict[str, Unknown]
    noise_unknowns: dict[str, Unknown]  # those that only the noise depends on, which are not in `unknowns`
    values: Mapping[str, float]  # of the unknowns, at which the formulas are evaluated
    sources: tuple[Source, ...]
    table_sources: dict[str, Source]
    noises: dict[sympy.Expr, Formula]  # for each of the sources' formulas for noise
    errors: Mapping[str, StatedErrors]  # by quantity, and the same in every experiment

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.description.fields)

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.scope.coordinates

    @property
    def periodic(self) -> tuple[str, ...]:
        return self.domain.periodic

    @property
    def holes(self) -> tuple[Hole, ...]:
        return self.domain.holes

    @property
    def builder(self) -> Quantities:
        """What makes a quantity of an expression."""
        events = [event for relation in self.relations for event in relation.events]
        return Quantities(self.domain, self.dimensions, events)

    @property
    def functions(self) -> dict[str, Function]:
        """The unknown functions."""
        return self.scope.functions

    @property
    def units(self) -> dict[str, str]:
        return self.scope.units

    @property
    def relations(self) -> tuple[Relation, ...]:
        return self.equations + self.conditions

    @property
    def series_axis(self) -> int | None:
        """The position of the coordinate along which a sensor's readings follow each other, if any does."""
        return self.scope.series_axis

    def stated_errors(self, name: str) -> StatedErrors:
        """All that the sources of any experiment say of a quantity's errors."""
        return self.errors.get(name, StatedErrors())

    def at(self, values: Mapping[str, float]) -> Self:
        """The same, with its formulas evaluated at these values of the unknowns."""
        return self._replaced(
            values=values,
            quantities={name: formula.at(values) for name, formula in self.quantities.items()},
            derived={name: formula.at(values) for name, formula in self.derived.items()},
            equations=tuple(equation.at(values) for equation in self.equations),
            conditions=tuple(condition.at(values) for condition in self.conditions),
        )

    def _entries(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Statement)}

    def _replaced(self, **changes: Any) -> Self:
        """`dataclasses.replace`, for a subclass whose constructor takes other arguments too."""
        other = copy.copy(self)
        Statement.__init__(other, **(self._entries() | changes))
        return other
