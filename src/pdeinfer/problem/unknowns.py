"""The `[unknowns]` entries."""

import math
import re
from dataclasses import dataclass

from pdeinfer.errors import InputError
from pdeinfer.problem.schema import UnknownEntry
from pdeinfer.problem.scope import Scope


@dataclass(frozen=True)
class Unknown:
    guess: float | None
    low: float
    high: float
    # ("normal", mean, sd) or ("lognormal", median, factor)
    prior: tuple[str, float, float] | None


def read_unknown(entry: UnknownEntry, scope: Scope) -> Unknown:
    low = -math.inf if entry.min in (None, -math.inf) else scope.number(entry.min or 0)
    high = math.inf if entry.max in (None, math.inf) else scope.number(entry.max or 0)
    guess = None if entry.guess is None else scope.number(entry.guess)
    if low >= high:
        raise InputError("min is not below max. Swap them, or move the name to [constants].")
    if guess is not None and not low <= guess <= high:
        raise InputError(f"the guess {guess:g} is outside [{low:g}, {high:g}]. Change it or the bounds.")
    return Unknown(guess, low, high, None if entry.prior is None else _prior(entry.prior, scope))


def _prior(text: str, scope: Scope) -> tuple[str, float, float]:
    if match := re.fullmatch(r"\s*(normal|lognormal)\s*\(([^,]+),([^,]+)\)\s*", text):
        family, centre, spread = match[1], scope.number(match[2]), scope.number(match[3])
        if spread > 0 if family == "normal" else (centre > 0 and spread > 1):
            return family, centre, spread
    raise InputError(
        'the prior is not valid. Write "normal(mean, sd)" with sd > 0, '
        'or "lognormal(median, factor)" with median > 0 and factor > 1.'
    )
