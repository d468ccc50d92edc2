"""Times with no date: those of a clock, which returns to zero at midnight, and those of a stopwatch."""

import re

import numpy as np
import pandas as pd

from pdeinfer.data.times.stamps import DAY, Fault, Origin, Span, is_inside
from pdeinfer.data.times.written import DURATION

ELAPSED = re.compile(r"(?i)elapsed|duration|\brel(?:ative)?(?![a-z])|(?:run|test|step|total) ?time|stopwatch")
_IN_MINUTES = re.compile(r"(?i)(?<!:)\b(?:mm?|min):s|[\[(/_ ]min(?:utes)?[\])]?$")
_IN_HOURS = re.compile(r"(?i)\bh[hr]?:m|[\[(/_ ](?:h|hr|hours)[\])]?$")
_LONGEST_NIGHT = 2  # a step across midnight, over the longest of the other steps


def elapsed(text: pd.Series, header: str, origin: Origin | None, fault: Fault) -> np.ndarray | None:
    """Seconds on a stopwatch. None if they are, or may be, times of day."""
    parts, is_given = text.str.extract(DURATION), (text != "").to_numpy(bool)
    is_read = parts["first"].notna().to_numpy()
    if not is_read.any():
        return None
    days, first, second, third = (
        parts[key].astype(float).to_numpy() for key in ("days", "first", "second", "third")
    )
    fraction = ("0." + parts["fraction"].str[1:]).astype(float).to_numpy()
    is_pair, is_negative = is_read & np.isnan(third), parts["minus"].notna().to_numpy()
    in_minutes = bool(_IN_MINUTES.search(header) or (is_pair & ~np.isnan(fraction)).any())
    is_no_clock = (first > 24).any() or is_negative.any() or not np.isnan(days).all()
    is_stopwatch = bool(ELAPSED.search(header) or is_no_clock or (in_minutes and is_pair.any()))
    if origin and not is_stopwatch:
        return None
    if origin and origin.local != origin.local.normalize() and not ELAPSED.search(header):
        raise fault(is_read, "in a column of durations, which have no origin. Remove it, or give an offset.")
    if (is_given & ~is_read).any():
        if is_stopwatch:
            raise fault(is_given & ~is_read, "which is no duration. Write it as h:mm:ss.")
        return None
    size = np.where(
        is_pair & in_minutes, 60 * first + second, 3600 * first + 60 * second + np.nan_to_num(third)
    )
    seconds = np.where(is_negative, -1, 1) * (size + np.nan_to_num(fraction)) + DAY * np.nan_to_num(days)
    if not (is_stopwatch or _starts_at_zero(seconds[is_given])):
        return None
    if is_pair.any() and not (in_minutes or _IN_HOURS.search(header)):
        raise fault(is_pair, "which may be hours or minutes. Add [h:mm] or [mm:ss] to the header.")
    return seconds


def _starts_at_zero(seconds: np.ndarray) -> bool:
    """Within an hour or a step, and with no return to zero that looks like midnight."""
    first_step = seconds[1] - seconds[0] if len(seconds) > 1 else 0
    return bool(seconds[0] < 3600 or seconds[0] <= first_step) and not _midnights(seconds).any()


def _midnights(seconds: np.ndarray) -> np.ndarray:
    """The steps back that are, across midnight, steps forward of the usual length."""
    steps = np.diff(seconds)
    longest = min(_LONGEST_NIGHT * (steps.max(initial=0) or DAY), DAY / 2)
    return (steps < 0) & (steps + DAY <= max(longest, steps.max(initial=0)))


def unwrapped(seconds: np.ndarray, span: Span, fault: Fault) -> np.ndarray:
    """Clock times that were all put on the origin's day, each moved to its own day."""
    is_given = ~np.isnan(seconds)
    given, result = seconds[is_given], seconds.copy()
    # In a domain of a day or less, a clock time has at most one place, whatever the order of the rows.
    places = given[:, None] + DAY * (np.floor(span[0] / DAY) + np.arange(-1, 3))
    fits = is_inside(places, span)
    is_unique = span[1] - span[0] <= DAY and fits.sum(axis=1).max(initial=0) <= 1
    midnights = _midnights(given)
    is_unexplained = (np.diff(given) < 0) & ~midnights
    if is_unique and (fits.any(axis=1).all() or is_unexplained.any()):
        result[is_given] = np.where(
            fits.any(axis=1), places[np.arange(len(given)), fits.argmax(axis=1)], given
        )
        return result
    if is_unexplained.any():
        wrong = np.zeros(len(seconds), bool)
        wrong[np.flatnonzero(is_given)[1:]] = is_unexplained
        raise fault(wrong, "which is earlier than the row before, and may be on the next day. Add the dates.")
    given = given + DAY * np.cumsum(np.append(False, midnights))
    # The log may begin after the next midnight, or before the last.
    shift = next((days for days in (0, DAY, -DAY) if is_inside(given + days, span).any()), 0)
    result[is_given] = given + shift
    return result
