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
from pdeinfer.errors import InputError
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
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE.csv",
            help="Write a .csv, .tsv, .xlsx, .parquet or .nc, and not to standard output. "
            "For ParaView, write a .vtu, or a .pvd through time. Those need no points.",
        ),
    ] = None,
    times: Annotated[
        str | None, typer.Option(metavar="0,10,60", help="The times of a .vtu or a .pvd.")
    ] = None,
    change: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="Q=900", help="What would happen with another constant. May be repeated."
        ),
    ] = None,
) -> None:
    """Write the fields and their 95% bands at some points, or on the mesh."""
    if out:
        check_target(out, [result, *arguments.files([points] if points else [])])
        formats.check_predictions(out)
    counts = None if grid is None else arguments.grid(grid)
    constants = arguments.constants(change or [])
    if out and formats.is_vtk(out):
        _export(result, out, points, counts, None if times is None else arguments.times(times), constants)
        return
    if times is not None:
        raise InputError("--times is for a .vtu or a .pvd. For a table, give t in the points or the grid.")
    loaded = pdeinfer.load(result)
    dimensions = tables.dimensions(loaded.problem, counts) if counts else None
    if out:
        tables.check_predictions(out, loaded.problem, points, dimensions)
    with progress_bar() as progress:
        table = loaded.predict(points, grid=counts, set=constants, progress=progress)
    _warn_if_not_converged(loaded)
    has_gaps = loaded.problem.has_experiments or not loaded.problem.domain.is_box
    tables.write(table, out, loaded.problem.units, dimensions, missing="" if has_gaps else "nan")


def _export(
    result: Path,
    out: Path,
    points: Path | None,
    counts: Mapping[str, int] | None,
    times: list[float] | None,
    constants: Mapping[str, str],
) -> None:
    loaded = pdeinfer.load(result)
    with progress_bar() as progress:
        loaded.export(out, points, grid=counts, times=times, set=constants, progress=progress)
    _warn_if_not_converged(loaded)
    coordinates = loaded.problem.coordinates
    has_chosen_times = points or times or "t" in (counts or {})
    if out.suffix.lower() == ".pvd":
        print(f"Wrote {out}, and its .vtu files beside it.", file=sys.stderr)
    elif "t" in coordinates and len(coordinates) > 1 and not has_chosen_times:
        print(f"Wrote the last time to {out}. For all times, end the name with .pvd.", file=sys.stderr)
    else:
        print(f"Wrote {out}.", file=sys.stderr)


def _warn_if_not_converged(result: "pdeinfer.Result") -> None:
    if not result.converged:
        print("Warning: this fit did not converge. Do not rely on its predictions.", file=sys.stderr)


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
            metavar="fields|shape|sensors|unknowns|residuals|equations", help="Which of the report's figures."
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
