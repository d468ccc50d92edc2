"""Refuse measurements that cannot have the errors that the problem states."""

from collections.abc import Iterator

import numpy as np

from pdeinfer.data.series import Series
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.model.sources import StatedErrors

_ROUNDING = 1e-12  # relative, as a scale or a conversion leaves it

Rule = tuple[np.ndarray, str]  # a mask of the rows that break it, and what is wrong with them


def check_stated_errors(problem: Problem, data: Measurements) -> None:
    for name, rows in data.quantities.items():
        stated = problem.stated_errors(name)
        rules = list(_rules_of_values(stated, rows))
        if stated.cumulative:
            rules += _rules_of_totals(problem, stated, rows)
        for is_broken, fault in rules:
            if is_broken.any():
                row = int(np.argmax(is_broken))
                place = data.origins.label(data.origins.keys(name)[row])
                raise InputError(f"{place}: {name} is {rows.values[row]:.10g}, {fault}")
    if all(rows.is_censored.all() for rows in data.quantities.values()):
        raise InputError(
            "every measurement is at or past a limit of detection, so none gives a value to fit. "
            "Check below and above in noise, and their units."
        )


def _rules_of_values(stated: StatedErrors, rows: Readings) -> Iterator[Rule]:
    values = rows.values
    if stated.kind == "counts":
        yield values < 0, "and counts cannot be negative. Correct the cell, or remove the kind from noise."
        is_fractional = np.abs(values - np.round(values)) > _ROUNDING * np.abs(values)
        yield (
            is_fractional & ~rows.is_censored,
            "and counts are whole numbers. Give them as they were counted, with any factor in a definition, "
            "or remove the kind from noise.",
        )
    if stated.kind == "lognormal":
        yield (
            values <= 0,
            "and log-normal values are positive. If it was too small to detect, give that limit as below in "
            "noise. Otherwise empty the cell, or remove the kind.",
        )


def _rules_of_totals(problem: Problem, stated: StatedErrors, rows: Readings) -> Iterator[Rule]:
    yield (
        rows.is_censored,
        "as a limit of detection, which a running total cannot have. Empty the cell, or remove cumulative.",
    )
    if stated.kind not in ("counts", "lognormal"):
        return
    series = Series.of(problem, rows)
    increments, gaps = np.empty((2, len(series)))
    increments[series.order] = np.diff(rows.values[series.order], prepend=0)
    gaps[series.order] = series.gaps
    is_later = (gaps > 0) & np.isfinite(gaps)
    yield (
        (gaps == 0) & (increments != 0),
        "and another row gives the running total another value at the same time. If they are separate "
        "series, name them in a column 'sensor'.",
    )
    yield (
        is_later & (increments < 0),
        "which is less than the row before, and this running total cannot fall. Correct or empty the cell, "
        "or remove cumulative.",
    )
    if stated.kind == "lognormal":
        yield (
            is_later & (increments == 0),
            "as in the row before, and log-normal increments are positive. Empty the cell, or remove the "
            "kind.",
        )
