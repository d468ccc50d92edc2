"""The table that a command writes: what is refused before the work, and what is written after it."""

import math
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pdeinfer
from pdeinfer.cli import arguments
from pdeinfer.errors import InputError
from pdeinfer.output import check_target
from pdeinfer.output.formats import check_table
from pdeinfer.output.tables import check_size, is_workbook, write_table
from pdeinfer.output.text import write_text

if TYPE_CHECKING:
    import pandas as pd

_BAND_SUFFIXES = ("_sd", "_low", "_high", "_obs_low", "_obs_high")


def check_out(out: Path, inputs: Iterable[Path]) -> None:
    check_target(out, inputs)
    check_table(out)


def dimensions(problem: "pdeinfer.Problem", counts: Mapping[str, int]) -> dict[str, int]:
    """Return the dimensions of predictions on a grid. The experiment is the first, if there are several."""
    from pdeinfer.model.experiments import COLUMN

    experiments = {COLUMN: len(problem.experiments)} if problem.has_experiments else {}
    return {**experiments, **counts}


def check_predictions(
    out: Path, problem: "pdeinfer.Problem", points: Path | None, grid: Mapping[str, int] | None
) -> None:
    """Refuse more rows than the file can hold."""
    from pdeinfer.data.points import read_points

    if grid:
        check_size(out, math.prod(grid.values()))
    elif points and is_workbook(out):
        try:
            positions, _ = read_points(problem, points)
        except InputError:
            # The prediction names the fault, or has a domain that --set has moved.
            return
        check_size(out, len(positions))


def check_average(out: Path, frames: list[Path]) -> None:
    """Refuse more rows than the file can hold. The mean has at least those of the first frame."""
    first = next(arguments.files(frames), None)
    rows = 0
    if first and is_workbook(out):
        with suppress(InputError):
            rows = len(pdeinfer.average(first))
    check_size(out, rows)


def write(
    table: "pd.DataFrame",
    out: Path | None,
    units: Mapping[str, str],
    grid: Mapping[str, int] | None = None,
    missing: str = "",
) -> None:
    """Write a table to `out`, or to standard output. A quantity's bands get its unit."""
    if out is None:
        write_text(table, sys.stdout, missing=missing)
        return
    bands = {name + suffix: unit for name, unit in units.items() for suffix in _BAND_SUFFIXES}
    write_table(table, out, units={**bands, **units}, grid=grid, missing=missing)
    print(f"Wrote {len(table):,} points to {out}.", file=sys.stderr)
