"""The `[unknowns]` entries."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from pdeinfer.errors import InputError
from pdeinfer.model.schema import UnknownEntry

Number = Callable[[float | str], float]  # evaluates a string of constants


@dataclass(frozen=True)
class Unknown:
    guess: float | None
    low: float
    high: float
    # ("normal", mean, sd) or ("lognormal", median, factor)
    prior: tuple[str, float, float] | None
    # For the amplitude of a wave: its function, its frequencies in radians over the ranges, and any scale.
    function: str = ""
    frequencies: tuple[float, ...] = ()
    scale: float | None = None

    @property
    def start(self) -> float:
        """Where a search begins."""
        if self.guess is not None:
            return self.guess
        if self.prior:
            return min(max(self.prior[1], self.low), self.high)
        if math.isfinite(self.high - self.low):
            middle = math.sqrt(max(self.low * self.high, 0))
            return math.copysign(middle, self.low) if middle else (self.low + self.high) / 2 or self.high / 4
        if self.high <= 1:
            return self.high - (abs(self.high) or 1)
        return self.low + (abs(self.low) or 1) if self.low >= 1 else 1.0


def read_unknown(entry: UnknownEntry, number: Number) -> Unknown:
    low = -math.inf if entry.min in (None, -math.inf) else number(entry.min or 0)
    high = math.inf if entry.max in (None, math.inf) else number(entry.max or 0)
    guess = None if entry.guess is None else number(entry.guess)
    if low >= high:
        raise InputError("min is not below max. Swap them, or move the name to [constants].")
    if guess is not None and not low <= guess <= high:
        raise InputError(f"the guess {guess:g} is outside [{low:g}, {high:g}]. Change it or the bounds.")
    prior = None if entry.prior is None else _prior(entry.prior, number)
    if prior and prior[0] == "lognormal":
        if high <= 0 or (guess is not None and guess < 0):
            raise InputError("a lognormal prior allows only positive values. Use normal, or change the sign.")
        low = max(low, 0)
    return Unknown(guess, low, high, prior)


def _prior(text: str, number: Number) -> tuple[str, float, float]:
    if match := re.fullmatch(r"\s*(normal|lognormal)\s*\(([^,]+),([^,]+)\)\s*", text):
        family, centre, spread = match[1], number(match[2]), number(match[3])
        if spread > 0 if family == "normal" else (centre > 0 and spread > 1):
            return family, centre, spread
    raise InputError(
        'the prior is not valid. Write "normal(mean, sd)" with sd > 0, '
        'or "lognormal(median, factor)" with median > 0 and factor > 1.'
    )
