"""The `[unknowns]` entries."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from pdeinfer.errors import InputError
from pdeinfer.model.schema import UnknownEntry

Number = Callable[[float | str], float]  # evaluates a formula of constants

_PRIOR_REACH = 6  # in standard deviations


@dataclass(frozen=True)
class Unknown:
    """A number to estimate: a constant, or the level or a coefficient of an unknown function."""

    guess: float | None
    low: float
    high: float
    # ("normal", mean, sd) or ("lognormal", median, factor)
    prior: tuple[str, float, float] | None
    # Only for a coefficient: its function, the frequencies of its basis function in radians over the ranges,
    # and the function's scale if that is known.
    function: str = ""
    frequencies: tuple[float, ...] = ()
    scale: float | None = None

    @property
    def start(self) -> float:
        """Where a search begins: at the guess, at the centre of the prior, or well within the bounds."""
        if self.guess is not None:
            return self.guess
        if self.prior:
            _, centre, _ = self.prior
            return min(max(centre, self.low), self.high)
        if math.isfinite(self.high - self.low):
            return _between(self.low, self.high)
        if self.high <= 1:
            return self.high - (abs(self.high) or 1)
        if self.low >= 1:
            return 2 * self.low
        return 1.0

    @property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value that the bounds and the prior allow."""
        if not self.prior:
            return self.low, self.high
        family, _, spread = self.prior
        centre = min(max(self.prior[1], self.low), self.high)
        if family == "normal":
            least, most = centre - _PRIOR_REACH * spread, centre + _PRIOR_REACH * spread
        else:
            least, most = centre / spread**_PRIOR_REACH, centre * spread**_PRIOR_REACH
        return max(least, self.low), min(most, self.high)


def _between(low: float, high: float) -> float:
    """The geometric mean of two bounds of one sign, and otherwise their midpoint unless that is zero."""
    if low * high > 0:
        return math.copysign(math.sqrt(low * high), low)
    midpoint = (low + high) / 2
    return midpoint if midpoint != 0 else high / 4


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
        family = match[1]
        centre, spread = number(match[2]), number(match[3])
        is_valid_normal = family == "normal" and spread > 0
        is_valid_lognormal = family == "lognormal" and centre > 0 and spread > 1
        if is_valid_normal or is_valid_lognormal:
            return family, centre, spread
    raise InputError(
        'the prior is not valid. Write "normal(mean, sd)" with sd > 0, '
        'or "lognormal(median, factor)" with median > 0 and factor > 1.'
    )
