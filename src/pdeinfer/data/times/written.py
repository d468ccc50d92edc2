"""How dates, clock times and durations are written."""

import datetime
import re
import zoneinfo
from contextlib import suppress

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
} | {"sept": 9}
_MONTH = rf"(?:{'|'.join(sorted(_MONTHS, key=len, reverse=True))})\.?"
_DAY, _GAP = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:[-/ ]|, )?"
_DATE = (
    r"\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}|\d{8}(?=[T _-]\d)"
    rf"|(?:{_DAY}|\d{{4}}){_GAP}{_MONTH}{_GAP}(?:\d{{4}}|\d\d?)"
    rf"|{_MONTH}{_GAP}{_DAY}(?:[-/ ]|, ?)(?:\d{{4}}|\d\d)"
    rf"|{_MONTH} +{_DAY}(?= [\d:]+ .*\d{{4}}$)"  # Sat Mar 14 10:30:00 2026
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_HALF = r"[ap]\.? ?m\.?"
_CLOCK = (
    rf"(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:[.,]\d+|:\d{{3}})?))?|(?= ?{_HALF}))"
    rf" ?(?P<half>{_HALF})?"
)
_ZONE = r"(?:(?:UTC|GMT) ?)?[-+]\d\d?(?::?\d\d)?|(?-i:[A-Z]{3,5})|z|utc|gmt|[a-z]+/[a-z_/-]+"

STAMP = re.compile(
    rf"^(?:{_WEEKDAY}(?P<date>{_DATE})(?:$|[T_-]|,? +(?:at |- )?|,))?"
    rf"(?:{_CLOCK}(?: ?[(\[]?(?P<zone>{_ZONE})[)\]]?(?: ?[(\[]?[a-z/_]{{3,}}[)\]]?)?)?"
    r"(?: (?P<year>\d{4}))?)?$",
    re.IGNORECASE,
)
DURATION = re.compile(
    r"^(?:(?P<days>-?\d{1,5})(?: ?(?:days?|d),? \+?|\.(?=\d\d:\d\d:)))?(?P<minus>-)?"
    r"(?P<first>\d{1,6}):(?P<second>[0-5]?\d)(?::(?P<third>[0-5]?\d))?(?P<fraction>[.,]\d+|:\d{3})?$"
)
# 20260314103000 and 20260314T1030.
COMPACT = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[T _-]?(\d\d)(\d\d)(\d\d(?:\.\d+)?)?(Z|[-+][\d:]+)?)?$")

# Hours east of Greenwich. BST, CST and IST each name several zones, and so are left out.
_OFFSETS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2,
    "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12,
    "NZDT": 13, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8,
}  # fmt: skip
# The positions of the year, the month and the day.
ORDERS = {"day": (2, 1, 0), "month": (2, 0, 1), "year": (0, 1, 2)}


def is_time(cell: str) -> bool:
    if not 0 < len(cell) < 80:
        return False
    return bool(STAMP.match(cell) or DURATION.match(cell) or ("T" in cell and COMPACT.match(cell)))


def in_full(compact: re.Match[str]) -> str:
    year, month, day, hour, minute, second, zone = compact.groups()
    return f"{year}-{month}-{day}" + (f" {hour}:{minute}:{second or '00'}{zone or ''}" if hour else "")


def read_date(text: str, first: str, near_year: int) -> datetime.date | None:
    """With the day, the month or the year `first`. A year of two digits is the one nearest to `near_year`."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text.lower())
    parts = re.findall(r"\d+|[a-z]{3,}", text)
    if len(parts) != 3:
        return None
    year, month, day = (parts[position] for position in ORDERS[first])
    if not (year.isdigit() and day.isdigit()) or len(year) not in (2, 4) or len(day) > 2:
        return None
    full_year = int(year) if len(year) == 4 else near_year + (int(year) - near_year + 50) % 100 - 50
    with suppress(ValueError):
        return datetime.date(full_year, _MONTHS.get(month) or int(month), int(day))
    return None


def read_zone(text: str) -> datetime.tzinfo | None:
    with suppress(ValueError, KeyError, OSError):
        if offset := re.fullmatch(r"(?i)(?:UTC|GMT)? ?([-+])(\d\d?)(?::?(\d\d))?", text):
            size = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return datetime.timezone(size if offset[1] == "+" else -size)
        if "/" in text:
            return zoneinfo.ZoneInfo(text)
        return datetime.timezone(datetime.timedelta(hours=_OFFSETS[text.upper()]))
    return None
