"""A column of times, whatever their form, in seconds."""

import datetime
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from pdeinfer.data.formats.cells import as_text, marks
from pdeinfer.data.formats.headers import bare
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.times import clocks, stamps
from pdeinfer.data.times.stamps import Fault, Origin, Span
from pdeinfer.data.times.written import COMPACT, STAMP, in_full, is_time, read_zone
from pdeinfer.errors import InputError, quoted
from pdeinfer.units import conversion

# The time of the CF conventions. The reader of NetCDF puts a calendar other than the usual one after it.
_COUNTED = re.compile(
    r"(?i)(?P<unit>[a-z]+) since (?P<epoch>\d{1,4}-\d\d?-\d\d?(?:[T ]+\d\d?:[\d:.]+)?)"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d?(?::?\d\d)?)?(?:.*, (?P<calendar>\w+) calendar)?"
)
_PARTNER_NAMES = {
    "date": ("date", "day", "datum", "fecha"),
    "clock": ("time", "clock", "zeit", "uhrzeit", "heure", "hora"),
}
_SAMPLE = 200  # cells that show what a column holds
_ENDS_IN_ZONE = r"(?:Z|[+-]\d\d:?\d\d)\s*$"


def holds_times(sheet: Sheet, position: int, origin: str | None) -> bool:
    cells = sheet.columns[position]
    if cells.dtype.kind in "mM":
        return True
    if origin is not None and (_COUNTED.search(sheet.headers[position]) or _is_compact(cells)):
        return True
    first = next(iter(_sample(cells)), "") if cells.dtype.kind not in "fiub" else ""
    # With an origin, a form of timestamp that is not known gets the message for one.
    is_meant = origin is not None and bool(re.search(r"\d[-/.:]\w+[-/.:]\d", first))
    return (is_time(first) or is_meant) and not marks(first)


def seconds(sheet: Sheet, position: int, origin: str | None, span: Span) -> tuple[np.ndarray, int | None]:
    """From the origin. Also the position of any column that holds the other half of each timestamp."""
    cells, header = sheet.columns[position], sheet.headers[position]
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(float), None
    start = None if origin is None else Origin.read(origin)
    partner = _partner(sheet, position) if start and start.has_date else None
    halves = _halves(sheet, max(position, partner or 0) + 1)
    is_whole = partner is None and halves is None
    if start and start.has_date and is_whole and (direct := _direct(cells, header, start)) is not None:
        return direct, None
    text = _text(cells) if partner is None else _joined(sheet, position, partner)
    if halves is not None:
        text = text.mask(text != "", (text + " " + halves).str.strip())

    def fault(wrong: np.ndarray, problem: str) -> InputError:
        return sheet.fault(
            text.index, wrong, f"{sheet.label(position)} holds {quoted(text[wrong].iloc[0])}, {problem}"
        )

    if partner is None and (durations := clocks.elapsed(text, header, start, fault)) is not None:
        return durations, None
    parts = stamps.split(text, fault)
    parts["zone"] = parts["zone"].replace("", stamps.zone_in(header))
    has_dates = bool((parts["date"] != "").any())
    if start is None or (has_dates and not start.has_date):
        raise _lacks_origin(sheet, position, has_dates)
    if has_dates:
        return stamps.dated(parts, start, span, fault), partner
    return _of_day(parts, start, span, fault), None


def as_serial_dates(numbers: np.ndarray, origin: str) -> dict[str, np.ndarray]:
    """Seconds from the origin, for each way in which programs write a date as a number."""
    start = Origin.read(origin)
    local = start.local.to_pydatetime(warn=False)
    unix = local.replace(tzinfo=read_zone(start.zone) or datetime.UTC).timestamp()
    readings = {
        "a spreadsheet's dates": stamps.DAY * numbers
        - (local - datetime.datetime(1899, 12, 30)).total_seconds(),
        "Unix times": numbers - unix,
        "Unix times in milliseconds": numbers / 1000 - unix,
    }
    # Near an epoch, plain times would pass for dates.
    return {kind: seconds.round(6) for kind, seconds in readings.items() if start.local.year > 1970}


def _of_day(parts: pd.DataFrame, origin: Origin, span: Span, fault: Fault) -> np.ndarray:
    local = origin.local.normalize() + pd.to_timedelta(parts["clock"], unit="s").dt.round("us")
    return clocks.unwrapped(stamps.since(local, parts["zone"], origin, fault), span, fault)


def _lacks_origin(sheet: Sheet, position: int, has_dates: bool) -> InputError:
    header = f'"{sheet.headers[position]}"' if sheet.headers[position] else position + 1
    kind, example = ("timestamps", "2026-03-01") if has_dates else ("clock times", "13:05:00")
    return InputError(
        f"{sheet.name}: {sheet.label(position)} holds {kind}. Say when time starts, in [[data]]: "
        f'columns = {{ t = {{ from = {header}, origin = "{example}" }} }}.'
        + ' For elapsed times, the origin is "0:00:00".'
        * (not has_dates)
    )


