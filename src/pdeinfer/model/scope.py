"""What each name in a problem means."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import sympy

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.model.schema import Description
from pdeinfer.model.symbolic.functions import Function
from pdeinfer.model.symbolic.parser import FUNCTIONS, NAME, parse
from pdeinfer.model.symbolic.symbols import MAX_ORDER, Diff, Normal, Slot, symbol
from pdeinfer.model.symbolic.tables import Table
from pdeinfer.model.unknowns import read_unknown

_RESERVED = ("and", "or", "not", "at")
_VARYING = ("field", "definition", "table", "function")
_MAX_CHAIN = 30


class EntryError(InputError):
    """An error in one entry of the description. `text` finds that entry's line in a file."""

    def __init__(self, message: str, text: str) -> None:
        super().__init__(message)
        self.text = text


@contextmanager
def reading(entry: str, text: str) -> Iterator[None]:
    """Say which entry an error is in. The innermost entry is the one to mend."""
    try:
        yield
    except EntryError:
        raise
    except InputError as error:
        raise EntryError(f"in {entry} {quoted(text)}: {error}", text) from None
    except RecursionError:
        raise EntryError(f"in {entry} {quoted(text)}: it is nested too deeply. Simplify it.", text) from None


class Scope:
    """Resolves names. Constants and definitions may use each other, in any order."""

    def __init__(
        self, description: Description, tables: Mapping[str, Table], unknowns: Mapping[str, str]
    ) -> None:
        """`unknowns` has the name that each goes by in this experiment."""
        self.coordinates = tuple(description.domain)
        self._texts = {**description.constants, **description.define}
        self._kinds = _declared_names(description)
        self._open: list[str] = []
        self._tables = tables
        self._values = {name: symbol(unknowns.get(name, name)) for name in (*self.coordinates, *unknowns)}
        self.functions: dict[str, Function] = {}
        for index, name in enumerate(description.fields):
            self._values[name] = Slot(index, (0,) * len(self.coordinates)).symbol
        for name, entry in description.unknowns.items():
            with reading("unknown", name):
                if entry.of:
                    own = Function(
                        unknowns[name], entry, read_unknown(entry, self.number), description.periodic
                    )
                    self.functions[name], self._values[name] = own, own.value(self.arguments(own.of))

    def expression(self, text: str) -> sympy.Expr:
        return parse(text, self.lookup, self.coordinates)

    def number(self, text: float | str) -> float:
        """A number, or a string of constants."""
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
        return Normal(symbol(name[2:])) if self.is_normal(name) else self._derivative(name)

    def is_normal(self, name: str) -> bool:
        is_derivative = self._kinds.get("n") in _VARYING
        return name[:2] == "n_" and name[2:] in set(self.coordinates) - {"t"} and not is_derivative

    def _resolve(self, name: str) -> sympy.Expr:
        text, kind = self._texts.get(name), self._kinds[name]
        if name in self._open:
            circle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"'{name}' is defined through itself ({circle}). Break the circle.")
        if len(self._open) >= _MAX_CHAIN:
            raise InputError(f"definitions are chained more than {_MAX_CHAIN} deep. Merge some of them.")
        self._open.append(name)
        with reading(f"{kind} {name} =", str(text)) if isinstance(text, str) else reading(kind, name):
            if text is None:
                value = self._tabulated(self._tables[name])
            elif kind == "definition" and isinstance(text, str):
                value = self.expression(text)
            else:
                value = sympy.Float(self.number(text))
        self._open.pop()
        return value

    def _tabulated(self, table: Table) -> sympy.Expr:
        return table.function((0,) * len(table.of))(*self.arguments(table.of))

    def arguments(self, names: Sequence[str]) -> list[sympy.Expr]:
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
        """What a name that is not declared is the derivative of, and by which coordinates."""
        owners = [
            owner for owner, kind in self._kinds.items() if kind in _VARYING and name.startswith(owner + "_")
        ]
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
        if name in FUNCTIONS:
            raise InputError(f"'{name}' is a function. Write {name}(...), or declare the name.")
        raise InputError(
            f"{quoted(name)} is not declared.{did_you_mean(name, self._kinds)} "
            "Add it to fields, [constants], [unknowns] or [define]."
        )

    def _spell(self, suffix: str, most: int) -> set[tuple[str, ...]]:
        """Every way to read `suffix` as at most `most` coordinates."""
        if not suffix:
            return {()}
        return {
            tuple(sorted((coordinate, *rest)))
            for coordinate in self.coordinates
            if most and suffix.startswith(coordinate)
            for rest in self._spell(suffix[len(coordinate) :].removeprefix("_"), most - 1)
        }


def _declared_names(description: Description) -> dict[str, str]:
    groups = {
        "coordinate": description.domain,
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
