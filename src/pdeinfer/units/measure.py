"""One meaning of a written unit, as a multiple of base units."""

from collections.abc import Iterable
from dataclasses import dataclass

Dimension = frozenset[tuple[str, float]]  # base units and their powers

_MOST_MEANINGS = 64  # of one unit, which bounds the work that a header can cause


@dataclass(frozen=True)
class Measure:
    factor: float = 1.0
    dimension: Dimension = frozenset()
    rank: int = 0  # 0 for the literal meaning, and more for each liberty taken with the spelling
    name: str = ""  # to tell it from the other meanings in a message
    ratio_of: Dimension = frozenset()  # what cancelled, if it has no dimension: volts in mV/V
    # The rest hold only for a unit that stands alone. In W/degC, a degree is a step and has no zero.
    zero: float = 0.0  # of a scale of temperature, in kelvin
    is_difference: bool = False
    is_observation_parameter: bool = False
    per_decade: float = 0.0  # 10 or 20 for a level in decibels, whose reference is then `factor`

    def __mul__(self, other: "Measure") -> "Measure":
        powers = dict(self.dimension)
        for base, power in other.dimension:
            powers[base] = powers.get(base, 0) + power
        dimension = frozenset((base, power) for base, power in powers.items() if abs(power) > 1e-9)
        ratio_of = frozenset() if dimension else self.dimension or self.ratio_of or other.ratio_of
        name = f"{self.name} {other.name}".strip()
        return Measure(self.factor * other.factor, dimension, self.rank + other.rank, name, ratio_of)

    def __pow__(self, exponent: float) -> "Measure":
        if exponent == 1:
            return self
        dimension = frozenset((base, power * exponent) for base, power in self.dimension)
        name = f"({self.name})" if " " in self.name or "^" in self.name else self.name
        return Measure(self.factor**exponent, dimension, self.rank, f"{name}^{exponent:g}")

    def is_like(self, other: "Measure") -> bool:
        """Whether one converts to the other. mV/V is no strain, and wt% is not vol%."""
        ratios = {self.ratio_of, other.ratio_of} - {frozenset()}
        return self.dimension == other.dimension and len(ratios) < 2


def likeliest(measures: Iterable[Measure]) -> list[Measure]:
    return sorted(dict.fromkeys(measures), key=lambda measure: measure.rank)[:_MOST_MEANINGS]


def products(left: Iterable[Measure], right: list[Measure]) -> list[Measure]:
    return likeliest(first * second for first in left for second in right)
