"""The commands that write a table, a picture or a page."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import pdeinfer
from pdeinfer.cli import arguments, tables
from pdeinfer.cli.options import ResultPath, TableOut
from pdeinfer.cli.progress import progress_bar
from pdeinfer.output import check_target, formats
from pdeinfer.output.formats import NETCDF


def predict(
    result: ResultPath,
    points: Annotated[
        Path | None, typer.Argument(metavar="POINTS", help="A table with a column for each coordinate.")
    ] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="x=200,t=100", help="Evenly spaced points, in place of a table.")
    ] = None,
    out: TableOut = None,
    change: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="Q=900", help="What would happen with another constant. May be repeated."
        ),
    ] = None,
) -> None:
    """Write the fields and their 95% bands at some points."""
    if out:
        tables.check_out(out, [result, *arguments.files([points] if points else [])])
    counts = None if grid is None else arguments.grid(grid)
    constants = arguments.constants(change or [])
    loaded = pdeinfer.load(result)
    dimensions = tables.dimensions(loaded.problem, counts) if counts else None
    if out:
        tables.check_predictions(out, loaded.problem, points, dimensions)
    with progress_bar() as progress:
        table = loaded.predict(points, grid=counts, set=constants, progress=progress)
    if not loaded.converged:
        print("Warning: this fit did not converge. Do not rely on its predictions.", file=sys.stderr)
    has_gaps = loaded.problem.has_experiments or not loaded.problem.domain.is_box
    tables.write(table, out, loaded.problem.units, dimensions, missing="" if has_gaps else "nan")


def suggest(
    result: ResultPath,
    allowed: Annotated[
        Path | None, typer.Argument(metavar="ALLOWED", help="A table of the positions that can be measured.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many points.")] = 5,
    target: Annotated[
        str | None,
        typer.Option("--for", metavar="NAME", help="An unknown or a quantity, in place of all fields."),
    ] = None,
    out: TableOut = None,
) -> None:
    """Say where to measure next, and what that should gain."""
    if out:
        tables.check_out(out, [result, *arguments.files([allowed] if allowed else [])])
    loaded = pdeinfer.load(result)
    table = loaded.suggest(count, target=target, allowed=allowed)
    gain = table.attrs

    from pdeinfer.result.summary import counted

    print(
        f"These should leave {gain['variance_left']:.1%} of the variance of {gain['of']}. "
        f"As many points at random would leave {gain['at_random']:.1%}.",
        file=sys.stderr,
    )
    if gain["new_sensors"]:
        print(
            f"They need {counted(gain['new_sensors'], 'new sensor')}, with errors of their own.",
            file=sys.stderr,
        )
    tables.write(table, out, loaded.problem.units)


def plot(
    result: ResultPath,
    out: Annotated[Path, typer.Option(metavar="PICTURE.png", help="A PNG, PDF or SVG file.")],
    show: Annotated[
        str,
        typer.Option(
            metavar="fields|sensors|unknowns|residuals|equations", help="Which of the report's figures."
        ),
    ] = "fields",
) -> None:
    """Draw the fields, their bands and the data."""
    check_target(out, [result])
    formats.check_picture(out)
    pdeinfer.load(result).plot(out, show=show)
    print(f"Wrote {out}.", file=sys.stderr)


def report(
    result: ResultPath, out: Annotated[Path, typer.Option(metavar="REPORT.html", help="The page to write.")]
) -> None:
    """Write one page that gives the answer, the pictures and the checks, and works offline."""
    check_target(out, [result])
    formats.check_page(out)
    pdeinfer.load(result).report(out)
    print(f"Wrote {out}.", file=sys.stderr)


def average(
    frames: Annotated[
        list[Path],
        typer.Argument(metavar="FRAMES", help="Files of vectors on one grid, or a quoted pattern."),
    ],
    out: TableOut = None,
) -> None:
    """Reduce PIV frames to means, Reynolds stresses, counts and standard errors."""
    from pdeinfer.data.average import column_units, with_units_in_headers

    if out:
        tables.check_out(out, arguments.files(frames))
        tables.check_average(out, frames)
    with progress_bar() as progress:
        table = pdeinfer.average(frames, progress=progress)
    print(_average_summary(table.attrs), file=sys.stderr)
    units = column_units(table)
    if not (out and out.suffix.lower() in NETCDF):
        table = with_units_in_headers(table)
    tables.write(table, out, units, missing="nan")


def _average_summary(attrs: Mapping[str, Any]) -> str:
    noun = "frames" if attrs["frames"] > 1 else "frame"
    summary = (
        f"Averaged {attrs['frames']:,} {noun}, and dropped {attrs['dropped']:,} "
        f"of {attrs['vectors']:,} vectors as bad, masked or empty."
    )
    units = ", ".join(f"{name} in {unit}" for name, unit in attrs["units"].items() if unit)
    return f"{summary} Units: {units}." if units else summary
