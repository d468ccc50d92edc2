"""A problem: its fields, equations, conditions and domain, checked on entry."""

import copy
import re
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import sympy

from pdeinfer.errors import InputError, did_you_mean
from pdeinfer.model.experiments import (
    declared,
    fullest_quantities,
    in_declared_order,
    rename_differing,
    split_by_experiment,
    within,
)
from pdeinfer.model.geometry.box import Box
from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.geometry.holes import Hole
from pdeinfer.model.integration.integrals import Quantities, without_impulses
from pdeinfer.model.problem_file import read_problem_file
from pdeinfer.model.relations import read_condition, read_equation
from pdeinfer.model.schema import Description, describe
from pdeinfer.model.scope import Scope, reading
from pdeinfer.model.sources import Source, noise_names, read_source, table_source
from pdeinfer.model.symbolic.composite import Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.parser import NAME, parse_test
from pdeinfer.model.symbolic.switches import check_limit
from pdeinfer.model.symbolic.symbols import Dirac, Normal, slots_of, symbol
from pdeinfer.model.symbolic.tables import Table
from pdeinfer.model.unknowns import Unknown, read_unknown

_BAND_SUFFIXES = ("_sd", "_low", "_high", "_obs_low", "_obs_high")


class Problem:
    """The description that drives every method. Its keyword arguments are the keys of a problem file.

    With several experiments, it has the unknowns, quantities, derived numbers and data of all of them, and
    its other attributes are those of the first. Each of its `experiments` is a problem too.

    >>> Problem(fields=["u"], equations=["u_t = -k*u"], conditions=["u = 1 at t = 0"],
    ...         domain={"t": [0, 5]}, constants={"k": 0.4}).coordinates
    ('t',)
    """

    def __init__(self, /, **entries: Any) -> None:
        description = describe(entries)
        tables = {}
        for name, entry in description.tables.items():
            with reading("table", name):
                tables[name] = Table(name, entry)
        parts = []
        for name, part_description in split_by_experiment(description).items():
            part = Problem.__new__(Problem)
            part._read_model(part_description, tables, name)
            parts.append(part)
        if parts:
            # A constant of 0 can leave a definition with no field in one experiment, as in a control.
            quantities = {name for part in parts for name in part.quantities}
            for part in parts:
                part._read_data(quantities)
            self._join(description, parts)
        else:
            self._read_model(description, tables, "")
            self._read_data(self.quantities)
        noises = [sd for source in self.sources for sd in source.noise.values()]
        self.noises = {sd: Formula(sd, self.coordinates) for sd in noises if isinstance(sd, sympy.Expr)}
        for part in parts:
            part.noises = self.noises

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> "Problem":
        """Read a TOML problem file. Errors name the file and the line."""
        problem = read_problem_file(Path(path), cls)
        problem.directory = Path(path).absolute().parent
        return problem

    @property
    def experiments(self) -> tuple["Problem", ...]:
        """A problem for each experiment. If [[data]] names none, this problem is the only one."""
        return self._parts or (self,)

    @property
    def has_experiments(self) -> bool:
        """Whether [[data]] names experiments. If so, points have a last column with the index of theirs."""
        return bool(self._parts)

    def _read_model(self, description: Description, tables: Mapping[str, Table], experiment: str) -> None:
        self.description = description
        self.tables = tables
        self.name = experiment
        self._parts: tuple[Problem, ...] = ()
        self.directory = Path()  # what paths are relative to
        local_names = {
            name: within(name, experiment) if entry.per else name
            for name, entry in description.unknowns.items()
        }
        self.scope = scope = Scope(description, tables, local_names)
        self.fields = tuple(description.fields)
        self.coordinates = scope.coordinates
        self.functions = scope.functions
        self.constants = {name: float(scope.lookup(name)) for name in description.constants}
        self._read_domain()
        self._read_unknowns(local_names)
        for name in (*tables, *description.define):
            scope.lookup(name)  # so that its errors show, even if nothing uses it
        self.equations, self.conditions = [], []
        for text in description.equations:
            with reading("the equation", text):
                self.equations.append(read_equation(text, scope, self.domain))
        for text in description.conditions:
            with reading("the condition", text):
                self.conditions.append(read_condition(text, scope, self.domain))
        self._read_definitions()

    def _read_domain(self) -> None:
        description, scope = self.description, self.scope
        ranges = {name: scope.interval(name, ends) for name, ends in description.domain.items()}
        for name in description.periodic:
            with reading("periodic", name):
                if name not in ranges:
                    raise InputError(f"it is not a coordinate. Use one of {', '.join(ranges)}.")
        domain: Domain = Box(ranges, description.periodic)
        for name, text in description.holes.items():
            with reading("the hole", name):
                domain = domain.with_holes(
                    [*domain.holes, Hole(name, parse_test(text, scope.lookup), ranges)]
                )
                if domain.is_covered():
                    raise InputError(
                        "it covers all of the domain. Check its size, and the side of the < sign."
                    )
        self.domain, self.periodic, self.holes = domain, domain.periodic, domain.holes

    def _read_unknowns(self, local_names: Mapping[str, str]) -> None:
        """The constants and the functions' levels come first, and then the functions' coefficients."""
        self.unknowns: dict[str, Unknown] = {}
        for name, entry in self.description.unknowns.items():
            with reading("unknown", name):
                function = self.functions.get(name)
                unknown = function.level if function else read_unknown(entry, self.scope.number)
            self.unknowns[local_names[name]] = unknown
        for function in self.functions.values():
            self.unknowns |= function.waves

    def _read_definitions(self) -> None:
        scope, coordinates = self.scope, self.coordinates
        # Fields and the definitions that vary: what data may measure, and what predictions hold.
        self.quantities: dict[str, Quantity] = {
            name: Formula(scope.lookup(name), coordinates) for name in (*self.fields, *self.functions)
        }
        self.derived: dict[str, Formula] = {}  # the definitions that are made of unknowns alone
        relations = (*self.equations, *self.conditions)
        moving = {event.level for relation in relations for event in relation.events if event.unknowns}
        moving = {level for level in moving if not slots_of(level)}
        builder = Quantities(self.domain, moving)
        for name in self.description.define:
            with reading("definition", name):
                expression = without_impulses(scope.lookup(name))
                # An impulse and a normal have no value at an ordinary point.
                if expression.has(Dirac, Normal):
                    continue
                formula = builder.of(expression)
            if formula.slots or formula.expression.has(*map(symbol, coordinates)):
                self.quantities[name] = formula
            elif formula.unknowns and isinstance(formula, Formula):
                self.derived[name] = formula

    def _read_data(self, quantities: Collection[str]) -> None:
        """`quantities` names those of all the experiments. Each gets them all, in the same order."""
        description, scope = self.description, self.scope
        for name in set(quantities) - self.quantities.keys():
            self.quantities[name] = Formula(scope.lookup(name), self.coordinates)
        order = [*self.fields, *self.functions, *description.define]
        self.quantities = {name: self.quantities[name] for name in order if name in self.quantities}
        self.units = description.units
        self.sources: tuple[Source, ...] = tuple(
            read_source(entry, scope, self.quantities) for entry in description.data
        )
        self.table_sources = {
            name: table_source(name, entry, scope) for name, entry in description.tables.items()
        }
        self._separate_noise_unknowns()
        self._set_values({name: unknown.start for name, unknown in self.unknowns.items()})
        self._check_names()
        residuals = sympy.Tuple(*(relation.residual for relation in self.relations))
        check_limit(residuals, self.domain, self.values)

    def _separate_noise_unknowns(self) -> None:
        """Move the unknowns that only the noise depends on to `noise_unknowns`, as they change no field."""
        noises = [(name, str(sd)) for entry in self.description.data for name, sd in entry.noise.items()]
        mentioned = {word for _, text in noises for word in re.findall(NAME, text)}
        noise_definitions = mentioned - {name for name, _ in noises}

        noise_only = noise_names(self.sources) & self.unknowns.keys()
        for relation in (*self.equations, *self.conditions):
            noise_only -= relation.unknowns
        for name, formula in self.quantities.items():
            if name not in noise_definitions:
                noise_only -= set(formula.unknowns)
        mixed = [formula for formula in self.derived.values() if not noise_only.issuperset(formula.unknowns)]
        for formula in mixed:
            noise_only -= set(formula.unknowns)

        self.noise_unknowns = {name: self.unknowns[name] for name in self.unknowns if name in noise_only}
        self.unknowns = {name: self.unknowns[name] for name in self.unknowns if name not in noise_only}
        self.quantities = {
            name: formula
            for name, formula in self.quantities.items()
            if noise_only.isdisjoint(formula.unknowns)
        }

    def _join(self, description: Description, parts: list["Problem"]) -> None:
        """Start as a copy of the first experiment, and then take in what the others add."""
        vars(self).update(vars(parts[0]), description=description, name="", _parts=tuple(parts))
        rename_differing({part.name: part.derived for part in parts})
        self.derived = in_declared_order(description, [part.derived for part in parts])
        self.quantities = fullest_quantities({part.name: part.quantities for part in parts})

        unknowns = in_declared_order(description, [part.unknowns for part in parts])
        coefficients_last = sorted(unknowns, key=lambda name: bool(unknowns[name].function))
        self.unknowns = {name: unknowns[name] for name in coefficients_last}
        of_noise = in_declared_order(description, [part.noise_unknowns for part in parts])
        self.noise_unknowns = {name: of_noise[name] for name in of_noise if name not in self.unknowns}
        self.values: Mapping[str, float] = {name: unknown.start for name, unknown in self.unknowns.items()}
        self.sources = tuple(source for part in parts for source in part.sources)

        self.constants = {}
        for name, value in parts[0].constants.items():
            if all(part.constants[name] == value for part in parts):
                self.constants[name] = value
        ranges = {}
        for name in self.coordinates:
            lows, highs = zip(*(part.domain[name] for part in parts), strict=True)
            ranges[name] = min(lows), max(highs)
        self.domain = self.domain.with_ranges(ranges)
        self._check_unknowns()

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

    def latent(self, name: str) -> Formula:
        """The latent value of an unknown function, which has the Gaussian prior."""
        function = self.functions[name]
        return Formula(function.latent(self.scope.arguments(function.of)), self.coordinates, self.values)

    def holding(self, names: Collection[str]) -> "Problem":
        """This problem, which must be a single experiment, with some unknowns fixed at their values."""
        if not names:
            return self
        known = {declared(name): self.values[name] for name in names}
        unknowns = _without(self.description.unknowns, known)
        changes = {"constants": self.description.constants | known, "unknowns": unknowns}
        problem = copy.copy(self)
        problem._read_model(self.description.model_copy(update=changes), self.tables, self.name)
        problem._read_data(self.quantities)
        return problem.at({name: self.values[name] for name in problem.unknowns})

    def with_entries(self, entries: Mapping[str, Any]) -> "Problem":
        """Another problem, whose paths are relative to the same folder."""
        problem = Problem(**entries)
        problem.directory = self.directory
        return problem

    def at(self, values: Mapping[str, float]) -> "Problem":
        """The same problem, with its formulas evaluated at these values of the unknowns."""
        problem = copy.copy(self)
        problem._set_values(values)
        return problem

    def _set_values(self, values: Mapping[str, float]) -> None:
        self.values = values
        parts = []
        for part in self._parts:
            parts.append(part.at({name: values[name] for name in part.unknowns}))
        self._parts = tuple(parts)
        self.quantities = {name: formula.at(values) for name, formula in self.quantities.items()}
        self.derived = {name: formula.at(values) for name, formula in self.derived.items()}
        self.equations = [equation.at(values) for equation in self.equations]
        self.conditions = [condition.at(values) for condition in self.conditions]
        self.relations = (*self.equations, *self.conditions)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.to_dict().items())
        return f"Problem({arguments})"

    def _check_unknowns(self) -> None:
        used = set[str]()
        for part in self.experiments:
            quantities = _without(part.quantities, part.functions)
            used.update(map(declared, noise_names(part.sources)))
            for formula in (*quantities.values(), *part.relations):
                used.update(map(declared, formula.unknowns))
        for name in self.description.unknowns:
            with reading("unknown", name):
                if name not in used:
                    raise InputError("it appears in no equation or condition. Use it, or remove it.")

    def _check_names(self) -> None:
        used = {slot.field for relation in self.relations for slot in relation.formula.slots}
        for index, name in enumerate(self.fields):
            with reading("field", name):
                if index not in used:
                    raise InputError("it appears in no equation or condition. Add one, or remove the field.")
        if not self.name:  # an experiment need not use every unknown
            self._check_unknowns()
        columns = [*self.coordinates, *self.quantities]
        for name in self.units:
            with reading("units, at", name):
                if name not in self.scope:
                    raise InputError(f"the name is not declared.{did_you_mean(name, columns)} Remove it.")
        bands = {name + suffix: name for name in self.quantities for suffix in _BAND_SUFFIXES}
        for name in bands.keys() & columns:
            with reading("the name", name):
                raise InputError(f"predictions use it for the uncertainty of {bands[name]}. Rename it.")


def _without(mapping: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    excluded = set(names)
    return {name: value for name, value in mapping.items() if name not in excluded}
