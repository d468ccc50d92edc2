"""A problem: its fields, equations, conditions and domain, checked on entry."""

import copy
import re
import tomllib
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import sympy

from pdeinfer.errors import InputError, did_you_mean
from pdeinfer.model.experiments import declared, experiments, within
from pdeinfer.model.holes import Hole, open_share
from pdeinfer.model.integration.integrals import Quantities, without_impulses
from pdeinfer.model.relations import read_condition, read_equation
from pdeinfer.model.schema import Description, describe
from pdeinfer.model.scope import EntryError, Scope, reading
from pdeinfer.model.sources import Source, read_source, table_source
from pdeinfer.model.symbolic.composite import Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.parser import NAME, parse_test
from pdeinfer.model.symbolic.switches import check_limit
from pdeinfer.model.symbolic.symbols import Dirac, Normal, slots_of, symbol
from pdeinfer.model.symbolic.tables import Table
from pdeinfer.model.unknowns import read_unknown

MAX_FILE_BYTES = 1_000_000
_SUFFIXES = ("_sd", "_low", "_high", "_obs_low", "_obs_high")


class Problem:
    """The description that drives every method. Its keyword arguments are the keys of a problem file.

    With several experiments, it has the unknowns, quantities, derived numbers and data of all, and else
    stands for the first. Each of its `experiments` is a problem too.

    >>> Problem(fields=["u"], equations=["u_t = -k*u"], conditions=["u = 1 at t = 0"],
    ...         domain={"t": [0, 5]}, constants={"k": 0.4}).coordinates
    ('t',)
    """

    def __init__(self, /, **entries: Any) -> None:
        description, tables = describe(entries), {}
        for name, entry in description.tables.items():
            with reading("table", name):
                tables[name] = Table(name, entry)
        parts = []
        for name, constants in experiments(description).items():
            parts.append(Problem.__new__(Problem))
            data = [entry for entry in description.data if entry.experiment == name]
            own = {"constants": description.constants | constants, "data": data}
            parts[-1]._read_model(description.model_copy(update=own), tables, name)
        if parts:
            # A constant of 0 can leave a definition with no field in one experiment, as in a control.
            quantities = {name for part in parts for name in part.quantities}
            for part in parts:
                part._read_data(quantities)
            self._join(description, parts)
        else:
            self._read_model(description, tables, "")
            self._read_data(self.quantities)
        rules = (size for source in self.sources for size in source.noise.values())
        self.noises = {
            size: Formula(size, self.coordinates) for size in rules if isinstance(size, sympy.Expr)
        }
        for part in parts:
            part.noises = self.noises

    @property
    def experiments(self) -> tuple["Problem", ...]:
        """It is its own only one, if [[data]] names none."""
        return self._parts or (self,)

    @property
    def has_experiments(self) -> bool:
        """If so, points have a last column with the position of theirs."""
        return bool(self._parts)

    def _read_model(self, description: Description, tables: Mapping[str, Table], experiment: str) -> None:
        self.description, self.tables, self.name = description, tables, experiment
        self._parts: tuple[Problem, ...] = ()
        self.directory = Path()  # what paths are relative to
        names = {k: within(k, experiment) if entry.per else k for k, entry in description.unknowns.items()}
        self.scope = scope = Scope(description, tables, names)
        self.fields, self.coordinates = tuple(description.fields), scope.coordinates
        self.constants = {name: float(scope.lookup(name)) for name in description.constants}
        self.domain = {name: _interval(name, ends, scope) for name, ends in description.domain.items()}
        self.periodic = tuple(description.periodic)
        for name in self.periodic:
            with reading("periodic", name):
                if name not in self.domain:
                    raise InputError(f"it is not a coordinate. Use one of {', '.join(self.domain)}.")
        self.holes: list[Hole] = []
        for name, text in description.holes.items():
            with reading("the hole", name):
                self.holes.append(Hole(name, parse_test(text, scope.lookup), self.domain))
                if open_share(self.holes, self.domain) < 1e-3:
                    raise InputError(
                        "it covers all of the domain. Check its size, and the side of the < sign."
                    )

        self.unknowns, self.functions = {}, scope.functions
        for name, entry in description.unknowns.items():
            with reading("unknown", name):
                own = self.functions.get(name)
                self.unknowns[names[name]] = own.level if own else read_unknown(entry, scope.number)
        for function in self.functions.values():
            self.unknowns |= function.waves
        for name in (*tables, *description.define):
            scope.lookup(name)
        self.equations, self.conditions = [], []
        for text in description.equations:
            with reading("the equation", text):
                self.equations.append(read_equation(text, scope, self.domain))
        for text in description.conditions:
            with reading("the condition", text):
                self.conditions.append(read_condition(text, scope, self.domain, self.periodic, self.holes))
        self._read_definitions()

    def _read_definitions(self) -> None:
        scope, coordinates = self.scope, self.coordinates
        # Fields and the definitions that vary: what data may measure, and what predictions hold.
        self.quantities: dict[str, Quantity] = {
            k: Formula(scope.lookup(k), coordinates) for k in (*self.fields, *self.functions)
        }
        self.derived: dict[str, Formula] = {}  # the definitions that are made of unknowns alone
        relations = (*self.equations, *self.conditions)
        moving = {level for relation in relations for level in relation.moving if not slots_of(level)}
        builder = Quantities(self.domain, self.holes, moving)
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
        """`quantities` are those of all the experiments. Each has them all, in the same order."""
        description, scope = self.description, self.scope
        for name in set(quantities) - self.quantities.keys():
            self.quantities[name] = Formula(scope.lookup(name), self.coordinates)
        order = [*self.fields, *self.functions, *description.define]
        self.quantities = {name: self.quantities[name] for name in order if name in self.quantities}
        self.units = description.units
        self.sources: tuple[Source, ...] = tuple(
            read_source(entry, scope, self.quantities) for entry in description.data
        )
        self.table_sources = {k: table_source(k, entry, scope) for k, entry in description.tables.items()}
        self._set_noise_apart()
        self._set_values({name: unknown.start for name, unknown in self.unknowns.items()})
        self._check_names(scope)
        residuals = sympy.Tuple(*(relation.residual for relation in self.relations))
        check_limit(residuals, self.domain, self.values)

    def _set_noise_apart(self) -> None:
        """Unknowns of the noise alone leave the fields as they are, so no method need search for them."""
        texts = [(name, str(size)) for entry in self.description.data for name, size in entry.noise.items()]
        helpers = {word for _, text in texts for word in re.findall(NAME, text)} - set(dict(texts))
        sizes = (sympy.S(size) for source in self.sources for size in source.noise.values())
        own = {name.name for size in sizes for name in size.free_symbols} & self.unknowns.keys()
        own.difference_update(*(relation.unknowns for relation in (*self.equations, *self.conditions)))
        own.difference_update(*(f.unknowns for name, f in self.quantities.items() if name not in helpers))
        own.difference_update(*(f.unknowns for f in self.derived.values() if not own.issuperset(f.unknowns)))
        self.noise_unknowns = {name: self.unknowns.pop(name) for name in list(self.unknowns) if name in own}
        self.quantities = {name: f for name, f in self.quantities.items() if own.isdisjoint(f.unknowns)}

    def _join(self, description: Description, parts: list["Problem"]) -> None:
        vars(self).update(vars(parts[0]), description=description, name="", _parts=tuple(parts))
        order = [*description.unknowns, *description.define]

        def joined(own: list[dict[str, Any]]) -> dict[str, Any]:
            pairs = (pair for entries in own for pair in entries.items())
            return dict(sorted(pairs, key=lambda pair: order.index(declared(pair[0]))))

        for name in {name for part in parts for name in part.derived}:
            if len({name in part.derived and part.derived[name].expression for part in parts}) > 1:
                for part in (part for part in parts if name in part.derived):
                    part.derived[within(name, part.name)] = part.derived.pop(name)
        self.derived = joined([part.derived for part in parts])
        self.quantities = _fullest_quantities(parts)
        unknowns = joined([part.unknowns for part in parts])
        self.unknowns = dict(sorted(unknowns.items(), key=lambda pair: bool(pair[1].function)))
        noisy = joined([part.noise_unknowns for part in parts])
        self.noise_unknowns = {name: own for name, own in noisy.items() if name not in self.unknowns}
        self.values: Mapping[str, float] = {name: unknown.start for name, unknown in self.unknowns.items()}
        self.sources = tuple(source for part in parts for source in part.sources)
        self.constants = {
            k: v for k, v in self.constants.items() if all(part.constants[k] == v for part in parts)
        }
        self.domain = {
            k: (min(part.domain[k][0] for part in parts), max(part.domain[k][1] for part in parts))
            for k in self.coordinates
        }
        self._check_unknowns()

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> "Problem":
        """Read a TOML problem file. Errors name the file and the line."""
        path = Path(path)
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read the problem {path}: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Give a TOML problem file, saved as UTF-8.") from None
        if len(text) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a problem file. Is it the data file?")
        try:
            problem = cls(**tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"{path} is not valid TOML: {error}. Put formulas in straight double quotes, "
                "and write numbers as 0.5 or 1e-3."
            ) from None
        except InputError as error:
            line = _line_of(error.text, text) if isinstance(error, EntryError) else ""
            raise InputError(f"{path}{line}: {error}") from None
        problem.directory = path.absolute().parent
        return problem

    def local(self, name: str) -> Formula:
        """A quantity that is known to have no integral."""
        formula = self.quantities[name]
        assert isinstance(formula, Formula)
        return formula

    @property
    def observation_parameters(self) -> set[str]:
        """The unknowns that only definitions have, such as a sensor's gain. They change no field."""
        return set(self.unknowns).difference(*(r.unknowns for own in self.experiments for r in own.relations))

    def to_dict(self) -> dict[str, Any]:
        """Keyword arguments that build this problem again."""
        return self.description.model_dump(by_alias=True, exclude_defaults=True)

    def with_constants(self, values: Mapping[str, float | str]) -> "Problem":
        """The same problem with these constants. An unknown that is given a value becomes a constant."""
        entries = self.to_dict()
        flat = {name: value for name, value in values.items() if name in self.functions}
        entries["define"] = {**entries.get("define", {}), **flat}
        entries["constants"] = {
            **entries.get("constants", {}),
            **{k: values[k] for k in values if k not in flat},
        }
        entries["unknowns"] = {k: v for k, v in entries.get("unknowns", {}).items() if k not in values}
        for entry in entries.get("data", ()):
            entry["constants"] = {k: v for k, v in entry.get("constants", {}).items() if k not in values}
            for key in entry.keys() & {"noise", "columns"}:
                entry[key] = {k: v for k, v in entry[key].items() if k.removesuffix("_sd") not in flat}
        return self.with_entries(entries)

    def with_bases(self, bases: Mapping[str, Mapping[str, Any] | None]) -> "Problem":
        """With these changes to its functions' bases, or none. Waves that stay keep their amplitudes."""
        entries, values = self.to_dict(), dict(self.values)
        for name, basis in bases.items():
            entry = entries["unknowns"][name]
            entry["basis"] = basis and {**entry.get("basis", {}), **basis}
            if (
                basis
                and "ranges" in basis
                and not np.array_equal(self.functions[name].ranges, basis["ranges"])
            ):
                values = {k: v for k, v in values.items() if declared(self.unknowns[k].function) != name}
        problem = self.with_entries(entries)
        return problem.at({name: values.get(name, 0.0) for name in problem.unknowns})

    @property
    def reported(self) -> list[str]:
        """The unknowns that are constants, and no part of a function."""
        return [name for name in self.unknowns if declared(name) not in self.functions]

    def latent(self, name: str) -> Formula:
        function = self.functions[name]
        return Formula(function.latent(self.scope.arguments(function.of)), self.coordinates, self.values)

    def holding(self, names: Collection[str]) -> "Problem":
        """One experiment, with some of its unknowns fixed where they are."""
        if not names:
            return self
        known = {declared(name): self.values[name] for name in names}
        unknowns = {k: entry for k, entry in self.description.unknowns.items() if k not in known}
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
        self._parts = tuple(part.at({name: values[name] for name in part.unknowns}) for part in self._parts)
        self.quantities = {name: formula.at(values) for name, formula in self.quantities.items()}
        self.derived = {name: formula.at(values) for name, formula in self.derived.items()}
        self.equations = [equation.at(values) for equation in self.equations]
        self.conditions = [condition.at(values) for condition in self.conditions]
        self.relations = (*self.equations, *self.conditions)

    def __repr__(self) -> str:
        return f"Problem({', '.join(f'{key}={value!r}' for key, value in self.to_dict().items())})"

    def _check_unknowns(self) -> None:
        used = set[str]()
        for part in self.experiments:
            sizes = (sympy.S(size) for source in part.sources for size in source.noise.values())
            used |= {declared(name.name) for size in sizes for name in size.free_symbols}
            others = (own for name, own in part.quantities.items() if name not in part.functions)
            used |= {declared(k) for own in (*others, *part.relations) for k in own.unknowns}
        for name in self.description.unknowns:
            with reading("unknown", name):
                if name not in used:
                    raise InputError("it appears in no equation or condition. Use it, or remove it.")

    def _check_names(self, scope: Scope) -> None:
        used = {slot.field for relation in self.relations for slot in relation.formula.slots}
        for index, name in enumerate(self.fields):
            with reading("field", name):
                if index not in used:
                    raise InputError("it appears in no equation or condition. Add one, or remove the field.")
        if not self.name:
            self._check_unknowns()
        columns = [*self.coordinates, *self.quantities]
        for name in self.units:
            with reading("units, at", name):
                if name not in scope:
                    raise InputError(f"the name is not declared.{did_you_mean(name, columns)} Remove it.")
        bands = {name + suffix: name for name in self.quantities for suffix in _SUFFIXES}
        for name in bands.keys() & columns:
            with reading("the name", name):
                raise InputError(f"predictions use it for the uncertainty of {bands[name]}. Rename it.")