def _direct(cells: pd.Series, header: str, origin: Origin) -> np.ndarray | None:
    """Of the columns that a library reads whole: counts from an epoch, dates of a type, and ISO text."""
    if cells.dtype.kind in "fiu":
        counted = _COUNTED.search(header)
        return _counted(cells, counted, origin) if counted else None
    if calendar := getattr(next(iter(cells.dropna()), None), "calendar", None):
        import cftime

        counts = cftime.date2num(cells.to_numpy(), f"seconds since {origin.local.isoformat()}", calendar)
        return np.asarray(counts, float)
    if cells.dtype.kind != "M":
        if not re.match(r"\d{4}-\d\d-\d\d", next(iter(_sample(cells)), "")):
            return None
        try:
            text = cells.astype("string")
            cells = pd.to_datetime(text, format="ISO8601")
        except ValueError:
            return None
        # pandas 2 gives a time with no zone that of the row before.
        if isinstance(cells.dtype, pd.DatetimeTZDtype) and not text.str.contains(_ENDS_IN_ZONE).all():
            return None
    if cells.dtype.kind != "M":  # in several zones
        return None
    if cells.dt.tz is None:
        if origin.zone and ("/" in origin.zone or stamps.zone_in(header)):
            return None
        return (cells - origin.local).dt.total_seconds().to_numpy(float)
    if not (zone := read_zone(origin.zone) if origin.zone else cells.dt.tz):
        return None
    start = origin.local.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return (cells - start).dt.total_seconds().to_numpy(float)


def _counted(cells: pd.Series, units: re.Match[str], origin: Origin) -> np.ndarray:
    import cftime

    start, calendar = origin.local, (units["calendar"] or "standard").lower()
    if origin.zone and (zone := read_zone(origin.zone)):
        epoch_zone = read_zone(units["zone"] or "UTC") or datetime.UTC
        start = start.tz_localize(zone).tz_convert(epoch_zone).tz_localize(None)
    with suppress(ValueError):
        clock = start.hour, start.minute, start.second, start.microsecond
        moment = cftime.datetime(start.year, start.month, start.day, *clock, calendar=calendar)
        count = cftime.date2num(moment, f"{units['unit']} since {units['epoch']}", calendar)
        step = 30 * stamps.DAY if units["unit"].startswith("month") else conversion(units["unit"], "s").scale
        return (cells.to_numpy(float, na_value=np.nan) - float(count)) * step
    raise InputError(
        f"times in {quoted(units[0])} cannot be counted from {origin.local}. "
        "Remove the origin, and give an offset."
    )


def _sample(cells: pd.Series) -> pd.Series:
    text = as_text(cells.dropna().iloc[:_SAMPLE])
    return text[text != ""]


def _is_compact(cells: pd.Series) -> bool:
    """Whether its numbers are dates such as 20260314."""
    sample = _sample(cells).str.removesuffix(".0")
    return len(sample) > 0 and all(COMPACT.match(cell) and "01" <= cell[4:6] <= "12" for cell in sample)


def _text(cells: pd.Series) -> pd.Series:
    text = as_text(cells)
    return (
        text.str.removesuffix(".0").str.replace(COMPACT, in_full, regex=True) if _is_compact(cells) else text
    )


def _kind(cells: pd.Series) -> str:
    """'date' or 'clock' if the column holds only that half of a timestamp."""
    sample = cells.dropna()
    sample = sample.iloc[:: len(sample) // _SAMPLE + 1]
    if cells.dtype.kind == "m" or (cells.dtype.kind in "fiub" and not _is_compact(sample)):
        return ""
    matches = [STAMP.match(cell) for cell in _text(sample) if cell]
    kinds = {
        "" if not match else "clock" if not match["date"] else "date" if _is_midnight(match) else ""
        for match in matches
    }
    return kinds.pop() if len(kinds) == 1 else ""


def _is_midnight(match: re.Match[str]) -> bool:
    """A spreadsheet's date has the time 00:00:00."""
    return not any(digit in f"{match['hour']}{match['minute']}{match['second']}" for digit in "123456789")


def _partner(sheet: Sheet, position: int) -> int | None:
    """The column of clock times for one of dates, or the reverse: the next one, or one named for it."""
    lacking = {"date": "clock", "clock": "date"}.get(_kind(sheet.columns[position]))
    if not lacking or clocks.ELAPSED.search(sheet.headers[position]):
        return None
    step, names = 1 if lacking == "clock" else -1, _PARTNER_NAMES[lacking]
    named = [k for k, header in enumerate(sheet.headers) if bare(header) in names]
    for other in (position + step, *named, position - step):
        if not 0 <= other < len(sheet.columns) or sheet.shape(other) != sheet.shape(position):
            continue
        header = sheet.headers[other]
        # Beside a date there may also be a length of time, such as that of an exposure.
        is_named = (
            lacking == "date" or not header or any(name in header.lower() for name in (*names, "hour", "hh"))
        )
        if is_named and not clocks.ELAPSED.search(header) and _kind(sheet.columns[other]) == lacking:
            return other
    return None


def _halves(sheet: Sheet, position: int) -> pd.Series | None:
    """The cells of this column, if they are all AM or PM."""
    if sheet.shapes or position >= len(sheet.columns) or sheet.columns[position].dtype.kind in "fiubmM":
        return None
    sample = _sample(sheet.columns[position])
    is_half = len(sample) and sample.str.fullmatch(r"(?i)[ap]\.?m\.?").all()
    return as_text(sheet.columns[position]) if is_half else None


def _joined(sheet: Sheet, position: int, partner: int) -> pd.Series:
    """A date that stands only in the first row of its day holds for the rows below."""
    columns = [sheet.columns[position], sheet.columns[partner]]
    dates, clock = map(_text, columns if _kind(columns[0]) == "date" else columns[::-1])
    dates = (
        dates.mask(dates == "")
        .ffill()
        .fillna("")
        .str.replace(r"[T ]0?0:00(?::00(?:\.0+)?)?$", "", regex=True)
    )
    return (dates + " " + clock).str.strip().mask(clock == "", "")
