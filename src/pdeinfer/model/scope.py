"""What each name in a problem means."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial

import sympy

from pdeinfer.errors import InputError, did_you_mean, not_built, quoted, reading
from pdeinfer.model.named_parts import NamedParts
from pdeinfer.model.schema import Description
from pdeinfer.model.symbolic.calls import depends_on, value_at
from pdeinfer.model.symbolic.functions import Function
from pdeinfer.model.symbolic.parser import FUNCTIONS, NAME, Call, called_name, parse, parse_test
from pdeinfer.model.symbolic.symbols import MAX_ORDER, Diff, Normal, Slot, symbol
from pdeinfer.model.symbolic.tables import Table
from pdeinfer.model.unknowns import read_unknown

_RESERVED = ("and", "or", "not", "at")
_DIFFERENTIABLE = ("field", "definition", "table", "function")
_MAX_CHAIN = 30


class Scope:
    """Resolves names. Constants and definitions may use each other, in any order."""

    def __init__(
        self, description: Description, tables: Mapping[str, Table], unknowns: Mapping[str, str]
    ) -> None:
        """`unknowns` maps the declared name of each unknown to its name in this experiment."""
        self.coordinates = tuple(description.ranges)
        self.description = description
        self._texts = {**description.constants, **description.define}
        self._kinds = _declared_names(description)
        self._resolving: list[str] = []  # the chain of names that are waiting for their values
        self._tables = tables
        self.parts = NamedParts(description, self.test)
        self._values = {name: symbol(unknowns.get(name, name)) for name in (*self.coordinates, *unknowns)}
        self.functions: dict[str, Function] = {}
        for index, name in enumerate(description.fields):
            self._values[name] = Slot(index, (0,) * len(self.coordinates)).symbol
        for name, entry in description.unknowns.items():
            with reading("unknown", name):
                if entry.of:
                    stated = read_unknown(entry, self.number)
                    function = Function(unknowns[name], entry, stated, description.periodic)
                    self.functions[name] = function
                    self._values[name] = function.value(self.arguments(function.of))

    @property
    def series_axis(self) -> int | None:
        """The position of `t`, or of the only coordinate."""
        if "t" in self.coordinates:
            return self.coordinates.index("t")
        return 0 if len(self.coordinates) == 1 else None

    @cached_property
    def units(self) -> dict[str, str]:
        """Those under [units]. Any other sensor, such as T(0.02, t), has the unit of what it reads."""
        units = dict(self.description.units)
        reads = {
            name: called_name(text) for name, text in self.description.define.items() if isinstance(text, str)
        }
        while heirs := {
            name: units[key] for name, key in reads.items() if key in units and name not in units
        }:
            units |= heirs
        return units

    def expression(self, text: str) -> sympy.Expr:
        return parse(text, self.lookup, self.coordinates, self.call, self.parts)

    def test(self, text: str) -> sympy.Basic:
        return parse_test(text, self.lookup, self.parts)

    def number(self, text: float | str) -> float:
        """The value of a number, or of a formula of constants."""
        if isinstance(text, str):
            value = self.expression(text)
            if not value.is_number:
                raise InputError("a number is needed here. Use only numbers and names from [constants].")
            return float(value)
        if not math.isfinite(text):
            raise InputError("it overflows or is not a number. Give a finite value.")
        return float(text)

    def __contains__(self, name: str) -> bool:
        return name in self._kinds or name == "pi"

    def lookup(self, name: str) -> sympy.Expr:
        if name not in self._values and (name in self._texts or name in self._tables):
            self._values[name] = self._resolve(name)
        if name in self._values:
            return self._values[name]
        if name in ("pi", "\u03c0"):
            return sympy.Float(math.pi)
        if self.is_normal(name):
            return Normal(symbol(name.removeprefix("n_")))
        return self._derivative(name)

    def call(self, name: str, count: int) -> Call | None:
        """A declared name wins over a built-in one, unless in its own definition or with other arguments."""
        is_built_in = name in FUNCTIONS
        if (is_built_in and name in self._resolving[-1:]) or not self._is_callable(name):
            return None
        signatures = self._signatures(name)
        for names in signatures:
            if len(names) == count:
                return partial(self._called, name, names)
        if is_built_in:
            return None
        raise InputError(
            f"{name} is called with {count} argument{'s' * (count != 1)}. "
            f"Write {name}({', '.join(signatures[0])}), with a value in the place of any of those."
        )

    def _is_callable(self, name: str) -> bool:
        if name in self._kinds:
            return self._kinds[name] in _DIFFERENTIABLE
        with suppress(InputError):
            return bool(self.spelled(name))
        return False

    def _owner(self, name: str) -> str:
        """The declared name that a name is, or is a derivative of."""
        return name if name in self._kinds else self.spelled(name)[0]

    def _signatures(self, name: str) -> list[tuple[str, ...]]:
        """The lists of arguments that a name takes. A definition may leave out coordinates that it lacks."""
        owner = self._owner(name)
        function = self._tables.get(owner) or self.functions.get(owner)
        if function and (name == owner or set(function.of) <= set(self.coordinates)):
            return [function.of]
        left = tuple(key for key in self.coordinates if depends_on(self.lookup(owner), key))
        return [self.coordinates, left] if left else [self.coordinates]

    def _called(self, name: str, names: Sequence[str], arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        """The value of a field, a definition, a table or an unknown function at these arguments."""
        if list(arguments) == self.arguments(names):
            return self.lookup(name)
        if name in self._tables:
            return self._tables[name].called(arguments)
        if not set(names) <= set(self.coordinates):
            raise not_built(
                f"A call of {name}, which is an unknown function of a field,",
                f"Write {name} without arguments.",
            )
        return value_at(self.lookup(name), dict(zip(names, arguments, strict=True)), self.coordinates)

    def is_normal(self, name: str) -> bool:
        """Whether a name such as n_x is a component of the normal, and not a derivative of some n."""
        if not name.startswith("n_") or self._kinds.get("n") in _DIFFERENTIABLE:
            return False
        coordinate = name.removeprefix("n_")
        return coordinate in self.coordinates and coordinate != "t"

    def _resolve(self, name: str) -> sympy.Expr:
        """The value of a constant, a definition or a table."""
        if name in self._resolving:
            circle = " -> ".join([*self._resolving[self._resolving.index(name) :], name])
            raise InputError(f"'{name}' is defined through itself ({circle}). Break the circle.")
        if len(self._resolving) >= _MAX_CHAIN:
            raise InputError(f"definitions are chained more than {_MAX_CHAIN} deep. Merge some of them.")
        text = self._texts.get(name)
        kind = self._kinds[name]
        context = reading(f"{kind} {name} =", text) if isinstance(text, str) else reading(kind, name)
        self._resolving.append(name)
        with context:
            if text is None:
                value = self._tabulated(self._tables[name])
            elif kind == "definition" and isinstance(text, str):
                value = self.expression(text)
            else:
                value = sympy.Float(self.number(text))
        self._resolving.pop()
        return value

    def _tabulated(self, table: Table) -> sympy.Expr:
        return table.function((0,) * len(table.of))(*self.arguments(table.of))

    def arguments(self, names: Sequence[str]) -> list[sympy.Expr]:
        """The symbols for the arguments of a table or an unknown function."""
        for name in names:
            if self._kinds.get(name) not in ("coordinate", "field") or names.count(name) > 1:
                raise InputError(f"of names {quoted(name)}. Name coordinates or fields there, once each.")
        return list(map(self.lookup, names))

    def _derivative(self, name: str) -> sympy.Expr:
        owner, coordinates = self.spelled(name)
        value = self.lookup(owner)
        for coordinate in coordinates:
            value = Diff(value, symbol(coordinate))
        return value

    def spelled(self, name: str) -> tuple[str, tuple[str, ...]]:
        """Read an undeclared name as a derivative: u_xt gives the name u and the coordinates t and x."""
        differentiable = [owner for owner, kind in self._kinds.items() if kind in _DIFFERENTIABLE]
        owners = [owner for owner in differentiable if name.startswith(owner + "_")]
        for owner in sorted(owners, key=len, reverse=True):
            spellings = self._spell(name[len(owner) + 1 :], MAX_ORDER + 2)
            if len(spellings) > 1:
                raise InputError(f"'{name}' can be read as more than one derivative. Write it with diff.")
            if spellings and spellings != {()}:
                return owner, spellings.pop()
        if owners:
            raise InputError(
                f"{quoted(name)} is not declared, and is not a derivative in the coordinates of [domain] "
                f"({', '.join(self.coordinates)}). Add the coordinate there, or the name to [constants]."
            )
        if name in self.parts.regions:
            raise InputError(f"{name} is a region, and not a number. Write where({name}, a, b).")
        if name in FUNCTIONS:
            raise InputError(f"'{name}' is a function. Write {name}(...), or declare the name.")
        raise InputError(
            f"{quoted(name)} is not declared.{did_you_mean(name, self._kinds)} "
            "Add it to fields, [constants], [unknowns] or [define]."
        )

    def _spell(self, suffix: str, max_count: int) -> set[tuple[str, ...]]:
        """Every way to read `suffix` as at most `max_count` coordinates, each way sorted."""
        if not suffix:
            return {()}
        if max_count == 0:
            return set()
        spellings = set()
        for coordinate in self.coordinates:
            if suffix.startswith(coordinate):
                rest = suffix.removeprefix(coordinate).removeprefix("_")
                for others in self._spell(rest, max_count - 1):
                    spellings.add(tuple(sorted((coordinate, *others))))
        return spellings


def _declared_names(description: Description) -> dict[str, str]:
    """The kind of each declared name. Refuses a name that is malformed, reserved or declared twice."""
    groups = {
        "coordinate": description.ranges,
        "field": description.fields,
        "constant": description.constants,
        "unknown": [name for name, entry in description.unknowns.items() if not entry.of],
        "function": [name for name, entry in description.unknowns.items() if entry.of],
        "definition": description.define,
        "table": description.tables,
    }
    kinds: dict[str, str] = {}
    for kind, names in groups.items():
        for name in names:
            with reading(kind, name):
                if not re.fullmatch(NAME, name) or name in _RESERVED:
                    raise InputError(
                        "this cannot be a name. Use letters, digits and _, start with a letter, "
                        f"and avoid the words {', '.join(_RESERVED)}."
                    )
                if name in kinds:
                    raise InputError(f"the name is also that of a {kinds[name]}. Rename one of them.")
            kinds[name] = kind
    return kinds