def _fullest_quantities(parts: list[Problem]) -> dict[str, Quantity]:
    """For each name, the formula of the experiment in which the fewest of its terms vanish."""
    formulas: dict[str, list[Quantity]] = {}
    for part in sorted(parts, key=lambda part: part.name):
        for name, formula in part.quantities.items():
            formulas.setdefault(name, []).append(formula)

    def fullness(formula: Quantity) -> tuple[int, int]:
        return len(formula.slots), len(formula.expression.free_symbols)

    return {name: max(versions, key=fullness) for name, versions in formulas.items()}


def _interval(name: str, ends: tuple[float | str, float | str], scope: Scope) -> tuple[float, float]:
    with reading("the domain of", name):
        low, high = map(scope.number, ends)
        if not 1e-12 * max(abs(low), abs(high), 1e-18) < high - low < 1e30:
            raise InputError(
                f"[{low:g}, {high:g}] is not a usable range. Write [low, high], with the low end first "
                "and a width between 1e-30 and 1e30."
            )
    return low, high


def _line_of(entry: str, text: str) -> str:
    """Where an entry stands in the file: as a key, or else in quotes."""
    escaped = re.escape(entry)
    for pattern in (rf"^[ \t]*{escaped}[ \t]*=", rf"^[^#\n]*[\"']{escaped}[\"']"):
        if match := re.search(pattern, text, re.MULTILINE):
            return f", line {text.count(chr(10), 0, match.start()) + 1}"
    return ""
