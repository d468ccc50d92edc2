"""Timestamps in text, as seconds from an origin."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdeinfer.data.times.written import ORDERS, STAMP, read_date, read_zone
from pdeinfer.errors import InputError, quoted

DAY = 86_400.0
CURE = "Write timestamps as 2026-03-01 12:00."

Span = tuple[float, float]  # the domain, in seconds from the origin
# The error for the first of some rows. It follows the words "'when' holds '1/2/26', ".
Fault = Callable[[np.ndarray, str], InputError]


@dataclass(frozen=True)
class Origin:
    local: pd.Timestamp  # as a clock in its zone shows it
    zone: str
    has_date: bool

    @classmethod
    def read(cls, text: str) -> "Origin":
        stamp = pd.to_datetime(text, format="ISO8601", errors="coerce")
        if not pd.isna(stamp):
            return cls(stamp.tz_localize(None), stamp.strftime("%z"), True)
        error = InputError(f'the origin {quoted(text)} is not a clear date. Write it as "2026-03-01 12:00".')
        parts = split(pd.Series([text.strip() or "?"], dtype="string"), lambda *_: error).iloc[0]
        dates = {read_date(parts["date"] or "2000-01-01", first, 2000) for first in ORDERS} - {None}
        if len(dates) != 1:
            raise error
        local = pd.Timestamp(str(dates.pop())) + pd.Timedelta(seconds=np.nan_to_num(parts["clock"]))
        return cls(local, parts["zone"], bool(parts["date"]))


def split(text: pd.Series, fault: Fault) -> pd.DataFrame:
    """Each cell's date and zone as text, and its clock time in seconds."""
    parts = text.str.replace(r"\s+", " ", regex=True).str.extract(STAMP).fillna("")
    hour, minute = (pd.to_numeric(parts[key], errors="coerce").astype(float) for key in ("hour", "minute"))
    second = pd.to_numeric(parts["second"].str.replace("[,:]", ".", regex=True), errors="coerce").astype(
        float
    )
    half = parts["half"].str[:1].str.lower()
    is_unread = (text != "") & (parts["date"] == "") & hour.isna()
    is_impossible = (hour > np.where(half == "", 24, 12)) | (minute > 59) | (second >= 61)
    if (wrong := (is_unread | is_impossible).to_numpy(bool)).any():
        raise fault(wrong, f"which is no date or time. {CURE}")
    hour = hour.where(half == "", hour % 12 + 12 * (half == "p").astype(float))
    clock = 3600 * hour + 60 * minute.fillna(0) + second.fillna(0)
    date = (parts["date"] + " " + parts["year"]).str.strip()
    return pd.DataFrame({"date": date, "clock": clock, "zone": parts["zone"]})


def dated(parts: pd.DataFrame, origin: Origin, span: Span, fault: Fault) -> np.ndarray:
    """The order of day, month and year is the one that fits the whole column, and then the domain."""
    codes, texts = pd.factorize(parts["date"])
    has_date = (parts["date"] != "").to_numpy(bool)
    if (undated := ~has_date & parts["clock"].notna().to_numpy()).any():
        raise fault(undated, f"which has no date, though other rows have one. {CURE}")
    clock = pd.to_timedelta((1e6 * parts["clock"].fillna(0)).round().astype("int64"), unit="us")
    readings: list[np.ndarray] = []
    misfits = []
    for first in ORDERS:
        dates = np.array([read_date(text, first, origin.local.year) for text in texts], "datetime64[D]")[
            codes
        ]
        misfits.append(has_date & np.isnat(dates))
        if not misfits[-1].any():
            seconds = since(clock + dates.astype("datetime64[s]"), parts["zone"], origin, fault)
            if not any(np.array_equal(seconds, other, equal_nan=True) for other in readings):
                readings.append(seconds)
    if not readings:
        raise fault(
            min(misfits, key=np.sum), f"which is no date, or is in another order than the rest. {CURE}"
        )
    for is_enough in (np.any, np.all):
        if len(readings) > 1:
            readings = [t for t in readings if is_enough(is_inside(t[has_date], span))] or readings
    if len(readings) > 1:
        raise fault(
            has_date & (readings[0] != readings[1]), f"where the day or the month may come first. {CURE}"
        )
    return readings[0]


def is_inside(seconds: np.ndarray, span: Span) -> np.ndarray:
    margin = 1e-6 * (span[1] - span[0])
    return (seconds >= span[0] - margin) & (seconds <= span[1] + margin)


def since(local: pd.Series, zones: pd.Series, origin: Origin, fault: Fault) -> np.ndarray:
    """Where only one of the timestamps and the origin has a zone, the other shares it."""
    seconds = (local - origin.local).dt.total_seconds().to_numpy(float, copy=True)
    is_given = ~np.isnan(seconds)
    names = list(zones[is_given].unique())
    if names in ([], [""]):
        names, zones = [origin.zone], pd.Series(origin.zone, local.index)
    if "" in names and len(names) > 1:
        raise fault(
            is_given & (zones == "").to_numpy(bool), "which has no time zone, though other rows have one."
        )
    # A fixed offset that all share cancels, whatever it is.
    if not is_given.any() or (len(names) == 1 and origin.zone in ("", names[0]) and "/" not in names[0]):
        return seconds
    start_zone = read_zone(origin.zone or zones.iloc[int(np.nanargmin(np.abs(seconds)))])
    if origin.zone and not start_zone:
        raise InputError(
            f"the origin's zone {quoted(origin.zone)} is not clear. Write its offset, as +01:00."
        )
    offsets = np.zeros(len(local))
    for name in names:
        rows = is_given & (zones == name).to_numpy(bool)
        if not (zone := read_zone(name)):
            raise fault(rows, "whose time zone is not clear. Write its offset, as +01:00.")
        placed = local[rows].dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        offsets[rows] = (local[rows] - placed.dt.tz_convert(None)).dt.total_seconds()
    if (unclear := np.isnan(offsets)).any():
        raise fault(unclear, "which falls in a change of the clocks. Write its offset, as +01:00.")
    start_offset = origin.local.to_pydatetime(warn=False).replace(tzinfo=start_zone).utcoffset()
    return seconds - offsets + (start_offset.total_seconds() if start_offset else 0.0)


def zone_in(header: str) -> str:
    """That of 'Date Time, GMT+01:00' or 'time (UTC)'."""
    match = re.search(
        r"(?<![A-Za-z])(?:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?(?![A-Za-z])", header, re.IGNORECASE
    )
    return match[0] if match else ""
