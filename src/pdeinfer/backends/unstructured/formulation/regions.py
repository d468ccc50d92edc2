"""The regions that the relations tell apart. The mesh conforms to them, so each cell is in or out."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import sympy
from sympy.core.relational import Relational
from sympy.logic.boolalg import BooleanFunction

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.variables import Axes, indicator
from pdeinfer.errors import quoted
from pdeinfer.model import Domain, Relation
from pdeinfer.model.meshing import Triangulation
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.mesh_functions import InRegion
from pdeinfer.model.symbolic.switches import field_jumps, jumps_across, levels
from pdeinfer.model.symbolic.symbols import Diff, Normal, expand, slots_of, symbol, symbol_names
from pdeinfer.model.symbolic.tables import Lookup


@dataclass(frozen=True)
class Regions:
    tests: Mapping[str, sympy.Basic]  # the comparisons that divide the cells, by a name for each
    named: Mapping[str, InRegion]  # the regions that the mesh has already
    unknowns: tuple[str, ...]  # that move the comparisons
    # The fixed comparisons that only conditions have. They divide the boundary, and may hold in no cell.
    patches: Mapping[str, sympy.Basic]

    @classmethod
    def of(cls, relations: Sequence[Relation], axes: Axes) -> Self:
        in_cells, on_boundary = set(), set()
        for relation in relations:
            for test in _spatial_tests(relation.with_normals, axes):
                if is_on_boundary(relation) and symbol_names(test) <= set(axes.names):
                    on_boundary.add(test)
                elif not test.has(sympy.Eq, sympy.Ne):
                    in_cells.add(test)
        residuals = sympy.Tuple(*(relation.with_normals for relation in relations))
        return cls(
            _numbered("comparison", in_cells),
            {node.region: node for node in residuals.atoms(InRegion)},
            tuple(sorted(symbol_names(sympy.Tuple(*in_cells)) - set(axes.names))),
            _numbered("boundary comparison", on_boundary - in_cells),
        )

    @property
    def names(self) -> list[str]:
        return [*self.tests, *sorted(self.named)]

    def triangulate(self, domain: Domain, values: Mapping[str, float]) -> Triangulation:
        """Mesh the domain, with the comparisons where these values put them. Raises `InputError`."""
        numbers = {symbol(name): sympy.Float(values[name]) for name in self.unknowns}
        tests = {name: test.xreplace(numbers) for name, test in self.tests.items()}
        return domain.triangulate(tests, self.patches)

    def with_indicators(self, expression: sympy.Expr) -> sympy.Expr:
        replacements = {test: indicator(name) > 0 for name, test in {**self.tests, **self.patches}.items()}
        replacements |= {node: indicator(node.region) for node in expression.atoms(InRegion)}
        return expression.xreplace(replacements)

    def with_comparisons(self, expression: sympy.Expr) -> sympy.Expr:
        """The inverse of `with_indicators`, for an expression that is evaluated at a point."""
        signs = {indicator(name): sympy.Piecewise((1, test), (-1, True)) for name, test in self.tests.items()}
        return expression.xreplace(signs | {indicator(name): node for name, node in self.named.items()})


def is_on_boundary(relation: Relation) -> bool:
    """Whether it holds on a boundary in space."""
    is_in_time = relation.face and relation.coordinates[relation.face.axis] == "t"
    return relation.place is not None and not is_in_time


def _numbered(stem: str, tests: Collection[sympy.Basic]) -> dict[str, sympy.Basic]:
    return {f"{stem} {index}": test for index, test in enumerate(sorted(tests, key=sympy.default_sort_key))}


def _spatial_tests(node: sympy.Basic, axes: Axes) -> Iterator[sympy.Basic]:
    """The largest tests that vary in space, and with nothing but unknown constants besides."""
    if isinstance(node, Relational | BooleanFunction) and node.has(*axes.space_symbols):
        has_other_parts = node.has(symbol("t"), InRegion, Lookup, Variation, Diff, Normal)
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
