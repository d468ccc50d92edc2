import datetime as dt

import numpy as np
import pandas as pd
import pytest

from pdeinfer import InputError, Problem
from pdeinfer.data.gather import gather


def hours(table, origin=None, end=48, where=None):
    """The first column of the table, in hours."""
    table = table if isinstance(table, dict) else {"when": table}
    column = {"from": next(iter(table)), **({"origin": origin} if origin else {})}
    data = {"columns": {"t": column}, "where": where}
    problem = Problem(fields="c", equations="c_t = -c", domain={"t": [0, end]}, units={"t": "h"}, data=data)
    return gather(problem, pd.DataFrame(table).assign(c=1)).quantities["c"].points[:, 0]


DATES = "%Y-%m-%d|%Y/%m/%d|%d.%m.%Y|%d.%m.%y|%m/%d/%y|%d/%m/%Y|%y-%m-%d|%d-%b-%y"
DATES += "|%d %B %Y|%b %d, %Y|%a, %d %b %Y|%d%b%Y|%Y%m%d"
CLOCKS = [
    "%H:%M:%S.%f",
    "%H:%M:%S,%f",
    "%I:%M:%S.%f %p",
    "%I:%M:%S.%f%p",
    "%H:%M:%S.%f +0100",
    "%H:%M:%S.%f CET",
]


@pytest.mark.parametrize("date", DATES.split("|"))
def test_times_that_strftime_wrote_are_read_back(date):
    rng = np.random.default_rng(list(date.encode()))
    start = dt.datetime(2026, 3, 14) + dt.timedelta(days=int(rng.integers(12)), hours=int(rng.integers(24)))
    elapsed = np.cumsum(rng.integers(1, 3 * 3_600_000, 16)) / 1000
    moments = [start + dt.timedelta(seconds=s) for s in elapsed]
    clock = rng.choice(CLOCKS)
    case = str.lower if "%p" in clock and rng.random() < 0.5 else str
    dates, clocks = ([case(moment.strftime(form)) for moment in moments] for form in (date, clock))
    together = [f"{day} {time}" for day, time in zip(dates, clocks, strict=True)]
    for table in (together, {"Date": dates, "Time": clocks}, {"Time": clocks, "x": 0, "Date": dates}):
        np.testing.assert_allclose(3600 * hours(table, str(start)), elapsed, atol=1e-6)


