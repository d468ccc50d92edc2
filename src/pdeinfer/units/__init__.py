"""Conversion from the unit that a table states to the one in `[units]`.

A written unit may have several meanings. Those that suit the other unit are kept, and the most literal of
them is used. If that leaves two conversions, the user is asked.
"""

import math
from typing import NamedTuple

import numpy as np

from pdeinfer.errors import InputError, quoted
from pdeinfer.units.measure import Measure
from pdeinfer.units.names import EXACT_CASE
from pdeinfer.units.parser import readings


class UnitError(InputError):
    """Its message is a clause, for the caller to say where and what to do."""


class AmbiguousUnitError(UnitError):
    """The units are of one kind, but do not say how to convert."""


class Conversion(NamedTuple):
    """value*scale + offset. A level in decibels is made linear before that, or taken after it."""

    scale: float = 1.0
    offset: float = 0.0
    stated_per_decade: float = 0.0  # decibels, or 0 for a linear unit
    wanted_per_decade: float = 0.0

    @property
    def is_identity(self) -> bool:
        return self == Conversion()

    @property
    def is_linear(self) -> bool:
        return not (self.stated_per_decade or self.wanted_per_decade)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Infinite where a value has no counterpart, as 0 mW in dBm."""
        if self.is_identity:
            return values
        with np.errstate(over="ignore", divide="ignore"):
            linear = 10 ** (values / self.stated_per_decade) if self.stated_per_decade else values
            linear = linear * self.scale + self.offset
            if self.wanted_per_decade:
                return self.wanted_per_decade * np.log10(np.maximum(linear, 0))
        return linear

    def slope(self, converted: np.ndarray) -> np.ndarray:
        """To or from decibels: the factor for a standard deviation, to first order, at converted values."""
        if self.stated_per_decade:
            return converted * math.log(10) / self.stated_per_decade
        linear = 10 ** (converted / self.wanted_per_decade)
        return self.wanted_per_decade / math.log(10) * self.scale / linear


def conversion(stated: str, wanted: str, has_case: bool = True, is_difference: bool = False) -> Conversion:
    """`has_case` is false for a table in capitals. A difference has no offset."""
    if stated == wanted or (not has_case and stated == wanted.upper()):
        return Conversion()
    sources, targets = readings(stated, int(has_case)), readings(wanted, EXACT_CASE)
    pairs = [(source, target) for source in sources for target in targets if source.is_like(target)]
    if not pairs:
        raise _mismatch(stated, sources, wanted, targets)
    best = min(source.rank + target.rank for source, target in pairs)
    pairs = [(source, target) for source, target in pairs if source.rank + target.rank == best]
    source, target = pairs[0]
    if source.is_observation_parameter != target.is_observation_parameter and not is_difference:
        raise AmbiguousUnitError(
            f"only one of {quoted(stated)} and {quoted(wanted)} is a gauge pressure. If both are, write both "
            "so, as kPa(g). If not, the ambient pressure is an offset"
        )
    first = _between(source, target, is_difference)
    for other_source, other_target in pairs[1:]:
        if not np.allclose(_between(other_source, other_target, is_difference), first, rtol=1e-9, atol=0):
            text, names = stated, (source.name, other_source.name)
            if source == other_source:
                text, names = wanted, (target.name, other_target.name)
            raise AmbiguousUnitError(f"{quoted(text)} may mean {quoted(names[0])} or {quoted(names[1])}")
    return first


def are_same(first: str, second: str) -> bool:
    """Whether they are two spellings of one unit."""
    try:
        return conversion(first, second).is_identity
    except UnitError:
        return False


def are_alike(first: str, second: str) -> bool:
    """Whether they measure the same kind of quantity."""
    try:
        conversion(first, second)
    except UnitError as error:
        return isinstance(error, AmbiguousUnitError)
    return True


def is_level(text: str) -> bool:
    """Whether it is in decibels above a reference."""
    return any(measure.per_decade for measure in readings(text))


def _between(source: Measure, target: Measure, is_difference: bool) -> Conversion:
    scale = source.factor / target.factor
    if math.isclose(scale, rounded := float(f"{scale:.8g}"), rel_tol=1e-14):
        scale = rounded  # so that 1 g/L is exactly 1 kg/m3
    if source.per_decade and target.per_decade:
        shift = 0.0 if is_difference else target.per_decade * math.log10(scale)
        return Conversion(target.per_decade / source.per_decade, shift)
    has_zero = not (is_difference or source.is_difference or target.is_difference)
    offset = (source.zero - target.zero) / target.factor if has_zero else 0.0
    return Conversion(scale, offset, source.per_decade, target.per_decade)


def _mismatch(stated: str, sources: list[Measure], wanted: str, targets: list[Measure]) -> UnitError:
    for text, measures in ((stated, sources), (wanted, targets)):
        if not measures:
            return UnitError(f"{quoted(text)} is not a known unit")
    if "db" in (stated.lower(), wanted.lower()):
        return AmbiguousUnitError(
            "decibels convert only with a reference, which also says if they are of a power or an amplitude: "
            "dBm, dBV or 'dB re 20 uPa'"
        )
    return UnitError(f"{quoted(stated)} cannot be converted to {quoted(wanted)}")
