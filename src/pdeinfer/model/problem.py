"""A problem: its fields, equations, conditions and domain, checked on entry."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from pdeinfer.model.experiments import declared
from pdeinfer.model.geometry.dimensions import OVERHANG
from pdeinfer.model.geometry.domain import Domain, hull
from pdeinfer.model.reading.experiment import read_physics, with_data
from pdeinfer.model.reading.file import read_problem_file
from pdeinfer.model.reading.whole import read_problem
from pdeinfer.model.relations import Relation
from pdeinfer.model.statement import Statement
from pdeinfer.model.symbolic.composite import Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Ranges, ValueAt
from pdeinfer.model.unknowns import Unknown


class Problem(Statement):
    """The description that drives every method. Its keyword arguments are the keys of a problem file.

    With several experiments, it has the unknowns, quantities, derived numbers and data of all of them. Its
    relations show only their form: to evaluate them, take those of its `experiments`, which are problems too.

    >>> Problem(fields=["u"], equations=["u_t = -k*u"], conditions=["u = 1 at t = 0"],
    ...         domain={"t": [0, 5]}, constants={"k": 0.4}).coordinates
    ('t',)
    """

    def __init__(self, /, **entries: Any) -> None:
        self._hold(*read_problem(entries, Path()))

    def _hold(self, statement: Statement, parts: Iterable[Statement] = ()) -> None:
        super().__init__(**statement._entries())
        self._parts: tuple[Problem, ...] = tuple(map(Problem._of, parts))
        self.directory = Path()  # what paths are relative to

    @classmethod
    def _of(cls, statement: Statement) -> "Problem":
        """The problem of one experiment that is already read."""
        problem = cls.__new__(cls)
        problem._hold(statement)
        return problem

    @classmethod
    def _in_folder(cls, directory: Path, /, **entries: Any) -> "Problem":
        problem = cls.__new__(cls)
        problem._hold(*read_problem(entries, directory))
        problem.directory = directory
        return problem

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> "Problem":
        """Read a TOML problem file. Errors name the file and the line."""
        return read_problem_file(Path(path), partial(cls._in_folder, Path(path).absolute().parent))

    @property
    def experiments(self) -> tuple["Problem", ...]:
        """A problem for each experiment. If [[data]] names none, this problem is the only one."""
        return self._parts or (self,)

    @property
    def has_experiments(self) -> bool:
        """Whether [[data]] names experiments. If so, points have a last column with the index of theirs."""
        return bool(self._parts)

    @property
    def extent(self) -> Domain:
        """The domain in real coordinates, with any unknowns in its ends at their values."""
        if not self._has_unknown_ends:
            return self.domain
        return self.domain.with_ranges(hull(part.dimensions.at(part.values) for part in self.experiments))

    @property
    def measurable(self) -> Domain:
        """Where measurements may lie: as far as the bounds and the priors let the ends go."""
        domain = self.domain
        if self._has_unknown_ends:
            domain = self._opened(hull(part.dimensions.widest(part.unknowns) for part in self.experiments))
        return self._widened(domain, domain.overhang)

    @property
    def predictable(self) -> Domain:
        """Where predictions may lie: in the extent, and a little past an end that is only estimated.

        Around a geometry they may lie anywhere, and are empty.
        """
        if not self._has_unknown_ends:
            return self._widened(self.domain, lambda _: math.inf)
        ranges = {}
        for name, (low, high) in self.extent.items():
            before, after = (
                OVERHANG * (high - low) * (not end.is_number) for end in self.dimensions.ends[name]
            )
            ranges[name] = low - before, high + after
        return self._widened(self._opened(ranges), lambda _: math.inf)

    def _widened(self, domain: Domain, margin: Callable[[int], float]) -> Domain:
        """The ranges of a geometry are no boundary, so points are not refused or clipped there."""
        if not self.description.geometry:
            return domain
        ends = {axis: domain.ends[axis] + [-margin(axis), margin(axis)] for axis in domain.space}
        return domain.with_ranges({self.coordinates[axis]: (low, high) for axis, (low, high) in ends.items()})

    def _opened(self, ranges: Ranges) -> Domain:
        """The fields have a value before a start that is unknown, and all along a period that is."""
        opened = dict(ranges)
        for name in self.dimensions.scales:
            if name in self.periodic:
                opened[name] = -math.inf, math.inf
            elif name == "t" and not self.dimensions.ends[name][0].is_number:
                opened[name] = -math.inf, ranges[name][1]
        return self.domain.with_ranges(opened)

    @property
    def _has_unknown_ends(self) -> bool:
        return any(part.dimensions.scales for part in self.experiments)

    def to_real(self, points: np.ndarray) -> np.ndarray:
        """Points of `domain`, as those of `extent` that they stand for."""
        return self.domain.carried_to(self.extent, points)

    def to_reference(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `to_real`."""
        return self.extent.carried_to(self.domain, points)

    @property
    def field_formulas(self) -> tuple[Formula, ...]:
        """The fields as functions on `domain`, which is how a back end holds them."""
        return tuple(Formula(self.scope.lookup(name), self.coordinates) for name in self.fields)

    def local(self, name: str) -> Formula:
        """A quantity that is known to have no integral."""
        formula = self.quantities[name]
        assert isinstance(formula, Formula)
        return formula

    @property
    def observation_parameters(self) -> set[str]:
        """The unknowns that only definitions have, such as a sensor's gain. They change no field."""
        relations = [relation for part in self.experiments for relation in part.relations]
        return set(self.unknowns).difference(*(relation.unknowns for relation in relations))

    def to_dict(self) -> dict[str, Any]:
        """Keyword arguments that build this problem again."""
        return self.description.model_dump(by_alias=True, exclude_defaults=True)

    def with_constants(self, values: Mapping[str, float | str]) -> "Problem":
        """The same problem with these constants. An unknown that is given a value becomes a constant."""
        entries = self.to_dict()
        # An unknown function becomes a definition instead, so that it still has derivatives.
        definitions = {name: value for name, value in values.items() if name in self.functions}
        entries["define"] = entries.get("define", {}) | definitions
        entries["constants"] = entries.get("constants", {}) | _without(values, definitions)
        entries["unknowns"] = _without(entries.get("unknowns", {}), values)
        for entry in entries.get("data", ()):
            entry["constants"] = _without(entry.get("constants", {}), values)
            for key in entry.keys() & {"noise", "columns"}:
                obsolete = [name for name in entry[key] if name.removesuffix("_sd") in definitions]
                entry[key] = _without(entry[key], obsolete)
        return self.with_entries(entries)

    def with_bases(self, bases: Mapping[str, Mapping[str, Any] | None]) -> "Problem":
        """The same problem with these changes to its functions' bases. None removes a basis.

        Basis functions that stay as they are keep their coefficients, and the others start at zero.
        """
        entries = self.to_dict()
        values = dict(self.values)
        for name, basis in bases.items():
            entry = entries["unknowns"][name]
            entry["basis"] = {**entry.get("basis", {}), **basis} if basis else basis
            if (
                basis
                and "ranges" in basis
                and not np.array_equal(self.functions[name].ranges, basis["ranges"])
            ):
                coefficients = [key for key in values if declared(self.unknowns[key].function) == name]
                values = _without(values, coefficients)
        problem = self.with_entries(entries)
        return problem.at({name: values.get(name, 0.0) for name in problem.unknowns})

    @property
    def reported(self) -> list[str]:
        """The unknowns that are constants, and no part of a function."""
        return [name for name in self.unknowns if declared(name) not in self.functions]

    def latent(self, name: str) -> Quantity:
        """The latent value of an unknown function, which has the Gaussian prior."""
        function = self.functions[name]
        return self.builder.of(function.latent(self.scope.arguments(function.of))).at(self.values)

    def holding(self, names: Collection[str]) -> "Problem":
        """This problem, which must be a single experiment, with some unknowns fixed at their values."""
        if not names:
            return self
        known = {declared(name): self.values[name] for name in names}
        unknowns = _without(self.description.unknowns, known)
        changes = {"constants": self.description.constants | known, "unknowns": unknowns}
        physics = read_physics(
            self.description.model_copy(update=changes), self.tables, self.name, self.domain
        )
        # Measurements refer to the formulas for noise by their positions, so those stay.
        statement = replace(with_data(physics, self.quantities), noises=self.noises, errors=self.errors)
        problem = Problem._of(statement)
        return problem.at({name: self.values[name] for name in problem.unknowns})

    def with_relations(
        self, relations: Iterable[Relation], more_unknowns: Mapping[str, Unknown] = {}
    ) -> Self:
        """This problem, which must be a single experiment, with its equations and conditions rewritten.

        Any unknowns that they add come before the others, and are at their starting values.
        """
        relations = list(relations)
        equations = tuple(relation for relation in relations if relation.place is None)
        conditions = tuple(relation for relation in relations if relation.place is not None)
        unknowns = {**more_unknowns, **self.unknowns}
        starts = {name: unknown.start for name, unknown in more_unknowns.items()}
        problem = self._replaced(equations=equations, conditions=conditions, unknowns=unknowns)
        return problem.at({**starts, **self.values})

    def with_entries(self, entries: Mapping[str, Any]) -> "Problem":
        """Another problem, whose paths are relative to the same folder."""
        return Problem._in_folder(self.directory, **entries)

    def at(self, values: Mapping[str, float]) -> Self:
        """The same problem, with its formulas evaluated at these values of the unknowns."""
        problem = super().at(values)
        problem._parts = tuple(
            part.at({name: values[name] for name in part.unknowns}) for part in self._parts
        )
        return problem

    def placed_by(self, estimates: Mapping[str, float]) -> Self:
        """The same problem, with its ends and its sensors where a fit has put them."""
        if not any(quantity.expression.has(ValueAt) for quantity in self.quantities.values()):
            return self
        finite = {name: x for name, x in estimates.items() if name in self.unknowns and math.isfinite(x)}
        return self.at({**self.values, **finite})

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.to_dict().items())
        return f"Problem({arguments})"


def _without(mapping: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    excluded = set(names)
    return {name: value for name, value in mapping.items() if name not in excluded}
