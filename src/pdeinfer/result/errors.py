"""The errors that a fit used: in the keys of a problem file, and in plain words."""

import json
from typing import Any

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.table import ABOVE, BELOW, Readings
from pdeinfer.model.sources import StatedErrors
from pdeinfer.result.record import Record


def as_entries(record: Record) -> dict[str, dict[str, Any]]:
    """For each measured quantity, the table that would state its errors under `noise`."""
    return {name: _entry(record, name) for name in record.data.quantities if name in record.findings.noise}


def sentences(record: Record) -> list[str]:
    """What the fit found of the errors beyond what was stated, and how to state it.

    Quantities whose errors have the same form, as a logger's channels do, share a sentence.
    """
    entries = as_entries(record)
    by_form: dict[ErrorModel, list[str]] = {}
    for name in entries:
        by_form.setdefault(record.data.errors_of(name), []).append(name)
    lines = []
    for first, *others in by_form.values():
        found = _found(record, first, entries[first])
        if not found:
            continue
        keys = [key for keys in found.values() for key in keys]
        table = ", ".join(f"{key} = {_as_toml(entries[first][key])}" for key in keys)
        likewise = ", and likewise for the others" if others else ""
        lines.append(
            f"The errors of {', '.join([first, *others])} {_listed(list(found))}. "
            f"The intervals allow for that. To state it, write noise = {{ {first} = {{ {table} }} }} "
            f"in [[data]]{likewise}."
        )
    return lines


def _entry(record: Record, name: str) -> dict[str, Any]:
    errors = record.data.errors_of(name)
    rows = record.data.quantities[name]
    stated = record.problem.stated_errors(name)
    noise = record.findings.noise[name]
    if errors.kind == "lognormal":
        noise /= errors.rms_size
    return {
        "kind": errors.kind,
        "sd": _sd(record, name, noise),
        "memory": stated.memory or errors.memory,
        "offset": stated.offset or errors.offset * noise,
        "window": stated.window or errors.window,
        "cumulative": errors.cumulative,
        "below": _limit(rows, BELOW),
        "above": _limit(rows, ABOVE),
    }


def _sd(record: Record, name: str, noise: float) -> float | str | None:
    errors = record.data.errors_of(name)
    if errors.kind == "counts":
        return None
    if record.data.quantities[name].has_formula.any():
        entries = [entry.noise_entries.get(name) for entry in record.problem.description.data]
        return next(entry.sd for entry in entries if entry and isinstance(entry.sd, str))
    if not errors.power:
        return noise
    factor = noise / errors.rms_size
    rows = record.data.quantities[name]
    if errors.cumulative or rows.signal is None or errors.floor > np.abs(rows.signal).min() / 2:
        return f"{factor:.3g}*({errors.floor:.3g}**2 + {name}**2)**{errors.power / 2:g}"
    return f"{factor:.3g}*abs({name})" if errors.power == 1 else f"{factor:.3g}*sqrt(abs({name}))"


def _limit(rows: Readings, side: int) -> float | None:
    """Of several limits on one side, the one that censors the least."""
    if rows.censoring is None or not np.any(rows.censoring == side):
        return None
    return float(side * np.max(side * rows.values[rows.censoring == side]))


def _found(record: Record, name: str, entry: dict[str, Any]) -> dict[str, list[str]]:
    """A phrase for each thing that was not stated, with the keys that would state it."""
    errors = record.data.errors_of(name)
    stated: StatedErrors = record.problem.stated_errors(name)
    found = {}
    if errors.cumulative and not stated.cumulative:
        found["add up from row to row, as those of a running total do"] = ["cumulative"]
    if errors.kind == "counts" and not stated.kind:
        found["are those of counts"] = ["kind"]
    if errors.kind == "lognormal" and not stated.kind:
        found[f"are log-normal, by a factor of about {np.exp(entry['sd']):.3g}"] = ["kind", "sd"]
    if errors.power:
        how = "in proportion to the signal" if errors.power == 1 else "with the square root of the signal"
        found[f"grow {how}"] = ["sd"]
    if errors.memory and not stated.memory:
        axis = record.problem.coordinates[record.problem.series_axis or 0]
        found[f"stay alike over about {errors.memory:.2g} in {axis}"] = ["memory"]
    if errors.offset and not stated.offset:
        found[f"hold an offset of about {entry['offset']:.2g} for each sensor"] = ["offset"]
    if errors.window and not stated.window:
        found[f"are shared by points within {errors.window:g} spacings"] = ["window"]
    for key, limit in (("below", errors.below), ("above", errors.above)):
        if limit is not None:
            found[f"are cut off at {limit:g}, where the rows say only that the value is there or {key}"] = [
                key
            ]
    return found


def _as_toml(value: Any) -> str:
    return (
        f"{value:.3g}" if isinstance(value, float) and float(f"{value:.8g}") != value else json.dumps(value)
    )


def _listed(phrases: list[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)}, and {last}" if others else last