@pytest.mark.parametrize(
    ("cells", "origin", "expected"),
    [
        (
            ["14/03/2026 12:15 am", "14/03/2026 12:15 p.m.", "14/03/2026 1 PM"],
            "2026-03-14",
            [0.25, 12.25, 13],
        ),
        (["Sat Mar 14 10:30:00 2026", "Sun Mar 15 00:00:00 2026"], "14 March 2026", [10.5, 24]),
        (["March 14th, 2026 at 3:30 PM"], "2026-03-14", [15.5]),
        ([20260314103000, 20260314110000], "2026-03-14", [10.5, 11]),
        (["20260314T1030Z"], "2026-03-14", [10.5]),
        (["31.12.99 23:00", "01.01.00 01:00"], "1999-12-31 22:00", [1, 3]),
        (["01/03/2026", "02/03/2026", "03/03/2026"], "2026-03-01", [0, 24, 48]),
        # Zones. The clocks of central Europe went forward on 29 March 2026.
        (["14/03/2026 10:30 +0100"], "2026-03-14 09:00", [1.5]),
        (["14/03/2026 10:30 +0100"], "2026-03-14T09:00Z", [0.5]),
        (["14/03/2026 10:30"], "2026-03-14T09:00+05:00", [1.5]),
        (["14/03/2026 10:30 IST"], "2026-03-14 09:00", [1.5]),
        (["2026-03-14 05:30 EST"], "2026-03-14 09:00 UTC", [1.5]),
        (["2026-03-29T04:00+02:00", "2026-03-29T01:00+01:00"], "2026-03-29", [3, 1]),
        (["29.03.2026 01:00 CET", "29.03.2026 04:00 CEST"], "2026-03-29", [1, 3]),
        (["2026-03-29 04:00 Europe/Berlin"], "2026-03-29", [3]),
        (pd.to_datetime(["2026-03-29 04:00"]).tz_localize("Europe/Berlin"), "2026-03-29", [3]),
        ({"Date Time, GMT-05:00": ["2026-03-14 05:30"]}, "2026-03-14T09:00Z", [1.5]),
        # Clock times.
        (["13:30:00", "14:00:00"], "2026-03-14 13:00", [0.5, 1]),
        (["23:00", "23:30", "0:00", "00:30"], "22:00", [1, 1.5, 2, 2.5]),
        (["00:30", "01:00"], "2026-03-14 22:00", [2.5, 3]),
        (["11:30 PM", "12:30 AM"], "11 pm", [0.5, 1.5]),
        (["06:00", "18:00", "06:00", "18:00"], "2026-03-14", [6, 18, 30, 42]),
        ([dt.time(13, 30), dt.time(14)], "13:00", [0.5, 1]),
        (
            {"date": ["14.03.2026", None, "15.03.2026"], "time": ["9:00", "10:00", "9:00"]},
            "2026-03-14",
            [9, 10, 33],
        ),
        ({"date": ["14.03.2026", "15.03.2026"], "exposure": ["0:05:00", "0:05:00"]}, "2026-03-14", [0, 24]),
        ({"time": ["11:30", "1:30"], "half": ["AM", "PM"]}, "2026-03-14", [11.5, 13.5]),
        ({"date": ["3/14/26"], "time": ["1:30"], "": ["pm"]}, "2026-03-14", [13.5]),
        # Durations.
        (["0:00:00", "0:30:00", "1:00:36"], None, [0, 0.5, 1.01]),
        (["23:00:00", "25:30:00"], None, [23, 25.5]),
        ({"Elapsed": ["13:00:00"]}, None, [13]),
        ({"t [mm:ss]": ["30:00", "90:00"]}, None, [0.5, 1.5]),
        ({"t [h:mm]": ["0:30", "1:30"]}, None, [0.5, 1.5]),
        (["00:03.6", "30:00.0"], None, [0.001, 0.5]),
        (["1 day, 2:30:00", "0 days 01:00:00", "1.02:00:00"], None, [26.5, 1, 26]),
        (pd.to_timedelta([1, 30], unit="h"), None, [1, 30]),
        # Counts from an epoch.
        ([46095.5, 46096.25], "2026-03-14", [12, 30]),
        ([1773482400], "2026-03-14T10:00+01:00", [1]),
        ([1773482400000], "2026-03-14", [10]),
        ([1.5, 3], "2026-03-14", [1.5, 3]),
        ({"time [days since 2026-02-28]": [1, 1.5]}, "2026-03-01", [0, 12]),
        ({"time [days since 2026-02-28 00:00:00]": [1, 1.5]}, None, [24, 36]),
        ({"time [days since 2024-02-28, noleap calendar]": [1, 1.5]}, "2024-03-01", [0, 12]),
        ({"time [seconds since 1970-01-01T00:00:00Z]": [1773482400]}, "2026-03-14T10:00+01:00", [1]),
    ],
)
def test_each_form_of_time(cells, origin, expected):
    np.testing.assert_allclose(hours(cells, origin), expected, atol=1e-9)


def test_clock_times_in_any_order_need_a_domain_within_a_day():
    cells = ["23:00", "01:00", "03:00", "23:00", "01:00"]
    np.testing.assert_allclose(hours(cells, "22:00", end=6), [1, 3, 5, 1, 3])
    with pytest.raises(InputError, match=r"row 3: .* next day"):
        hours(["8:00", "9:00", "8:00"], "8:00")


def test_a_later_day_of_clock_times_is_not_folded_into_a_short_domain():
    cells = [f"{hour % 24}:00" for hour in range(8, 40)]
    np.testing.assert_allclose(hours(cells, "9:00", end=2, where="0 <= t <= 2"), [0, 1, 2])


@pytest.mark.parametrize(
    ("cells", "origin", "message"),
    [
        (["13:05:02", "13:05:04"], None, "clock times. Say when time starts"),
        (["23:59:00", "00:00:00"], None, "Say when time starts"),
        (["2026-03-14 10:00"], "10:00", "Say when time starts"),
        (["0:30", "1:00"], None, "hours or minutes"),
        (["02/03/2026", "03/02/2026"], "2026-02-01", "day or the month"),
        (["13/03/2026", "03/14/2026"], "2026-03-01", "another order"),
        (["14.03.2026 10.30.00"], "2026-03-14", "no date or time"),
        (["14/03/2026 13:00 pm"], "2026-03-14", "no date or time"),
        (["2026-03-14 10:00", "11:00"], "2026-03-14", "row 2: .* no date"),
        (["2026-03-14 10:00 CST"], "2026-03-14T00:00Z", "zone is not clear"),
        (["2026-03-14 10:00Z", "2026-03-14 11:00"], "2026-03-14", "no time zone"),
        (["2026-10-25 02:30 Europe/Berlin"], "2026-10-25", "change of the clocks"),
        (["2026-03-14 10:00"], "01/03/2026", "not a clear date"),
    ],
)
def test_a_time_that_is_not_clear_is_refused(cells, origin, message):
    with pytest.raises(InputError, match=message):
        hours(cells, origin, end=2000)
