"""The boundary terms of the weak form, on a part of the boundary that has one set of conditions.

Integration by parts leaves the normal flux N of each equation. A natural condition g = 0 is imposed by
writing N - a g in its place, with the factor a that cancels the normal derivatives. Whatever is left of N
stays, so the form is consistent even where the condition is not on the flux itself.
An essential condition is imposed by a penalty (Babuška, Math. Comp. 27, 1973).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.divergence_form import DivergenceForm
from pdeinfer.backends.unstructured.formulation.probes import ROUNDING, Probes
from pdeinfer.backends.unstructured.formulation.roles import Roles
from pdeinfer.backends.unstructured.formulation.variables import (
    CELL_SIZE,
    Axes,
    Integrand,
    Test,
    normal,
    penalty,
)
from pdeinfer.model.symbolic.symbols import slots_of

# A penalty this large fixes one field to rounding error.
_FIXED = 1e10
# One on a combination of fields, as in slip along a curve, would then lock the others too. It can be
# moderate, since their fluxes stay in the form, which makes it the incomplete method of Nitsche.
_COMBINED = 1e4

Row = list[sympy.Expr]


@dataclass(frozen=True)
class BoundaryTerms:
    place: str  # in words
    conditions: Sequence[sympy.Expr]
    equations: Sequence[DivergenceForm]  # by field
    roles: Roles
    axes: Axes
    probes: Probes

    def integrand(self) -> Integrand:
        """Raises `NotApplicable` if the conditions are too few or too many."""
        self._check_count()
        terms = self._penalty_terms(self._essential)
        for field, flux in self._free_fluxes().items() if self._needed else ():
            terms[Test(field)] = terms.get(Test(field), 0) + self.probes.without_cancelled_terms(flux)
        return {test: term for test, term in terms.items() if term != 0}

    def given_values(self) -> Integrand:
        """The penalty terms of just those conditions that give one field's value."""
        conditions = [condition for condition in self._essential if len(slots_of(condition)) == 1]
        return self._penalty_terms(
            condition for condition in conditions if not any(slots_of(condition)[0].orders)
        )

    def _penalty_terms(self, conditions: Iterable[sympy.Expr]) -> Integrand:
        terms: Integrand = {}
        for condition in conditions:
            gradient = self._essential[condition]
            strength = _FIXED if len(gradient) == 1 else _COMBINED
            squared_length = sympy.Add(*(component**2 for component in gradient.values()))
            for field, component in gradient.items():
                distance = condition * component / squared_length
                terms[Test(field)] = (
                    terms.get(Test(field), 0) + strength * penalty(field) / CELL_SIZE * distance
                )
        return terms

    @cached_property
    def _natural(self) -> list[sympy.Expr]:
        """The conditions on a derivative or a multiplier, which are the parts of a flux."""
        natural = []
        for condition in self.conditions:
            has_multiplier = any(slot.field in self.roles.multipliers for slot in slots_of(condition))
            if has_multiplier or self.axes.highest_space_order(condition) > 0:
                natural.append(condition)
        return natural

    @cached_property
    def _essential(self) -> dict[sympy.Expr, dict[int, sympy.Expr]]:
        """The other conditions, each with its derivative by every field that it depends on."""
        essential = {}
        for condition in self.conditions:
            if condition not in self._natural:
                # A field's highest rate comes last, and so stands for the field.
                gradient = {
                    slot.field: self.probes.coefficient(condition, slot) for slot in slots_of(condition)
                }
                essential[condition] = {field: entry for field, entry in gradient.items() if entry != 0}
        return essential

    @cached_property
    def _fixed(self) -> set[int]:
        return {field for gradient in self._essential.values() if len(gradient) == 1 for field in gradient}

    def _leading_row(self, expression: sympy.Expr) -> Row:
        """The derivatives by the normal derivative of each diffusive field, and then by each multiplier."""
        row = []
        for field in self.roles.diffusive:
            terms = [
                self.probes.coefficient(expression, self.axes.slot(field, axis))
                * normal(self.axes.names[axis])
                for axis in self.axes.space
            ]
            row.append(self.probes.simplified(sympy.Add(*terms)))
        return row + [
            self.probes.coefficient(expression, self.axes.slot(field)) for field in self.roles.multipliers
        ]

    @cached_property
    def _flux_rows(self) -> dict[int, Row]:
        return {field: self._leading_row(form.normal_flux) for field, form in enumerate(self.equations)}

    @cached_property
    def _needed(self) -> int:
        """The number of conditions. It is 0 where the flux vanishes, as on an axis of symmetry."""
        diffusive = self.roles.diffusive
        return self.probes.rank([self._flux_rows[field][: len(diffusive)] for field in diffusive])

    @cached_property
    def _condition_rows(self) -> list[Row]:
        """The natural conditions come first."""
        columns = (*self.roles.diffusive, *self.roles.multipliers)
        rows = [self._leading_row(condition) for condition in self._natural]
        for gradient in self._essential.values():
            if not gradient.keys().isdisjoint(columns):
                rows.append([gradient.get(field, sympy.S.Zero) for field in columns])
        return rows

    def _check_count(self) -> None:
        if not self._needed:
            return
        rank = self.probes.rank(self._condition_rows)
        if rank < len(self._condition_rows) or (self._natural and self._fixed >= set(self.roles.diffusive)):
            raise NotApplicable(
                f"the conditions {self.place} are too many, or one of them sets neither a value nor a flux"
            )
        if rank < self._needed:
            raise NotApplicable(f"a condition is missing {self.place}")

    def _free_fluxes(self) -> Mapping[int, sympy.Expr]:
        """N - a g for each equation whose test functions do not vanish. The a solve a G = (N's leading row).

        The rows of G are those of the conditions. Constraints such as div u = 0 hold on the boundary too, and
        may join them. Unit rows make G square.
        """
        rows = list(self._condition_rows)
        vanishing = dict(enumerate(self._natural))  # the expression that each row stands for, if it is zero
        size = len(self.roles.diffusive) + len(self.roles.multipliers)
        constraints = [self.equations[field].source for field in self.roles.multipliers]
        candidates = [(self._leading_row(constraint), constraint) for constraint in constraints]
        candidates += [(row, sympy.S.Zero) for row in reversed(sympy.eye(size).tolist())]
        for row, expression in candidates:
            if len(rows) < size and self.probes.rank([*rows, row]) > len(rows):
                vanishing[len(rows)] = expression
                rows.append(row)

        fluxes = {}
        for field, form in enumerate(self.equations):
            if field not in self._fixed:
                factors = {index: self._cramer(rows, index, self._flux_rows[field]) for index in vanishing}
                removed = [factors[index] * expression for index, expression in vanishing.items()]
                fluxes[field] = form.normal_flux - sympy.Add(*removed)
        return fluxes

    def _cramer(self, rows: list[Row], index: int, right_side: Row) -> sympy.Expr:
        """One entry of the solution, by Cramer's rule. If it is constant, it is given as a number."""
        numerator = _determinant([*rows[:index], right_side, *rows[index + 1 :]])
        entry = self.probes.simplified(numerator) / _determinant(rows)
        values = self.probes(entry)
        values = values[np.isfinite(values)]
        if len(values) > 1 and np.ptp(values) <= ROUNDING * abs(values[0]):
            number = float(f"{values[0]:.14g}")
            return sympy.Integer(number) if number.is_integer() else sympy.Float(number)
        return entry


def _determinant(rows: list[Row]) -> sympy.Expr:
    """Laplace's expansion, which skips the zeros. SymPy's own would try to simplify each step."""
    if not rows:
        return sympy.S.One
    total = sympy.S.Zero
    for column, entry in enumerate(rows[0]):
        if entry != 0:
            minor = [[*row[:column], *row[column + 1 :]] for row in rows[1:]]
            total += (-1) ** column * entry * _determinant(minor)
    return total
