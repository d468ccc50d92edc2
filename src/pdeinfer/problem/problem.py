"""A problem: its fields, equations, conditions and domain, checked on entry."""

import copy
import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pdeinfer.errors import InputError, did_you_mean
from pdeinfer.problem.formula import Formula
from pdeinfer.problem.relations import read_condition, read_equation, refuse_jumps
from pdeinfer.problem.schema import describe
from pdeinfer.problem.scope import EntryError, Scope, reading
from pdeinfer.problem.sources import read_source
from pdeinfer.problem.symbols import symbol
from pdeinfer.problem.unknowns import read_unknown

MAX_FILE_BYTES = 1_000_000
_SUFFIXES = ("_sd", "_low", "_high", "_obs_low", "_obs_high")


class Problem:
    """The description that drives every method. Its keyword arguments are the keys of a problem file.

    >>> Problem(fields=["u"], equations=["u_t = -k*u"], conditions=["u = 1 at t = 0"],
    ...         domain={"t": [0, 5]}, constants={"k": 0.4}).coordinates
    ('t',)
    """

    def __init__(self, /, **entries: Any) -> None:
        self.description = description = describe(entries)
        self.directory = Path()  # what the paths of [[data]] are relative to
        scope = Scope(description)
        self.fields = tuple(description.fields)
        self.coordinates = scope.coordinates
        self.constants = {name: float(scope.lookup(name)) for name in description.constants}
        self.domain = {name: _interval(name, ends, scope) for name, ends in description.domain.items()}
        self.periodic = tuple(description.periodic)
        for name in self.periodic:
            with reading("periodic", name):
                if name not in self.domain:
                    raise InputError(f"it is not a coordinate. Use one of {', '.join(self.domain)}.")

        self.unknowns = {}
        for name, entry in description.unknowns.items():
            with reading("unknown", name):
                self.unknowns[name] = read_unknown(entry, scope)

        # Fields and the definitions that vary: what data may measure, and what predictions hold.
        self.quantities = {name: Formula(scope.lookup(name), self.coordinates) for name in self.fields}
        self.derived = {}  # the definitions that are made of unknowns alone
        for name in description.define:
            expression = scope.lookup(name)
            with reading("definition", name):
                refuse_jumps(expression)
                formula = Formula(expression, self.coordinates)
            if formula.slots or formula.expression.has(*map(symbol, self.coordinates)):
                self.quantities[name] = formula
            elif formula.unknowns:
                self.derived[name] = formula

        self.equations, self.conditions = [], []
        for text in description.equations:
            with reading("the equation", text):
                self.equations.append(read_equation(text, scope, self.domain))
        for text in description.conditions:
            with reading("the condition", text):
                self.conditions.append(read_condition(text, scope, self.domain, self.periodic))
        self._set_values({name: unknown.start for name, unknown in self.unknowns.items()})

        self.units = description.units
        self.sources = tuple(read_source(entry, scope, self.quantities) for entry in description.data)
        self._check_names(scope)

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

    def to_dict(self) -> dict[str, Any]:
        """Keyword arguments that build this problem again."""
        return self.description.model_dump(by_alias=True, exclude_defaults=True)

    def with_constants(self, values: Mapping[str, float]) -> "Problem":
        """The same problem with these constants. An unknown that is given a value becomes a constant."""
        entries = self.to_dict()
        entries["constants"] = {**entries.get("constants", {}), **values}
        entries["unknowns"] = {k: v for k, v in entries.get("unknowns", {}).items() if k not in values}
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
        self.quantities = {name: formula.at(values) for name, formula in self.quantities.items()}
        self.derived = {name: formula.at(values) for name, formula in self.derived.items()}
        self.equations = [equation.at(values) for equation in self.equations]
        self.conditions = [condition.at(values) for condition in self.conditions]
        self.relations = (*self.equations, *self.conditions)

    def __repr__(self) -> str:
        return f"Problem({', '.join(f'{key}={value!r}' for key, value in self.to_dict().items())})"

    def _check_names(self, scope: Scope) -> None:
        used = {slot.field for relation in self.relations for slot in relation.formula.slots}
        for index, name in enumerate(self.fields):
            with reading("field", name):
                if index not in used:
                    raise InputError("it appears in no equation or condition. Add one, or remove the field.")
        formulas = [*self.quantities.values(), *(relation.formula for relation in self.relations)]
        for name in self.unknowns:
            with reading("unknown", name):
                if not any(name in formula.unknowns for formula in formulas):
                    raise InputError("it appears in no equation or condition. Use it, or remove it.")
        columns = [*self.coordinates, *self.quantities]
        for name in self.units:
            with reading("units, at", name):
                if name not in scope:
                    raise InputError(f"the name is not declared.{did_you_mean(name, columns)} Remove it.")
        bands = {name + suffix: name for name in self.quantities for suffix in _SUFFIXES}
        for name in bands.keys() & columns:
            with reading("the name", name):
                raise InputError(f"predictions use it for the uncertainty of {bands[name]}. Rename it.")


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
