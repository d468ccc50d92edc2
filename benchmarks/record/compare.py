"""The differences between a recorded entry and a new one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

SLOWDOWN = 0.1  # of the recorded time
SLACK_SECONDS = 0.3

# A shift under this share of a quantity's size is numerical error, however narrow the band.
RESOLUTION = 1e-6
# Where a band pinches, as beside a condition, its sd counts as at least this share of the quantity's largest.
PINCHED = 0.1


class Row(NamedTuple):
    value: float
    sd: float
    low: float
    high: float


@dataclass(frozen=True)
class Tolerance:
    shift: float  # in recorded standard deviations
    narrower: float  # as a share of the recorded width
    wider: float


FITTED = Tolerance(shift=0.1, narrower=0.1, wider=0.1)
# Two runs of NUTS with 800 effective draws each differ by 0.05 sd from Monte Carlo error alone.
SAMPLED = Tolerance(shift=0.2, narrower=0.2, wider=0.2)
# With no data the band is the numerical error, so a better solution may lie anywhere in it and have none.
SOLVED = Tolerance(shift=3, narrower=1, wider=1)


def differences(recorded: dict[str, Any], current: dict[str, Any]) -> list[str]:
    """A sentence for each difference but time."""
    if current["data_checksum"] != recorded["data_checksum"]:
        return ["the data has changed, so the results cannot be compared"]

    verdicts = recorded["verdicts"]
    sentences = [
        f"{key} is {current['verdicts'][key]}, and was {value}"
        for key, value in verdicts.items()
        if current["verdicts"][key] != value
    ]
    tolerance = _tolerance(verdicts)

    old_groups, new_groups = _groups(recorded), _groups(current)
    sentences += [f"{name} is new" for name in new_groups if name not in old_groups]
    for name, old_rows in old_groups.items():
        if new_groups.get(name, {}).keys() != old_rows.keys():
            sentences.append(f"{name} is missing, or is at other points")
        else:
            sentences += _group_differences(old_rows, new_groups[name], tolerance)
    return sentences


def is_slower(recorded: dict[str, Any], current: dict[str, Any]) -> bool:
    return current["seconds"] > (1 + SLOWDOWN) * recorded["seconds"] + SLACK_SECONDS


def _tolerance(verdicts: dict[str, Any]) -> Tolerance:
    if verdicts["observations"] == 0:
        return SOLVED
    return SAMPLED if verdicts["sampled"] else FITTED


def _groups(entry: dict[str, Any]) -> dict[str, dict[str, Row]]:
    """The rows that share a unit, by their labels: one for an estimate, and several for a prediction."""
    groups = {f"the estimate of {name}": {name: Row(*row)} for name, row in entry["estimates"].items()}
    for name, rows in entry["predictions"].items():
        groups[f"the prediction of {name}"] = {f"{name} at {point}": Row(*row) for point, row in rows.items()}
    return groups


def _group_differences(
    old_rows: dict[str, Row], new_rows: dict[str, Row], tolerance: Tolerance
) -> Iterator[str]:
    size = max((abs(row.value) for row in old_rows.values() if math.isfinite(row.value)), default=0)
    largest_sd = max((row.sd for row in old_rows.values() if math.isfinite(row.sd)), default=0)
    floor = RESOLUTION * size
    # A numerical error is known only as a mean over the domain.
    least_sd = largest_sd if tolerance is SOLVED else PINCHED * largest_sd

    for label, old in old_rows.items():
        new = new_rows[label]
        if list(map(math.isfinite, old)) != list(map(math.isfinite, new)):
            yield f"{label} is {list(new)}, and was {list(old)}"
            continue

        shift = abs(new.value - old.value)
        if shift > tolerance.shift * max(old.sd, least_sd) + floor:
            yield f"{label} is {new.value:.7g}, and was {old.value:.7g} with sd {old.sd:.2g}"

        spreads = {
            "sd": (old.sd, new.sd, least_sd),
            "interval's width": (old.high - old.low, new.high - new.low, 2 * 1.96 * least_sd),
        }
        for kind, (before, after, least) in spreads.items():
            share = tolerance.wider if after > before else tolerance.narrower
            if abs(after - before) > share * max(before, least) + floor:
                yield f"{label}: the {kind} is {after:.3g}, and was {before:.3g}"
                break
