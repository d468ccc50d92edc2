"""The regions that the relations tell apart. The mesh conforms to them, so each cell is in or out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import sympy
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanFunction

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.variables import Axes, indicator
from pdeinfer.errors import quoted
from pdeinfer.model import Relation
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.mesh_functions import InRegion
from pdeinfer.model.symbolic.switches import field_jumps, jumps_across, levels
from pdeinfer.model.symbolic.symbols import Diff, expand, slots_of, symbol, symbol_names
from pdeinfer.model.symbolic.tables import Lookup


@dataclass(frozen=True)
class Regions:
    tests: Mapping[str, sympy.Basic]  # the comparisons that the mesh must follow, by a name for each
    named: Mapping[str, InRegion]  # the regions that the mesh has already
    unknowns: tuple[str, ...]  # that move the comparisons

    @classmethod
    def of(cls, relations: Sequence[Relation], axes: Axes) -> Self:
        residuals = sympy.Tuple(*(relation.with_normals for relation in relations))
        tests = sorted(set(_spatial_tests(residuals, axes)), key=sympy.default_sort_key)
        return cls(
            {f"comparison {index}": test for index, test in enumerate(tests)},
            {node.region: node for node in residuals.atoms(InRegion)},
            tuple(sorted(symbol_names(sympy.Tuple(*tests)) - set(axes.names))),
        )

    @property
    def names(self) -> list[str]:
        return [*self.tests, *sorted(self.named)]

    def at(self, values: Mapping[str, float]) -> dict[str, sympy.Basic]:
        """The comparisons, with numbers for their unknowns."""
        numbers = {symbol(name): sympy.Float(values[name]) for name in self.unknowns}
        return {name: test.xreplace(numbers) for name, test in self.tests.items()}

    def with_indicators(self, expression: sympy.Expr) -> sympy.Expr:
        replacements = {test: indicator(name) > 0 for name, test in self.tests.items()}
        replacements |= {node: indicator(node.region) for node in expression.atoms(InRegion)}
        return expression.xreplace(replacements)


def _spatial_tests(node: sympy.Basic, axes: Axes) -> Iterator[sympy.Basic]:
    """The largest tests that vary in space, and with nothing but unknown constants besides."""
    if isinstance(node, Relational | BooleanFunction) and node.has(*axes.space_symbols):
        has_other_parts = node.has(symbol("t"), InRegion, Lookup, Variation, Diff, sympy.Eq, sympy.Ne)
        if not has_other_parts and not slots_of(node):
            yield node
            return
    for argument in node.args:
        yield from _spatial_tests(argument, axes)


def check_jumps(text: str, residual: sympy.Expr, unknowns: set[str], axes: Axes) -> None:
    """Refuse a jump that moves without the mesh. Its movement would be missing from the derivatives."""
    expression = expand(residual, axes.names)
    has_held_table = any(node.table.is_held and slots_of(node) for node in expression.atoms(Lookup))
    if has_held_table or field_jumps(expression):
        raise NotApplicable(f"on a mesh, {quoted(text)} may not jump with a field. Write the step with tanh")
    for level in levels(expression):
        if not slots_of(level) and symbol_names(level) & unknowns and jumps_across(expression, level):
            raise NotApplicable(
                f"on a mesh, an unknown may move a comparison in space, but not the switch in {quoted(text)}"
            )
